"""Regions that an owner fences with comments, in any kind of text file."""

import re
from functools import lru_cache

from reharness_policies.edits.source.modules import Module
from reharness_policies.edits.source.syntax import Step

_MARKER = re.compile(rb"(?:#|//|<!--)[ \t]*reharness:[ \t]*(protect|end)\b")


@lru_cache(maxsize=64)
def regions(source: bytes) -> list[tuple[int, int]]:
    """First and last lines, from `reharness: protect` to `reharness: end` or else to the end of the file."""
    found, start = [], None
    lines = source.splitlines() if b"reharness:" in source else []
    for number, line in enumerate(lines, 1):
        if marker := _MARKER.search(line):
            if marker[1] == b"protect":
                start = start or number
            elif start:
                found.append((start, number))
                start = None
    return [*found, (start, len(lines))] if start else found


def marked_text(source: bytes) -> list[list[bytes]]:
    return [source.splitlines()[start - 1 : end] for start, end in regions(source)]


def marked_steps(module: Module) -> list[Step]:
    return [step for start, end in regions(module.source) for step in module.steps if start <= step.lines[0] <= end]
