"""Holds the limits that the kernel cannot: time, and the memory and disk of all a case's processes together."""

import contextlib
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from reharness.core.manifest import Limits
from reharness.sandbox.contract import Outcome
from reharness.sandbox.inside.confine.host import process_groups, signal_group
from reharness.sandbox.memory import free_memory
from reharness.sandbox.settings import MB
from reharness.sandbox.usage import HAS_PROC, TICK, ProcessUsage, exceeds_disk, measure, own_memory

STALL = 5 * TICK
MAX_THREADS = 1024
NO_ANSWER = "The agent's process ended without an answer: a crash in native code, a signal or os._exit."


@dataclass
class Watched:
    """A process group: a case, or the warm process."""

    scratch: str
    seconds: float
    end: Callable[[Outcome], object]
    paused_seconds: Callable[[], float] = lambda: 0
    started: float = field(default_factory=time.monotonic)
    waited: float = 0  # for a core, or for memory
    frozen: bool = False
    usage: ProcessUsage = field(default_factory=ProcessUsage)

    def begin(self, seconds: float, end: Callable[[Outcome], None], paused_seconds: Callable[[], float]) -> None:
        """Start the clock of a process that was forked ahead and now gets its case."""
        self.seconds, self.end, self.paused_seconds = seconds, end, paused_seconds
        self.started, self.waited = time.monotonic(), 0

    def clock(self) -> float:
        return max(0, time.monotonic() - self.started - self.paused_seconds() - self.waited)


class Watchdog:
    """Inspects a sandbox's processes at each tick, and ends those that pass a limit."""

    def __init__(self, session: int, limits: Limits, free: Callable[[], int] = free_memory) -> None:
        self.groups: dict[int, Watched] = {}
        self.belongs_to_case: Callable[[str], bool] = lambda folder: False  # it lies within the warm process's
        self.warm_pid = 0
        self.starting = 0  # cases whose group is not known yet
        self.crowded = False
        self._session = session
        self._limits = limits
        self._free = free
        self._inspected = time.monotonic()

    async def watch(self) -> None:
        while True:
            await anyio.sleep(TICK)
            with contextlib.suppress(OSError):  # such as a moment with no free descriptor
                self.inspect()

    async def wait_for_room(self) -> None:
        while self.crowded:
            await anyio.sleep(TICK)

    def inspect(self) -> None:
        now = time.monotonic()
        interval, self._inspected = now - self._inspected, now
        members = process_groups(self._session) if HAS_PROC else {group: [group] for group in self.groups}
        if self.warm_pid and not self.starting:
            for stray in members.keys() - self.groups.keys() - {self._session}:
                signal_group(stray, signal.SIGKILL)
        usages = measure({group: members.get(group, []) for group in self.groups})
        for group, watched in self.groups.items():
            usage, before = usages[group], watched.usage
            worked = max(0, usage.cpu - before.cpu)
            # It is charged neither for the queue for a core, nor for a long stall of the server.
            excused_after = 0 if usage.runnable or watched.frozen else STALL
            watched.waited += max(0, min(interval, now - watched.started) - worked - excused_after)
            watched.usage = usage
            if watched.clock() > watched.seconds:
                watched.end(Outcome(error=f"Timed out after {watched.seconds:g} s (seconds_per_case).", timed_out=True))
            elif not usage.alive and set(members.get(group, [])) - {group}:
                # Its children keep its connections open. Its answer may still be unread, so the supervisor decides.
                signal_group(group, signal.SIGKILL)
            elif excess := self._excess(group, watched, members.get(group, []), active=usage.cpu != before.cpu):
                watched.end(Outcome(error=excess))
        self._share_memory()

    def _excess(self, group: int, watched: Watched, pids: list[int], active: bool) -> str | None:
        limits, usage = self._limits, watched.usage
        if usage.resident > limits.memory_mb * MB and own_memory(pids, usage.resident) > limits.memory_mb * MB:
            return f"Used more than {limits.memory_mb} MB of memory (memory_mb)."
        if len(pids) > limits.processes + (self.starting + 1 if group == self.warm_pid else 0):
            return f"Started more than {limits.processes} processes (processes)."
        if usage.threads > MAX_THREADS:
            return f"Started more than {MAX_THREADS} threads."
        if active and exceeds_disk(watched.scratch, pids, limits.disk_mb * MB, self.belongs_to_case):
            return f"Wrote more than {limits.disk_mb} MB (disk_mb)."
        return None

    def _share_memory(self) -> None:
        """Stop all cases but the largest, clocks included, while together they hold more memory than is left."""
        shared = self.groups[self.warm_pid].usage.resident if self.warm_pid in self.groups else 0
        cases = {g: w for g, w in self.groups.items() if g != self.warm_pid and w.usage.alive}
        held = {group: max(0, watched.usage.resident - shared) for group, watched in cases.items()}
        self.crowded = sum(held.values()) > self._free()
        largest = max(held, key=held.__getitem__, default=0)
        for group in held:
            if (frozen := self.crowded and group != largest) != self.groups[group].frozen:
                self.groups[group].frozen = frozen
                signal_group(group, signal.SIGSTOP if frozen else signal.SIGCONT)
