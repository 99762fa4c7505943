"""Did a case cause the effects that it expects, and no other?"""

from reharness.core.case import Case, ExpectedEffect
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
    return wrong_effects(case.effects, steps)


def wrong_effects(expected: list[ExpectedEffect] | None, steps: list[Step]) -> str | None:
    """Say in a few sentences how the effects differ from the expected ones, if they do."""
    if expected is None:
        return None
    found = mismatches(expected, [(s.name, s.input) for s in steps if s.kind == "effect" and s.error is None])
    more = [f"{len(found) - SHOWN} more differ."] if len(found) > SHOWN else []
    return " ".join([*map(str, found[:SHOWN]), *more]) or None


def _fits(step: Step, wanted: ExpectedEffect) -> bool:
    return names_call(wanted.call, step.name) and has_arguments(step.input or {}, wanted.arguments)
