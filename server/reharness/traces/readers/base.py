"""Defines what a reader of one trace format is, and what it gives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from reharness.traces.ingest import Transcript
from reharness.traces.readers.values import Json, Problem
from reharness.traces.spans import Span


@dataclass(frozen=True)
class Unused:
    """A valid part of a file that no trace holds. The import counts these, and does not fail for them."""

    what: str  # in the plural


Record = Span | Transcript | Problem | Unused
Placed = tuple[str, Any]  # a value after its place in the file


@dataclass(frozen=True)
class Format:
    """A format whose objects can each be read alone."""

    name: str
    recognises: Callable[[Json], bool]
    read: Callable[[Json], Iterable[Record]]


@dataclass(frozen=True)
class LogFormat:
    """A format whose lines belong together. From the first line that it recognises, it reads all that follow."""

    name: str
    recognises: Callable[[Json], bool]
    read: Callable[[Iterator[Placed]], Iterable[Record]]
