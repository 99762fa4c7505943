"""`kill -9` at seeded random moments of evaluation, conversation, import and approval. Nothing may be lost or doubled.

python benchmarks/kills.py [KILLS]

After each kill of the server, every reported result must be stored, no process left, and each case counted once.
Importing again must store each trace exactly once. After an approval, the folder must hold the old tree or the new,
and the verdict must agree. The store and its audit log are verified at the end.
"""

import ctypes
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import anyio
from conversation import add_shop
from rig import REHARNESS, add_harness, call, cli, finish, questions, scratch_home, serve, stub_model
from sqlalchemy import text

from reharness.app import App
from reharness.harnesses.registry import sync_harness
from reharness.traces.recording import load_trace
from reharness_store.audit import broken_entries
from reharness_store.results import Result, results_of

# Each case starts a child, so that a kill finds a whole tree of processes.
AGENT = """import subprocess, sys
from words import FIRST

def answer(question, ctx):
    if question.startswith("feedback"):
        subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(60)"])
    return ctx.llm(FIRST + question)
"""
CASES, GOALS, TURNS, REPEATS, CHATS = 300, 60, 3, 8, 3000
PR_SET_CHILD_SUBREAPER = 36

moments = random.Random(0)
tally: Counter[str] = Counter()


def children() -> set[int]:
    """This script adopts its orphaned descendants, so whatever a kill leaves behind is among them."""
    found = set()
    for pid in (entry.name for entry in Path("/proc").iterdir() if entry.name.isdigit()):
        with suppress(OSError):
            state, parent = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[:2]
            if int(parent) == os.getpid() and state != "Z":
                found.add(int(pid))
    return found


def count(app: App, query: str) -> int:
    with app.store.read() as session:
        return session.scalar(text(query))


def kill_command(kind: str, within: float, *arguments: object) -> float:
    """Returns the time to allow next, which is less if the command had already ended."""
    with subprocess.Popen([REHARNESS, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        time.sleep(moments.uniform(0.6, 1) * within)  # it starts by importing, which changes nothing
        process.kill()
    landed = process.returncode == -signal.SIGKILL
    tally[kind] += landed
    return within * (1.02 if landed else 0.9)


async def evaluation(app: App, root: Path, harness: str, cases: int, kills: int) -> list[Result]:
    """Kill the server again and again during one run, a quarter of the times while its sandboxes start."""
    bystanders, run, saved = children(), None, []
    traces = count(app, "SELECT count(*) FROM traces")
    for _ in range(kills):
        with app.store.write() as session:
            session.execute(text("UPDATE runs SET lease_until = 0"))  # spares the ten seconds
        async with serve(root / "pid") as client:
            view = await call(client, "run_evaluation", harness=harness, repeats=REPEATS, wait_seconds=0)
            under_way = moments.random() > 0.25
            while under_way and view["done"] == len(saved) and view["status"] == "running":
                view = await call(client, "get_run", run=view["run"], wait_seconds=0.1)
            view = await call(client, "get_run", run=view["run"], wait_seconds=moments.uniform(0, 0.6))
            os.kill(int((root / "pid").read_text()), signal.SIGKILL)
        assert (view["status"], view["run"]) == ("running", run or view["run"]), view
        run, tally[harness] = view["run"], tally[harness] + 1
        with app.store.read() as session:
            before, saved = saved, results_of(session, run)
        assert len(saved) >= view["done"] and {r.trace for r in before} <= {r.trace for r in saved}
        with anyio.fail_after(5):
            while children() - bystanders:
                await anyio.sleep(0.05)
    async with serve() as client:
        view = await finish(client, "get_run", run=run)
        assert (view["done"], view["errors"]) == (REPEATS * cases, 0), (view, await call(client, "diagnose", run=run))
    assert count(app, "SELECT count(*) FROM traces") == traces + REPEATS * cases
    with app.store.read() as session:
        return results_of(session, run)


async def conversations(app: App, root: Path, url: str, kills: int) -> None:
    """A simulated user talks, and each turn adds an item in the world. None may be lost or added twice."""
    folder = root / "shop"
    add_shop(folder, 1, url)
    manifest = (folder / "harness.toml").read_text().replace("[limits]", "[limits]\ncases_at_once = 8")
    user = f'[user]\nmodel = "openai/stub"\napi_base = "{url}"\nmax_turns = {TURNS}\n'
    (folder / "harness.toml").write_text(manifest + user)
    rows = ({"goal": f"Buy pen {n}.", "final_state": {"items": TURNS}, "split": "feedback"} for n in range(GOALS))
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for result in await evaluation(app, root, "shop", GOALS, kills):
        kinds = Counter(step.kind for step in load_trace(app, result.trace).steps)
        assert (result.score, kinds) == (1, {"llm": 2 * TURNS, "effect": TURNS, "user": TURNS - 1}), (result, kinds)


def imports(app: App, root: Path, kills: int) -> None:
    def chats(name: str) -> tuple[object, ...]:
        turns = ([("user", f"{name} {n} " + "word " * 200), ("assistant", "ok")] for n in range(CHATS))
        rows = ({"messages": [{"role": role, "content": said} for role, said in turn]} for turn in turns)
        (root / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return "import", root / "chats.jsonl", "--harness", "agent"

    start = time.monotonic()
    cli(*chats("timing"))
    seconds = time.monotonic() - start
    while tally["import"] < kills:
        before, command = count(app, "SELECT count(*) FROM traces"), chats(f"try {moments.random()}")
        seconds = kill_command("import", seconds, *command)
        cli(*command)
        assert count(app, "SELECT count(*) FROM traces") == before + CHATS


async def approvals(app: App, root: Path, kills: int) -> None:
    def files() -> list[str]:
        return [(root / "agent" / name).read_text() for name in ("agent.py", "words.py")]

    seconds = None
    async with serve() as client:
        while tally["approval"] < kills:
            old, mark = files(), f"{moments.random()} "
            edits = [
                {"path": "words.py", "old": "wrong ", "new": mark},
                {"path": "agent.py", "old": "+ question)", "new": f"+ question + '{mark}')"},
            ]
            named = {"harness": "agent", "rationale": "Killed."}
            revision = (await call(client, "propose_revision", **named, edits=edits))["revision"]
            run = (await finish(client, "request_promotion", **named, revision=revision))["run"]
            if seconds is None:
                start = time.monotonic()
                cli("approve", run, "--yes")
                seconds = time.monotonic() - start
            else:
                seconds = kill_command("approval", seconds, "approve", run, "--yes")
            approved = sync_harness(app, "agent", "read").live_revision == revision
            assert [mark in content for content in files()] == [approved, approved]
            assert approved == ((await call(client, "get_run", run=run))["verdict"] == "approved")
            cli("rollback", "agent") if approved else cli("reject", run)
            assert files() == old


async def main(kills: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with scratch_home() as root, stub_model(0.05) as (url, _):
        add_harness(root / "agent", AGENT, questions(CASES) + questions(40, "heldout"), url)
        (root / "agent" / "words.py").write_text('FIRST = "wrong "\n')
        app = App.open()
        await evaluation(app, root, "agent", CASES, kills // 4)
        await conversations(app, root, url, kills - 3 * (kills // 4))
        imports(app, root, kills // 4)
        await approvals(app, root, kills // 4)
        with app.store.read() as session:
            assert not list(broken_entries(session)) and session.scalar(text("PRAGMA integrity_check")) == "ok"
    print(f"Kills that landed: {dict(tally)}. Nothing was lost or counted twice, and no process was left.")


if __name__ == "__main__":
    anyio.run(main, int(sys.argv[1]) if sys.argv[1:] else 50)
