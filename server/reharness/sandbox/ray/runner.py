"""The worker's side: an actor that runs cases in the ordinary sandbox and relays what they ask for."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from typing import Any

from pydantic import JsonValue

from reharness.core.trace import Step
from reharness.errors import ReharnessError, RunInterrupted, WorkerLost
from reharness.sandbox.contract import CallRefused, Job, Program, Reply, Sandbox
from reharness.sandbox.launch import open_sandbox

POLL_SECONDS = 10

# ("http" | "llm" | "search", arguments), ("record", step), or last of all ("end", outcome or error)
Event = tuple[str, Any]


class Relay:
    """A Host whose answers come from the server. A request is known by its place among the events."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.changed = asyncio.Event()
        self.waiting: dict[int, asyncio.Future[Any]] = {}
        self.paused, self.since = 0.0, 0.0

    async def http(self, method: str, path: str, body: bytes) -> Reply:
        reply: Reply = await self._ask("http", method, path, body)
        return reply

    async def llm(self, messages: list[JsonValue], options: dict[str, JsonValue]) -> str:
        return str(await self._ask("llm", messages, options))

    async def search(self, query: str, k: int) -> list[str]:
        return list(await self._ask("search", query, k))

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
        answer = self.waiting[len(self.events)] = asyncio.get_running_loop().create_future()
        self.emit((name, arguments))
        if isinstance(value := await answer, CallRefused):
            raise value
        return value


class Runner:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._stack = AsyncExitStack()
        self._sandbox: asyncio.Task[Sandbox] | None = None
        self._cases: dict[str, tuple[Relay, asyncio.Task[None]]] = {}

    async def start(self, case: str, job: Job) -> None:
        relay = Relay()
        self._cases[case] = relay, asyncio.create_task(self._run(job, relay))

    async def events(self, case: str, first: int) -> list[Event]:
        relay = self._cases[case][0]
        if len(relay.events) <= first:
            relay.changed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(relay.changed.wait(), POLL_SECONDS)
        return relay.events[first:]

    async def answer(self, case: str, request: int, value: Any, paused_seconds: float) -> None:
        if case in self._cases:
            relay = self._cases[case][0]
            relay.paused, relay.since = paused_seconds, time.monotonic()
            if (waiting := relay.waiting.pop(request, None)) and not waiting.done():
                waiting.set_result(value)

    async def forget(self, case: str) -> None:
        if case in self._cases:
            self._cases.pop(case)[1].cancel()

    async def close(self) -> None:
        await self._stack.aclose()

    async def _run(self, job: Job, relay: Relay) -> None:
        self._sandbox = self._sandbox or asyncio.create_task(
            self._stack.enter_async_context(open_sandbox(self._program))
        )
        try:
            sandbox = await asyncio.shield(self._sandbox)
            relay.emit(("end", await sandbox.run(job, relay)))
        except Exception as error:
            cause = error if isinstance(error, ReharnessError) else type(error).__name__
            kind = next((kind for kind in (WorkerLost, RunInterrupted) if isinstance(error, kind)), ReharnessError)
            relay.emit(("end", kind(f"On a Ray worker: {cause}")))
