"""Has the warm process fork ahead of need, so that no case waits for its process."""

import asyncio
import math
import os
import signal
import socket
from collections import deque
from dataclasses import dataclass

from reharness.errors import RunInterrupted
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
    def __init__(self, control: socket.socket, session: int, scratch: Scratch, watchdog: Watchdog) -> None:
        self._control, self._session, self._scratch, self._watchdog = control, session, scratch, watchdog
        self._ahead: deque[asyncio.Task[Fresh]] = deque()
        self._starts = asyncio.Semaphore(FORKS_AT_ONCE)
        self._in_demand = False
        self._shedding = asyncio.create_task(self._shed_when_idle())

    async def take(self) -> Fresh:
        self._in_demand = True
        running = max(0, len(self._watchdog.groups) - len(self._ahead))
        while len(self._ahead) <= min(running // 2, MOST_AHEAD):  # cases that began together end together
            self._ahead.append(asyncio.create_task(self._start()))
        was_waiting = (start := self._ahead.popleft()).done()
        try:
            fresh = await asyncio.shield(start)
        except asyncio.CancelledError:
            self._ahead.appendleft(start)
            raise
        if was_waiting and has_hung_up(fresh.control_socket):  # it was killed meanwhile, which is no fault of this case
            await self._dismiss(fresh)
            return await self.take()
        return fresh

    async def close(self) -> None:
        tasks = (self._shedding, *self._ahead)
        for task in tasks:
            task.cancel()
        for fresh in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(fresh, Fresh):
                fresh.hang_up()

    async def _shed_when_idle(self) -> None:
        while True:
            self._in_demand = False
            await asyncio.sleep(IDLE_SECONDS)
            while not self._in_demand and self._ahead and self._ahead[0].done() and not self._ahead[0].exception():
                await self._dismiss(self._ahead.popleft().result())

    async def _dismiss(self, fresh: Fresh) -> None:
        """It ends by itself once its line has closed."""
        fresh.hang_up()
        del self._watchdog.groups[fresh.pid]
        await self._scratch.give_back(fresh.scratch, fresh.pid)

    async def _start(self) -> Fresh:
        async with self._starts:
            scratch = await self._scratch.take()
            (control_socket, their_door), (connection, their_line) = socket.socketpair(), socket.socketpair()
            control_socket.setblocking(False)
            try:
                pid = await self._fork(scratch, control_socket, [their_door, their_line])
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
            async with asyncio.timeout(FORK_SECONDS):
                pid = int.from_bytes(await asyncio.get_running_loop().sock_recv(control_socket, 4), signed=True)
            # The warm process has run the revision's code, so it must not be able to name another's process.
            if pid <= 0 or os.getsid(pid) != self._session or pid in (self._session, *self._watchdog.groups):
                raise ProcessLookupError
            return pid
        except OSError:
            raise RunInterrupted(LOST) from None
        finally:
            self._watchdog.starting -= 1
