"""Every MCP tool, command and review page, on a small store and on one a hundred times larger. Linux only.

    python benchmarks/interfaces.py [SCALE...]

Scale 1 has 50 cases, 6 files, 200 imported traces and a few revisions. Tools are called over stdio, and those that
start a run are timed until its id is back. Reading tools and pages are medians of five, and standard error lists every
call. A command runs once, start-up included. CPU is the server's, or that of the command
and its children. Models and Langfuse are stubs. `demo` and `train` are left out, since their time is a model's.
"""

import json
import os
import pty
import random
import re
import resource
import statistics
import subprocess
import sys
import termios
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client
from rig import REHARNESS, add_harness, call, cli, finish, questions, scratch_home, serve, stub_model

AGENT = 'LIMIT = 1\n\n\ndef answer(question, ctx):\n    return ctx.llm("wrong " + question)\n'
REPEATS = 5

times: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
words = random.Random(2027)


class Others(BaseHTTPRequestHandler):
    """A Langfuse project of 100 traces, a judge that passes everything, and a proposer with no change to make."""

    def do_GET(self) -> None:
        shared = {"type": "GENERATION", **dict.fromkeys(("startTime", "endTime"), "2026-03-01T00:00:00Z")}
        calls = [{"id": f"o{n}", "traceId": f"t{n}", "input": prose(200), "output": prose(40)} for n in range(100)]
        self.reply({"data": [shared | one for one in calls], "meta": {}})

    def do_POST(self) -> None:
        model = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]
        message = {"role": "assistant", "content": '{"passed": true}' if model == "judge" else "NO CHANGE"}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        self.reply({"id": "c", "object": "chat.completion", "created": 1, "model": model, "choices": [choice]})

    def reply(self, body: dict[str, Any]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments: Any) -> None:
        pass


def prose(count: int) -> str:
    return " ".join(f"w{int(words.paretovariate(0.6)) % 20_000}" for _ in range(count))


def edit(new: str, old: str = '"wrong "') -> dict[str, Any]:
    return {"harness": "agent", "rationale": "Timed.", "edits": [{"path": "agent.py", "old": old, "new": new}]}


def write_chats(path: Path, count: int) -> Path:
    """Write conversations that each use one of 30 tools. A fifth fail on its error, and a quarter have no score."""
    with path.open("w") as file:
        for number in range(count):
            use = {"id": "c", "type": "function", "function": {"name": f"tool_{number % 30}", "arguments": "{}"}}
            messages = [
                {"role": "user", "content": prose(200)},
                {"role": "assistant", "tool_calls": [use]},
                {"role": "tool", "tool_call_id": "c", "content": "done" if number % 5 else "Error: refused"},
                {"role": "assistant", "content": prose(40)},
            ]
            score = {"reward": int(number % 5 > 0)} if number % 4 else {}
            print(json.dumps({"messages": messages, **score}), file=file)
    return path


def cpu_seconds(pid: int | None) -> float:
    """Read the CPU time of a running process, or else of all children that have ended."""
    if pid:
        return time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid gives on Linux
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Timer:
    """One store, taken through its life: tools, pages, commands, a release and the watch after it."""

    def __init__(self, root: Path, scale: int, others: str) -> None:
        self.root, self.folder, self.scale, self.others = root, root / "agent", scale, others
        self.client: Client
        self.server: int

    @contextmanager
    def timed(self, name: str, pid: int | None = None) -> Iterator[None]:
        start, cpu = time.monotonic(), cpu_seconds(pid)
        yield
        times[name][self.scale].append((time.monotonic() - start, cpu_seconds(pid) - cpu))
        print(f"{name} at {self.scale}: {times[name][self.scale][-1][1]:.3f} s of CPU", file=sys.stderr)

    def launched(self, name: str, start: float, pid: int) -> None:
        times[name][self.scale].append((time.monotonic() - start, cpu_seconds(pid)))

    def git(self, *arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=self.folder, check=True, capture_output=True)

    def command(self, name: str, *arguments: object, secret: str = "", status: int = 0) -> str:
        """Run a command in the harness's folder, at a terminal that enters `secret`, or else says yes."""
        keyboard, terminal = pty.openpty()
        command = [REHARNESS, *name.split(), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal) as stdin, self.timed(f"reharness {name}"):
            # In a session of its own, or a hidden prompt would read the benchmark's terminal.
            process = subprocess.Popen(command, cwd=self.folder, stdin=stdin, start_new_session=True, **pipes)
            while secret and process.poll() is None and termios.tcgetattr(stdin)[3] & termios.ECHO:
                time.sleep(0.005)  # a hidden prompt drops what was typed before it
            keys.write(f"{secret}\n".encode() if secret else b"y\n" * 5)
            output, errors = process.communicate()
        if process.returncode != status:
            raise RuntimeError(f"{name}: {output}{errors}")
        return output

    async def tool(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        with self.timed(name, self.server):
            return await call(self.client, name.split(maxsplit=1)[0], **arguments)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        start = time.monotonic()
        async with serve(self.root / "pid") as self.client:
            await self.client.list_tools()
            self.server = int((self.root / "pid").read_text())
            self.launched("reharness serve, to tools/list", start, self.server)
            yield

    @contextmanager
    def listening(self, name: str, *options: str) -> Iterator[tuple[str, int]]:
        """Start a web server, and give the address that it prints and its process id."""
        start, command = time.monotonic(), [REHARNESS, *name.split(), "--port", "0", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            try:
                link = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
                self.launched(f"reharness {name}, to its address", start, server.pid)
                yield link, server.pid
            finally:
                server.terminate()

    def build(self, url: str) -> None:
        scale, manifest = self.scale, self.folder / "harness.toml"
        cases = questions(10 * scale) + questions(10 * scale, "selection") + questions(30 * scale, "heldout")
        add_harness(self.folder, AGENT, cases, url)
        (self.folder / "notes").mkdir()
        for number in range(5 * scale):
            (self.folder / "notes" / f"{number}.md").write_text(prose(500))
        models = (
            f'[{role}]\nmodel = "openai/{role}"\napi_base = "{self.others}/v1"\n' for role in ("proposer", "judge")
        )
        # A client's run on hidden cases ends at a multiple of seconds_per_case, so a short one saves waiting.
        settings = 'seconds_per_case = 5\n[protect]\nsymbols = ["agent:LIMIT"]\n' + "".join(models)
        manifest.write_text(f'corpus = "notes"\n{manifest.read_text()}{settings}')
        self.git("init", "-b", "main")
        self.git("config", "user.name", "Benchmark")
        self.git("config", "user.email", "benchmark@example.com")
        self.git("add", ".")
        self.git("commit", "-m", "Start")
        cli("import", write_chats(self.root / "chats.jsonl", 200 * scale), "--harness", "agent")

    async def time_reading(self) -> None:
        for number in range(3 * self.scale):
            await call(self.client, "propose_revision", **edit(f'"wrong {number} "'))
        run = (await finish(self.client, "run_evaluation", harness="agent"))["run"]
        for number in range(REPEATS):
            await self.tool("list_harnesses")
            await self.tool("get_harness", harness="agent")
            await self.tool("get_harness (a file)", harness="agent", path="agent.py")
            await self.tool("list_traces (a query)", harness="agent", query=prose(2))
            trace = (await self.tool("list_traces", harness="agent", run=run))["traces"][number]["trace"]
            await self.tool("get_trace", trace=trace)
            await self.tool("diagnose (a harness)", harness="agent")
            await self.tool("diagnose (a run)", run=run)
            await self.tool("diagnose (a trace)", trace=trace)
            await self.tool("replay_step", trace=trace)
            await self.tool("add_case", harness="agent", input=prose(10), expected="ok")
            await self.tool("get_run", run=run)

    async def time_runs(self) -> str:
        """Leave a request that awaits approval, and return a revision that is held for review."""
        for number in range(3):
            revision = (await self.tool("propose_revision", **edit(f'"right {number} "')))["revision"]
            starts = {
                "run_evaluation": {"revision": revision},
                "compare_revisions": {"revisions": [revision]},
                "improve_harness": {"estimate_only": True},
            }
            for name, arguments in starts.items():
                run = await self.tool(name, harness="agent", wait_seconds=0, **arguments)
                await self.tool("cancel_run", run=run["run"])
                await anyio.sleep(1.2)  # until the cancelled run has stopped
        await finish(self.client, "run_evaluation", harness="agent", revision=revision)
        asked = {"harness": "agent", "revision": revision, "rationale": "Timed."}
        run = (await self.tool("request_promotion", **asked, wait_seconds=0))["run"]
        assert (await finish(self.client, "get_run", run=run))["verdict"] == "awaiting_approval"
        await self.tool("get_run (a promotion)", run=run)
        held = await call(self.client, "propose_revision", **edit("import subprocess\n\n\ndef answer", "def answer"))
        return held["revision"]

    def time_pages(self, released: bool) -> None:
        with self.listening("review", "--no-browser") as (link, pid), httpx2.Client(timeout=60) as browser:

            def read(name: str, url: httpx2.URL) -> httpx2.Response:
                for _ in range(REPEATS):
                    with self.timed(f"page: {name}", pid):
                        page = browser.get(url).raise_for_status()
                return page

            def follow(name: str, page: httpx2.Response, pattern: str) -> httpx2.Response:
                return read(name, page.url.join(re.search(f'href="([^"]*{pattern})["#]', page.text)[1]))

            def submit(name: str, page: httpx2.Response, **fields: str) -> None:
                form = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))
                with self.timed(f"page: {name}", pid):
                    assert browser.post(page.url, data=form | fields).status_code == 303

            suffix = " (after a release)" * released
            overview = read(f"overview{suffix}", browser.get(link, follow_redirects=True).url)
            request = follow(f"request{suffix}", overview, r"/requests/\w+")
            if released:
                submit("roll back", request, action="rollback")
                return
            follow("case", request, r"/cases/\d+")
            issues = follow("issues", overview, r"/issues/\w+")
            follow("trace", issues, r"/traces/\w+")
            submit("dismiss", issues, action="dismiss")

    def time_setup(self) -> None:
        (self.root / "new").mkdir()
        (self.root / "new" / "agent.py").write_text(AGENT)
        for name in ("--help", "list", "add", "doctor"):
            self.command(name)
        self.command("init", self.root / "new")
        self.command("cases", "agent")
        self.command("key set", "openai", secret="stub")
        self.command("key service", "docs", secret="stub")
        self.command("connect", "cursor", "--config", self.root / "mcp.json")
        self.command("call", "list_harnesses")
        with self.listening("serve --http"):
            pass

    def time_branch(self) -> None:
        credential = self.command("token create", "timed", "--approver", "--all-harnesses").split()[0]
        agent = self.folder / "agent.py"
        agent.write_text(AGENT.replace("LIMIT = 1", "LIMIT = 2"))
        self.command("check", status=1)
        self.command("acknowledge", "--reason", "Timed.", secret=credential)
        agent.write_text(f"{AGENT}# reworded\n")
        self.command("compare", "--base", "main")
        agent.write_text(AGENT)
        self.command("token list")
        self.command("token revoke", "timed")

    async def time_release(self) -> None:
        request = re.search(r"request (\w+)", self.command("show"))[1]
        self.command("reject", "--reason", "Timed.")
        self.command("approve", request, "--override", "Timed.", "--yes")
        cli("import", write_chats(self.root / "after.jsonl", 50 * self.scale), "--harness", "agent")
        self.command("watch", "agent")
        async with self.serving():
            for _ in range(REPEATS):
                await self.tool("watch_release", harness="agent")
        self.command("import", write_chats(self.root / "more.jsonl", 100), "--harness", "agent")
        self.time_pages(released=True)
        cli("approve", request, "--override", "Timed.", "--yes")
        self.command("rollback")
        self.command("audit")

    def time_traces(self) -> None:
        self.command("pull-langfuse", "--harness", "agent", "--url", self.others)
        issue = json.loads(self.command("issues", "agent", "--json"))["issues"][0]
        self.command("dismiss", "agent", issue["issue"])
        self.command("judge", "agent", "Was the customer helped?", "--max-calls", 20)
        labels = self.root / "labels.csv"
        labels.write_text("trace,label\n" + "".join(f"t{number},pass\n" for number in range(20)))
        self.command("check-judge", "agent", labels, "--rubric", "It is polite.")
        self.command("export", "--out", self.root / "export")
        self.command("cases-from-traces", "--harness", "agent", "--recorded-answers")
        self.command("prune", "--older-than", 0)
        self.command("remove", "agent")


async def measure(scale: int, url: str, others: str) -> None:
    with scratch_home() as root:
        timer = Timer(root, scale, others)
        timer.build(url)
        async with timer.serving():
            await timer.time_reading()
            held = await timer.time_runs()
        timer.time_pages(released=False)
        timer.time_setup()
        timer.command("accept", "agent", held)
        timer.command("evaluate", "agent")
        timer.command("improve", "agent", "--rounds", 1, "--yes")
        timer.command(
            "single-step", ".", "--proposer", "openai/proposer", "--api-base", f"{others}/v1", "--proposals", 1
        )
        await timer.time_release()
        timer.time_branch()
        timer.time_traces()


def main(scales: list[int]) -> None:
    os.environ |= dict.fromkeys(("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"), "stub")
    with stub_model() as (url, _), ThreadingHTTPServer(("127.0.0.1", 0), Others) as others:
        threading.Thread(target=others.serve_forever, daemon=True).start()
        for scale in scales:
            anyio.run(measure, scale, url, f"http://127.0.0.1:{others.server_port}")
    columns = [f"{kind} at {scale}" for kind in ("ms", "CPU ms") for scale in scales]
    print("| What |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for name, by_scale in times.items():
        figures = [statistics.median(one[kind] for one in by_scale[scale]) for kind in (0, 1) for scale in scales]
        print(f"| {name} |", " | ".join(f"{seconds * 1e3:,.0f}" for seconds in figures), "|")


if __name__ == "__main__":
    main([int(scale) for scale in sys.argv[1:]] or [1, 100])
