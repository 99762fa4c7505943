"""The sandbox's own CPU for a case of three 2 kB model calls, 64 cases at once. The model answers at once.

python benchmarks/sandbox.py [cases]

There is no gateway and no store. CPU is that of all processes together, less that of a sandbox that ran no case.
"""

import asyncio
import json
import os
import sys
import time

from pydantic import JsonValue

from reharness.sandbox.confined import NoHost
from reharness.sandbox.contract import Job, Program, Reply
from reharness.sandbox.launch import open_sandbox

CALL = 'chat.completions.create(model="m", messages=[{"role": "user", "content": text + "word " * 400}])'
AGENTS = {
    "ctx": 'def answer(text, ctx):\n    return [ctx.llm(text + "word " * 400) for _ in range(3)][-1]',
    "openai": f"""import openai
client = openai.OpenAI()
def answer(text):
    return [client.{CALL} for _ in range(3)][-1].choices[0].message.content""",
    "openai, a client for each case": f"""import openai
def answer(text):
    client = openai.OpenAI()
    return [client.{CALL} for _ in range(3)][-1].choices[0].message.content""",
    "openai, async": f"""import openai
client = openai.AsyncOpenAI()
async def answer(text):
    return [await client.{CALL} for _ in range(3)][-1].choices[0].message.content""",
}
CHOICE = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "ok"}}
COMPLETION = json.dumps({"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [CHOICE]})


class Instant(NoHost):
    async def http(self, method: str, path: str, body: bytes) -> Reply:
        return Reply(200, "application/json", COMPLETION.encode())

    async def llm(self, messages: list[JsonValue], options: dict[str, JsonValue]) -> str:
        return "ok"


async def cpu_seconds(code: str, cases: int) -> float:
    """Of this process and every process of the sandbox, from its start to its end."""
    before, room = sum(os.times()[:4]), asyncio.Semaphore(64)
    async with open_sandbox(Program({"agent.py": code.encode()}, "agent:answer")) as sandbox:

        async def run(number: int) -> None:
            async with room:
                outcome = await sandbox.run(Job(str(number)), Instant())
            assert outcome.output == "ok", outcome

        await asyncio.gather(*map(run, range(cases)))
    return sum(os.times()[:4]) - before


async def main(cases: int) -> None:
    await cpu_seconds(AGENTS["ctx"], 1)  # the probe runs once
    print("| Agent | Start, s | CPU a case, ms |\n|---|---|---|")
    for name, code in AGENTS.items():
        started = time.monotonic()
        fixed = await cpu_seconds(code, 0)
        start = time.monotonic() - started
        print(f"| {name} | {start:.2f} | {(await cpu_seconds(code, cases) - fixed) / cases * 1000:.1f} |")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 500))
