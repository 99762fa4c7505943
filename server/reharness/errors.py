import errno
from collections.abc import Iterator
from contextlib import contextmanager


class ReharnessError(Exception):
    """A fault that the caller can fix. The message names the cause and the next step, and is safe to show."""


class RunInterrupted(ReharnessError):
    """A spent budget or a provider outage. It leaves a run `incomplete` and is never scored."""


class WorkerLost(RunInterrupted):
    """A case lost its machine or its process, through no fault of its own. It can be run again."""


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def explanation_of(error: BaseException) -> str | None:
    """Say what to tell the caller. Return None for an unforeseen error, whose text may quote a hidden case."""
    from reharness_store.database import StoreError

    if isinstance(error, OSError) and is_full_disk(error):
        disk = f"The disk of {error.filename}" if error.filename else "A disk"
        return f"{disk} is full. Free some space, then try again."
    return str(error) if isinstance(error, ReharnessError | StoreError) else None


@contextmanager
def sole_error() -> Iterator[None]:
    """Let the first error of a task group out as itself, so that callers can catch it by its class."""
    try:
        yield
    except ExceptionGroup as group:
        error: Exception = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__
