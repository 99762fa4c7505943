"""Runs the differential suite against a real llama.cpp or Ollama server on loopback.

    python -m benchmarks.real_servers llama.cpp|ollama PORT [AGENT...]

The server must have a model named `granite` that calls tools, and must sample at temperature 0.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web

from reharness.app import App
from tests.support.differential import Trial, differences, run_both_ways

GREEDY, STREAM = {"temperature": 0}, {"stream": True}
# What a server fills anew for each request: ids, times, and how much of the prompt it had in its cache.
VOLATILE = {"id", "call_id", "tool_call_id", "tool_use_id", "created", "created_at", "completed_at", "timings"}
VOLATILE |= {"total_duration", "load_duration", "prompt_eval_duration", "eval_duration", "cached_tokens"}
VOLATILE |= {"cache_read_input_tokens", "input_tokens"}


def trials_for(server: str) -> dict[str, list[Trial]]:
    chat, responses, messages = ["ollama/granite"] * 3
    if server == "llama.cpp":
        chat, responses, messages = "openai/granite", "openai/responses/granite", "anthropic/granite"
    trials = {
        "openai": [
            Trial(chat, "granite", "chat", GREEDY | {"extra_body": {"top_k": 1, "cache_prompt": True}}),
            Trial(chat, "granite", "chat", GREEDY, STREAM),
            Trial(chat, "granite", "structured", GREEDY),
            Trial(responses, "granite", "responses", GREEDY),
            Trial(responses, "granite", "responses", GREEDY, STREAM),
        ],
        "anthropic": [Trial(messages, "granite", "messages", task=task) for task in ({}, STREAM)],
        "litellm": [Trial(chat, "openai/granite", "chat", GREEDY)],
        "agents": [Trial(responses, "granite", "responses", GREEDY, task) for task in ({}, STREAM)],
        "pydantic_ai": [Trial(chat, "openai-chat:granite", "chat", GREEDY)],
        "langgraph": [Trial(chat, "granite", "chat", GREEDY, STREAM)],
    }
    if server == "ollama":
        trials["ollama"] = [Trial(chat, "granite", "chat", task=task) for task in ({}, STREAM)]
        trials["ollama"].append(Trial(chat, "granite", "generate", {"options": {"num_predict": 12}}))
        trials["litellm"].append(Trial(chat, "ollama_chat/granite"))
    return trials


async def main(server: str, port: str, *agents: str) -> None:
    async def relay(http: web.BaseRequest, body: Any) -> web.Response:
        async with session.post(f"http://127.0.0.1:{int(port)}{http.path_qs}", json=body) as reply:
            return web.Response(status=reply.status, content_type=reply.content_type, body=await reply.read())

    with tempfile.TemporaryDirectory() as home:
        app = App.open(Path(home))
        async with aiohttp.ClientSession() as session:
            for agent, trials in trials_for(server).items():
                sides = await run_both_ways(app, agent, trials, relay) if agent in (agents or [agent]) else []
                for trial, direct, sandboxed in sides:
                    lines = differences(direct, sandboxed, VOLATILE)
                    refused = isinstance(direct.output, dict) and "status" in direct.output
                    outcome = "fails directly" if direct.error or refused else "DIFFERS" if lines else "same"
                    print(f"{outcome:15} {agent:12} {trial}, {len(direct.requests)} requests", flush=True)
                    if outcome != "same":
                        print(direct.error or json.dumps(direct.output)[:300], *lines, sep="\n", file=sys.stderr)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
