import json
import sys
import textwrap
from contextlib import asynccontextmanager

import pytest

from reharness.core.manifest import Limits
from reharness.sandbox.backends import Landlock, this_machine
from reharness.sandbox.contract import Job, Program, Reply
from reharness.sandbox.launch import open_sandbox

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="tests what only the Linux back end does")

# A newer kernel that is asked for an older ABI enforces only what that ABI could.
BACKENDS = {"native": this_machine()}
if sys.platform == "linux":
    BACKENDS |= {"abi1": Landlock(1), "ungated": Landlock(1, gate=False)}


class StubHost:
    """Answers "ok" in every dialect."""

    repeat, run_started = 0, 1_700_000_000

    def __init__(self):
        self.steps, self.requests, self.prompts = [], [], []

    async def http(self, method, path, body):
        self.requests.append((method, path, json.loads(body)))
        message = {"role": "assistant", "content": "ok"}
        reply = {"id": "c", "object": "chat.completion", "created": 1, "model": "gpt-4o"}
        reply["choices"] = [{"index": 0, "finish_reason": "stop", "message": message}]
        if "/messages" in path:
            reply = {"id": "m", "type": "message", "role": "assistant", "content": [{"type": "text", "text": "ok"}]}
            reply |= {"model": "m", "stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}}
        return Reply(200, "application/json", json.dumps(reply).encode())

    async def llm(self, messages, options):
        self.prompts.append(messages[-1]["content"])
        return "ok"

    async def search(self, query, k):
        return [query] * k

    def record(self, step):
        self.steps.append(step)

    def paused_seconds(self):
        return 0

    def model_seconds(self):
        return 0


def program(code, entrypoint="agent:answer", limits=None, **fields):
    """`code` is agent.py, or files by path."""
    files = {"agent.py": code} if isinstance(code, str) else code
    tree = {path: textwrap.dedent(text).encode() for path, text in files.items()}
    return Program(tree, entrypoint, Limits(**limits or {}), **fields)


@asynccontextmanager
async def agent(code, backend=None, **fields):
    """Yields a function that runs one case."""
    async with open_sandbox(program(code, **fields), backend) as sandbox:
        yield lambda input=None, host=None, **job: sandbox.run(Job(input, **job), host or StubHost())


async def run_once(code, input=None, host=None, turns=(), **fields):
    async with agent(code, **fields) as run:
        return await run(input, host, turns=list(turns))


async def output_of(code, input=None, **fields):
    outcome = await run_once(code, input, **fields)
    assert outcome.error is None
    return outcome.output
