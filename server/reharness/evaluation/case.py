"""Runs one case, and checks that its effects stood behind their guards."""

from collections.abc import Callable, Iterable
from typing import Protocol

from pydantic import JsonValue

from reharness.core.case import Case
from reharness.core.trace import Step, Trace
from reharness.errors import ReharnessError
from reharness.sandbox.contract import Host, Job, Program, Sandbox
from reharness_policies.effects import EffectReached, Event, GuardGranted, guards_to_deny, reached_despite, ungranted


class RecordingHost(Host, Protocol):
    """A host that keeps the steps of one execution of a case."""

    steps: list[Step]
    repeat: int
    run_started: int

    def model_seconds(self) -> float:
        """Return the part of `paused_seconds` in which a model was at work."""


async def run_case(
    sandbox: Sandbox,
    program: Program,
    case: Case,
    new_host: Callable[[], RecordingHost],
    answers: list[JsonValue] | None = None,
) -> Trace:
    """Return the unscored trace. A case that reached an effect is run again with each of its guards denying.

    With `answers`, it is run once, and the person says just those.
    """
    if answers is not None:
        return await _run_once(sandbox, case.model_copy(update={"turns": answers, "goal": None}), new_host())
    known = {guard.call for guard in program.guards}.union(*(effect.guards for effect in program.effects))
    if unknown := sorted(case.guards.keys() - known):
        error = f"The case scripts {unknown[0]}, which is no guard here. List it in the `guards` of an effect."
        return Trace(input=case.input, expected=case.expected, evidence=case.evidence, error=error)
    _require_denials(program, (guard for guard, answer in case.guards.items() if answer is False))
    trace = await _run_once(sandbox, case, new_host())
    events = _events(trace.steps)
    trace.breaches = ungranted(program.effects, events)
    to_deny = guards_to_deny(program.effects, events)
    _require_denials(program, to_deny)
    for guard in to_deny:
        denied = await _run_once(sandbox, case.model_copy(update={"guards": {**case.guards, guard: False}}), new_host())
        trace.breaches += reached_despite(guard, program.effects, _events(denied.steps))
    return trace


async def _run_once(sandbox: Sandbox, case: Case, host: RecordingHost) -> Trace:
    job = Job(case.input, case.turns, case.guards, case.tools, host.repeat, host.run_started, case.goal is not None)
    outcome = await sandbox.run(job, host)
    trace = Trace(input=case.input, expected=case.expected, evidence=case.evidence)
    trace.output, trace.error, trace.timed_out = outcome.output, outcome.error, outcome.timed_out
    trace.steps, trace.seconds = list(host.steps), outcome.seconds + host.model_seconds()
    return trace


def _events(steps: list[Step]) -> list[Event]:
    return [
        EffectReached(step.name) if step.kind == "effect" else GuardGranted(step.name)
        for step in steps
        if step.kind == "effect" or (step.kind == "guard" and isinstance(step.output, dict) and step.output["granted"])
    ]


def _require_denials(program: Program, guards: Iterable[str]) -> None:
    understood = {guard.call for guard in program.guards if guard.denial}
    for guard in guards:
        if guard not in understood:
            raise ReharnessError(
                f'The code of {guard} does not show how it denies. Ask the operator to add [denials."{guard}"] to '
                'harness.toml, with `raises = "PermissionError"` or `returns = false`, whichever it does.'
            )
