"""Turn search-and-replace edits into a new tree. All of them apply, or none does."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath

from pydantic import BaseModel, ConfigDict, Field

from reharness_policies.rules import Tree, Violation

MAX_EDITS = 200
MAX_PROPOSAL_CHARACTERS = 1_000_000
MAX_PATH_CHARACTERS = 240
TO_REPLACE_A_FILE = "To replace all of it, send an edit with its whole text as `old`, or with `whole_file` set."

_ODD_PART = re.compile(
    r'^\.{0,2}$|[\\:*?"<>|]|^[ ~]|[. ]$|^\.git$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', flags=re.IGNORECASE
)
_BOM = "\ufeff"


class Edit(BaseModel):
    """One replacement in one file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    path: str = Field(description="The file, relative to the harness folder, such as prompts/answer.txt.")
    old: str = Field(description="Text that occurs exactly once in the file. Empty to create a new file.")
    new: str = Field(description="The text that takes its place, or the whole content of a new file.")
    whole_file: bool = Field(default=False, description="With an empty `old`: `new` replaces all of an existing file.")


class Rejected(Exception):
    """A proposal that cannot become a tree."""

    def __init__(self, violations: Sequence[Violation]) -> None:
        super().__init__("; ".join(violation.message for violation in violations))
        self.violations = list(violations)


def rejection(rule: str, path: str, message: str, line: int = 0) -> Rejected:
    return Rejected([Violation(rule, path, line, message)])


def apply_edits(tree: Tree, edits: Iterable[Edit], reserved: Mapping[str, str] = {}) -> dict[str, bytes]:
    """Apply the edits in order, each to the result of those before it. Raises `Rejected`."""
    edits = list(edits)
    check_size(len(edits), sum(len(edit.old) + len(edit.new) for edit in edits))
    result, violations = dict(tree), []
    for number, edit in enumerate(edits, 1):
        try:
            check_path(edit.path, result, reserved)
            _apply(result, edit)
        except Rejected as error:
            violations += [Violation(v.rule, v.path, v.line, f"Edit {number}: {v.message}") for v in error.violations]
    if violations:
        raise Rejected(violations)
    return result


def check_size(changes: int, characters: int) -> None:
    if not changes:
        raise rejection("does_not_apply", "", "The proposal holds no change. Send at least one edit or hunk.")
    if changes > MAX_EDITS or characters > MAX_PROPOSAL_CHARACTERS:
        limits = f"{MAX_EDITS} edits or hunks and {MAX_PROPOSAL_CHARACTERS:,} characters"
        raise rejection("too_large", "", f"A proposal holds at most {limits}. Send a smaller change.")


def check_path(path: str, tree: Tree, reserved: Mapping[str, str]) -> None:
    """Refuse a path that leaves the folder, or that some file system would take for another one."""
    if path in tree and path not in reserved:
        return
    if len(path) > MAX_PATH_CHARACTERS or not path.isprintable() or any(map(_ODD_PART.search, path.split("/"))):
        shown = ascii(path[:MAX_PATH_CHARACTERS])
        raise rejection("path", shown[1:-1], f"{shown} is not a plain path inside the folder, such as tools/search.py.")
    folded = _fold(path)
    for other, what in reserved.items():
        if folded == _fold(other) or folded.startswith(_fold(other) + "/"):
            raise rejection(what, path, f"{path} ({what}) is no part of a revision. Only the operator changes it.")
    spellings = {_fold(str(p)): str(p) for file in tree for p in (file, *PurePosixPath(file).parents)}
    for part in map(str, (path, *PurePosixPath(path).parents)):
        existing = spellings.get(_fold(part))
        if existing is not None and (existing != part or part == path or part in tree):
            raise rejection("path", path, f"{path} collides with {existing}. Use that spelling, or another name.")


def rewrite(tree: dict[str, bytes], path: str, change: Callable[[str], str]) -> None:
    try:
        text = tree.get(path, b"").decode()
        mark = _BOM if text.startswith(_BOM) else ""
        tree[path] = (mark + change(text.removeprefix(_BOM))).encode()
    except UnicodeError:
        raise rejection("not_text", path, f"Only UTF-8 text can be edited; {path} or its new text is not.") from None


def line_end(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def _fold(path: str) -> str:
    return unicodedata.normalize("NFKC", path).casefold()


def _apply(tree: dict[str, bytes], edit: Edit) -> None:
    if edit.old and edit.whole_file:
        raise rejection("does_not_apply", edit.path, "With `whole_file`, leave `old` empty.")
    if edit.old and edit.path not in tree:
        raise rejection("does_not_apply", edit.path, f"There is no {edit.path}. To create it, leave `old` empty.")
    rewrite(tree, edit.path, partial(_replace if edit.old else _write, edit=edit))


def _write(text: str, edit: Edit) -> str:
    if not text:
        return edit.new
    if not edit.whole_file:
        raise rejection("does_not_apply", edit.path, f"{edit.path} exists. {TO_REPLACE_A_FILE}")
    return _plain(edit.new).replace("\n", line_end(text))


def _plain(text: str) -> str:
    return text.removeprefix(_BOM).replace("\r\n", "\n")


def _replace(text: str, edit: Edit) -> str:
    old, new = _plain(edit.old), _plain(edit.new)
    plain = text.replace("\r\n", "\n")
    start = plain.find(old)
    if start < 0:
        message = f"`old` does not occur in {edit.path}. Read the file again and copy the text exactly."
        raise rejection("does_not_apply", edit.path, message)
    if plain.find(old, start + 1) >= 0:
        starts = [start]
        while len(starts) < 10 and (found := plain.find(old, starts[-1] + 1)) >= 0:
            starts.append(found)
        lines = [plain.count("\n", 0, found) + 1 for found in starts]
        matches = f"{max(len(starts), plain.count(old))} matches in {edit.path}, at lines {', '.join(map(str, lines))}"
        raise rejection("does_not_apply", edit.path, f"`old` has {matches}. Add neighbouring lines to it.", lines[0])
    end = start + len(old)
    if old.endswith("\n") and new and not new.endswith("\n") and end < len(plain):
        new += "\n"  # Whole lines were replaced, so the next line must not be joined to the last new one.
    return text[: _offset(text, plain, start)] + new.replace("\n", line_end(text)) + text[_offset(text, plain, end) :]


def _offset(text: str, plain: str, position: int) -> int:
    """Where a position in the LF form of a text lies in the text itself."""
    lines_before = text.split("\n")[: plain.count("\n", 0, position)]
    return position + sum(line.endswith("\r") for line in lines_before)
