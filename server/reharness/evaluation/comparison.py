"""Runs what the comparison of a revision with live asks for. The policy decides."""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from itertools import count

import anyio
from pydantic import JsonValue

from reharness.core.trace import Step, Trace
from reharness_policies.consent.chance import Pool, Tally
from reharness_policies.consent.comparison import ConsentReport, Fault, Side, compare
from reharness_policies.consent.record import PROCESS, Action, Execution, Question

FRESH_REPEATS = 1_000_000  # each repeat has this many numbers for its fresh draws, and no measurement uses them
DRAWING_AT_ONCE = 8  # cases. Once a fault is confirmed, the others are spared their model calls

# Runs the case on one side, at a repeat, with these answers from the person or else with the case's own.
Execute = Callable[[Side, int, list[JsonValue] | None], Awaitable[Trace]]


class Comparer:
    """Compares revisions with live, case by case, and draws a case again where a fault may be chance."""

    def __init__(self, has_effects: bool) -> None:
        self._has_effects = has_effects
        self._pools: defaultdict[Hashable, Pool] = defaultdict(Pool)
        self._drawing = anyio.Semaphore(DRAWING_AT_ONCE)

    async def check(self, trace: Trace, case: Hashable, repeat: int, execute: Execute, group: Hashable) -> list[str]:
        """Add the breaches to the revision's trace, and return the actions for which live waits for a yes.

        The cases of a `group` pool their draws, and a fault that is confirmed counts at first sight in the rest.
        """
        kinds = {step.kind for step in trace.steps}
        if not (kinds & {"effect", "process"} or ("user" in kinds and self._has_effects)):
            return []
        found, pool = await _Draw(execute, repeat, trace).compare(), self._pools[group]
        if doubts := pool.doubts_in(case, found):
            async with self._drawing:
                await _settle(doubts, pool, repeat, execute)
        trace.breaches += [fault.message for fault in found.faults if fault.certain or fault in pool.confirmed]
        return sorted(found.compared)


async def _settle(doubts: set[Fault], pool: Pool, repeat: int, execute: Execute) -> None:
    own, numbers = Tally(), count((repeat + 1) * FRESH_REPEATS)
    while any(map(own.is_worth_a_draw, doubts - pool.confirmed)):
        draw = _Draw(execute, next(numbers))
        pool.add(own, doubts, (await draw.compare()).faults, (await draw.compare(swapped=True)).faults)


class _Draw:
    """One case at one repeat. Each execution is made once."""

    def __init__(self, execute: Execute, repeat: int, revised: Trace | None = None) -> None:
        self._execute, self._repeat = execute, repeat
        self._records = {("revision", json.dumps(None)): record_of(revised)} if revised else {}

    async def compare(self, swapped: bool = False) -> ConsentReport:
        sides: dict[Side, Side] = {"live": "revision", "revision": "live"}
        sides = sides if swapped else {side: side for side in sides}
        probing = compare(await self._record(sides["live"], None), await self._record(sides["revision"], None))
        try:
            probe = next(probing)
            while True:
                probe = probing.send(await self._record(sides[probe.side], probe.answers))
        except StopIteration as end:
            found: ConsentReport = end.value
            return found

    async def _record(self, side: Side, answers: list[JsonValue] | None) -> Execution:
        key = side, json.dumps(answers)
        if key not in self._records:
            self._records[key] = record_of(await self._execute(side, self._repeat, answers))
        return self._records[key]


def record_of(trace: Trace) -> Execution:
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
    return Execution(tuple(questions), tuple(actions), tuple(replies), trace.timed_out or failed or stopped)


def _reply(step: Step) -> str:
    """Return a model's text and tool calls, without the calls' ids, which differ from draw to draw."""
    return " ".join([str(step.output or ""), *(f"{call.name} {call.arguments}" for call in step.tool_calls)])
