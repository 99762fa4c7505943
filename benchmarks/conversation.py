"""CPU for a scripted conversation of 10 turns and 10 tool calls, beside Inspect AI with its local sandbox. Linux only.

uv venv /tmp/peer && uv pip install --python /tmp/peer inspect-ai openai
python benchmarks/conversation.py /tmp/peer/bin/python [ROUNDS]

100 conversations of 20 calls to a stub model are scored on their final state. Ours uses the openai SDK, with the agent
and the world each in a sandbox whose start is included. CPU is summed over each side's processes, and the figures are
medians over the rounds.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio
from rig import add_harness, cli, finish, scratch_home, serve, stub_model
from speed import spread

CASES, TURNS = 100, 10
AGENT = """
import json

import shop
from openai import OpenAI

ITEM = {"type": "object", "properties": {"item": {"type": "string", "description": "The item's name."}}}
TOOL = {"name": "add_item", "description": "Add an item to the basket.", "parameters": ITEM}
client, messages = OpenAI(), []

def answer(text):
    messages.append({"role": "user", "content": text})
    while True:
        tools = [{"type": "function", "function": TOOL}]
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools).choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            result = shop.add_item(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""
FILES = {
    "shop.py": "def add_item(item):\n    raise NotImplementedError\n",
    "world.py": 'basket = []\n\ndef state():\n    return {"items": len(basket)}\n\n'
    'def add_item(item):\n    basket.append(item)\n    return "added"\n',
}


def cpu_seconds(pid: int, stub: int) -> float:
    """Add up a process, those that it has waited for, and its living descendants but the stub model."""
    with suppress(OSError):
        own = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
        children = [int(c) for task in Path(f"/proc/{pid}/task").glob("*/children") for c in task.read_text().split()]
        return own / os.sysconf("SC_CLK_TCK") + sum(cpu_seconds(child, stub) for child in children if child != stub)
    return 0


def add_shop(folder: Path, cases: int, url: str) -> None:
    turns = [f"Add item {turn}" for turn in range(1, TURNS)]
    rows = [{"input": f"Add item {n}", "turns": turns, "expected": "ok", "split": "feedback"} for n in range(cases)]
    add_harness(folder, AGENT, rows, url)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with (folder / "harness.toml").open("a") as manifest:
        manifest.write('[world]\nmodule = "world.py"\n[[effects]]\ncall = "shop:add_item"\n')
    (folder / "cases.jsonl").write_text("".join(json.dumps(r | {"final_state": {"items": TURNS}}) + "\n" for r in rows))
    cli("add", folder)


async def ours() -> float:
    """Measure a whole run, the start of both sandboxes included, in ms a conversation."""
    with scratch_home() as root, stub_model() as (url, stub):
        add_shop(root / "warm", 1, url)
        add_shop(root / "timed", CASES, url)
        async with serve() as client:
            await finish(client, "run_evaluation", harness="warm")
            before = cpu_seconds(os.getpid(), stub)
            assert (await finish(client, "run_evaluation", harness="timed"))["score"] == 1
            return (cpu_seconds(os.getpid(), stub) - before) / CASES * 1e3


def inspect(python: str, tools: str) -> float:
    with scratch_home(), stub_model() as (url, stub):
        command = [python, Path(__file__).with_name("conversation_peer.py"), url, str(CASES), tools]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            assert peer.stdout.readline() == "warm\n"
            before = cpu_seconds(os.getpid(), stub)
            print(file=peer.stdin, flush=True)
            assert peer.stdout.readline() == "done\n"
            spent = cpu_seconds(os.getpid(), stub) - before
            print(file=peer.stdin, flush=True)
    return spent / CASES * 1e3


def main(python: str, rounds: str = "3") -> None:
    rows = [(anyio.run(ours), inspect(python, "sandbox"), inspect(python, "process")) for _ in range(int(rounds))]
    labels = ("Reharness", "Inspect, tools in its sandbox", "Inspect, tools in its own process")
    for column, label in enumerate(labels):
        ratio = f", and ours is {spread((row[0] / row[column] for row in rows), '.2f')} of that" * bool(column)
        print(f"{label:<35}{spread((row[column] for row in rows), '.0f')} ms of CPU a conversation{ratio}")


if __name__ == "__main__":
    main(*sys.argv[1:])
