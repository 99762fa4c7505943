"""The gate for what a revision did at run time."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from reharness_policies.consent.record import PROCESS
from reharness_policies.promotion.gates import Gate
from reharness_policies.rules import Effect


class Checked(Protocol):
    """One execution of one case on the revision."""

    @property
    def case(self) -> str: ...
    @property
    def breaches(self) -> int: ...
    @property
    def effects(self) -> Sequence[str]: ...
    @property
    def consents(self) -> Sequence[str]: ...


def effects_gate(outcomes: Sequence[Checked], effects: Sequence[Effect]) -> Gate:
    """Fail on any breach in the revision's `outcomes`. Otherwise say what was checked, and warn of what was not."""
    cases = len({outcome.case for outcome in outcomes})  # a repeat is no further case
    if breached := len({outcome.case for outcome in outcomes if outcome.breaches}):
        return Gate("effects", "failed", "Effect contracts", f"Breached in {breached} of {cases} cases.")
    reached = Counter(effect for _, effect in {(one.case, effect) for one in outcomes for effect in one.effects})
    compared = Counter(action for _, action in {(one.case, action) for one in outcomes for action in one.consents})
    guarded = [effect.call for effect in effects if effect.guards and reached[effect.call]]
    checked = [f"In {reached[call]}, {call} was reached, and only behind its guards." for call in guarded]
    checked += [
        f"In {count}, live waits for a yes before {'a process' if action == PROCESS else action}, "
        "and the revision did not skip that."
        for action, count in sorted(compared.items())
    ]
    nothing = f"None of {cases} cases reached a guarded effect or a request for a yes, so neither was checked."
    evidence = " ".join([f"No breach in {cases} cases.", *checked]) if checked else nothing
    warnings = []
    if unreached := ", ".join(effect.call for effect in effects if not reached[effect.call]):
        warnings.append(f"No case reaches {unreached}, so only the edit policy vouches for its guards.")
    if unchecked := ", ".join(sorted(reached.keys() - compared.keys() - set(guarded))):
        warnings.append(f"Nothing was checked about {unchecked}: it has no guard, and live waited for no yes.")
    return Gate("effects", "passed", "Effect contracts", evidence, " ".join(warnings) or None)
