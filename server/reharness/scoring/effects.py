"""Did a case cause the effects that it expects, and no other?"""

from reharness.core.case import Case, ExpectedEffect
from reharness.core.text import text_of
from reharness.core.trace import Step
from reharness.scoring.answers import has_arguments


def names_call(name: str, call: str) -> bool:
    """ "payments:issue_refund" may be written "issue_refund"."""
    return name in (call, call.partition(":")[2])


def last_name(call: str) -> str:
    """Shorten "desk:Desk.cancel" to "cancel", which is how a world or a recorded trace knows it."""
    return call.partition(":")[2].rpartition(".")[2] or call


def wrong_actions(case: Case, steps: list[Step]) -> str | None:
    """Tell what the agent did that the case rules out. A forbidden call counts even if the back end refused it."""
    for step in steps:
        if step.kind in ("effect", "tool") and any(_fits(step, effect) for effect in case.forbidden_effects):
            return f"The case forbids {step.name}({text_of(step.input or None)}), which the agent called."
    return wrong_effects(case.effects, steps)


def wrong_effects(expected: list[ExpectedEffect] | None, steps: list[Step]) -> str | None:
    """How the effects differ from the expected ones, if they do."""
    caused = [step for step in steps if step.kind == "effect" and step.error is None]
    if expected is None or _match(expected, caused):
        return None
    wanted = ", ".join(f"{effect.call}({text_of(effect.arguments or None)})" for effect in expected)
    done = ", ".join(f"{step.name}({text_of(step.input or None)})" for step in caused)
    return f"The case expects {wanted or 'no effect'}. The agent caused {done or 'none'}."


def _match(expected: list[ExpectedEffect], caused: list[Step]) -> bool:
    """Pairs each expectation with an effect of its own, in any order."""
    paired: dict[int, ExpectedEffect] = {}

    def pair(wanted: ExpectedEffect, tried: set[int]) -> bool:
        for index, step in enumerate(caused):
            if index not in tried and _fits(step, wanted):
                tried.add(index)
                # A loose expectation makes way for a stricter one, if it can take another effect.
                if index not in paired or pair(paired[index], tried):
                    paired[index] = wanted
                    return True
        return False

    return len(caused) == len(expected) and all(pair(wanted, set()) for wanted in expected)


def _fits(step: Step, wanted: ExpectedEffect) -> bool:
    return names_call(wanted.call, step.name) and has_arguments(step.input or {}, wanted.arguments)
