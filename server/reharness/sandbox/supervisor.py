"""The outside of one running case: hands out its connections, and learns how it ended."""

import socket
import sys
import threading
from contextlib import suppress

import anyio

from reharness.sandbox.connection import Connection, receive
from reharness.sandbox.contract import Host, Outcome
from reharness.sandbox.protocol import Answerer, CaseEnded
from reharness.sandbox.settings import MB
from reharness.sandbox.watchdog import NO_ANSWER

MAX_CONNECTIONS = 256
MAX_SENT = 256 * MB


def hand_over(over: socket.socket, message: bytes, ends: list[socket.socket]) -> None:
    """Send sockets to another process, and close them here."""
    try:
        socket.send_fds(over, [message], [end.fileno() for end in ends])
    finally:
        for end in ends:
            if sys.platform == "darwin":  # it can break a socket that is closed while on its way
                threading.Timer(1, end.close).start()
            else:
                end.close()


def has_hung_up(end: socket.socket) -> bool:
    try:
        return not end.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


class Supervisor:
    """Serves one case. Every socket is made on this side, so a case never holds one that the server waits on."""

    def __init__(self, control_socket: socket.socket, answerer: Answerer, host: Host) -> None:
        self._control_socket, self._answerer, self._host = control_socket, answerer, host
        self._tasks = anyio.create_task_group()
        self._ending: Outcome | Exception | None = None
        self._connections = 1
        self._sent = 0

    async def run(self, connection: socket.socket, job: bytes) -> Outcome:
        """Send the case its job, and serve it until it ends. The server's own faults are raised, and never scored."""
        async with self._tasks:
            self._tasks.start_soon(self._accept)
            await self._serve(connection, job)
        if isinstance(self._ending, Exception):
            raise self._ending
        return self._ending or Outcome(error=NO_ANSWER)

    def end(self, ending: Outcome | Exception) -> None:
        """End the case. The first ending counts."""
        self._ending = self._ending or ending
        self._tasks.cancel_scope.cancel()

    async def _accept(self) -> None:
        """Give the case a new connection each time that it asks, until its process has gone."""
        try:
            with suppress(ConnectionError, BlockingIOError):
                while await receive(self._control_socket, 1):
                    if self._connections >= MAX_CONNECTIONS:
                        return self.end(Outcome(error=f"Opened more than {MAX_CONNECTIONS} connections at once."))
                    ours, theirs = socket.socketpair()
                    self._connections += 1
                    self._tasks.start_soon(self._serve, ours, b"")
                    hand_over(self._control_socket, b"+", [theirs])
        except OSError as error:
            self.end(error)

    async def _serve(self, connection: socket.socket, greeting: bytes) -> None:
        try:
            await Connection(connection, self._answerer, self._host, self._count).serve(greeting)
        except CaseEnded as ending:
            self.end(ending.outcome)
        except Exception as error:
            self.end(error)
        finally:
            self._connections -= 1
            connection.close()

    def _count(self, size: int) -> None:
        self._sent += size
        if self._sent > MAX_SENT:
            raise CaseEnded(f"Sent more than {MAX_SENT // MB} MB in all.")
