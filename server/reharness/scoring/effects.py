"""Did a case cause the effects that it expects, and no other?"""

from reharness.core.case import Case, ExpectedEffect
from reharness.core.jsonvalues import parsed
from reharness.core.trace import Step
from reharness.scoring.answers import has_arguments
from reharness.scoring.differences import SHOWN, call_text, mismatches, names_call


def last_name(call: str) -> str:
    """Shorten "desk:Desk.cancel" to "cancel", which is how a world or a recorded trace knows it."""
    return call.partition(":")[2].rpartition(".")[2] or call


def wrong_actions(case: Case, steps: list[Step]) -> str | None:
    """Tell what the agent did that the case rules out. A forbidden call counts even if the back end refused it."""
    for step in steps:
        if step.kind in ("effect", "tool") and any(_fits(step, effect) for effect in case.forbidden_effects):
            return f"The case forbids {call_text(step.name, step.input)}, which the agent called."
    return _missing_call(case.required_calls, steps) or wrong_effects(case.effects, steps)


def _missing_call(required: list[ExpectedEffect], steps: list[Step]) -> str | None:
    """Find a required call that no model asked for. A tool that code calls by itself counts where it is a step."""
    if not required:
        return None
    calls = [(call.name, parsed(call.arguments)) for step in steps for call in step.tool_calls]
    asked = {name for name, _ in calls}
    calls += [(s.name, s.input) for s in steps if s.kind in ("effect", "tool") and last_name(s.name) not in asked]
    for wanted in sorted(required, key=lambda call: -len(call.arguments)):
        fits = (
            c
            for c in calls
            if last_name(c[0]) == last_name(wanted.call) and has_arguments(c[1] or {}, wanted.arguments)
        )
        if (found := next(fits, None)) is None:
            return f"The case requires {call_text(wanted.call, wanted.arguments)}, which the agent did not call."
        calls.remove(found)
    return None


def wrong_effects(expected: list[ExpectedEffect] | None, steps: list[Step]) -> str | None:
    """Say in a few sentences how the effects differ from the expected ones, if they do."""
    if expected is None:
        return None
    found = mismatches(expected, [(s.name, s.input) for s in steps if s.kind == "effect" and s.error is None])
    more = [f"{len(found) - SHOWN} more differ."] if len(found) > SHOWN else []
    return " ".join([*map(str, found[:SHOWN]), *more]) or None


def _fits(step: Step, wanted: ExpectedEffect) -> bool:
    return names_call(wanted.call, step.name) and has_arguments(step.input or {}, wanted.arguments)
