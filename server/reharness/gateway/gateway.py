"""The only way to a model. It holds the keys, keeps the budgets and replays what was already paid for."""

import hashlib
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

import anyio
from anyio.abc import TaskGroup

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.manifest import Model
from reharness.core.tasks import task_group
from reharness.core.text import clip
from reharness.core.trace import Step
from reharness.errors import ReharnessError, RunInterrupted
from reharness.gateway.blame import Health, VettedCall
from reharness.gateway.budget import BudgetLimit, daily_limits, run_limit, today
from reharness.gateway.budget_manager import BudgetManager
from reharness.gateway.call import Call
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.faults import LACKS_SETTING, BadRequest, OwnCallRejected, ProviderFailed
from reharness.gateway.provider import Provider
from reharness.gateway.retrying import Abandoned, RetryingCall
from reharness.gateway.session import CaseSession, Search
from reharness.gateway.waiting import CallLog
from reharness.sandbox.contract import CallRefused
from reharness_store.replay import Answer

GRACE_SECONDS = 2  # for calls under way, when the run is cancelled or the provider has failed
STALL_FACTOR = 8

_settings_of = attrgetter(*Model.model_fields)


@dataclass
class _Flight:
    """A call under way. It outlives the cases that wait for it, so that what is paid for gets saved."""

    attempts: RetryingCall | VettedCall
    scope: anyio.CancelScope = field(default_factory=lambda: anyio.CancelScope(shield=True))
    done: anyio.Event = field(default_factory=anyio.Event)
    outcome: tuple[Answer, bool] | Exception = field(default_factory=Abandoned)
    waiting: int = 0


class Gateway:
    """Sends, shares, replays and charges the model calls of one run."""

    def __init__(
        self, app: App, harness: Harness, run_id: str | None, budget_limits: Sequence[BudgetLimit], tasks: TaskGroup
    ) -> None:
        self.harness = harness
        self.app = app
        self.clock = int(time.time())  # where the agents' clocks start
        self.replay_group = ""  # with a name, only the calls made under that name are replayed
        self._tasks = tasks
        self._budget = BudgetManager(app.store, tasks)
        self._fixed = [*budget_limits, *([run_limit(harness, run_id)] if run_id else [])]
        self._by_day: dict[str, list[BudgetLimit]] = {}
        self._providers: dict[object, Provider] = {}
        self._health: dict[Provider, Health] = {}
        self._latest_seconds: deque[float] = deque(maxlen=200)
        self._flights: dict[object, _Flight] = {}

    def session(
        self, case_key: str, repeat: int, search: Search, split: str | None = None, log: CallLog | None = None
    ) -> CaseSession:
        """Open a session that routes, limits and records one case's model calls. A `split` shares its embeddings."""
        return CaseSession(self, case_key, repeat, search, split, log or CallLog(self))

    def is_stall(self, seconds: float) -> bool:
        """Say whether an answer took far longer than the quicker quarter of this run's answers."""
        return seconds > STALL_FACTOR * sorted(self._latest_seconds)[len(self._latest_seconds) // 4]

    async def complete(
        self,
        model: Model,
        messages: Sequence[Any],
        replay_key: str | None = None,
        *,
        quotable: bool = False,
        **options: Any,
    ) -> Step:
        """Make a call of our own, in the Chat Completions form. It is replayed only under the same `replay_key`.

        A `quotable` call holds no hidden case, so its errors give the provider's own words.
        """
        allowed = self.harness.manifest.executor.allowed
        try:
            call = Call.prepare(self.provider(model), CHAT, {**options, "messages": list(messages)}, allowed)
            answer, replayed = await self.answer(call, None if replay_key is None else f"own {replay_key}")
            await self.saved()
            return call.step(answer, replayed)
        except BadRequest as rejection:
            if_hidden = "It may be too long or filtered. `reharness doctor` shows whether a setting is the cause."
            why = _quoted(str(rejection)) if quotable else if_hidden
            # A setting that the model lacks spoils every call, and not just this one.
            kind = ReharnessError if LACKS_SETTING.search(str(rejection)) else OwnCallRejected
            raise kind(f"{model.model} rejected the request (HTTP {rejection.status}). {why}") from None
        except CallRefused as refusal:
            raise ReharnessError(str(refusal)) from None
        except ProviderFailed as failure:
            if quotable and failure.words:
                raise RunInterrupted(f"{failure.summary} {_quoted(failure.words)}") from None
            raise

    async def saved(self) -> None:
        """Wait until the answers so far are in the store. A case goes on while they are being saved."""
        await self._budget.saved()

    def provider(self, model: Model) -> Provider:
        """Return the provider for a model. Roles share one, and its `concurrency`, only if all settings agree."""
        name = _settings_of(model)
        if name not in self._providers:
            self._providers[name] = Provider(model, self.app.home, self.harness.folder)
        return self._providers[name]

    async def answer(self, call: Call, replay_scope: str | None) -> tuple[Answer, bool]:
        """Return the answer, and whether it was replayed. A call that was sent is saved even if its case has gone."""
        key = None
        if replay_scope is not None:
            scope = f"{replay_scope} {self.replay_group}" if self.replay_group else replay_scope
            key = hashlib.sha256(f"{self.harness.name} {call.fingerprint} {scope}".encode()).hexdigest()[:40]
        while (flight := self._flights.get(key)) and flight.attempts.abandoned.is_set():
            await flight.done.wait()
        joined = flight is not None
        flight = flight or self._launch(call, key)
        flight.waiting += 1
        try:
            await flight.done.wait()
        finally:
            flight.waiting -= 1
            if not flight.waiting:
                flight.attempts.abandoned.set()
        if isinstance(flight.outcome, Exception):
            raise flight.outcome
        answer, replayed = flight.outcome
        self._latest_seconds.append(answer.seconds)
        return answer, replayed or joined

    def _launch(self, call: Call, key: str | None) -> _Flight:
        start = partial(RetryingCall, budget=self._budget, budget_limits=self._budget_limits)
        if call.provider not in self._health:
            self._health[call.provider] = Health(call.provider)
        # Only what is kept can become a score. Someone who tries one call wants the provider's own reply.
        attempts = VettedCall(call, key, self._health[call.provider], start) if key else start(call, None)
        flight, name = _Flight(attempts), key or object()
        self._flights[name] = flight
        self._tasks.start_soon(self._fly, flight, name, name="model call")
        return flight

    async def _fly(self, flight: _Flight, name: object) -> None:
        try:
            with flight.scope:
                flight.outcome = await flight.attempts.run()
        except Exception as error:
            flight.outcome = error
        finally:
            del self._flights[name]
            flight.done.set()

    def _budget_limits(self) -> list[BudgetLimit]:
        day = today()
        if day not in self._by_day:
            self._by_day = {day: [*daily_limits(self.app, self.harness, day), *self._fixed]}
        return self._by_day[day]

    async def close(self, hurried: bool) -> None:
        """Let the calls under way end, within a short grace if `hurried`, and save what they cost."""
        flights = list(self._flights.values())
        for flight in flights:
            flight.attempts.abandoned.set()
        try:
            if not hurried and not any(provider.failure for provider in self._providers.values()):
                await _all_done(flights)
        finally:
            with anyio.CancelScope(shield=True):
                with anyio.move_on_after(GRACE_SECONDS):
                    await _all_done(flights)
                for flight in flights:
                    flight.scope.cancel()
                await _all_done(flights)
                await self._budget.close()
                for provider in self._providers.values():
                    await provider.close()


def _quoted(words: str) -> str:
    return f"It says: {clip(''.join(filter(str.isprintable, ' '.join(words.split()))), 600)}"


async def _all_done(flights: list[_Flight]) -> None:
    for flight in flights:
        await flight.done.wait()


@asynccontextmanager
async def open_gateway(
    app: App, harness: Harness, run_id: str | None, budget_limits: Sequence[BudgetLimit] = ()
) -> AsyncIterator[Gateway]:
    """Open a gateway under the caps of the run, the harness's day and the caller's day, and any `budget_limits`."""
    async with task_group() as tasks:
        gateway, hurried = Gateway(app, harness, run_id, budget_limits, tasks), False
        try:
            yield gateway
        except (anyio.get_cancelled_exc_class(), KeyboardInterrupt):
            hurried = True
            raise
        finally:
            await gateway.close(hurried)
    await gateway.saved()
