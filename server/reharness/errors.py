from collections.abc import Iterator
from contextlib import contextmanager


class ReharnessError(Exception):
    """A fault that the caller can mend. The message names the cause and the next step, and is safe to show."""


class RunInterrupted(ReharnessError):
    """A spent budget or a provider outage. It leaves a run `incomplete` and is never scored."""


class WorkerLost(RunInterrupted):
    """The machine that was running a case has gone. The case can be run again."""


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
