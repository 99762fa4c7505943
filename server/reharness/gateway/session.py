"""The gateway as one case sees it."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from pydantic import JsonValue

from reharness.core.manifest import Model
from reharness.core.trace import Step
from reharness.gateway.call import Call
from reharness.gateway.dialects.base import Dialect, Json
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.endpoint import Version
from reharness.gateway.faults import NotSpoken
from reharness.gateway.waiting import CallLog
from reharness.gateway.wire import Wire, write_reply
from reharness.sandbox.contract import CallRefused, Reply

if TYPE_CHECKING:
    from reharness.gateway.gateway import Gateway

Search = Callable[[str, int], Awaitable[list[str]]]


class CaseSession:
    """Routes, limits and records the model calls of one execution of one case."""

    def __init__(
        self, gateway: "Gateway", case_key: str, repeat: int, search: Search, split: str | None, log: CallLog
    ) -> None:
        self.steps: list[Step] = []
        self.repeat, self.run_started = repeat, gateway.clock
        self._gateway, self._replay_scope, self._search = gateway, f"case {case_key} {repeat}", search
        self._split, self._log = split, log
        self._manifest = gateway.harness.manifest
        self._wire = Wire()
        self._calls = 0
        self._occurrences: Counter[str] = Counter()
        self._waits = Waits()  # for models, which company and replay change

    async def http(self, method: str, path: str, body: bytes) -> Reply:
        try:
            request = self._wire.read(method, path, body)
            return write_reply(request, *await self._ask(request.dialect, request.body, request.version))
        except CallRefused as refusal:
            return self._wire.refuse(path, refusal)

    async def llm(self, messages: list[JsonValue], options: dict[str, JsonValue]) -> str:
        await self._ask(CHAT, {**options, "messages": messages})
        return str(self.steps[-1].output)

    async def search(self, query: str, k: int) -> list[str]:
        start = time.monotonic()
        texts = await self._search(query, k)
        seconds = time.monotonic() - start
        self.record(Step(kind="retrieval", name="ctx.search", input=query, output=list(texts), seconds=seconds))
        return texts

    def record(self, step: Step) -> None:
        self.steps.append(step)

    def paused_seconds(self) -> float:
        return self._waits.total()

    def model_seconds(self) -> float:
        return self._waits.worked

    async def _ask(self, dialect: Dialect, request: Json, version: Version | None = None) -> tuple[Call, bytes, str]:
        """Return the call, its answer, and a name for it that a replay gives again."""
        executor, limit = self._manifest.executor, self._manifest.limits.calls_per_case
        self._calls += 1
        number, question = self._calls, None
        try:
            if number > limit:
                raise CallRefused(f"This case has made its {limit} model calls (`calls_per_case` in harness.toml).")
            with self._waits:
                provider = self._gateway.provider(self._route(dialect, request.get("model")))
                while True:
                    call = Call.prepare(provider, dialect, request, executor.allowed, version)
                    question = call.question
                    self._occurrences[call.fingerprint] += 1
                    replay_scope = f"{self._replay_scope} {self._occurrences[call.fingerprint]}"
                    if dialect.embeds and self._split:  # never across splits: a replay would tell of a hidden case
                        replay_scope = f"split {self._split}"
                    with suppress(NotSpoken):
                        answer, replayed = await self._log.answer(call, replay_scope)
                        break
                self._waits.add_work(0 if replayed else answer.seconds)
        except CallRefused as refusal:
            if number <= limit + 1:
                question = question or Step(kind="embedding" if dialect.embeds else "llm", name=executor.model)
                self.record(question.model_copy(update={"error": str(refusal), "cost": 0.0}))
            raise
        self.record(call.step(answer, replayed))
        return call, answer.body, f"{call.fingerprint} {replay_scope}"

    def _route(self, dialect: Dialect, asked: object) -> Model:
        executor = self._manifest.executor
        route = executor.routes.get(asked) if isinstance(asked, str) else None
        if route is None and dialect.embeds:
            raise CallRefused(
                f'No model is set for embeddings. Add [executor.routes."{str(asked)[:100]}"] with a `model` '
                "to harness.toml."
            )
        return route or executor


class Waits:
    """Adds up the time in which any of its `with` blocks is open. A case's limit leaves that time out."""

    def __init__(self) -> None:
        self.worked = 0.0  # the part in which a model was at work, and no queue or back-off
        self._open = 0
        self._since = self._earlier = self._worked_since = 0.0

    def __enter__(self) -> None:
        if not self._open:
            self._since, self._worked_since = time.monotonic(), 0
        self._open += 1

    def add_work(self, seconds: float) -> None:
        self._worked_since += seconds

    def __exit__(self, *error: object) -> None:
        if self._open == 1:
            self.worked += min(self._worked_since, time.monotonic() - self._since)  # calls may overlap
            self._earlier = self.total()
        self._open -= 1

    def total(self) -> float:
        return self._earlier + (time.monotonic() - self._since if self._open else 0)
