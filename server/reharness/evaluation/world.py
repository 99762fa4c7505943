"""The operator's back end, in a sandbox that no revision shares, with fresh state for each case."""

import base64
import math
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import PurePosixPath
from typing import Any

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from pydantic import JsonValue

from reharness.app import App
from reharness.core.case import Case
from reharness.core.harness import Harness
from reharness.core.manifest import files_under
from reharness.core.tasks import background
from reharness.core.text import clip
from reharness.errors import ReharnessError, RunInterrupted
from reharness.evaluation.sandbox_pool import program_of
from reharness.sandbox.confined import NoHost
from reharness.sandbox.contract import Acted, Job, Program, Reply, Sandbox
from reharness.sandbox.launch import open_sandbox
from reharness.sandbox.view import INSIDE
from reharness.scoring.state import wrong_changes, wrong_final_state

ADAPTER = "_reharness_world"
CLOCK = re.compile(rb"\b(import|from) [\w, ]*time\b")

WorldAnswer = dict[str, Any]  # {"result"}, {"raises", "message"}, or {"mcp"} with an MCP server's own result


def acted_of(answer: WorldAnswer) -> Acted:
    """Read the world's answer as a function's result."""
    if "raises" in answer:
        return Acted(error=answer["message"] or answer["raises"][0], raises=tuple(answer["raises"]))
    if "mcp" not in answer:
        return Acted(answer["result"])
    result = answer["mcp"]
    text = "\n".join(part.get("text", "") for part in result.get("content", ()))
    if result.get("isError"):
        return Acted(error=text or "The tool failed.")
    value = result.get("structuredContent", text)
    return Acted(value["result"] if isinstance(value, dict) and value.keys() == {"result"} else value)


class WorldProcess(NoHost):
    """One fresh world. To its sandbox this is the user, and each request is a turn."""

    def __init__(self, world: "World", initial_state: JsonValue, tasks: TaskGroup) -> None:
        self.offered, self._initial_state, self._tasks = world, initial_state, tasks
        self._request: JsonValue = None
        self._reply: Any = None
        self._asked, self._answered = anyio.Event(), anyio.Event()
        self._turn = anyio.Lock(fast_acquire=True)
        self._started = False
        self._failure: Exception | None = None
        self._idle, self._idle_since = 0.0, math.inf

    async def call(self, name: str, arguments: dict[str, JsonValue]) -> WorldAnswer:
        answer: WorldAnswer = await self.ask("call", name, arguments)
        return answer

    async def request(self, method: str, target: str, content_type: str, body: bytes) -> Reply:
        status, kind, content = await self.ask("http", method, target, content_type, base64.b64encode(body).decode())
        return Reply(status, kind, base64.b64decode(content))

    async def ask(self, *request: JsonValue) -> Any:
        async with self._turn:
            if not self._started:
                self._started = True
                self._tasks.start_soon(self._run)
            await self._answered.wait()  # the request before, whose caller may have gone
            if not self._failure:
                self._request, self._answered = list(request), anyio.Event()
                self._asked.set()
                await self._answered.wait()
            if self._failure:
                raise self._failure
            return self._reply

    async def next_turn(self, said: JsonValue) -> list[JsonValue]:
        self._reply, self._asked, self._idle_since = said, anyio.Event(), time.monotonic()
        self._answered.set()
        await self._asked.wait()
        self._idle, self._idle_since = self.paused_seconds(), math.inf
        return [self._request]

    def paused_seconds(self) -> float:
        return self._idle + max(0, time.monotonic() - self._idle_since)

    async def _run(self) -> None:
        try:
            outcome = await self.offered.sandbox.run(Job(["start", self._initial_state], has_user=True), self)
            self._failure = self.offered.failure(outcome.error or "It ended.")
        except ReharnessError as error:
            self._failure = error
        self._answered.set()


class World:
    """The warm sandbox that each case's world is forked from, and what that world offers."""

    def __init__(self, app: App, module: str, sandbox: Sandbox, reads_clock: bool) -> None:
        self.sandbox = sandbox
        self.tools: dict[str, JsonValue] = {}  # as MCP lists them
        self.parts: list[str] = []  # which of setup, state and app it defines
        self._app, self._module = app, module
        self._expected: dict[str, dict[str, JsonValue]] = {}
        self._repeatable: set[str] = set()  # the cases whose reference calls have left the same state twice
        self._tick = int(reads_clock)  # seconds after which a time stamp differs

    async def describe(self) -> None:
        outcome = await self.sandbox.run(Job(["describe"]), NoHost())
        if outcome.error:
            raise self.failure(outcome.error)
        described: Any = outcome.output
        self.tools, self.parts = {tool["name"]: tool for tool in described["tools"]}, described["parts"]

    def require_parts_for(self, case: Case) -> None:
        if case.initial_state is not None and "setup" not in self.parts:
            raise ReharnessError(f"A case has an `initial_state`, so {self._module} needs a function setup(state).")
        if case.checks_state() and "state" not in self.parts:
            raise ReharnessError(f"A case is scored on the final state, so {self._module} needs a function state().")
        if unknown := [call.call for call in case.reference_calls or () if call.call not in self.tools]:
            named = repr(unknown[0]) if self._app.caller.operator else "a call"
            raise ReharnessError(f"A case has {named} in its `reference_calls`, which {self._module} does not offer.")

    async def wrong_state(self, case: Case, process: WorldProcess) -> str | None:
        """Tell how the state that the agent left differs from the one that the case expects."""
        final = await process.ask("finish", case.final_state or {})
        wrong = wrong_final_state(case.final_state, final["state"]) if case.final_state is not None else None
        if wrong or case.reference_calls is None:
            return wrong
        expected = await self.expected_changes(case)
        if (wrong := wrong_changes(expected, final["changes"])) and expected and case.key() not in self._repeatable:
            await anyio.sleep(self._tick)
            if unsteady := wrong_changes(expected, await self._changes_of_reference(case)):
                raise self.failure(
                    f"The `reference_calls` of {case.id} leave another state each time. Leave times and generated ids "
                    f"out of state(). {unsteady}"
                )
            self._repeatable.add(case.key())
        return wrong

    def failure(self, error: str) -> RunInterrupted:
        # The cause may quote the world, or a hidden case.
        cause = clip(error, 600) if self._app.caller.operator else "Ask the operator to run `reharness doctor`."
        return RunInterrupted(f"The world ({self._module}) failed, so there is no score. {cause}")

    async def expected_changes(self, case: Case) -> dict[str, JsonValue]:
        """Run the case's reference calls on a fresh world, once."""
        if not case.reference_calls:
            return {}
        if (key := case.key()) not in self._expected:
            self._expected[key] = await self._changes_of_reference(case)
        return self._expected[key]

    async def _changes_of_reference(self, case: Case) -> dict[str, JsonValue]:
        async with background() as tasks:
            process = WorldProcess(self, case.initial_state, tasks)
            for call in case.reference_calls or ():
                error = acted_of(await process.call(call.call, call.arguments)).error
                # Otherwise a mistyped argument would expect no change, and doing nothing would pass.
                if error is not None:
                    raise self.failure(f"It refused {call.call} in the `reference_calls` of {case.id}: {error}")
            changes: dict[str, JsonValue] = (await process.ask("finish", {}))["changes"]
        return changes


@asynccontextmanager
async def open_world(app: App, harness: Harness) -> AsyncIterator[World | None]:
    if not (settings := harness.manifest.world):
        yield None
        return
    program = await to_thread.run_sync(_program, app, harness, settings.module)
    async with open_sandbox(program) as sandbox:
        world = World(
            app,
            settings.module,
            sandbox,
            any(CLOCK.search(code) for path, code in program.tree.items() if ADAPTER not in path),
        )
        await world.describe()
        yield world


def _program(app: App, harness: Harness, module: str) -> Program:
    """Build the world's program, with none of the agent's files: a promotion must not change the world."""
    own = [path for path, kind in harness.manifest.reserved().items() if kind == "world"]
    folder = harness.reserved_folder or harness.folder
    try:
        tree = {path: (folder / path).read_bytes() for path in files_under(folder, own)}
    except OSError as error:
        raise RunInterrupted(f"The world's file {error.filename} cannot be read: {error.strerror}.") from None
    start = (
        f"\nserve = WorldServer(os.path.join(os.path.dirname(__file__), {PurePosixPath(module).as_posix()!r})).serve\n"
    )
    tree[f"{ADAPTER}.py"] = (INSIDE / "world.py").read_bytes() + start.encode()
    live = program_of(app, harness, None)
    return Program(
        tree, f"{ADAPTER}:serve", live.limits, live.python, live.data, live.hidden, live.env, folder=live.folder
    )
