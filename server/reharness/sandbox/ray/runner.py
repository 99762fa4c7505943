"""The worker's side: an actor that runs cases in the ordinary sandbox and relays what they ask for."""

import math
import time
from typing import Any

import anyio
from pydantic import JsonValue

from reharness.core.tasks import background, keep_open
from reharness.core.trace import Step
from reharness.errors import ReharnessError, RunInterrupted, WorkerLost
from reharness.sandbox.contract import Acted, CallRefused, Job, Program, Reply, Sandbox
from reharness.sandbox.launch import open_sandbox

POLL_SECONDS = 10

# (a method of Host, arguments), ("record", step), or last of all ("end", outcome or error)
Event = tuple[str, Any]


class Relay:
    """A Host whose answers come from the server. A request is known by its place among the events."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.changed = anyio.Event()
        self.waiting: dict[int, anyio.Event] = {}
        self.answers: dict[int, Any] = {}
        self.scope = anyio.CancelScope()
        self.paused, self.since = 0.0, 0.0

    async def http(self, method: str, path: str, body: bytes) -> Reply:
        reply: Reply = await self._ask("http", method, path, body)
        return reply

    async def llm(self, messages: list[JsonValue], options: dict[str, JsonValue]) -> str:
        return str(await self._ask("llm", messages, options))

    async def search(self, query: str, k: int) -> list[str]:
        return list(await self._ask("search", query, k))

    async def next_turn(self, said: JsonValue) -> list[JsonValue]:
        return list(await self._ask("next_turn", said))

    async def act(self, name: str, arguments: dict[str, JsonValue]) -> Acted | None:
        acted: Acted | None = await self._ask("act", name, arguments)
        return acted

    def record(self, step: Step) -> None:
        self.emit(("record", step))

    def paused_seconds(self) -> float:
        return self.paused + (time.monotonic() - self.since if self.waiting else 0)

    def emit(self, event: Event) -> None:
        self.events.append(event)
        self.changed.set()

    async def _ask(self, name: str, *arguments: Any) -> Any:
        if not self.waiting:
            self.since = time.monotonic()
        request = len(self.events)
        answered = self.waiting[request] = anyio.Event()
        self.emit((name, arguments))
        await answered.wait()
        if isinstance(value := self.answers.pop(request), CallRefused):
            raise value
        return value


class Runner:
    """The actor on one node. `serve` runs for its whole life, and holds the sandbox and the cases."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._sandbox: Sandbox | None = None
        self._opening = anyio.Lock()
        self._submit, self._submitted = anyio.create_memory_object_stream[tuple[Job, Relay]](math.inf)
        self._closed = anyio.Event()
        self._cases: dict[str, Relay] = {}

    async def serve(self) -> None:
        async with self._submitted, background() as self._tasks:
            async for job, relay in self._submitted:
                self._tasks.start_soon(self._run, job, relay)
        self._closed.set()

    async def start(self, case: str, job: Job) -> None:
        self._cases[case] = Relay()
        self._submit.send_nowait((job, self._cases[case]))

    async def events(self, case: str, first: int) -> list[Event]:
        relay = self._cases[case]
        if len(relay.events) <= first:
            relay.changed = anyio.Event()
            with anyio.move_on_after(POLL_SECONDS):
                await relay.changed.wait()
        return relay.events[first:]

    async def answer(self, case: str, request: int, value: Any, paused_seconds: float) -> None:
        if relay := self._cases.get(case):
            relay.paused, relay.since = paused_seconds, time.monotonic()
            if answered := relay.waiting.pop(request, None):
                relay.answers[request] = value
                answered.set()

    async def forget(self, case: str) -> None:
        if case in self._cases:
            self._cases.pop(case).scope.cancel()

    async def close(self) -> None:
        self._submit.close()
        await self._closed.wait()

    async def _run(self, job: Job, relay: Relay) -> None:
        try:
            async with self._opening:
                self._sandbox = self._sandbox or await self._tasks.start(keep_open, open_sandbox(self._program))
            assert self._sandbox
            with relay.scope:
                relay.emit(("end", await self._sandbox.run(job, relay)))
        except Exception as error:
            cause = error if isinstance(error, ReharnessError) else type(error).__name__
            kind = next((kind for kind in (WorkerLost, RunInterrupted) if isinstance(error, kind)), ReharnessError)
            relay.emit(("end", kind(f"On a Ray worker: {cause}")))
