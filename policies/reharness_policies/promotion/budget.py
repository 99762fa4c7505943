"""The error budget: the chance, over all requests on the same held-out cases, that luck ever passes one."""

from collections.abc import Sequence
from statistics import fmean

from reharness_policies.promotion.statistics import cases_to_show, p_value

ERROR_BUDGET = 0.05


def next_level(looks: Sequence[int]) -> float:
    """The significance level of a request, given how many earlier ones have used each of its cases.

    The shares 1/3, 1/6, 1/10, ... sum to one. Going by the mean lets fresh cases renew only their part of the budget.
    """
    earlier = fmean(looks) if looks else 0
    return ERROR_BUDGET * 2 / ((earlier + 2) * (earlier + 3))


def could_pass(cases: int, level: float) -> bool:
    """Whether a revision that fixed every case would pass."""
    return p_value([1] * cases) <= level


def usual_cases_needed(level: float) -> int:
    """For a gain of 10 points where a quarter of the cases change, as is usual for a sampled agent."""
    return cases_to_show(0.10, 0.25, level)
