"""Did a case cause the effects that it expects, and no other?"""

from reharness.core.case import ExpectedEffect
from reharness.core.text import text_of
from reharness.core.trace import Step
from reharness.scoring.answers import has_arguments


def names_call(name: str, call: str) -> bool:
    """ "payments:issue_refund" may be written "issue_refund"."""
    return name in (call, call.partition(":")[2])


def wrong_effects(expected: list[ExpectedEffect] | None, steps: list[Step]) -> str | None:
    """How the effects differ from the expected ones, if they do."""
    caused = [step for step in steps if step.kind == "effect"]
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
