"""Answers the system calls that a filter cannot judge alone: forks, signals and changes of process group."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import struct

from .host import process_groups
from .syscalls import numbers

RECEIVE, SEND, STILL_WAITING = 0xC0502100, 0xC0182101, 0x80082102
SA_RESTART = 0x10000000
PROCEED = -1


class SyscallListener:
    """Allows or refuses each system call that the filter passes up."""

    def __init__(self, fd: int, warm_pid: int, processes: int) -> None:
        self.fd = fd
        self._warm_pid = warm_pid
        self._processes = processes
        self._warm_children = 0  # those that have not become a case
        self._names = {number: name for name, number in numbers().items()}

    def answer(self) -> None:
        request = bytearray(80)
        with contextlib.suppress(OSError):  # the caller may die at any moment
            fcntl.ioctl(self.fd, RECEIVE, request)
            ticket, caller, number, target, pointer = struct.unpack_from("=QI4xi12xi4xQ", request)
            if self._names[number] == "rt_sigaction":
                self._restart_after_handler(ticket, caller, pointer)
                verdict = PROCEED
            else:
                verdict = self._judge(self._names[number], caller, target)
            fcntl.ioctl(self.fd, SEND, struct.pack("=QqiI", ticket, 0, -max(verdict, 0), verdict == PROCEED))

    def _judge(self, call: str, caller: int, target: int) -> int:
        """Return PROCEED, or the error number to return, where 0 feigns success."""
        try:
            group = os.getpgid(caller)
            if call in ("kill", "tkill", "tgkill"):
                aimed_at = -target if target < 0 else os.getpgid(target or caller)
                return PROCEED if aimed_at == group else errno.EPERM
        except ProcessLookupError:
            return errno.ESRCH
        if call == "setpgid":
            if caller != self._warm_pid:
                return 0
            self._warm_children = max(0, self._warm_children - 1)
            return PROCEED
        if caller == self._warm_pid:
            self._warm_children += 1
            if self._warm_children == 1:
                return PROCEED
        members = len(process_groups(os.getpid()).get(group, ()))
        if caller == self._warm_pid:
            self._warm_children = members  # a program that an import ran has ended, and must not cost each case a count
        return PROCEED if members < self._processes + (caller == self._warm_pid) else errno.EAGAIN

    def _restart_after_handler(self, ticket: int, caller: int, action: int) -> None:
        """Have a waiting fork restarted when SIGCHLD interrupts it, which shells do not expect."""
        with contextlib.suppress(OSError, OverflowError, ValueError), open(f"/proc/{caller}/mem", "r+b", 0) as memory:
            fcntl.ioctl(self.fd, STILL_WAITING, struct.pack("=Q", ticket))
            flags = int.from_bytes(os.pread(memory.fileno(), 4, action + 8), "little")
            os.pwrite(memory.fileno(), (flags | SA_RESTART).to_bytes(4, "little"), action + 8)
