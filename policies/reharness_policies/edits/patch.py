"""Apply a unified diff. Models miscount lines, so a hunk is placed by its text and its numbers only break ties."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from reharness_policies.edits.apply import TO_REPLACE_A_FILE, check_path, check_size, line_end, rejection, rewrite
from reharness_policies.rules import Tree

_NOTHING = "/dev/null"
_HUNK = re.compile(r"@@(?: -(\d{1,9})(?:,(\d{1,9}))?)?")
_NOT_A_TEXT_CHANGE = re.compile(
    r"(new file mode (?!100644)|(old|new) mode |index \S+ 1[26]0000|(rename|copy) from |GIT binary|Binary files )"
)


@dataclass
class _Hunk:
    start: int | None
    length: int | None
    lines: list[str] = field(default_factory=list)


@dataclass
class _FileDiff:
    old: str
    new: str
    hunks: list[_Hunk] = field(default_factory=list)


def apply_patch(tree: Tree, unified_diff: str, reserved: Mapping[str, str] = {}) -> dict[str, bytes]:
    """Apply every hunk or none. Raises `Rejected`."""
    check_size(1, len(unified_diff))
    diffs = _parse(unified_diff.replace("\r\n", "\n").rstrip("\n").split("\n"))
    check_size(sum(len(diff.hunks) for diff in diffs), 0)
    result = dict(tree)
    for diff in diffs:
        path = diff.old if diff.new == _NOTHING else diff.new
        check_path(path, result, reserved)
        if diff.old not in (path, _NOTHING):
            raise rejection("path", path, "A patch cannot rename a file. Delete one and create the other.")
        if (diff.old == _NOTHING) == (path in result):
            missing = f"does not exist. A new file's old name is {_NOTHING}."
            state = f"exists already. {TO_REPLACE_A_FILE}" if path in result else missing
            raise rejection("does_not_apply", path, f"{path} {state}")
        rewrite(result, path, partial(_patched, path, diff.hunks))
        if diff.new == _NOTHING and result.pop(path).decode("utf-8-sig"):
            raise rejection("does_not_apply", path, f"A patch that deletes {path} must remove all of its lines.")
    return result


def _parse(lines: list[str]) -> list[_FileDiff]:
    diffs: list[_FileDiff] = []
    hunk = None
    for number, line in enumerate(lines):
        following = [*lines[number + 1 : number + 3], "", ""]
        if _NOT_A_TEXT_CHANGE.match(line):
            raise rejection("path", "", f"A patch changes text only: no links, modes, renames or binaries ({line!r}).")
        if line.startswith("--- ") and following[0].startswith("+++ ") and following[1].startswith("@@"):
            diffs.append(_FileDiff(_name(line, "a/"), _name(following[0], "b/")))
            hunk = None
        elif diffs and (header := _HUNK.match(line)):
            start, length = header.groups()
            hunk = _Hunk(int(start) if start else None, int(length or 1) if start else None)
            diffs[-1].hunks.append(hunk)
        elif line.startswith(("diff ", "```")):
            hunk = None
        elif hunk is not None:
            if line[:1] not in " +-\\":
                message = f"Line {number + 1} of the patch is inside a hunk, so it must begin with a space, + or -."
                raise rejection("does_not_apply", diffs[-1].new, message)
            hunk.lines.append(line or " ")
    if not diffs:
        raise rejection(
            "does_not_apply", "", "This is no unified diff: it needs ---, +++ and @@ lines. Or use `edits`."
        )
    return diffs


def _name(header: str, prefix: str) -> str:
    return header[4:].split("\t")[0].removeprefix(prefix)


def _patched(path: str, hunks: list[_Hunk], text: str) -> str:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    bare = [line.removesuffix("\n").removesuffix("\r") for line in lines]
    end, position = line_end(text), 0
    result: list[str] = []
    for number, hunk in enumerate(hunks, 1):
        start = _place(hunk, bare, position)
        if isinstance(start, str):
            raise rejection("does_not_apply", path, f"Hunk {number} of {path} {start}", hunk.start or 0)
        result += lines[position:start]
        position, previous = start, ""
        for line in hunk.lines:
            if line[0] == " ":
                result.append(lines[position])
            elif line[0] == "+":
                result.append(line[1:] + end)
            elif line[0] == "\\" and previous == "+":
                result[-1] = result[-1].removesuffix(end)
            position += line[0] in " -"
            previous = line[0]
    result += lines[position:]
    return "".join([line if line.endswith("\n") else line + end for line in result[:-1]] + result[-1:])


def _place(hunk: _Hunk, lines: list[str], first: int) -> int | str:
    """The index of the hunk's first line, or why it has none."""
    old = [line[1:] for line in hunk.lines if line[0] in " -"]
    if not old:
        if lines and (hunk.length != 0 or not first <= (hunk.start or 0) <= len(lines)):
            return "has no context. Add the lines around it."
        return (hunk.start or 0) if lines else 0
    stated = (hunk.start or 0) - 1
    if stated >= first and lines[stated : stated + len(old)] == old:
        return stated
    text, sought = ("\n" + "\n".join(part) + "\n" for part in (lines[first:], old))
    found = text.find(sought)
    if found < 0:
        return "does not match. Read the file again and copy its lines exactly."
    if text.find(sought, found + 1) >= 0:
        return "matches in several places, and its line number is none of them. Add more context."
    return first + text.count("\n", 0, found)
