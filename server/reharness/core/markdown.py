"""Markdown in which other people's text stays text: it makes no link, mention, image or row."""

import re
from collections.abc import Iterable, Sequence

from reharness.core.visible import visible

# No sign of markup, and no dot or colon within a word, where it could make a link or an emoji.
HARMLESS = re.compile(r"(?:[A-Za-z0-9 ,;%()+^'-]|[.:](?= |\Z)|(?<=\d)\.(?=\d))+")


def inline(text: str) -> str:
    """Leave a plain sentence as it is, and quote any other text."""
    return text if HARMLESS.fullmatch(text) else code(text)


def code(text: str) -> str:
    """Quote text within a line."""
    text = " ".join(visible(text).split())
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def block(text: str) -> str:
    """Quote lines of text."""
    ticks = _ticks(text, 3)
    return f"{ticks}text\n{visible(text)}\n{ticks}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
