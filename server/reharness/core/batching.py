"""Lets many tasks share one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

BUSY = 4  # items in and behind a flush, from which a rest follows it

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class Batch(Generic[Item, Result]):
    """Items that are flushed together, and then their results or the error that befell them all."""

    items: list[Item] = field(default_factory=list)
    results: Sequence[Result] = ()
    error: Exception | None = None
    done: anyio.Event = field(default_factory=anyio.Event)


class Batcher(Generic[Item, Result]):
    """Gathers items while a flush is under way, so a lone item is not delayed and a crowd shares the next one.

    `flush` runs in a thread and gives one result for each item. An item is flushed even if its task, or the whole of
    `tasks`, is cancelled. A busy batcher rests for `rest_seconds` between flushes, so that batches grow. `flushed`
    sees each batch before any waiting task does.
    """

    def __init__(
        self,
        flush: Callable[[list[Item]], Sequence[Result]],
        tasks: TaskGroup,
        rest_seconds: float = 0,
        flushed: Callable[[Batch[Item, Result]], None] = lambda _: None,
    ) -> None:
        self._flush, self._tasks, self._flushed = flush, tasks, flushed
        self.rest_seconds = rest_seconds
        self._limiter = anyio.CapacityLimiter(1)  # a flush must not queue behind the process's other threads
        self._next: Batch[Item, Result] = Batch()
        self._rested_at = 0.0
        self._drained: anyio.Event | None = None

    def add(self, item: Item) -> Batch[Item, Result]:
        """Put an item in the next batch, without waiting for it."""
        self._next.items.append(item)
        if self._drained is None:
            self._drained = anyio.Event()
            self._tasks.start_soon(self._drain, self._drained)
        return self._next

    async def submit(self, item: Item) -> Result:
        """Put an item in the next batch, and wait for its result."""
        batch = self.add(item)
        place = len(batch.items) - 1
        await batch.done.wait()
        if batch.error:
            raise batch.error
        return batch.results[place]

    async def settle(self) -> None:
        """Wait until all that was added has been flushed."""
        while self._drained:
            await self._drained.wait()

    async def _drain(self, drained: anyio.Event) -> None:
        try:
            with anyio.CancelScope(shield=True):
                while self._next.items:
                    await anyio.sleep_until(self._rested_at)
                    await self._flush_next()
        finally:
            self._drained = None
            drained.set()

    async def _flush_next(self) -> None:
        batch, self._next = self._next, Batch()
        try:
            batch.results = await to_thread.run_sync(self._flush, batch.items, limiter=self._limiter)
        except Exception as error:
            batch.error = error
        self._flushed(batch)
        batch.done.set()
        if len(self._next.items) + len(batch.items) >= BUSY:
            self._rested_at = anyio.current_time() + self.rest_seconds
