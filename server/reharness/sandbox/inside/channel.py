"""A case's way to the supervisor. A line carries one question at a time; the door hands out more lines."""

from __future__ import annotations

import _socket
import json
import os
import sys
from typing import Any, Callable

_encode = json.JSONEncoder(ensure_ascii=False).encode
_decode = json.JSONDecoder().raw_decode
_door = -1
_idle: list[int] = []
job: dict[str, Any] = {}
before_any_case: Callable[[], None] | None = None  # told when an import asks for what only a case can have


class CallRefused(Exception):
    pass


def attach(door: int, line: int) -> None:
    """Waits for the supervisor's first word, which is the job."""
    global _door
    _door = door
    _idle.append(line)
    os.register_at_fork(after_in_child=_idle.clear)
    job.update(_receive(line))


def require_job() -> dict[str, Any]:
    """An import that needs it is repeated for each case."""
    if not job:
        new_line()
    return job


def new_line() -> int:
    if _door < 0:
        if before_any_case:
            before_any_case()
        raise ConnectionRefusedError("No case is running yet.")
    door = _socket.socket(fileno=os.dup(_door))
    try:
        door.setblocking(True)
        door.send(b"+")
        return receive_fds(door, 1)[1][0]
    finally:
        door.close()


def receive_fds(source: _socket.socket, size: int) -> tuple[bytes, list[int]]:
    data, extras, _, _ = source.recvmsg(size, 64)
    fds = [int.from_bytes(raw[at : at + 4], sys.byteorder) for _, _, raw in extras for at in range(0, len(raw), 4)]
    for fd in fds:
        os.set_inheritable(fd, False)
    return data, fds


def ask(kind: str, **fields: Any) -> Any:
    line = _take_line()
    send(line, {"kind": kind, **fields})
    reply = _receive(line)
    _idle.append(line)
    if "refused" in reply:
        raise CallRefused(reply["refused"])
    return reply["value"]


def send_http(method: str, path: bytes, body: bytes, open_line: Callable[[], int]) -> int:
    """Returns the line on which the reply will come."""
    line = _take_line(open_line)
    _write(line, b"%s %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (method.encode(), path, len(body), body))
    return line


def receive_http(line: int) -> tuple[int, bytes, bytes]:
    """The status, content type and body of the gateway's reply, whose head is always the same three lines."""
    head, _, start = _read_until(line, lambda data: b"\r\n\r\n" in data).partition(b"\r\n\r\n")
    status, content_type, length = (field.partition(b" ")[2] for field in head.split(b"\r\n")[:3])
    rest = _read_until(line, lambda data: len(start) + len(data) >= int(length))
    _idle.append(line) if job else os.close(line)  # a rehearsal's line is no use to a case
    return int(status[:3]), content_type, start + rest


def finish(**fields: Any) -> None:
    send(_take_line(), {"kind": "end", **fields})


def send(line: int, message: dict[str, Any]) -> None:
    _write(line, _encode(message).encode(errors="replace") + b"\n")


def _write(line: int, data: bytes) -> None:
    while data:
        data = data[os.write(line, data) :]


def _take_line(open_line: Callable[[], int] = new_line) -> int:
    try:
        return _idle.pop()
    except IndexError:
        return open_line()


def _receive(line: int) -> Any:
    return _decode(_read_until(line, lambda data: data.endswith(b"\n")).decode())[0]


def _read_until(line: int, is_whole: Callable[[bytearray], bool]) -> bytes:
    data = bytearray()
    while not is_whole(data):
        part = os.read(line, 16384)
        if not part:
            os._exit(1)
        data += part
    return bytes(data)
