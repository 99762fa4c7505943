"""Latency of list_traces, get_trace and diagnose on a large store, through an MCP client in this process.

There are 100,000 imported traces and 5,000 of runs. Each has a call with a 2 kB prompt.
The imported ones also use a tool, which fails in one of five. A quarter of them has no score.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
from mcp import Client
from trace_load import HARNESS, Prose, open_store

from reharness.app import App
from reharness.core.trace import Message, Step, Trace
from reharness.harnesses.registry import stored_harness
from reharness.tools.server import LOCAL_CLIENT, ReharnessServer
from reharness.traces.ingest import Stored, store_records, trace_id_of
from reharness.traces.recording import save_run_traces
from reharness.traces.spans import Span
from reharness_store.results import Result

BATCH = 500
QUERIES = 100
RUNS = 10


def call(prose: Prose) -> Step:
    messages = [Message(role="user", content=prose.text(2048))]
    return Step(kind="llm", name="some-model", messages=messages, output=prose.text(100))


def save_run(app: App, prose: Prose, name: str, calls: int) -> float:
    """Save a batch of which one in ten failed, and return the CPU seconds that saving took."""
    items, revision = [], stored_harness(app, HARNESS, "read").live_revision if name == "r0" else name
    for number in range(BATCH):
        steps = [call(prose) for _ in range(calls)]
        trace = Trace(
            input=prose.text(80), output=steps[-1].output, expected="none", score=number % 10 > 0, steps=steps
        )
        items.append((Result.model_construct(revision=revision, split="feedback", trace=f"{name}-{number}"), trace))
    start = time.process_time()
    with app.store.write() as session:
        save_run_traces(session, HARNESS, name, items)
    return time.process_time() - start


def fill(app: App, prose: Prose, rounds: int) -> None:
    for batch in range(rounds):
        if batch < RUNS:
            save_run(app, prose, f"r{batch}", calls=1)
        numbers = range(batch * BATCH, (batch + 1) * BATCH)
        spans = [
            Span(trace=f"t{n}", id="1", start=1.7e9 + n, step=call(prose), conversation=f"c{n // 4}") for n in numbers
        ]
        for n in numbers:
            used = Step(kind="tool", name=f"tool_{prose.random.randrange(30)}", error=None if n % 5 else "refused")
            score = None if n % 4 == 0 else float(n % 10 > 0 and n % 7 > 0)
            spans.append(Span(trace=f"t{n}", id="2", parent="1", start=1.7e9 + n, step=used, score=score))
        store_records(app, HARNESS, spans, Stored())


async def measure(app: App, prose: Prose, rounds: int) -> None:
    pick = prose.random.randrange
    searches: dict[str, Callable[[], dict[str, Any]]] = {
        "a word, by its frequency": lambda: {"query": prose.word()},
        "a rare word": lambda: {"query": prose.words[pick(20_000, 30_000)]},
        "three words": lambda: {"query": " ".join(prose.word() for _ in range(3))},
        "a phrase of three words": lambda: {"query": f'"{" ".join(prose.text(80).split()[:3])}"'},
        "a word and `failed`": lambda: {"query": prose.word(), "failed": True},
        "a word and `revision`": lambda: {"query": prose.word(), "revision": "live"},
        "a word and `until`, old traces only": lambda: {"query": prose.word(), "until": "2023-11-14T23:00"},
        "`conversation` alone": lambda: {"conversation": f"c{pick(rounds * BATCH // 4)}"},
        "`revision` alone": lambda: {"revision": "live"},
    }
    kinds = [("list_traces", name, lambda make=make: {"harness": HARNESS, **make()}) for name, make in searches.items()]
    kinds += [
        ("get_trace", "a run's outline", lambda: {"trace": f"r{pick(RUNS)}-{pick(BATCH)}"}),
        (
            "get_trace",
            "an imported step",
            lambda: {"trace": trace_id_of(HARNESS, f"t{pick(rounds * BATCH)}"), "step": 1},
        ),
    ]
    kinds += [
        ("diagnose", "a harness", lambda: {"harness": HARNESS}),
        ("diagnose", "a period", lambda: {"harness": HARNESS, "since": "2023-11-15"}),
        ("diagnose", "a revision", lambda: {"harness": HARNESS, "revision": "live"}),
    ]
    print("| Tool | Asked for | Median, ms | 95th percentile, ms | CPU at the 95th, ms |\n|---|---|---|---|---|")
    async with Client(ReharnessServer(app, lambda: LOCAL_CLIENT)) as client:
        for tool, name, arguments in kinds:
            walls, cpus = [], []
            for request in [arguments() for _ in range(QUERIES // 5 if tool == "diagnose" else QUERIES)]:
                wall, cpu = time.perf_counter(), time.process_time()
                result = await client.call_tool(tool, request)
                walls.append(1000 * (time.perf_counter() - wall))
                cpus.append(1000 * (time.process_time() - cpu))
                assert not result.is_error, result.content
            slow, busy = (statistics.quantiles(times, n=20)[-1] for times in (walls, cpus))
            print(f"| `{tool}` | {name} | {statistics.median(walls):.1f} | {slow:.1f} | {busy:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    rounds, prose = parser.parse_args().traces // BATCH, Prose()
    with tempfile.TemporaryDirectory() as root:
        app = open_store(Path(root))
        fill(app, prose, rounds)
        size = sum(file.stat().st_size for file in app.home.glob("reharness.db*"))
        print(f"{BATCH * (rounds + RUNS):,} traces take {size / 1e6:,.0f} MB.\n")
        anyio.run(measure, app, prose, rounds)
        seconds = sum(save_run(app, prose, f"long{number}", calls=3) for number in range(4))
        print(f"\nSaving a run's trace of three 2 kB calls takes {1000 * seconds / (4 * BATCH):.2f} ms of CPU.")


if __name__ == "__main__":
    main()
