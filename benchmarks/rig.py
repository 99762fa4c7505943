"""What the benchmarks of the whole product share: a stub model, a throwaway home and real MCP clients."""

import asyncio
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from aiohttp import web
from mcp import Client, StdioServerParameters

REHARNESS = str(Path(sys.executable).with_name("reharness"))


def _serve_stub(listener: socket.socket, latency: float) -> None:
    async def answer(request: web.Request) -> web.Response:
        asked = await request.json()
        prompt = asked["messages"][-1]["content"]
        await asyncio.sleep(latency)
        message = {"role": "assistant", "content": "no" if str(prompt).startswith("wrong") else "ok"}
        if asked.get("tools") and asked["messages"][-1]["role"] == "user":  # one call of the first tool for each turn
            function = {"name": asked["tools"][0]["function"]["name"], "arguments": '{"item": "pen"}'}
            call = {"id": f"call_{len(asked['messages'])}", "type": "function", "function": function}
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
        reply = {"id": "c", "object": "chat.completion", "created": 1, "model": "stub"}
        usage = {"prompt_tokens": 400, "completion_tokens": 1, "total_tokens": 401}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        return web.json_response({**reply, "usage": usage, "choices": [choice]})

    application = web.Application()
    application.router.add_post("/v1/chat/completions", answer)
    web.run_app(application, sock=listener, print=None, access_log=None, backlog=1024)


@contextmanager
def stub_model(latency: float = 0) -> Iterator[tuple[str, int]]:
    """The address and process id of a model that says "ok", or "no" to a prompt that starts with "wrong"."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = multiprocessing.get_context("fork").Process(target=_serve_stub, args=(listener, latency))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1", process.pid or 0
        finally:
            process.kill()


@contextmanager
def scratch_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        os.environ |= {"REHARNESS_HOME": f"{root}/home", "OPENAI_API_KEY": "stub"}
        yield Path(root)


def cli(*arguments: object) -> str:
    return subprocess.check_output([REHARNESS, *map(str, arguments)], text=True, stderr=subprocess.PIPE)


def add_harness(folder: Path, agent: str, cases: Sequence[Mapping[str, Any]], url: str) -> None:
    folder.mkdir()
    (folder / "agent.py").write_text(agent)
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    (folder / "harness.toml").write_text(
        f'name = "{folder.name}"\ntask = "Reply."\nentrypoint = "agent:answer"\ncases = "cases.jsonl"\n'
        f'[executor]\nmodel = "openai/stub"\napi_base = "{url}"\n[limits]\ncalls_per_run = 1000000\n'
        "calls_per_day = 10000000\n"
    )
    cli("add", folder)


def questions(count: int, split: str = "feedback") -> list[dict[str, str]]:
    return [{"input": f"{split} question {n}", "expected": "ok", "split": split} for n in range(count)]


@asynccontextmanager
async def serve(pid_file: Path | str = os.devnull) -> AsyncIterator[Client]:
    launch = ["-c", 'echo $$ > "$1"; exec "$0" serve', REHARNESS, str(pid_file)]
    async with Client(StdioServerParameters(command="sh", args=launch, env=dict(os.environ))) as client:
        yield client


async def call(client: Client, tool: str, /, **arguments: Any) -> dict[str, Any]:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(f"{tool}: {result.content}")
    return result.structured_content


async def finish(client: Client, tool: str, /, **arguments: Any) -> dict[str, Any]:
    run = await call(client, tool, **arguments)
    while run["status"] == "running":
        run = await call(client, "get_run", run=run["run"])
    if run["status"] != "finished":
        raise RuntimeError(f"{tool}: {run}")
    return run
