import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

BUSY = 4  # items in and behind a flush, from which a rest follows it

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Shares one transaction among the tasks that are waiting for it.

    `flush` runs in a thread and gives one result for each item. What arrives meanwhile forms the next batch, so
    a lone item is not delayed. A submitted item is flushed even if its task is cancelled. A busy batcher
    rests between flushes for `rest_seconds`, so that batches grow.
    """

    def __init__(self, flush: Callable[[list[Item]], Sequence[Result]], rest_seconds: float = 0) -> None:
        self._flush, self.rest_seconds = flush, rest_seconds
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._rested_at = 0.0
        self._draining: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return future

    async def settle(self) -> None:
        """Wait until all that was submitted has been flushed."""
        while self._draining is not None and not self._draining.done():  # a result's callback may submit more
            await asyncio.shield(self._draining)

    async def _drain(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._rested_at - time.monotonic())
            batch, self._waiting = self._waiting, []
            try:
                results = await asyncio.to_thread(self._flush, [item for item, _ in batch])
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
            if len(self._waiting) + len(batch) >= BUSY:
                self._rested_at = time.monotonic() + self.rest_seconds
