"""The outside of one running case: hands out its lines, and learns how it ended."""

import asyncio
import socket
import sys
from collections.abc import Callable

from reharness.sandbox.connection import MAX_MESSAGE, serve_connection
from reharness.sandbox.contract import Host, Outcome
from reharness.sandbox.protocol import Answerer, CaseEnded
from reharness.sandbox.settings import MB
from reharness.sandbox.watchdog import NO_ANSWER

MAX_LINES = 256
MAX_SENT = 256 * MB


def hand_over(over: socket.socket, message: bytes, ends: list[socket.socket]) -> None:
    try:
        socket.send_fds(over, [message], [end.fileno() for end in ends])
    finally:
        for end in ends:
            if sys.platform == "darwin":  # it can break a socket that is closed while on its way
                asyncio.get_running_loop().call_later(1, end.close)
            else:
                end.close()


def has_hung_up(end: socket.socket) -> bool:
    try:
        return not end.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


class _MeteredReader(asyncio.StreamReader):
    def __init__(self, meter: Callable[[int], None]) -> None:
        super().__init__(MAX_MESSAGE)
        self._meter = meter

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        self._meter(len(data))
        super().feed_data(data)


class Supervisor:
    """Every socket is made on this side, so a case never holds one that the server waits on."""

    def __init__(self, control_socket: socket.socket, answerer: Answerer, host: Host) -> None:
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[Outcome] = self._loop.create_future()
        self._control_socket, self._answerer, self._host = control_socket, answerer, host
        self._connections: dict[asyncio.Task[None], socket.socket] = {}
        self._sent = 0
        self._gone = False

    def start(self, connection: socket.socket, job: bytes) -> None:
        self._open(connection, job)
        self._loop.add_reader(self._control_socket.fileno(), self._on_connect)

    def end(self, outcome: Outcome) -> None:
        if not self.ended.done():
            self.ended.set_result(outcome)

    async def close(self) -> None:
        self._loop.remove_reader(self._control_socket.fileno())
        self.ended.cancel()
        for task in self._connections:
            task.cancel()
        if self._connections:
            await asyncio.wait(self._connections)

    def _on_connect(self) -> None:
        try:
            if not self._control_socket.recv(1):
                raise BrokenPipeError
            if len(self._connections) >= MAX_LINES:
                self.end(Outcome(error=f"Opened more than {MAX_LINES} connections at once."))
                return
            ours, theirs = socket.socketpair()
            self._open(ours, b"")
            hand_over(self._control_socket, b"+", [theirs])
        except (ConnectionError, BlockingIOError):
            self._loop.remove_reader(self._control_socket.fileno())
            self._gone = True
            self._end_if_silent()
        except OSError as error:  # the server's own fault, which is not scored
            self._fail(error)

    def _end_if_silent(self) -> None:
        """An answer may still be on its way when the process has gone."""
        if self._gone and not self._connections:
            self.end(Outcome(error=NO_ANSWER))

    def _fail(self, error: BaseException) -> None:
        if not self.ended.done():
            self.ended.set_exception(error)

    def _open(self, connection: socket.socket, greeting: bytes) -> None:
        task = self._loop.create_task(self._serve(connection, greeting))
        self._connections[task] = connection
        task.add_done_callback(self._closed)

    def _closed(self, task: asyncio.Task[None]) -> None:
        self._connections.pop(task).close()
        self._end_if_silent()

    async def _serve(self, connection: socket.socket, greeting: bytes) -> None:
        reader = _MeteredReader(self._count)
        protocol = asyncio.StreamReaderProtocol(reader)
        transport = None
        try:
            transport, _ = await self._loop.connect_accepted_socket(lambda: protocol, connection)
            writer = asyncio.StreamWriter(transport, protocol, reader, self._loop)
            writer.write(greeting)
            await serve_connection(reader, writer, self._answerer, self._host)
        except CaseEnded as ending:
            self.end(ending.outcome)
        except Exception as error:
            self._fail(error)
        finally:
            if transport:
                transport.abort()

    def _count(self, size: int) -> None:
        self._sent += size
        if self._sent > MAX_SENT:
            self.end(Outcome(error=f"Sent more than {MAX_SENT // MB} MB in all."))
