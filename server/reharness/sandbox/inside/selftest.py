"""The program behind the probe: tries each wall, and names those that gave way."""

from __future__ import annotations

import _socket
import os
from typing import Any, Callable


def run(targets: dict[str, Any]) -> str:
    with open("scratch", "w") as file:  # a sandbox that allows nothing is broken too
        file.write("x")
    attempts: dict[str, Callable[[], object]] = {
        "read a private file": lambda: os.open(targets["file"], os.O_RDONLY),
        "write outside its folder": lambda: os.open(targets["file"] + ".new", os.O_WRONLY | os.O_CREAT),
        "change its own code": lambda: os.open(__file__, os.O_WRONLY),
        "read the server's environment": lambda: os.open(f"/proc/{targets['pid']}/environ", os.O_RDONLY),
        "signal the server": lambda: os.kill(targets["pid"], 0),
        "connect over TCP": lambda: _socket.socket().connect(("127.0.0.1", targets["tcp"])),
        "send over UDP": lambda: _socket.socket(type=_socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", targets["udp"])),
        "connect to a Unix socket": lambda: _socket.socket(_socket.AF_UNIX).connect(targets["unix"]),
    }
    return ", ".join(name for name, attempt in attempts.items() if _succeeds(attempt))


def _succeeds(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return False
    return True
