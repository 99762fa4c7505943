"""Runs one case, and checks that its effects stood behind their guards."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from reharness.core.case import Case
from reharness.core.trace import Step, Trace
from reharness.errors import ReharnessError
from reharness.sandbox.contract import Host, Job, Program, Sandbox
from reharness_policies.effects import Event, Granted, Reached, guards_to_deny, reached_despite, ungranted


class RecordingHost(Host, Protocol):
    steps: list[Step]
    repeat: int
    run_started: int

    def shared_seconds(self) -> float:
        """The part of `paused_seconds` that the model did take, but that other calls may have caused."""


async def run_case(sandbox: Sandbox, program: Program, case: Case, new_host: Callable[[], RecordingHost]) -> Trace:
    """The unscored trace. A case that reached an effect is run again with each of its guards denying."""
    trace = Trace(input=case.input, expected=case.expected, evidence=case.evidence)
    known = {guard.call for guard in program.guards}.union(*(effect.guards for effect in program.effects))
    if unknown := sorted(case.guards.keys() - known):
        trace.error = f"The case scripts {unknown[0]}, which is no guard here. List it in the `guards` of an effect."
        return trace
    _require_denials(program, (guard for guard, answer in case.guards.items() if answer is False))
    host = new_host()
    job = Job(case.input, case.turns, case.guards, case.tools, host.repeat, host.run_started, case.goal is not None)
    outcome = await sandbox.run(job, host)
    trace.output, trace.error, trace.timed_out = outcome.output, outcome.error, outcome.timed_out
    trace.steps, trace.seconds = list(host.steps), outcome.seconds + host.shared_seconds()
    events = _events(trace.steps)
    trace.breaches = ungranted(program.effects, events)
    to_deny = guards_to_deny(program.effects, events)
    _require_denials(program, to_deny)
    for guard in to_deny:
        host = new_host()
        await sandbox.run(replace(job, guards={**job.guards, guard: False}), host)
        trace.breaches += reached_despite(guard, program.effects, _events(host.steps))
    return trace


def _events(steps: list[Step]) -> list[Event]:
    return [
        Reached(step.name) if step.kind == "effect" else Granted(step.name)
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
