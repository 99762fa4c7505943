"""The server's side of a warm process: starts it, has it fork cases, and ends it."""

import contextlib
import json
import math
import secrets
import signal
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from pathlib import Path

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from reharness.core.tasks import background
from reharness.errors import ReharnessError, RunInterrupted, WorkerLost
from reharness.sandbox.backends import Backend
from reharness.sandbox.connection import receive
from reharness.sandbox.contract import Host, Job, Outcome, Program
from reharness.sandbox.inside.confine.host import erase, signal_group
from reharness.sandbox.memory import kills_for_memory
from reharness.sandbox.prefork import LOST, PreforkPool
from reharness.sandbox.protocol import Answerer
from reharness.sandbox.scratch import Scratch
from reharness.sandbox.settings import ENVIRONMENT, MB, lay_out
from reharness.sandbox.supervisor import Supervisor, has_hung_up
from reharness.sandbox.view import INSIDE, View
from reharness.sandbox.watchdog import NO_ANSWER, Watchdog, Watched

IMPORT_SECONDS = 60  # at least, since an SDK can take longer to import than a case takes to run
DESCRIPTORS = 10_000
OUT_OF_MEMORY = (
    "The machine or container ran out of memory and ended a process. Give it more, or lower `cases_at_once` or "
    "`memory_mb` in harness.toml, then try again. Finished cases are kept."
)


class _Report(BaseModel):
    pid: int = 0
    libraries: list[str] | None = None


class WarmProcess:
    """The process that has loaded a revision. It forks a fresh process for each case."""

    def __init__(
        self, program: Program, reaper: subprocess.Popen[bytes], control: socket.socket, root: Path, tasks: TaskGroup
    ) -> None:
        self.root = root
        self.libraries: list[str] | None = None  # set when cases cannot share this import
        self._program, self._reaper, self._control = program, reaper, control
        self._scratch = Scratch(root, program.limits.disk_mb * MB)
        self._watchdog = Watchdog(reaper.pid, program.limits)
        self._watchdog.belongs_to_case = self._scratch.belongs_to_case
        self._failure: Outcome | None = None
        self._prefork = PreforkPool(control, reaper.pid, self._scratch, self._watchdog, tasks)
        tasks.start_soon(self._watchdog.watch)

    async def load(self) -> None:
        """Wait for the import. One that hangs, crashes or passes a limit becomes the outcome of every case."""
        kills = kills_for_memory()
        confined = await self._report()
        if confined is None:
            assert self._reaper.stdin and self._reaper.stderr
            self._reaper.stdin.close()
            reason = (await to_thread.run_sync(self._reaper.stderr.read)).decode(errors="replace").strip()
            raise ReharnessError(f"The sandbox could not start: {reason[-500:]}\nRun `reharness doctor`.")

        def fail(outcome: Outcome) -> None:
            self._failure = self._failure or replace(outcome, error=f"At import: {outcome.error}")
            signal_group(confined.pid, signal.SIGKILL)

        watched = Watched(self._scratch.parent, max(self._program.limits.seconds_per_case, IMPORT_SECONDS), fail)
        self._watchdog.warm_pid = confined.pid
        self._watchdog.groups[confined.pid] = watched
        if loaded := await self._report():
            self.libraries, watched.seconds = loaded.libraries, math.inf
        elif not self._failure and kills_for_memory() > kills:
            raise RunInterrupted(OUT_OF_MEMORY)
        else:
            fail(Outcome(error=NO_ANSWER))

    def close(self) -> None:
        self._prefork.close()

    async def _report(self) -> _Report | None:
        data = b""
        while not data.endswith(b"\n"):
            # The first report is short and trusted, so it is read apart from what follows.
            part = await receive(self._control, MB if self._watchdog.warm_pid else 1)
            if not part or len(data) > 4 * MB:
                return None
            data += part
        try:
            return _Report.model_validate_json(data)
        except ValidationError:
            return None

    async def run(self, job: Job, host: Host, python: Callable[[str], Awaitable[str]]) -> Outcome:
        self._scratch.require_room()
        if self._failure:
            return self._failure
        await self._watchdog.wait_for_room()
        kills = kills_for_memory()
        fresh = await self._prefork.take()
        answerer = Answerer(self._program, job, host, python)
        supervisor = Supervisor(fresh.control_socket, answerer, host)
        watched = self._watchdog.groups[fresh.pid]
        watched.begin(self._program.limits.seconds_per_case, supervisor.end, host.paused_seconds)
        try:
            outcome = await supervisor.run(fresh.connection, to_json(answerer.opening()) + b"\n")
            seconds = watched.clock()
        finally:
            signal_group(fresh.pid, signal.SIGKILL)
            del self._watchdog.groups[fresh.pid]
            fresh.hang_up()
            with anyio.CancelScope(shield=True):
                overfull = await self._scratch.give_back(fresh.scratch, fresh.pid)
        self._scratch.require_room()
        if outcome.error == NO_ANSWER and has_hung_up(self._control):  # it took the case with it
            if not self._failure:
                raise RunInterrupted(LOST)
            return self._failure
        if kills_for_memory() > kills:  # it may have been a child of this case, which then answered without it
            raise WorkerLost(OUT_OF_MEMORY)
        if overfull and not outcome.error:
            outcome = Outcome(error=f"Wrote more than {self._program.limits.disk_mb} MB (disk_mb).")
        return replace(outcome, seconds=seconds)


@contextlib.asynccontextmanager
async def start_warm(
    program: Program, view: View, backend: Backend, libraries: list[str] | None
) -> AsyncIterator[WarmProcess]:
    _allow_many_descriptors()
    root = Path(tempfile.gettempdir(), f"reharness-{secrets.token_hex(8)}").resolve()
    control, theirs = socket.socketpair()
    reaper = warm = None
    try:
        with theirs:
            reaper = subprocess.Popen(
                [view.python, "-sS", INSIDE / "boot.py", str(theirs.fileno()), root],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env={**ENVIRONMENT, "PATH": f"{Path(view.python).parent}:/usr/bin:/bin"},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        root.mkdir(0o700)  # only now, when there is a reaper to remove it if the server is killed
        settings = lay_out(root, program, view, backend, libraries)
        assert reaper.stdin
        with contextlib.suppress(BrokenPipeError):  # `load` says why
            reaper.stdin.write(json.dumps(settings).encode() + b"\n")
            reaper.stdin.flush()
        control.setblocking(False)
        async with background() as tasks:
            warm = WarmProcess(program, reaper, control, root, tasks)
            await warm.load()
            yield warm
    finally:
        if warm:
            warm.close()
        control.close()
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(_stop, reaper, root)


def _allow_many_descriptors() -> None:
    """Raise the limit on open files. Each running case takes a few, and macOS starts a program with 256."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < DESCRIPTORS:
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS if hard < 0 else min(DESCRIPTORS, hard), hard))


def _stop(reaper: subprocess.Popen[bytes] | None, root: Path) -> None:
    if reaper:
        with contextlib.suppress(BrokenPipeError), reaper:  # closes its input, and waits
            pass
    if root.exists():
        erase(str(root))
