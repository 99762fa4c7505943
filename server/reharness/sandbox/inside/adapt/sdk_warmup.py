"""Has model SDKs do their one-time work before the fork."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
from typing import Any, Callable

from .. import channel
from . import sockets

HELLO: Any = [{"role": "user", "content": "Hello"}]
TEXT = {"type": "output_text", "text": "Hello", "annotations": []}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
# One reply that every dialect can read.
REPLY = {
    **{"id": "r", "object": "chat.completion", "created": 1, "model": "gpt-4o", "role": "assistant"},
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {**HELLO[0], "role": "assistant", "tool_calls": [CALL]}}
    ],
    "output": [
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [TEXT]},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
    ],
    "content": [{"type": "text", "text": "Hello"}, {"type": "tool_use", "id": "c", "name": "f", "input": {}}],
    "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2, "input_tokens": 1, "output_tokens": 1},
}


def warm_up(words: set[str]) -> None:
    """Call each SDK in use against a canned reply, so that lazy imports and schemas are ready for every case.

    `words` are the names that the revision's code uses.
    """
    loaded = sys.modules.keys()
    plays: list[Callable[[], Any]] = []
    is_async = "await" in words or bool(loaded & {"agents", "pydantic_ai", "langgraph"})
    if "openai" in loaded:
        openai: Any = sys.modules["openai"]
        for client in [openai.OpenAI, openai.AsyncOpenAI][: 1 + is_async]:
            plays.append(lambda c=client: c().chat.completions.create(model="m", messages=HELLO))  # type: ignore[misc]
            if "responses" in words or loaded & {"agents", "pydantic_ai", "langchain_openai"}:
                plays.append(lambda c=client: c().responses.create(model="m", input=HELLO))  # type: ignore[misc]
    if "anthropic" in loaded:
        anthropic: Any = sys.modules["anthropic"]
        for client in [anthropic.Anthropic, anthropic.AsyncAnthropic][: 1 + is_async]:
            plays.append(lambda c=client: c().messages.create(model="m", max_tokens=1, messages=HELLO))  # type: ignore[misc]
    ends: list[socket.socket] = []
    sockets.open_connection = lambda: _canned_line(ends)
    try:
        for play in plays * 9:  # until the interpreter has specialised the code, which writes to it
            with contextlib.suppress(Exception):  # another version of an SDK only starts colder
                _perform(play())
    finally:
        sockets.open_connection = channel.new_connection
        for end in ends:
            end.close()


def _perform(result: Any) -> None:
    if hasattr(result, "__await__"):
        import asyncio

        loop = asyncio.new_event_loop()
        with contextlib.closing(loop):
            loop.run_until_complete(result)
            loop.run_until_complete(loop.shutdown_default_executor())


def _canned_line(ends: list[socket.socket]) -> int:
    ours, theirs = socket.socketpair()
    body = json.dumps(REPLY)
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
    os.write(ours.fileno(), f"{head}\r\n\r\n{body}".encode())
    ends.append(ours)
    return theirs.detach()
