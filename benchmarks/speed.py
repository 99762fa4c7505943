"""CPU and wall time a case, beside Inspect AI. Linux only, and the machine must be quiet.

uv venv /tmp/peer && uv pip install --python /tmp/peer inspect-ai openai
python benchmarks/speed.py /tmp/peer/bin/python
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio
from rig import add_harness, finish, questions, scratch_home, serve, stub_model

CASES, AT_ONCE, LATENCY = 1000, 64, 0.2
CTX = """
def answer(question, ctx):
    return [ctx.llm(f"{question} step {k} " + "word " * 400) for k in range(3)][-1]
"""
OPENAI = """
from openai import OpenAI

client = OpenAI()

def answer(question):
    for k in range(3):
        messages = [{"role": "user", "content": f"{question} step {k} " + "word " * 400}]
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content
"""


def busy_seconds(stub: int) -> float:
    """Of the whole machine, so that every forked process counts, less the stub model and this script."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    of_stub = sum(map(int, Path(f"/proc/{stub}/stat").read_text().rpartition(")")[2].split()[11:13]))
    return (user + nice + system - of_stub) / os.sysconf("SC_CLK_TCK") - time.process_time()


@contextmanager
def timed(label: str, cases: int, stub: int, latency: float) -> Iterator[None]:
    cpu, wall = busy_seconds(stub), time.monotonic()
    yield
    cpu, wall = busy_seconds(stub) - cpu, time.monotonic() - wall
    ceiling = f"{cases / wall / (AT_ONCE / (3 * latency)):.0%} of the ceiling" if latency else ""
    print(
        f"{label:<28}{cases:>6} cases {cpu / cases * 1e3:6.1f} ms of CPU a case {cases / wall:5.0f} a second {ceiling}"
    )


async def ours(label: str, agent: str, cases: int, latency: float = 0) -> None:
    with scratch_home() as root, stub_model(latency) as (url, stub):
        add_harness(root / "warm", agent, questions(1), url)
        add_harness(root / "timed", agent, questions(cases), url)
        async with serve(root / "pid") as client:
            await finish(client, "run_evaluation", harness="warm")
            with timed(label, cases, stub, latency):
                assert (await finish(client, "run_evaluation", harness="timed"))["score"] == 1
            status = Path(f"/proc/{(root / 'pid').read_text().strip()}/status").read_text()
    if cases > 2 * CASES:
        print(f"{'':<28}the server's peak memory: {int(re.findall(r'VmHWM:.*?([0-9]+)', status)[0]) >> 10} MB")


def inspect(python: str, sandbox: str, cases: int, latency: float = 0) -> None:
    with scratch_home(), stub_model(latency) as (url, stub):
        command = [python, Path(__file__).with_name("inspect_peer.py"), url, str(cases), sandbox]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            assert peer.stdout.readline() == "warm\n"
            with timed(f"Inspect, sandbox {sandbox}", cases, stub, latency):
                print(file=peer.stdin, flush=True)
                assert peer.stdout.readline() == "done\n"
            print(file=peer.stdin, flush=True)


def main(python: str) -> None:
    anyio.run(ours, "Reharness, ctx", CTX, CASES)
    anyio.run(ours, "Reharness, openai SDK", OPENAI, CASES)
    inspect(python, "none", CASES)
    inspect(python, "local", CASES)
    anyio.run(ours, "Reharness, ctx", CTX, 10 * CASES)
    print(f"With {LATENCY * 1e3:.0f} ms of model latency:")
    anyio.run(ours, "Reharness, ctx", CTX, 50 * AT_ONCE, LATENCY)
    anyio.run(ours, "Reharness, openai SDK", OPENAI, 50 * AT_ONCE, LATENCY)
    inspect(python, "none", 50 * AT_ONCE, LATENCY)


if __name__ == "__main__":
    main(sys.argv[1])
