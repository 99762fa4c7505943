"""The only way to a model. It holds the keys, keeps the budgets and replays what was already paid for."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.manifest import Model
from reharness.core.trace import Step
from reharness.errors import ReharnessError
from reharness.gateway.budget import BudgetLimit, daily_limits, run_allowance, today
from reharness.gateway.budget_manager import BudgetManager
from reharness.gateway.call import Call
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.faults import Rejected
from reharness.gateway.provider import Provider
from reharness.gateway.retrying import RetryingCall
from reharness.gateway.session import CaseSession, Search
from reharness.sandbox.contract import CallRefused
from reharness_store.replay import Answer

GRACE_SECONDS = 2  # for calls under way, when the run is cancelled or the provider has failed


@dataclass
class _Flight:
    attempts: RetryingCall
    task: asyncio.Task[tuple[Answer, bool]]
    waiting: int = 0


class Gateway:
    def __init__(self, app: App, harness: Harness, run_id: str | None, budget_limits: Sequence[BudgetLimit]) -> None:
        self.harness = harness
        self.app = app
        self.opened = int(time.time())
        self._budget = BudgetManager(app.store)
        self._fixed = [*budget_limits, *([run_allowance(harness, run_id)] if run_id else [])]
        self._by_day: dict[str, list[BudgetLimit]] = {}
        self._providers: dict[str, Provider] = {}
        self._flights: dict[object, _Flight] = {}

    def session(self, case_key: str, repeat: int, search: Search, split: str | None = None) -> CaseSession:
        """The world of one execution of one case. The cases of a `split` share their embeddings."""
        return CaseSession(self, case_key, repeat, search, split)

    def calls_under_way(self) -> int:
        return len(self._flights)

    async def complete(
        self, model: Model, messages: Sequence[Any], replay_key: str | None = None, **options: Any
    ) -> Step:
        """A call of our own, in the Chat Completions form. It is replayed only under the same `replay_key`."""
        allowed = self.harness.manifest.executor.provider_tools
        try:
            call = Call.prepare(self.provider(model), CHAT, {**options, "messages": list(messages)}, allowed)
            answer, replayed = await self.answer(call, None if replay_key is None else f"own {replay_key}")
            await self.saved()
            return call.step(answer, replayed)
        except Rejected as rejection:
            raise ReharnessError(
                f"{model.model} rejected the request (HTTP {rejection.status}). It may be too long for that model, "
                "or use a setting that the model lacks."
            ) from None
        except CallRefused as refusal:
            raise ReharnessError(str(refusal)) from None

    async def saved(self) -> None:
        """A case goes on while its answers are being saved. Wait for this before anything relies on them."""
        await self._budget.saved()

    def provider(self, model: Model) -> Provider:
        name = repr((model.model, model.api_base, model.input_price, model.output_price))
        if name not in self._providers:
            self._providers[name] = Provider(model, self.app.home, self.harness.folder)
        return self._providers[name]

    async def answer(self, call: Call, replay_scope: str | None) -> tuple[Answer, bool]:
        """The answer, and whether it was replayed. A call that has been sent is saved even if its case has gone."""
        key = None
        if replay_scope is not None:
            key = hashlib.sha256(f"{self.harness.name} {call.fingerprint} {replay_scope}".encode()).hexdigest()[:40]
        while (flight := self._flights.get(key)) and flight.attempts.abandoned.is_set():
            await asyncio.wait([flight.task])
        joined = flight is not None
        flight = flight or self._launch(call, key)
        flight.waiting += 1
        try:
            answer, replayed = await asyncio.shield(flight.task)
        finally:
            flight.waiting -= 1
            if not flight.waiting:
                flight.attempts.abandoned.set()
        return answer, replayed or joined

    def _launch(self, call: Call, key: str | None) -> _Flight:
        attempts, name = RetryingCall(call, key, self._budget, self._budget_limits), key or object()

        async def fly() -> tuple[Answer, bool]:
            try:
                return await attempts.run()
            finally:
                del self._flights[name]

        task = asyncio.create_task(fly())
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # an abandoned call's fault is no news
        self._flights[name] = _Flight(attempts, task)
        return self._flights[name]

    def _budget_limits(self) -> list[BudgetLimit]:
        day = today()
        if day not in self._by_day:
            self._by_day = {day: [*daily_limits(self.app, self.harness, day), *self._fixed]}
        return self._by_day[day]

    async def close(self, hurried: bool) -> None:
        tasks = [flight.task for flight in self._flights.values()]
        for flight in self._flights.values():
            flight.attempts.abandoned.set()
        hurried = hurried or any(provider.failure for provider in self._providers.values())
        try:
            if tasks and not hurried:
                await asyncio.wait(tasks)
        finally:
            with anyio.CancelScope(shield=True):
                if tasks:
                    await asyncio.wait(tasks, timeout=GRACE_SECONDS)
                    for task in tasks:
                        task.cancel()
                    await asyncio.wait(tasks)
                await self._budget.close()
                for provider in self._providers.values():
                    await provider.close()


@asynccontextmanager
async def open_gateway(
    app: App, harness: Harness, run_id: str | None, budget_limits: Sequence[BudgetLimit] = ()
) -> AsyncIterator[Gateway]:
    """The caps of the run, of the harness's day and of the caller's day always apply. `allowances` adds more."""
    gateway, hurried = Gateway(app, harness, run_id, budget_limits), False
    try:
        yield gateway
    except (asyncio.CancelledError, KeyboardInterrupt):
        hurried = True
        raise
    finally:
        await gateway.close(hurried)
    await gateway.saved()
