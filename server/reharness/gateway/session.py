"""The gateway as one case sees it."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import orjson
from pydantic import JsonValue

from reharness.core.hashing import digest
from reharness.core.manifest import Model
from reharness.core.trace import Step
from reharness.gateway.call import MALFORMED, MAX_REQUEST_BYTES, Call
from reharness.gateway.dialects.base import Dialect, Json
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.dialects.embeddings import EMBEDDINGS
from reharness.gateway.dialects.messages import MESSAGES
from reharness.gateway.dialects.responses import Responses
from reharness.gateway.faults import Rejected
from reharness.gateway.waiting import CallLog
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
        self._dialects = (CHAT, Responses(), MESSAGES, EMBEDDINGS)  # Responses remembers this case's conversations
        self._calls = 0
        self._occurrences: Counter[str] = Counter()
        self._waits = _Waits()

    async def http(self, method: str, path: str, body: bytes) -> Reply:
        path = path.partition("?")[0].rstrip("/")
        dialect = next((dialect for dialect in self._dialects if path.endswith(f"/{dialect.path}")), None)
        try:
            if dialect is None or method != "POST" or "/threads/" in path:
                served = ", ".join(f"/v1/{dialect.path}" for dialect in self._dialects)
                raise Rejected(f"The sandbox has no network. Only POST to {served} is answered.", 404)
            request = _parse(body)
            return _reply(dialect, request, *await self._ask(dialect, request))
        except CallRefused as refusal:
            status, code = (refusal.status, refusal.code) if isinstance(refusal, Rejected) else (400, None)
            error = {"type": "invalid_request_error", "message": str(refusal), "code": code, "param": None}
            return Reply(status, "application/json", orjson.dumps({"type": "error", "error": error}))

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

    async def _ask(self, dialect: Dialect, request: Json) -> tuple[Call, bytes, str]:
        """Return the call, its answer, and a name for it that a replay gives again."""
        executor, limit = self._manifest.executor, self._manifest.limits.calls_per_case
        self._calls += 1
        number, question, worked = self._calls, None, 0.0
        self._waits.begin()
        try:
            if number > limit:
                raise CallRefused(f"This case has made its {limit} model calls (`calls_per_case` in harness.toml).")
            provider = self._gateway.provider(self._route(dialect, request.get("model")))
            call = Call.prepare(provider, dialect, request, executor.provider_tools)
            question = call.question
            self._occurrences[call.fingerprint] += 1
            replay_scope = f"{self._replay_scope} {self._occurrences[call.fingerprint]}"
            if dialect is EMBEDDINGS and self._split:  # never across splits: a replay would tell of a hidden case
                replay_scope = f"split {self._split}"
            answer, replayed = await self._log.answer(call, replay_scope)
            worked = 0 if replayed else answer.seconds
        except CallRefused as refusal:
            if number <= limit + 1:
                question = question or Step(kind="embedding" if dialect is EMBEDDINGS else "llm", name=executor.model)
                self.record(question.model_copy(update={"error": str(refusal), "cost": 0.0}))
            raise
        finally:
            self._waits.end(worked)
        self.record(call.step(answer, replayed))
        return call, answer.body, f"{call.fingerprint} {replay_scope}"

    def _route(self, dialect: Dialect, asked: object) -> Model:
        executor = self._manifest.executor
        route = executor.routes.get(asked) if isinstance(asked, str) else None
        if route is None and dialect is EMBEDDINGS:
            raise CallRefused(
                f'No model is set for embeddings. Add [executor.routes."{str(asked)[:100]}"] with a `model` '
                "to harness.toml."
            )
        return route or executor


class _Waits:
    """The time in which a case had a call open. Its limit leaves that out, since company and replay change it."""

    def __init__(self) -> None:
        self.worked = 0.0  # the part in which a model was at work, and no queue or back-off
        self._open = 0
        self._since = self._earlier = self._worked_since = 0.0

    def begin(self) -> None:
        if not self._open:
            self._since, self._worked_since = time.monotonic(), 0
        self._open += 1

    def end(self, worked: float) -> None:
        self._worked_since += worked
        if self._open == 1:
            self.worked += min(self._worked_since, time.monotonic() - self._since)  # calls may overlap
            self._earlier = self.total()
        self._open -= 1

    def total(self) -> float:
        return self._earlier + (time.monotonic() - self._since if self._open else 0)


def _reply(dialect: Dialect, request: Json, call: Call, answer: bytes, name: str) -> Reply:
    try:
        reply = orjson.loads(answer)
        if call.dialect is not dialect:
            reply = dialect.from_chat(reply, digest(name)[:24])
        reply = dialect.finish(request, reply)
        if request.get("stream"):
            return Reply(200, "text/event-stream", dialect.stream(request, reply))
        return Reply(200, "application/json", orjson.dumps(reply))
    except MALFORMED:
        raise CallRefused(f"The model's answer cannot be put in the form of /v1/{dialect.path}.") from None


def _parse(body: bytes) -> Json:
    if len(body) > MAX_REQUEST_BYTES:
        raise Rejected("The request is over the limit of 32 MiB.", 413)
    try:
        return {**orjson.loads(body)}
    except MALFORMED:
        raise CallRefused("The request's body must be a JSON object.") from None
