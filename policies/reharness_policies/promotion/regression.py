"""Whether a change scores lower than its base on a fixed set of cases, beyond what a sampled model varies by itself.

A promotion claims something about new cases. This claims something only about these, so one case that breaks every
time is enough. Two tests share a 5% chance of a false alarm: one across the first run of all cases, and one on fresh
runs of the cases that differed. The first run chose those, so it has no part in the second test.
"""

from collections.abc import Sequence
from dataclasses import replace

from reharness_policies.promotion.gates import Gate, Pair, gain_of
from reharness_policies.promotion.statistics import p_value

LEVEL = 0.025
RETESTS = 6  # the fewest in which a single case can reach that level


def cases_to_retest(first: Sequence[Pair]) -> set[str]:
    """Name the cases that differ, if together they make a loss that their number alone does not prove."""
    gain = gain_of(first, LEVEL)
    if gain.mean >= 0 or gain.high < 0:
        return set()
    return {pair.identity for pair in first if pair.after.score != pair.before.score}


def regression_gate(first: Sequence[Pair], retests: Sequence[Pair]) -> Gate:
    """Fail on a loss that either test shows."""
    gain = gain_of(first, LEVEL)
    evidence, shown = f"{replace(gain, always_passing=None)}.", gain.high < 0
    doubtful = cases_to_retest(first)
    if losses := [pair.before.score - pair.after.score for pair in retests if pair.identity in doubtful]:
        shown = shown or p_value(losses) <= LEVEL
        worse, better = sum(loss > 0 for loss in losses), sum(loss < 0 for loss in losses)
        evidence += f" In {len(losses)} more runs of those cases, {worse} were worse and {better} better."
        evidence += "" if shown else " That may be chance."
    return Gate("gain", "failed" if shown else "passed" if gain.mean >= 0 else "unsure", "Score", evidence)
