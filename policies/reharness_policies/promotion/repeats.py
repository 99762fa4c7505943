"""How often to run each case: again only while more runs could still change what the test finds."""

import math
from collections.abc import Sequence
from statistics import fmean

from reharness_policies.promotion.gates import Pair, differences_by_case
from reharness_policies.promotion.statistics import p_value

ROUNDS = (1, 2, 3, 4, 6, 8)  # the runs of each case and side after which the result is looked at
# In standard deviations of what the remaining runs may still move the mean by.
SAFELY_PASSED = 1
OUT_OF_REACH = 1.75


def repeats_wanted(pairs: Sequence[Pair], done: int, level: float, margin: float = 0) -> int:
    """Return the runs of each case to have next. It is `done` once the test of `gain_gate` is settled."""
    if not done:
        return ROUNDS[0]
    cases = differences_by_case(pairs)
    means, movement = [fmean(case) for case in cases], movement_left(cases, done)
    passed = p_value(means, SAFELY_PASSED * movement - margin) <= level
    in_reach = p_value(means, -OUT_OF_REACH * movement - margin) <= level
    return next_round(done) if in_reach and not passed else done


def next_round(done: int) -> int:
    return next((repeats for repeats in ROUNDS if repeats > done), done)


def movement_left(cases: Sequence[Sequence[float]], done: int, most: int = ROUNDS[-1]) -> float:
    """Estimate how far the mean difference may still move in `most` runs, as a standard deviation."""
    if done == 1:  # one run cannot tell a case's own variation from that between cases, so allow for all of it
        variance = _variance([fmean(case) for case in cases])
    else:
        variance = fmean(_variance(case) / len(case) for case in cases)
    return math.sqrt(variance * (1 - done / most) / len(cases))


def _variance(values: Sequence[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / max(1, len(values) - 1)
