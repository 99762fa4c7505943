"""Serves one connection of a case: JSON messages from our own code inside, or HTTP from the agent's SDK."""

import json
import socket
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlencode

import anyio
import h11
from pydantic import ValidationError
from pydantic_core import to_json

from reharness.core.validation import describe
from reharness.sandbox.contract import SERVICES, VERSION_HEADERS, CallRefused, Host, Reply
from reharness.sandbox.protocol import MESSAGE, Answerer, CaseEnded
from reharness.sandbox.settings import MB

MAX_MESSAGE = 16 * MB
MAX_HEAD = 64 << 10
TOO_LARGE = f"Sent a message of more than {MAX_MESSAGE // MB} MB."
PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Connection:
    """Reads a case's requests from one socket, and answers each in turn. `meter` is told the size of each read."""

    def __init__(self, end: socket.socket, answerer: Answerer, host: Host, meter: Callable[[int], None]) -> None:
        end.setblocking(False)
        self._end, self._answerer, self._host, self._meter = end, answerer, host, meter
        self._unread = b""

    async def serve(self, greeting: bytes) -> None:
        """Send the greeting, then answer until the case hangs up."""
        with suppress(ConnectionError):
            await self._send(greeting)
            while True:
                first = await self._receive()
                await self._send(await (self._message(first) if first[:1] == b"{" else self._http(first)))

    async def _message(self, first: bytes) -> bytes:
        parts, size = [first], len(first)
        while b"\n" not in parts[-1]:
            parts.append(await self._receive())
            size = _bounded(size + len(parts[-1]))
        line, _, self._unread = b"".join(parts).partition(b"\n")
        try:
            message = MESSAGE.validate_json(line)
        except ValidationError as error:
            return to_json({"refused": describe(error)[:500]}) + b"\n"
        try:
            return to_json({"value": await self._answerer.answer(message, len(line))}) + b"\n"
        except CallRefused as refusal:
            return to_json({"refused": str(refusal)}) + b"\n"

    async def _http(self, first: bytes) -> bytes:
        try:
            request, body = await self._request(first)
        except h11.RemoteProtocolError:
            raise CaseEnded("Sent the gateway something that is not HTTP.") from None
        try:
            reply = await self._host.http(request.method.decode(), _target(request), body)
        except CallRefused as refusal:
            error = {"type": "invalid_request_error", "message": str(refusal)}
            reply = Reply(400, "application/json", json.dumps({"type": "error", "error": error}).encode())
        status = f"HTTP/1.1 {reply.status} {PHRASES.get(reply.status, 'Error')}"
        fields = f"Content-Type: {reply.content_type}\r\nContent-Length: {len(reply.body)}"
        return f"{status}\r\n{fields}\r\n\r\n".encode() + reply.body

    async def _request(self, first: bytes) -> tuple[h11.Request, bytes]:
        parser, body = h11.Connection(h11.SERVER, MAX_HEAD), bytearray()
        parser.receive_data(first)
        while not isinstance(event := parser.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Request):
                request = event
                _bounded(int(dict(request.headers).get(b"content-length", 0)))
            elif isinstance(event, h11.Data):
                body += event.data
                _bounded(len(body))
            else:
                parser.receive_data(await self._receive())
        self._unread = parser.trailing_data[0]
        return request, bytes(body)

    async def _receive(self) -> bytes:
        data, self._unread = self._unread, b""
        if not data:
            data = await receive(self._end, MAX_HEAD)
            self._meter(len(data))
        if not data:
            raise BrokenPipeError
        return data

    async def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._end.send(rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._end)


async def receive(end: socket.socket, size: int) -> bytes:
    """Wait for up to `size` bytes from a socket that does not block. None come once the other side has closed."""
    while True:
        await anyio.wait_readable(end)
        with suppress(BlockingIOError):
            return end.recv(size)


def _target(request: h11.Request) -> str:
    target = request.target.decode()
    if target.startswith(SERVICES):
        return f"{target}#{dict(request.headers).get(b'content-type', b'').decode('ascii', 'ignore')}"
    versions = [(name, value) for name, value in request.headers if name.decode() in VERSION_HEADERS]
    return f"{target}{'&' if '?' in target else '?'}{urlencode(versions)}" if versions else target


def _bounded(size: int) -> int:
    if size > MAX_MESSAGE:
        raise CaseEnded(TOO_LARGE)
    return size
