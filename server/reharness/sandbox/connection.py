"""Serves one line of a case: JSON messages from our own code inside, or HTTP from the agent's SDK."""

import asyncio
import json
from http import HTTPStatus

from pydantic import ValidationError
from pydantic_core import to_json

from reharness.core.validation import describe
from reharness.sandbox.contract import CallRefused, Host, Reply
from reharness.sandbox.protocol import MESSAGE, Answerer, CaseEnded
from reharness.sandbox.settings import MB

MAX_MESSAGE = 16 * MB
MAX_HEAD = 64 << 10
TOO_LARGE = f"Sent a message of more than {MAX_MESSAGE // MB} MB."
PHRASES = {status.value: status.phrase for status in HTTPStatus}


async def serve_connection(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, answerer: Answerer, host: Host
) -> None:
    """Returns when the case hangs up."""
    while first := await _read(reader, b"\n"):
        writer.write(await (_message(first, answerer) if first[:1] == b"{" else _http(first, reader, host)))
        try:
            await writer.drain()
        except ConnectionError:
            return


async def _message(connection: bytes, answerer: Answerer) -> bytes:
    try:
        message = MESSAGE.validate_json(connection)
    except ValidationError as error:
        return to_json({"refused": describe(error)[:500]}) + b"\n"
    try:
        return to_json({"value": await answerer.answer(message, len(connection))}) + b"\n"
    except CallRefused as refusal:
        return to_json({"refused": str(refusal)}) + b"\n"


async def _http(request_line: bytes, reader: asyncio.StreamReader, host: Host) -> bytes:
    head = await _read(reader, b"\r\n\r\n")
    try:
        if len(request_line) + len(head) > MAX_HEAD:
            raise ValueError
        method, path, _ = request_line.decode("latin-1").split(" ")
        headers = {name: value.strip() for name, _, value in (h.partition(b":") for h in head.lower().split(b"\r\n"))}
        if headers.get(b"transfer-encoding") == b"chunked":
            body = await _chunks(reader)
        else:
            body = await reader.readexactly(_bounded(int(headers.get(b"content-length", 0))))
    except (asyncio.IncompleteReadError, ConnectionError):
        return b""
    except ValueError:
        raise CaseEnded("Sent the gateway something that is not HTTP.") from None
    try:
        reply = await host.http(method, path, body)
    except CallRefused as refusal:
        error = {"type": "invalid_request_error", "message": str(refusal)}
        reply = Reply(400, "application/json", json.dumps({"type": "error", "error": error}).encode())
    status = f"HTTP/1.1 {reply.status} {PHRASES.get(reply.status, 'Error')}"
    fields = f"Content-Type: {reply.content_type}\r\nContent-Length: {len(reply.body)}"
    return f"{status}\r\n{fields}\r\n\r\n".encode() + reply.body


async def _chunks(reader: asyncio.StreamReader) -> bytes:
    body = bytearray()
    while size := int(await _read(reader, b"\r\n"), 16):
        _bounded(len(body) + size)
        body += (await reader.readexactly(size + 2))[:-2]
    await _read(reader, b"\r\n")
    return bytes(body)


def _bounded(size: int) -> int:
    if size > MAX_MESSAGE:
        raise CaseEnded(TOO_LARGE)
    return size


async def _read(reader: asyncio.StreamReader, until: bytes) -> bytes:
    try:
        return await reader.readuntil(until)
    except (asyncio.IncompleteReadError, ConnectionError):
        return b""
    except asyncio.LimitOverrunError:
        raise CaseEnded(TOO_LARGE) from None
