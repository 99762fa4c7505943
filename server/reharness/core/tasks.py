"""Task groups whose errors keep their class."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup, TaskStatus

from reharness.errors import sole_error

T = TypeVar("T")
R = TypeVar("R")


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Open a task group that raises its first error as itself."""
    with sole_error():
        async with anyio.create_task_group() as tasks:
            yield tasks


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """Open a task group whose tasks are cancelled when the block ends."""
    async with task_group() as tasks:
        yield tasks
        tasks.cancel_scope.cancel()


async def concurrently(work: Callable[[T], Awaitable[R]], items: Sequence[T], at_once: int | None = None) -> list[R]:
    """Do the work for each item, so many at once or else all, and return the results in the items' order."""
    queue, results = enumerate(items), {}

    async def take_items() -> None:
        for place, item in queue:
            results[place] = await work(item)

    async with task_group() as tasks:
        for _ in items[:at_once]:
            tasks.start_soon(take_items)
    return [results[place] for place in range(len(items))]


async def keep_open(opening: AbstractAsyncContextManager[T], task_status: TaskStatus[T]) -> None:
    """Hold a resource until cancelled, for `TaskGroup.start`. It must be closed by the task that opened it."""
    async with opening as resource:
        task_status.started(resource)
        await anyio.sleep_forever()
