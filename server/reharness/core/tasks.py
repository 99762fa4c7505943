"""Task groups whose errors keep their class."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup, TaskStatus

from reharness.errors import sole_error

T = TypeVar("T")


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """Open a task group whose tasks are cancelled when the block ends."""
    with sole_error():
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()


async def keep_open(opening: AbstractAsyncContextManager[T], task_status: TaskStatus[T]) -> None:
    """Hold a resource until cancelled, for `TaskGroup.start`. It must be closed by the task that opened it."""
    async with opening as resource:
        task_status.started(resource)
        await anyio.sleep_forever()
