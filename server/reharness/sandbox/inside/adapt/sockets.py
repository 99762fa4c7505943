"""Lets unchanged HTTP clients reach the gateway without a network. A convenience: the kernel is the boundary."""

from __future__ import annotations

import errno
import os
import socket
from typing import Any

from .. import channel

GATEWAY = ("127.0.0.1", 4141)  # nothing listens here; a connection to it goes to the supervisor
INTERNET = (socket.AF_INET, socket.AF_INET6)
open_connection = channel.new_connection


def _no_network(host: object) -> str:
    return (
        f"The sandbox has no network, so {host} is out of reach. For a model, take the base URL from OPENAI_BASE_URL "
        "or ANTHROPIC_BASE_URL. Declare an MCP or HTTP server under [services], or else name the calling function "
        "under [sandbox] tools or [[effects]]."
    )


class Socket(socket.socket):
    """Turns a connection to the gateway's address into one to the supervisor."""

    _tcp = False

    def __init__(self, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
        if fileno is None and family in (-1, *INTERNET) and (type == -1 or type & 0xF == socket.SOCK_STREAM):
            placeholder, other = socket.socketpair()
            other.close()
            self._tcp = True
            super().__init__(socket.AF_INET, socket.SOCK_STREAM, 0, placeholder.detach())
        else:
            super().__init__(family, type, proto, fileno)

    def connect(self, address: Any) -> None:
        if not self._tcp or tuple(address[:2]) != GATEWAY:
            raise PermissionError(errno.EACCES, _no_network(address))
        connection = open_connection()
        os.dup2(connection, self.fileno(), inheritable=False)
        os.close(connection)
        self.settimeout(self.gettimeout())

    def connect_ex(self, address: Any) -> int:
        try:
            self.connect(address)
        except PermissionError:
            return errno.EACCES
        return 0

    def setsockopt(self, level: int, *option: Any) -> None:
        """Do nothing: the connection is no TCP socket."""

    def settimeout(self, seconds: float | None) -> None:
        """Ignore time-outs at the gateway.

        A queue there is no fault of the agent's, and the case has a clock of its own.
        """
        super().settimeout(None if self._tcp and seconds else seconds)

    def getpeername(self) -> Any:
        return GATEWAY if self.family in INTERNET else super().getpeername()

    def getsockname(self) -> Any:
        return (GATEWAY[0], 0) if self.family in INTERNET else super().getsockname()


def _resolve(host: Any, port: Any, *_: Any, **__: Any) -> list[Any]:
    if host not in (GATEWAY[0], GATEWAY[0].encode(), "localhost", b"localhost"):
        raise socket.gaierror(socket.EAI_NONAME, _no_network(host))
    return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (GATEWAY[0], int(port or 0)))]


def install() -> None:
    vars(socket).update(socket=Socket, getaddrinfo=_resolve)
