"""A proposer's reply: an explanation and SEARCH/REPLACE blocks."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from reharness.scoring.text import THINK, THOUGHT
from reharness_policies.edits import Edit

SEARCH, DIVIDER, REPLACE = "<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE"
NO_CHANGE = "NO CHANGE"
_MARKER = re.compile(r"^([ \t]*(?:<{5,9} ?SEARCH|>{5,9} ?REPLACE))[ \t]*$", re.MULTILINE)
_PATH = r"[\w./-]+\.\w+"


class Malformed(ValueError):
    """The message tells the proposer what to fix."""


@dataclass(frozen=True)
class ProposerReply:
    rationale: str
    edits: list[Edit]  # none when the proposer declared that it has no change


def parse_reply(text: str, paths: Collection[str], *, truncated: bool = False) -> ProposerReply:
    """Read a rationale and edits.

    `paths` are the files that the proposer was shown; where there is one, a block need not name it.
    """
    if truncated:
        raise Malformed("The reply was cut off at the token limit. Think less and send a smaller edit.")
    text = _without_thinking(text.replace("\r\n", "\n"))
    parts = _MARKER.split(text)  # prose, SEARCH, block, REPLACE, prose, ...
    if len(parts) == 1:
        if re.search(rf"^[^\w\n]*{NO_CHANGE}\b(?! (to|in|for)\b)", text, re.MULTILINE):
            return ProposerReply(text.strip(), [])
        raise Malformed(f"The reply has no edit. Send {SEARCH} blocks, or the line {NO_CHANGE}.")
    path = next(iter(paths)) if len(paths) == 1 else None
    prose: list[str] = []
    edits: list[Edit] = []
    for number, start in enumerate(range(0, len(parts) - 1, 4), 1):
        before, opening, block, closing = [*parts[start : start + 4], ""][:4]
        if not opening.endswith("SEARCH") or not closing.endswith("REPLACE"):
            raise Malformed(f"Block {number} must start with {SEARCH} and end with {REPLACE}.")
        old, new = _sides(number, _unnested(before, opening, block))
        lines = _prose(before)
        if lines and (named := _path_alone(lines[-1], paths)):
            lines.pop()
        else:
            named = _path_mentioned(before, paths, creates=not old)
        if (path := named or path) is None:
            raise Malformed(f"Block {number} names no file. Put the path alone on the line before it.")
        prose += lines
        edits.append(Edit(path=_in_full(path, paths) if old else path, old=old, new=new))
    return ProposerReply("\n".join(prose + _prose(parts[-1])) or "No explanation was given.", edits)


def render_reply(rationale: str, edits: Iterable[Edit]) -> str:
    """Write the reply that `parse_reply` reads back as these edits."""
    blocks = []
    for edit in edits:
        new = edit.new if edit.old else edit.new.removesuffix("\n")
        blocks.append("\n".join(filter(None, [edit.path, SEARCH, edit.old, DIVIDER, new, REPLACE])))
    return "\n\n".join([rationale, *(blocks or [NO_CHANGE])])


def _without_thinking(text: str) -> str:
    """Drop the thinking, whose blocks are no edits, but keep such tags inside an edit."""
    if re.match(rf"\s*({THINK})", text):
        if not (closing := re.search(THOUGHT, text)):
            raise Malformed("The reply ended while still thinking. Think less and send the edit.")
        return text[closing.end() :]
    # Some chat templates write the opening tag themselves.
    for closing in re.finditer(rf"(?m)^{THOUGHT}|{THOUGHT}$", text):
        following = _MARKER.search(text, closing.end())
        if not following or following[1].endswith("SEARCH"):  # else it stands inside a block
            return text[closing.end() :]
    return text


def _prose(text: str) -> list[str]:
    return [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("```")]


def _path_alone(line: str, paths: Collection[str]) -> str | None:
    name = re.sub(r"(?i)^(new file|file|path):\s*|\s\([^()]*\)\W*$", "", line.strip("#*` "))
    name = name.strip("*`: ").removeprefix("./")
    return name if name in paths or re.fullmatch(_PATH, name) else None


def _path_mentioned(before: str, paths: Collection[str], *, creates: bool) -> str | None:
    """Find the one file named in the block's fence, or in a sentence that leads up to it with a colon."""
    for line in reversed(before.strip().split("\n")[-2:]):
        is_fence = line.lstrip().startswith("```")
        if is_fence or line.rstrip("* ").endswith(":"):
            words: set[str] = {word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w./-]+", line)}
            known = {word for word in words if _in_full(word, paths) in paths}
            names = {word for word in words - known if re.fullmatch(_PATH, word)} if creates else known
            if len(names) == 1:
                return names.pop()
        if not is_fence:
            break
    return None


def _in_full(name: str, paths: Collection[str]) -> str:
    longer = [path for path in paths if path.endswith(f"/{name}")]
    return longer[0] if len(longer) == 1 and name not in paths else name


def _unnested(before: str, opening: str, block: str) -> str:
    """Remove a list item's indent.

    There the path or fence is indented with the whole block; elsewhere only the markers are.
    """
    indent = opening.partition("<")[0]
    if before.rstrip().rpartition("\n")[2].startswith(indent):
        return re.sub(f"(?m)^{indent}", "", block)
    return re.sub(f"(?m)^{indent}(?={DIVIDER})", "", block)


def _sides(number: int, block: str) -> tuple[str, str]:
    sides = re.split(rf"(?m)^{DIVIDER}[ \t]*$", block)
    if len(sides) != 2:
        raise Malformed(f"Block {number} needs exactly one {DIVIDER} line, and has {len(sides) - 1}.")
    old, new = (side[1:-1] for side in sides)
    return old, new if old or not new else new + "\n"
