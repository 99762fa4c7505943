"""A proposer's reply: an explanation and SEARCH/REPLACE blocks."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from reharness_policies.edits import Edit

SEARCH, DIVIDER, REPLACE = "<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE"
NO_CHANGE = "NO CHANGE"
_MARKER = re.compile(r"^[ \t]*(<{5,9} ?SEARCH|>{5,9} ?REPLACE)[ \t]*$", re.MULTILINE)


class Malformed(ValueError):
    """The message tells the proposer what to mend."""


@dataclass(frozen=True)
class Reply:
    rationale: str
    edits: list[Edit]  # none when the proposer declared that it has no change


def parse_reply(text: str, paths: Collection[str], *, truncated: bool = False) -> Reply:
    """`paths` are the files that the proposer was shown. Where there is only one, a block need not name it."""
    if truncated:
        raise Malformed("The reply was cut off at the token limit. Think less and send a smaller edit.")
    text = _without_thinking(text.replace("\r\n", "\n"))
    parts = _MARKER.split(text)  # prose, SEARCH, block, REPLACE, prose, ...
    if len(parts) == 1:
        if re.search(rf"^\W*{NO_CHANGE}\b", text, re.MULTILINE):
            return Reply(text.strip(), [])
        raise Malformed(f"The reply has no edit. Send {SEARCH} blocks, or the line {NO_CHANGE}.")
    path = next(iter(paths)) if len(paths) == 1 else None
    prose: list[str] = []
    edits: list[Edit] = []
    for number, start in enumerate(range(0, len(parts) - 1, 4), 1):
        before, opening, block, closing = [*parts[start : start + 4], ""][:4]
        if not opening.endswith("SEARCH") or not closing.endswith("REPLACE"):
            raise Malformed(f"Block {number} must start with {SEARCH} and end with {REPLACE}.")
        lines = _prose(before)
        if lines and (named := _path_in(lines[-1], paths)):
            path = named
            lines.pop()
        if path is None:
            raise Malformed(f"Block {number} names no file. Put the path alone on the line before it.")
        prose += lines
        edits.append(_edit(number, path, block))
    return Reply("\n".join(prose + _prose(parts[-1])) or "No explanation was given.", edits)


def render_reply(rationale: str, edits: Iterable[Edit]) -> str:
    """What `parse_reply` reads back as these edits."""
    blocks = []
    for edit in edits:
        new = edit.new if edit.old else edit.new.removesuffix("\n")
        blocks.append("\n".join(filter(None, [edit.path, SEARCH, edit.old, DIVIDER, new, REPLACE])))
    return "\n\n".join([rationale, *(blocks or [NO_CHANGE])])


def _without_thinking(text: str) -> str:
    """Blocks drafted while thinking are no edits, but an edit may itself handle such tags."""
    opened = text.lstrip().startswith("<think>")
    # Some chat templates write the opening tag themselves.
    closing = re.search("</think>" if opened else r"(?m)^</think>$", text)
    if opened and not closing:
        raise Malformed("The reply ended while still thinking. Think less and send the edit.")
    return text[closing.end() :] if closing else text


def _prose(text: str) -> list[str]:
    return [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("```")]


def _path_in(line: str, paths: Collection[str]) -> str | None:
    name = re.sub(r"(?i)^(file|path):\s*", "", line.strip("#*` ")).strip("*`: ").removeprefix("./")
    return name if name in paths or re.fullmatch(r"[\w./-]+\.\w+", name) else None


def _edit(number: int, path: str, block: str) -> Edit:
    sides = re.split(rf"(?m)^{DIVIDER}[ \t]*$", block)
    if len(sides) != 2:
        raise Malformed(f"Block {number} needs exactly one {DIVIDER} line, and has {len(sides) - 1}.")
    old, new = (side[1:-1] for side in sides)
    return Edit(path=path, old=old, new=new if old or not new else new + "\n")
