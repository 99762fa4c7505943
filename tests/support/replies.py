"""What providers send, and short ways to make a call."""

import asyncio
import json

from aiohttp import web

CALL = {"id": "call_1", "type": "function", "function": {"name": "fee", "arguments": '{"service":"S1"}'}}


def chat(content="ok", finish="stop", tokens=(10, 2), **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
    usage = tokens and {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}


def message(*blocks, stop="end_turn", **usage):
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": stop, "stop_sequence": None}
    return head | {"content": list(blocks), "usage": {"input_tokens": 10, "output_tokens": 2, **usage}}


def failure(status, text="No.", **headers):
    return web.json_response({"error": {"message": text}}, status=status, headers=headers)


def user(text):
    return [{"role": "user", "content": text}]


async def ask(gateway, text="Hi", case="case", repeat=0, **options):
    """The step of one call in a new execution of a case."""
    session = gateway.session(case, repeat, None)
    await session.llm(user(text), options)
    return session.steps[-1]


async def ask_many(gateway, count, **options):
    return await asyncio.gather(*(ask(gateway, f"Q{n}", **options) for n in range(count)), return_exceptions=True)


async def post(session, path, request):
    reply = await session.http("POST", f"/v1/{path}", json.dumps(request).encode())
    return reply.status, json.loads(reply.body)
