"""CPU and wall time a case, beside Inspect AI. Linux only, and the machine must be quiet.

uv venv /tmp/peer && uv pip install --python /tmp/peer inspect-ai openai
python benchmarks/speed.py /tmp/peer/bin/python [--quick]

The sides take turns after a warm-up case, and a ratio is taken within each round. Reharness runs through its MCP
server, and starting its sandbox is counted. Inspect writes its log, and its local sandbox starts one process a case.
--quick has two rounds of 1,000 cases, and takes three minutes. Otherwise there are five, with 10,000 cases and with
200 ms of model latency too. There is no cap in money: under one, each call waits for its reservation to reach the disk.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import anyio
from rig import add_harness, finish, questions, scratch_home, serve, stub_model

CASES, AT_ONCE, LATENCY, ROUNDS = 1000, 64, 0.2, 5
QUICK_ROUNDS = 2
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


@dataclass
class Timing:
    cpu: float = 0  # ms a case
    rate: float = 0  # cases a second
    memory: int = 0  # the server's peak, in MB


@contextmanager
def timed(cases: int, stub: int) -> Iterator[Timing]:
    timing, cpu, wall = Timing(), busy_seconds(stub), time.monotonic()
    yield timing
    timing.cpu, timing.rate = (busy_seconds(stub) - cpu) / cases * 1e3, cases / (time.monotonic() - wall)


async def ours(agent: str, cases: int, latency: float = 0) -> Timing:
    with scratch_home() as root, stub_model(latency) as (url, stub):
        add_harness(root / "warm", agent, questions(1), url)
        add_harness(root / "timed", agent, questions(cases), url)
        async with serve(root / "pid") as client:
            await finish(client, "run_evaluation", harness="warm")
            with timed(cases, stub) as timing:
                assert (await finish(client, "run_evaluation", harness="timed"))["score"] == 1
            status = Path(f"/proc/{(root / 'pid').read_text().strip()}/status").read_text()
    timing.memory = int(re.findall(r"VmHWM:.*?([0-9]+)", status)[0]) >> 10
    return timing


def inspect(python: str, sandbox: str, cases: int, latency: float = 0) -> Timing:
    with scratch_home(), stub_model(latency) as (url, stub):
        command = [python, Path(__file__).with_name("inspect_peer.py"), url, str(cases), sandbox]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            assert peer.stdout.readline() == "warm\n"
            with timed(cases, stub) as timing:
                print(file=peer.stdin, flush=True)
                assert peer.stdout.readline() == "done\n"
            print(file=peer.stdin, flush=True)
    return timing


def take_turns(runs: dict[str, Callable[[], Timing]], count: int = ROUNDS) -> dict[str, list[Timing]]:
    """A shared machine's speed drifts, so each side runs once in every round."""
    rounds = [{label: run() for label, run in runs.items()} for _ in range(count)]
    return {label: [timings[label] for timings in rounds] for label in runs}


def spread(values: Iterable[float], form: str) -> str:
    ordered = sorted(values)
    return f"{median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def compare_cpu(python: str, quick: bool) -> None:
    large = {"ctx, 10 times the cases": partial(anyio.run, ours, CTX, 10 * CASES)}
    timings = take_turns(
        {
            **({} if quick else large),
            "ctx": partial(anyio.run, ours, CTX, CASES),
            "Inspect": partial(inspect, python, "none", CASES),
            "openai SDK": partial(anyio.run, ours, OPENAI, CASES),
            "Inspect, sandboxed": partial(inspect, python, "local", CASES),
        },
        QUICK_ROUNDS if quick else ROUNDS,
    )
    for label, runs in timings.items():
        cpu, rate = spread((run.cpu for run in runs), ".1f"), median(run.rate for run in runs)
        print(f"{label:<25}{cpu} ms of CPU a case, {rate:.0f} a second")
    for label, peer in (("ctx", "Inspect"), ("openai SDK", "Inspect, sandboxed")):
        ratios = (a.cpu / b.cpu for a, b in zip(timings[label], timings[peer], strict=True))
        print(f"{label:<25}{spread(ratios, '.2f')} of {peer}")
    print(f"The server's peak memory: {max(run.memory for runs in timings.values() for run in runs)} MB")


def compare_throughput(python: str) -> None:
    print(f"With {LATENCY * 1e3:.0f} ms of model latency:", flush=True)
    cases, ceiling = 50 * AT_ONCE, AT_ONCE / (3 * LATENCY)
    agents = {"ctx": CTX, "openai SDK": OPENAI}
    timings = take_turns({label: partial(anyio.run, ours, agent, cases, LATENCY) for label, agent in agents.items()})
    for label, runs in (timings | {"Inspect": [inspect(python, "none", cases, LATENCY)]}).items():
        print(f"{label:<25}{spread((run.rate / ceiling for run in runs), '.1%')} of the ceiling")


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    compare_cpu(sys.argv[1], quick)
    if not quick:
        compare_throughput(sys.argv[1])
