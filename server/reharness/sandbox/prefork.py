"""Has the warm process fork ahead of need, so that no case waits for its process."""

import math
import os
import signal
import socket
from collections import deque
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from reharness.errors import RunInterrupted
from reharness.sandbox.connection import receive
from reharness.sandbox.inside.confine.host import signal_group
from reharness.sandbox.scratch import Scratch
from reharness.sandbox.supervisor import hand_over, has_hung_up
from reharness.sandbox.watchdog import Watchdog, Watched

MOST_AHEAD = 32
FORKS_AT_ONCE = 2  # more would take the cores from the running cases, in bursts
FORK_SECONDS = 60
IDLE_SECONDS = 3
LOST = "The sandbox's process has gone, perhaps for lack of memory. Run the evaluation again; finished cases are kept."


@dataclass(frozen=True)
class Fresh:
    """A confined process that waits for its job. The watchdog knows it."""

    pid: int
    scratch: str
    control_socket: socket.socket
    connection: socket.socket

    def hang_up(self) -> None:
        self.control_socket.close()
        self.connection.close()


class PreforkPool:
    """Keeps processes forked ahead, in proportion to the cases that are running, and sheds them when idle."""

    def __init__(
        self, control: socket.socket, session: int, scratch: Scratch, watchdog: Watchdog, tasks: TaskGroup
    ) -> None:
        self._control, self._session, self._scratch, self._watchdog = control, session, scratch, watchdog
        self._tasks = tasks
        self._ready: deque[Fresh | Exception] = deque()
        self._arrivals = anyio.Semaphore(0, fast_acquire=True)
        self._ahead = 0  # ready or starting, and not spoken for
        self._starts = anyio.Semaphore(FORKS_AT_ONCE, fast_acquire=True)
        self._in_demand = False
        tasks.start_soon(self._shed_when_idle)

    async def take(self) -> Fresh:
        self._in_demand = True
        running = max(0, len(self._watchdog.groups) - self._ahead)
        while self._ahead <= min(running // 2, MOST_AHEAD):  # cases that began together end together
            self._ahead += 1
            self._tasks.start_soon(self._supply)
        was_waiting = self._arrivals.value > 0
        fresh = await self._next()
        if isinstance(fresh, Exception):
            raise fresh
        if was_waiting and has_hung_up(fresh.control_socket):  # it was killed meanwhile, which is no fault of this case
            await self._dismiss(fresh)
            return await self.take()
        return fresh

    def close(self) -> None:
        for fresh in self._ready:
            if isinstance(fresh, Fresh):
                fresh.hang_up()

    async def _next(self) -> Fresh | Exception:
        self._ahead -= 1
        try:
            await self._arrivals.acquire()
        except BaseException:
            self._ahead += 1
            raise
        return self._ready.popleft()

    async def _supply(self) -> None:
        try:
            self._ready.append(await self._start())
        except Exception as error:  # for the case that would have got this process
            self._ready.append(error)
        self._arrivals.release()

    async def _shed_when_idle(self) -> None:
        while True:
            self._in_demand = False
            await anyio.sleep(IDLE_SECONDS)
            while not self._in_demand and self._arrivals.value:
                if isinstance(fresh := await self._next(), Fresh):
                    await self._dismiss(fresh)

    async def _dismiss(self, fresh: Fresh) -> None:
        """Close a process's sockets, upon which it ends by itself."""
        fresh.hang_up()
        del self._watchdog.groups[fresh.pid]
        await self._scratch.give_back(fresh.scratch, fresh.pid)

    async def _start(self) -> Fresh:
        async with self._starts:
            scratch = await self._scratch.take()
            (control_socket, their_control), (connection, their_connection) = socket.socketpair(), socket.socketpair()
            control_socket.setblocking(False)
            try:
                pid = await self._fork(scratch, control_socket, [their_control, their_connection])
            except BaseException:
                control_socket.close()
                connection.close()
                raise
        self._watchdog.groups[pid] = Watched(scratch, math.inf, lambda _: signal_group(pid, signal.SIGKILL))
        return Fresh(pid, scratch, control_socket, connection)

    async def _fork(self, scratch: str, control_socket: socket.socket, their_ends: list[socket.socket]) -> int:
        self._watchdog.starting += 1
        try:
            hand_over(self._control, scratch.rpartition("/")[2].encode(), their_ends)
            with anyio.fail_after(FORK_SECONDS):
                pid = int.from_bytes(await receive(control_socket, 4), signed=True)
            # The warm process has run the revision's code, so it must not be able to name another's process.
            if pid <= 0 or os.getsid(pid) != self._session or pid in (self._session, *self._watchdog.groups):
                raise ProcessLookupError
            return pid
        except OSError:
            raise RunInterrupted(LOST) from None
        finally:
            self._watchdog.starting -= 1
