"""Remember answers together with what was read to find them, so that an edit makes only a few of them stale."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from reharness_policies.edits.source.modules import Scope
from reharness_policies.edits.source.syntax import Node

Query = TypeVar("Query", bound=Callable[..., Any])
_NO_CYCLE = 1 << 30


class Memory:
    """The answers found so far, and the keys that the current question has read.

    A key is a scope's `key`, a name whose mentions were listed, or `=name` for a name whose definition was looked up.
    """

    def __init__(self) -> None:
        self.read: set[str] = set()
        self._answers: dict[tuple[Any, ...], tuple[Any, set[str]]] = {}
        self._open: dict[tuple[Any, ...], int] = {}
        self._cycle = _NO_CYCLE  # the outermost open question that was asked again

    def ask(self, key: tuple[Any, ...], on_cycle: object) -> Any:
        if (known := self._answers.get(key)) is not None:
            self.read |= known[1]
            return known[0]
        if key in self._open:
            self._cycle = min(self._cycle, self._open[key])
            return on_cycle
        subject = key[1].statement.scope if isinstance(key[1], Node) and key[1] else key[1]
        outer, self.read = self.read, {subject.key} if isinstance(subject, Scope) else set()
        self._open[key] = level = len(self._open)
        outer_cycle, self._cycle = self._cycle, _NO_CYCLE
        answer = key[0](self, *key[1:])
        if self._cycle >= level:  # An answer cut short by a cycle would depend on the order of the questions.
            self._answers[key], self._cycle = (answer, self.read), _NO_CYCLE
        del self._open[key]
        outer |= self.read
        self.read, self._cycle = outer, min(outer_cycle, self._cycle)
        return answer


def remembered(on_cycle: object) -> Callable[[Query], Query]:
    """Cache a function whose first argument is a `Memory`. A question that leads back to itself gets `on_cycle`."""
    return lambda query: cast(Any, lambda memory, *arguments: memory.ask((query, *arguments), on_cycle))


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pause the garbage collector, which doubles the time that building syntax trees takes."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
