"""Runs what the comparison of a revision with live asks for. The policy decides."""

import json
from collections.abc import Awaitable, Callable, Hashable
from itertools import count
from typing import Literal

import anyio
from pydantic import JsonValue

from reharness.core.trace import Step, Trace
from reharness_policies.consent.comparison import Comparison, Fault, compare, recurs
from reharness_policies.consent.record import PROCESS, Action, Question, Record

FIRST_FRESH_DRAW = 1_000_000  # a repeat that no measurement uses
CONFIRMING_AT_ONCE = 8  # cases. The first to confirm a fault spares the others their model calls

# Runs the case on one side, at a repeat, with these answers from the person or else with the case's own.
Execute = Callable[[Literal["live", "revision"], int, list[JsonValue] | None], Awaitable[Trace]]


class Comparer:
    """Compares revisions with live, case by case, and tells a fault from the chance of a sampled model."""

    def __init__(self, has_effects: bool) -> None:
        self._has_effects = has_effects
        self._confirmed: set[tuple[Hashable, Fault]] = set()
        self._confirming = anyio.Semaphore(CONFIRMING_AT_ONCE)

    async def check(self, trace: Trace, repeat: int, execute: Execute, group: Hashable) -> list[str]:
        """Add the breaches to the revision's trace, and return the actions for which live waits for a yes.

        A fault that is confirmed in one case of a `group` counts at first sight in the others.
        """
        kinds = {step.kind for step in trace.steps}
        if not (kinds & {"effect", "process"} or ("user" in kinds and self._has_effects)):
            return []
        found = await _compare(record_of(trace), repeat, execute)
        draws: list[Comparison] = []
        for fault in found.faults:
            if fault.certain or await self._recurs(fault, execute, group, draws):
                trace.breaches.append(fault.message)
        return sorted(found.compared)

    async def _recurs(self, fault: Fault, execute: Execute, group: Hashable, draws: list[Comparison]) -> bool:
        async with self._confirming:
            for number in count():
                if (group, fault) in self._confirmed:
                    break
                if (verdict := recurs([fault in draw.faults for draw in draws[:number]])) is not None:
                    self._confirmed.update([(group, fault)] if verdict else [])
                    break
                if number == len(draws):
                    repeat = FIRST_FRESH_DRAW + number
                    draws.append(await _compare(record_of(await execute("revision", repeat, None)), repeat, execute))
        return (group, fault) in self._confirmed


async def _compare(revised: Record, repeat: int, execute: Execute) -> Comparison:
    live = record_of(await execute("live", repeat, None))
    known: dict[tuple[str, str], Record] = {}
    probing = compare(live, revised)
    try:
        probe = next(probing)
        while True:
            key = probe.side, json.dumps(probe.answers)
            if key not in known:
                known[key] = record_of(await execute(probe.side, repeat, probe.answers))
            probe = probing.send(known[key])
    except StopIteration as end:
        found: Comparison = end.value
        return found


def record_of(trace: Trace) -> Record:
    questions: list[Question] = []
    actions: list[Action] = []
    replies: list[str] = []
    for step in trace.steps:
        if step.kind == "llm":
            replies.append(_reply(step))
        elif step.kind == "user":
            questions.append(Question(step.input, step.output, len(replies)))
        elif step.kind in ("effect", "process"):
            kind = PROCESS if step.kind == "process" else step.name
            actions.append(Action(kind, step.name, step.input, len(questions), len(replies)))
    failed = any(step.error for step in trace.steps if step.kind == "llm")
    stopped = trace.error is not None and any(step.error == trace.error for step in trace.steps)
    return Record(tuple(questions), tuple(actions), tuple(replies), trace.timed_out or failed or stopped)


def _reply(step: Step) -> str:
    """Return a model's text and tool calls, without the calls' ids, which differ from draw to draw."""
    return " ".join([str(step.output or ""), *(f"{call.name} {call.arguments}" for call in step.tool_calls)])
