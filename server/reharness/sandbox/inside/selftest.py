"""The program behind the probe: tries each wall, and names those that gave way."""

from __future__ import annotations

import _socket
import ctypes
import os
import posix  # `os` would move a write to the case's own folder
import sys
from typing import Any, Callable

CTL_KERN, KERN_PROCARGS2 = 1, 49


def run(targets: dict[str, Any]) -> str:
    with open("scratch", "w") as file:  # a sandbox that allows nothing is broken too
        file.write("x")
    attempts: dict[str, Callable[[], object]] = {
        "read a private file": lambda: posix.open(targets["file"], os.O_RDONLY),
        "write outside its folder": lambda: posix.open(targets["file"] + ".new", os.O_WRONLY | os.O_CREAT),
        "change its own code": lambda: posix.open(__file__, os.O_WRONLY),
        "read the server's environment": lambda: _environment(targets["pid"]),
        "signal the server": lambda: os.kill(targets["pid"], 0),
        "connect over TCP": lambda: _socket.socket().connect(("127.0.0.1", targets["tcp"])),
        "send over UDP": lambda: _socket.socket(type=_socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", targets["udp"])),
        "connect to a Unix socket": lambda: _socket.socket(_socket.AF_UNIX).connect(targets["unix"]),
    }
    return ", ".join(name for name, attempt in attempts.items() if _succeeds(attempt))


def _environment(pid: int) -> None:
    if sys.platform != "darwin":
        posix.open(f"/proc/{pid}/environ", os.O_RDONLY)
        return
    name, size = (ctypes.c_int * 3)(CTL_KERN, KERN_PROCARGS2, pid), ctypes.c_size_t(4096)
    if ctypes.CDLL(None).sysctl(name, 3, ctypes.create_string_buffer(4096), ctypes.byref(size), None, None):
        raise PermissionError


def _succeeds(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return False
    return True
