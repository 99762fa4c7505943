"""CPU time of the gateway for one call, store included, beside a bare aiohttp client.

    python benchmarks/gateway.py [CASES]

Each case makes three calls of 2 kB, 64 cases at once, to a stub model in another process.
"""

import asyncio
import multiprocessing
import random
import socket
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.manifest import Executor, Limits, Manifest
from reharness.gateway.gateway import open_gateway

REPLY = {
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "ok"}}],
    "usage": {"prompt_tokens": 400, "completion_tokens": 1},
}


def serve(listener: socket.socket) -> None:
    jitter = random.Random(0)

    async def answer(request: web.Request) -> web.Response:
        await request.read()
        await asyncio.sleep(float(request.match_info["latency"]) * jitter.uniform(0.5, 1.5))
        return web.json_response(REPLY)

    stub = web.Application()
    stub.router.add_post("/{latency}/chat/completions", answer)
    web.run_app(stub, sock=listener, print=None)


async def cpu_a_call(cases: int, call: Callable[[str, Any], Awaitable[object]]) -> float:
    queue = iter(range(cases))

    async def work() -> None:
        for case in queue:
            for step in range(3):
                await call(str(case), [{"role": "user", "content": f"{case} {step} " + "word " * 400}])

    start = time.process_time()
    await asyncio.gather(*(work() for _ in range(64)))
    return (time.process_time() - start) / (3 * cases)


async def measure(home: Path, url: str, cases: int) -> list[float]:
    async def bare(case: str, messages: Any) -> object:
        async with session.post(f"{url}/chat/completions", json={"messages": messages}) as response:
            return await response.json()

    async def no_search(query: str, k: int) -> list[str]:
        return []

    async def gated(case: str, messages: Any) -> object:
        return await gateway.session(case, 0, no_search).llm(messages, {})

    executor = Executor(model="openai/stub", api_base=url)
    limits = Limits(calls_per_run=10**9, calls_per_day=10**9)
    manifest = Manifest(name="stub", task="", entrypoint="agent:answer", executor=executor, limits=limits)
    harness = Harness(name="stub", folder=home, manifest=manifest, live_revision="", manifest_hash="", cases_hash="")
    async with aiohttp.ClientSession() as session, open_gateway(App.open(home), harness, "run") as gateway:
        await gated("warm", [{"role": "user", "content": "warm"}])
        return [await cpu_a_call(cases, call) for call in (bare, gated, gated)]


def main(cases: int = 1000) -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
    print("model latency   bare aiohttp   forwarded   replayed   (ms of CPU a call)")
    for latency in (0, 0.2):
        with tempfile.TemporaryDirectory() as home:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/{latency}"
            bare, forwarded, replayed = (1000 * cpu for cpu in asyncio.run(measure(Path(home), url, cases)))
        print(f"{latency * 1000:10.0f} ms {bare:14.2f} {forwarded:11.2f} {replayed:10.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
