"""32 MCP clients at once on loopback, each writing as fast as it can. Then every acknowledged write is looked up.

    python benchmarks/load.py [SECONDS]

Set REHARNESS_DATABASE_URL to an empty PostgreSQL database to try that store.
"""

import itertools
import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from rig import REHARNESS, add_harness, call, finish, questions, scratch_home, stub_model

from reharness.app import App
from reharness.web.tokens import create_token
from reharness_policies.access import SCOPES
from reharness_store.audit import broken_entries
from reharness_store.cases import all_cases
from reharness_store.results import totals_of
from reharness_store.revisions import RevisionRow

CLIENTS, HARNESSES, CASES = 32, 4, 4
AGENT = "def answer(question, ctx):\n    return ctx.llm(question)\n"

seconds_of: dict[str, list[float]] = defaultdict(list)
acknowledged: list[tuple[str, str, str, str]] = []  # harness, revision, case, run


async def work(number: int, url: str, token: str, until: float) -> None:
    harness, run = f"agent{number % HARNESSES}", None

    async def timed(tool: str, **arguments: object) -> dict:
        start = time.monotonic()
        result = await call(client, tool, **arguments)
        seconds_of[tool].append(time.monotonic() - start)
        return result

    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), **({"mode": "legacy"} if number % 2 else {})) as client,
    ):
        for turn in itertools.takewhile(lambda _: time.monotonic() < until, itertools.count()):
            words = f"client {number} turn {turn}"
            edit = {"path": "agent.py", "old": "llm(question)", "new": f"llm(question + ' {words}')"}
            revision = (await timed("propose_revision", harness=harness, rationale=words, edits=[edit]))["revision"]
            await timed("add_case", harness=harness, input=words, expected="ok")
            await timed("get_harness", harness=harness)
            await timed("list_traces", harness=harness)
            if run is None or (await timed("get_run", run=run, wait_seconds=0))["status"] != "running":
                options = {"revision": revision, "split": "selection", "wait_seconds": 0}
                run = (await timed("run_evaluation", harness=harness, **options))["run"]
            acknowledged.append((harness, revision, words, run))
        await finish(client, "get_run", run=run)


async def main(seconds: float) -> None:
    with scratch_home() as root, stub_model() as (model, _):
        for number in range(HARNESSES):
            add_harness(root / f"agent{number}", AGENT, questions(CASES, "selection"), model)
        app = App.open()
        tokens = [create_token(app, f"client{n}", harnesses=None, scopes=sorted(SCOPES)) for n in range(CLIENTS)]
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with (
            (root / "log").open("w") as log,
            subprocess.Popen([REHARNESS, "serve", "--http", "--port", str(port)], stdout=log, stderr=log) as server,
        ):
            try:
                transport = httpx2.HTTPTransport(retries=6)
                httpx2.Client(transport=transport).get(f"http://127.0.0.1:{port}/health").raise_for_status()
                async with anyio.create_task_group() as clients:
                    for number, token in enumerate(tokens):
                        clients.start_soon(
                            work, number, f"http://127.0.0.1:{port}/mcp", token, time.monotonic() + seconds
                        )
            finally:
                server.terminate()
        with app.store.read() as session:
            inputs = {row.body["input"] for n in range(HARNESSES) for row in all_cases(session, f"agent{n}")}
            lost = sum(not session.get(RevisionRow, (h, r)) or words not in inputs for h, r, words, _ in acknowledged)
            runs = {run for *_, run in acknowledged}
            lost += sum(totals_of(session, run).done != CASES for run in runs) + len(list(broken_entries(session)))
    for tool, times in seconds_of.items():
        print(
            f"{tool:<18}{len(times):>6} calls median {statistics.median(times) * 1e3:5.0f} ms, worst {max(times):.1f} s"
        )
    print(f"No error. {2 * len(acknowledged) + len(runs)} writes acknowledged, {lost} lost.")


if __name__ == "__main__":
    anyio.run(main, float(sys.argv[1]) if sys.argv[1:] else 60)
