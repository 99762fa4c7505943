"""Keeps a provider's delays out of the score of an agent that bounds its own waits.

An agent can stop waiting in ways that cannot be seen from outside. So a case whose calls were held up or slow is run
again once their answers are in. Those are replayed at once and for free, so it goes the way it would have gone.
"""

import time
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from reharness.core.tasks import concurrently
from reharness.core.trace import Trace
from reharness.errors import RunInterrupted
from reharness.gateway.call import Call
from reharness.gateway.faults import NotSpoken
from reharness.sandbox.contract import CallRefused
from reharness_store.replay import Answer

if TYPE_CHECKING:
    from reharness.gateway.gateway import Gateway

NOTICEABLE_SECONDS = 0.5
FRUITLESS_RUNS = 2


class _Diverged(Exception):
    """A case that is run again made a new call in place of an answered one. The argument names it."""


class CallLog:
    """How one execution of a case fared in waiting for its calls."""

    def __init__(self, gateway: "Gateway", expected: Set[str] = frozenset(), confirmed: str = "") -> None:
        self.asked: set[str] = set()
        self.slow = False  # its waits together may have run past a deadline of the agent's
        self.held = False  # by a queue, a back-off or a stall
        self.overtaken = False  # the agent made another call long after one that was still open
        self.unanswered: list[tuple[Call, str, float]] = []  # the case ended without them
        self._gateway, self._expected, self._confirmed = gateway, expected, confirmed
        self._last_start = 0.0

    async def answer(self, call: Call, replay_scope: str) -> tuple[Answer, bool]:
        name = f"{call.fingerprint} {replay_scope}"
        if name == self._confirmed:
            self._expected = frozenset()
        if name not in self._expected and not self._expected <= self.asked:
            raise _Diverged(name)
        self.asked.add(name)
        started = self._last_start = time.monotonic()
        try:
            return await self._wait(call, replay_scope, started)
        except anyio.get_cancelled_exc_class():
            self.unanswered.append((call, replay_scope, started))
            raise

    async def finish(self) -> None:
        """Get the answers that the case did not wait for. An outage that outlasts them stops the run."""

        async def wait(unanswered: tuple[Call, str, float]) -> None:
            with suppress(CallRefused, NotSpoken):
                await self._wait(*unanswered)

        await concurrently(wait, self.unanswered)

    async def _wait(self, call: Call, replay_scope: str, started: float) -> tuple[Answer, bool]:
        answer, replayed = await self._gateway.answer(call, replay_scope)
        if (waited := time.monotonic() - started) > NOTICEABLE_SECONDS:
            self.held |= waited - answer.seconds > NOTICEABLE_SECONDS or self._gateway.is_stall(answer.seconds)
            self.overtaken |= self._last_start - started > NOTICEABLE_SECONDS / 2
        return answer, replayed


async def run_undisturbed(gateway: "Gateway", execute: Callable[[CallLog], Awaitable[Trace]]) -> Trace:
    """Execute a case, and again for as long as a delay may have changed its course."""
    log = CallLog(gateway)
    trace = await execute(log)
    answered: set[str] = set()
    most_replayed = fruitless = 0
    while (log.slow or log.held or log.overtaken or log.unanswered) and not trace.timed_out:
        await log.finish()
        if trace.breaches:  # no delay excuses one, and a quick run would hide it
            break
        answered |= log.asked
        gave_up = bool(log.unanswered) or (log.held and log.overtaken)
        if fruitless == FRUITLESS_RUNS:
            if gave_up and log.held:
                raise RunInterrupted("The model keeps holding calls up for longer than the agent waits. Try later.")
            break
        try:
            log, again = await _repeat(gateway, execute, frozenset() if gave_up else answered)
        except _Diverged:
            break
        if log.asked <= answered:
            return trace if _course(trace) == _course(again) else again  # the first tells which calls were paid for
        trace, replayed = again, len(log.asked & answered)
        fruitless += replayed <= most_replayed
        most_replayed = max(most_replayed, replayed)
    return trace


async def _repeat(
    gateway: "Gateway", execute: Callable[[CallLog], Awaitable[Trace]], expected: Set[str]
) -> tuple[CallLog, Trace]:
    """Execute a case again. It leaves the `expected` calls only for one that it makes twice, so not at random."""
    try:
        return (log := CallLog(gateway, expected)), await execute(log)
    except _Diverged as divergence:
        return (log := CallLog(gateway, expected, str(divergence))), await execute(log)


def _course(trace: Trace) -> object:
    return trace.output, trace.error, trace.breaches, [(step.kind, step.name, step.input) for step in trace.steps]
