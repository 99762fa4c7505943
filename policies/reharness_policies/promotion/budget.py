"""The error budget: the chance, over all requests on the same held-out cases, that luck ever passes one."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import fmean

from reharness_policies.promotion.statistics import NORMAL, POWER, p_value

ERROR_BUDGET = 0.05
USUAL_SPREAD = 0.33  # of the cases' differences after repeats, between real agents on Terminal-Bench 2 and tau2


def next_level(looks: Sequence[int]) -> float:
    """Return the significance level of a request, given how many earlier ones have used each of its cases.

    The first n requests together get n / (n + 1/2) of the budget, so the first gets two thirds. Going by the mean lets
    fresh cases renew only their part.
    """
    earlier = fmean(looks) if looks else 0
    return ERROR_BUDGET * 2 / ((2 * earlier + 1) * (2 * earlier + 3))


def could_pass(cases: int, level: float) -> bool:
    """Say whether a revision that fixed every case would pass."""
    return p_value([1] * cases) <= level


def detectable_gain(cases: int, level: float) -> float:
    """Estimate the gain that a request finds four times in five, for a usual agent with a sampled model."""
    noise = (NORMAL.inv_cdf(1 - level) + NORMAL.inv_cdf(POWER)) * USUAL_SPREAD / math.sqrt(cases)
    unseen_loss = -1.5 * math.log(level) / cases  # what the test's allowance costs, which rules in small sets
    return min(1, math.hypot(noise, unseen_loss))


def usual_cases_needed(level: float) -> int:
    """Estimate the cases that find a gain of 10 points, to the next ten."""
    counts = range(10, 10_000, 10)
    return counts[bisect_left(counts, True, key=lambda cases: detectable_gain(cases, level) <= 0.10)]


def cases_to_exclude(margin: float, level: float) -> int:
    """Count the cases that exclude a loss of `margin` when a revision scores as live does on each."""
    return bisect_left(range(10**5), True, lo=1, key=lambda cases: p_value([0] * cases, -margin) <= level)
