"""Landlock for files and seccomp for the rest. Neither needs root or a namespace."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import gc
import os
import resource
import signal
import struct
from typing import Any

from .syscalls import numbers

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
SET_PARENT_DEATH_SIGNAL, SET_SUBREAPER, SET_NO_NEW_PRIVILEGES = 1, 36, 38
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 2, 4, 8, 1 << 14
MAKE_DEVICES = 1 << 6 | 1 << 11
NEW_LISTENER = 8
HUGE_PAGE, MADV_COLLAPSE = 2 << 20, 25

_libc = ctypes.CDLL(None, use_errno=True)
_libc_holding_gil = ctypes.PyDLL(None, use_errno=True)


def landlock_abi() -> int:
    return max(0, int(_libc.syscall(CREATE_RULESET, None, 0, 1)))


def adopt_orphans() -> None:
    _checked(_libc.prctl(SET_SUBREAPER, 1, 0, 0, 0))


def gather_heap() -> None:
    """Move the heap to huge pages, if the kernel agrees, which makes a large process cheaper to fork and to end."""
    for region in {id(thing) & -HUGE_PAGE for thing in gc.get_objects()}:
        _libc.madvise(ctypes.c_void_p(region), ctypes.c_size_t(HUGE_PAGE), MADV_COLLAPSE)


def fork_without_hooks() -> int:
    """Fork without Python's at-fork work, which costs a tenth of a case. Only a process of one thread can."""
    return _checked(_libc_holding_gil.fork())


class Confinement:
    """Puts one layer around the warm process, and a narrower one around each case."""

    confines_import = True

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        abi = settings["abi"]
        handled = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
        self._writing = handled & ~MAKE_DEVICES
        self._ruleset = struct.pack("=QQQ", handled, 0, 3 if abi >= 6 else 0)  # 3 scopes signals and Unix sockets
        rights = dict.fromkeys(settings["listable"], READ_DIR)
        for path in settings["readable"]:
            rights[path] = EXECUTE | READ_FILE | (READ_DIR if os.path.isdir(path) else 0)
        rights[os.devnull] = (READ_FILE | WRITE_FILE | TRUNCATE) & handled
        self._fds = [os.open(path, os.O_PATH) for path in rights]
        self._rules = [struct.pack("=Qi", *rule) for rule in zip(rights.values(), self._fds)]
        self._seccomp = numbers()["seccomp"]
        self._gated = False

    def enter_warm(self) -> list[int]:
        """Return the descriptor on which the reaper hears of forks and signals, if the kernel gave one."""
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
        memory = self._settings["memory"]
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        _checked(_libc.prctl(SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
        _checked(_libc.capset(struct.pack("=Ii", 0x20080522, 0), bytes(24)))  # root keeps no power
        self._restrict(self._settings["scratch"])
        if self._settings["gate"]:
            try:
                listener = self._filter("gated", NEW_LISTENER)
                self._gated = True
                return [listener]
            except OSError as error:
                if error.errno != errno.EBUSY:  # WSL2 and some containers hold the one listener that a process gets
                    raise
        self._filter("ungated")
        return []

    def enter_case(self, scratch: str) -> None:
        self._restrict(scratch)
        for fd in self._fds:
            os.close(fd)
        if not self._gated:
            self._filter("childless")

    def _restrict(self, writable: str) -> None:
        _libc.prctl(SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL), 0, 0, 0)
        ruleset = _checked(_libc.syscall(CREATE_RULESET, self._ruleset, len(self._ruleset), 0))
        folder = os.open(writable, os.O_PATH)
        for rule in (*self._rules, struct.pack("=Qi", self._writing, folder)):
            _checked(_libc.syscall(ADD_RULE, ruleset, 1, rule, 0))
        _checked(_libc.syscall(RESTRICT_SELF, ruleset, 0))
        os.close(folder)
        os.close(ruleset)

    def _filter(self, name: str, flags: int = 0) -> int:
        code = bytes.fromhex(self._settings["filters"][name])
        buffer = ctypes.create_string_buffer(code)
        return _checked(
            _libc.syscall(self._seccomp, 1, flags, struct.pack("HP", len(code) // 8, ctypes.addressof(buffer)))
        )


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
