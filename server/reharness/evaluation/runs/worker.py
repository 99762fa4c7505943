"""Takes runs under a lease and executes them. A dead process's lease expires, and the next one resumes."""

import logging
import math
import pkgutil
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from reharness.app import App
from reharness.core.tasks import background
from reharness.core.text import storable
from reharness.errors import RunInterrupted, explanation_of, is_full_disk
from reharness.evaluation.runs.context import LeaseLost, RunContext
from reharness.evaluation.runs.models import RunView
from reharness.evaluation.runs.operations import cancel_run
from reharness.evaluation.runs.secrecy import on_a_coarse_clock
from reharness.evaluation.runs.view import view_run
from reharness_store.database import StoreError
from reharness_store.runs import has_lapsed, status_of, take_lease, unheld_runs

LEASE_SECONDS = 10
BEAT_SECONDS = 1
FIRST_REFUSAL_SECONDS = 3  # the process that queued a run may have keys that others lack
RUNS_AT_ONCE = 4
PROGRESS_SECONDS = 0.5

log = logging.getLogger(__name__)


class Worker:
    """Takes runs under a lease, and executes a few at a time in this process."""

    def __init__(self, app: App, tasks: TaskGroup) -> None:
        self._app = app
        self._tasks = tasks
        self._taken: set[str] = set()
        self._unsaved: dict[str, StoreError] = {}  # runs that could not even store how they ended
        self._room = anyio.Semaphore(RUNS_AT_ONCE)

    def take(self, run: str) -> None:
        if run not in self._taken:
            self._taken.add(run)
            self._tasks.start_soon(self._attempt, run)

    async def follow(self, app: App, run: str, seconds: float, report: Callable[[RunView], Awaitable[None]]) -> RunView:
        """Take the run if it is free, and wait for it as `app`'s caller. A store that holds it up is reported."""

        async def check(view: RunView) -> None:
            if error := self._unsaved.get(run):
                raise StoreError(f"{error} Run {run} will go on from its last saved case.")
            await report(view)

        self._unsaved.pop(run, None)
        self.take(run)
        await wait_for(app, run, seconds, check)
        return await to_thread.run_sync(view_run, app, run)

    async def resume_abandoned(self, only: str | None) -> None:
        def abandoned() -> list[str]:
            with self._app.store.read() as session:
                return unheld_runs(session, time.time() - FIRST_REFUSAL_SECONDS)

        while True:
            with suppress(StoreError):  # every tool call reports it meanwhile
                for run in await to_thread.run_sync(abandoned):
                    if only in (None, run):
                        self.take(run)
            await anyio.sleep(BEAT_SECONDS)

    async def _attempt(self, run: str) -> None:
        def lapsed() -> bool:
            with self._app.store.write() as session:  # waits out a long writer, which held up the renewal too
                return has_lapsed(session, run)

        def claim() -> RunContext | None:
            holder = secrets.token_hex(8)
            with self._app.store.write() as session:
                row = take_lease(session, run, holder, LEASE_SECONDS)
            return RunContext(self._app, row, holder) if row else None

        try:
            async with self._room:
                if await to_thread.run_sync(lapsed):
                    await anyio.sleep(2 * BEAT_SECONDS)  # after a laptop's sleep, a holder that is alive renews now
                if running := await to_thread.run_sync(claim):
                    await _execute(running)
        except LeaseLost:
            pass
        except StoreError as error:
            self._unsaved[run] = error
        except Exception:
            log.exception("Run %s could not be saved. It will be resumed.", run)
        finally:
            self._taken.discard(run)


async def _execute(run: RunContext) -> None:
    ending: tuple[str, str | None] = ("finished", None)
    try:
        async with background() as tasks:
            tasks.start_soon(_keep_lease, run)
            job = await to_thread.run_sync(pkgutil.resolve_name, run.parameters.job)
            seconds_per_case = run.harness.manifest.limits.seconds_per_case
            async with on_a_coarse_clock(seconds_per_case) if run.is_secret else nullcontext():
                await job(run)
    except anyio.get_cancelled_exc_class():
        with anyio.CancelScope(shield=True), suppress(LeaseLost, StoreError):
            await run.save(lease_until=0)
        raise
    except Exception as error:
        ending = _ending(run, error)
    await run.save(status=ending[0], message=ending[1] and storable(ending[1]))


async def _keep_lease(run: RunContext) -> None:
    while True:
        await anyio.sleep(BEAT_SECONDS)
        await run.save(lease_until=time.time() + LEASE_SECONDS)


def _ending(run: RunContext, error: Exception) -> tuple[str, str]:
    if isinstance(error, LeaseLost):
        raise error
    if message := explanation_of(error):
        resumable = isinstance(error, RunInterrupted | StoreError) or is_full_disk(error)
        return "incomplete" if resumable else "failed", message
    log.error("Run %s failed.", run.id, exc_info=error)
    cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
    return "failed", f"Reharness itself failed ({cause}). Ask the operator to look for {run.id} in the server's log."


@asynccontextmanager
async def open_worker(app: App, only: str | None = None) -> AsyncIterator[Worker]:
    async with background() as tasks:
        worker = Worker(app, tasks)
        tasks.start_soon(worker.resume_abandoned, only)
        yield worker


async def run_to_end(app: App, run: str, on_progress: Callable[[RunView], object] | None = None) -> RunView:
    """Execute one run in this process. Interrupting it cancels the run, so that no server goes on spending."""

    async def report(view: RunView) -> None:
        if on_progress:
            on_progress(view)

    try:
        async with open_worker(app, only=run) as worker:
            return await worker.follow(app, run, math.inf, report)
    except anyio.get_cancelled_exc_class():
        cancel_run(app, run)
        raise


async def wait_for(app: App, run: str, seconds: float, report: Callable[[RunView], Awaitable[None]] | None) -> None:
    """Return when the run has ended, in whichever process, or after `seconds`."""

    def is_running() -> bool:
        with app.store.read() as session:
            return status_of(session, run) == "running"

    pause, next_report = 0.01, anyio.current_time() + PROGRESS_SECONDS
    with anyio.move_on_after(seconds):
        while await to_thread.run_sync(is_running):
            if report and anyio.current_time() >= next_report:
                await report(await to_thread.run_sync(view_run, app, run))
                next_report = anyio.current_time() + PROGRESS_SECONDS
            await anyio.sleep(pause)
            pause = min(pause * 1.2, 0.2)
