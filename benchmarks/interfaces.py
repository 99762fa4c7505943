"""Every MCP tool, command and review page, on a small store and on one a hundred times larger.

    python benchmarks/interfaces.py

Size scales the cases, the harness's files, the revisions, the traces and the audit log. Work that starts a run is
timed until the run's id is back.
"""

import json
import random
import re
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client
from rig import REHARNESS, add_harness, call, cli, finish, questions, scratch_home, serve, stub_model

AGENT = 'def answer(question, ctx):\n    return ctx.llm("wrong " + question)\n'
REPEATS = 5

times: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
words = random.Random(2027)


@contextmanager
def timed(name: str, scale: int) -> Iterator[None]:
    start = time.monotonic()
    yield
    times[name][scale].append(time.monotonic() - start)


def prose(count: int) -> str:
    return " ".join(f"w{int(words.paretovariate(0.6)) % 20_000}" for _ in range(count))


def edit(new: str) -> dict[str, Any]:
    return {
        "harness": "agent",
        "rationale": "Timed.",
        "edits": [{"path": "agent.py", "old": '"wrong "', "new": f'"{new} "'}],
    }


def write_chats(path: Path, count: int) -> Path:
    chats = (
        [{"role": "user", "content": prose(200)}, {"role": "assistant", "content": prose(40)}] for _ in range(count)
    )
    path.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    return path


def build(root: Path, scale: int, url: str) -> None:
    cases = questions(10 * scale) + questions(10 * scale, "selection") + questions(30 * scale, "heldout")
    add_harness(root / "agent", AGENT, cases, url)
    with (root / "agent" / "harness.toml").open("a") as manifest:
        manifest.write(f'[proposer]\nmodel = "openai/stub"\napi_base = "{url}"\n')
    for number in range(5 * scale):
        (root / "agent" / f"notes{number}.md").write_text(prose(500))
    cli("import", write_chats(root / "chats.jsonl", 200 * scale), "--harness", "agent")


async def time_tools(client: Client, scale: int) -> None:
    async def tool(name: str, /, **arguments: Any) -> dict[str, Any]:
        with timed(name, scale):
            return await call(client, name.split()[0], **arguments)

    for number in range(3 * scale):
        await call(client, "propose_revision", **edit(f"wrong {number}"))
    run = (await finish(client, "run_evaluation", harness="agent"))["run"]
    for number in range(REPEATS):
        await tool("list_harnesses")
        await tool("get_harness", harness="agent")
        await tool("get_harness (a file)", harness="agent", path="agent.py")
        await tool("list_traces (a query)", harness="agent", query=prose(2))
        trace = (await tool("list_traces", harness="agent", run=run))["traces"][number]["trace"]
        await tool("get_trace", trace=trace)
        await tool("diagnose (a run)", run=run)
        await tool("diagnose (a trace)", trace=trace)
        await tool("replay_step", trace=trace)
        await tool("add_case", harness="agent", input=prose(10), expected="ok")
        await tool("get_run", run=run)
        revision = (await tool("propose_revision", **edit(f"right {number}")))["revision"]
        starts = {
            "run_evaluation": {"revision": revision},
            "compare_revisions": {"revisions": [revision]},
            "improve_harness": {"estimate_only": True},
        }
        for name, arguments in starts.items():
            await tool("cancel_run", run=(await tool(name, harness="agent", wait_seconds=0, **arguments))["run"])
            await anyio.sleep(1.5)  # until the cancelled run has stopped
    await finish(client, "run_evaluation", harness="agent", revision=revision)
    request = await tool("request_promotion", harness="agent", revision=revision, rationale="Timed.", wait_seconds=0)
    assert (await finish(client, "get_run", run=request["run"]))["verdict"] == "awaiting_approval"
    await tool("get_run (a promotion)", run=request["run"])


def time_pages(scale: int) -> None:
    with subprocess.Popen([REHARNESS, "review", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            link = next(line for line in server.stdout if line.startswith("http")).strip()
            browser = httpx2.Client(follow_redirects=True, timeout=60)
            page = browser.get(link)
            pages = {"overview": page.url}
            for name, pattern in {"request": r"/requests/\w+", "case": r"/cases/\d+"}.items():
                pages[name] = page.url.join(re.search(f'href="([^"]*{pattern})"', page.text)[1])
                page = browser.get(pages[name])
            for name, url in list(pages.items()) * REPEATS:
                with timed(f"review page: {name}", scale):
                    browser.get(url).raise_for_status()
        finally:
            server.terminate()


def time_commands(root: Path, scale: int) -> None:
    (root / "new").mkdir()
    (root / "new" / "agent.py").write_text(AGENT)
    commands = [
        ["--help"],
        ["list"],
        ["add", root / "agent"],
        ["init", root / "new"],
        ["doctor"],
        ["evaluate", "agent"],
        ["show"],
        ["approve", "--yes"],
        ["rollback"],
        ["audit"],
        ["token", "create", "timed", "--all-harnesses"],
        ["connect", "cursor", "--config", root / "mcp.json"],
        ["import", write_chats(root / "more.jsonl", 100), "--harness", "agent"],
        ["export", "--out", root / "export"],
        ["cases-from-traces", "--harness", "agent", "--recorded-answers"],
        ["prune", "--older-than", "0"],
    ]
    for command in commands:
        with timed(f"reharness {command[0]}", scale):
            cli(*command)


async def measure(scale: int) -> None:
    with scratch_home() as root, stub_model() as (url, _):
        build(root, scale, url)
        start = time.monotonic()
        async with serve() as client:
            await client.list_tools()
            times["launch to tools/list"][scale].append(time.monotonic() - start)
            await time_tools(client, scale)
        time_pages(scale)
        time_commands(root, scale)


if __name__ == "__main__":
    for size in (1, 100):
        anyio.run(measure, size)
    print("| Median ms | Small | 100 times larger |\n|---|---|---|")
    for label, by_scale in times.items():
        print(f"| {label} |", " | ".join(f"{statistics.median(t) * 1e3:,.0f}" for t in by_scale.values()), "|")
