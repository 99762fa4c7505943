"""A case's way to the supervisor. A connection carries one request at a time; the control socket hands out more."""

from __future__ import annotations

import _socket
import json
import os
import sys
from typing import Any, Callable

_encode = json.JSONEncoder(ensure_ascii=False).encode
_decode = json.JSONDecoder().raw_decode
_control_socket = -1
_idle: list[int] = []
job: dict[str, Any] = {}
before_any_case: Callable[[], None] | None = None  # told when an import asks for what only a case can have


class CallRefused(Exception):
    pass


def attach(control_socket: int, connection: int) -> None:
    """Wait for the supervisor's first message, which is the job."""
    global _control_socket
    _control_socket = control_socket
    _idle.append(connection)
    os.register_at_fork(after_in_child=_idle.clear)
    job.update(_receive(connection))


def control_socket() -> int:
    return _control_socket


def require_job() -> dict[str, Any]:
    """Return the job. An import that needs it is repeated for each case."""
    if not job:
        new_connection()
    return job


def new_connection() -> int:
    if _control_socket < 0:
        if before_any_case:
            before_any_case()
        raise ConnectionRefusedError("No case is running yet.")
    control_socket = _socket.socket(fileno=os.dup(_control_socket))
    try:
        control_socket.setblocking(True)
        control_socket.send(b"+")
        return receive_fds(control_socket, 1)[1][0]
    finally:
        control_socket.close()


def receive_fds(source: _socket.socket, size: int) -> tuple[bytes, list[int]]:
    data, extras, _, _ = source.recvmsg(size, 64)
    fds = [int.from_bytes(raw[at : at + 4], sys.byteorder) for _, _, raw in extras for at in range(0, len(raw), 4)]
    for fd in fds:
        os.set_inheritable(fd, False)
    return data, fds


def ask(kind: str, **fields: Any) -> Any:
    connection = _take_connection()
    send(connection, {"kind": kind, **fields})
    reply = _receive(connection)
    _idle.append(connection)
    if "refused" in reply:
        raise CallRefused(reply["refused"])
    return reply["value"]


def send_http(method: str, path: bytes, headers: bytes, body: bytes, open_connection: Callable[[], int]) -> int:
    """Return the connection on which the reply will come."""
    connection = _take_connection(open_connection)
    head = b"%s %s HTTP/1.1\r\nHost: gateway\r\n%s" % (method.encode(), path, headers)
    _write(connection, b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
    return connection


def receive_http(connection: int) -> tuple[int, bytes, bytes]:
    """Read the status, content type and body of the gateway's reply, whose head is always the same three lines."""
    head, _, start = _read_until(connection, lambda data: b"\r\n\r\n" in data).partition(b"\r\n\r\n")
    status, content_type, length = (field.partition(b" ")[2] for field in head.split(b"\r\n")[:3])
    rest = _read_until(connection, lambda data: len(start) + len(data) >= int(length))
    _idle.append(connection) if job else os.close(connection)  # the warm-up's connection is no use to a case
    return int(status[:3]), content_type, start + rest


def finish(**fields: Any) -> None:
    send(_take_connection(), {"kind": "end", **fields})


def send(connection: int, message: dict[str, Any]) -> None:
    _write(connection, _encode(message).encode(errors="replace") + b"\n")


def _write(connection: int, data: bytes) -> None:
    while data:
        data = data[os.write(connection, data) :]


def _take_connection(open_connection: Callable[[], int] = new_connection) -> int:
    try:
        return _idle.pop()
    except IndexError:
        return open_connection()


def _receive(connection: int) -> Any:
    return _decode(_read_until(connection, lambda data: data.endswith(b"\n")).decode())[0]


def _read_until(connection: int, is_whole: Callable[[bytearray], bool]) -> bytes:
    data = bytearray()
    while not is_whole(data):
        part = os.read(connection, 16384)
        if not part:
            os._exit(1)
        data += part
    return bytes(data)
