"""Compares production before and after a release, in a way that allows for looking again and again.

The test is a mixture sequential probability ratio test: the chance that it ever rejects stays at its level, however
often it is applied as traces come in. Traffic also varies from hour to hour and from day to day for reasons of its
own, so traces count for less where the time before the release shows that.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import mul
from typing import Literal, NamedTuple

Direction = Literal["worse", "better", "unclear"]

EFFECT = 0.3  # in standard deviations: the size of change that is found soonest, such as from 10% to 20%
FEWEST = 20  # traces on each side
LEAST_RISE = 1.25  # a smaller rise is not called worse, however sure


class Sums(NamedTuple):
    """Some values, as their number, their sum and the sum of their squares."""

    size: int = 0
    total: float = 0
    squares: float = 0

    @property
    def mean(self) -> float:
        return self.total / self.size

    @property
    def variance(self) -> float:
        return max(0, self.squares / self.size - self.mean**2)


Series = Mapping[int, Sums]  # by the hour since the epoch


@dataclass(frozen=True)
class Shift:
    """The change of a mean, with an interval that holds at every look."""

    low: float
    high: float
    direction: Direction


def total_of(parts: Iterable[Sums]) -> Sums:
    return Sums(*map(sum, zip(*parts, strict=True)))


def rate_shift(before: Series, after: Series, level: float) -> Shift | None:
    """Compare two shares. The likelihood ratio stands in for the normal score, which fails for rare events."""
    if not (sides := _weighed(before, after)):
        return None
    (old, old_size), (new, new_size) = sides
    pooled = (old.mean * old_size + new.mean * new_size) / (old_size + new_size)
    deviance = 2 * (old_size * _divergence(old.mean, pooled) + new_size * _divergence(new.mean, pooled))
    score = math.copysign(math.sqrt(max(deviance, 0)), new.mean - old.mean)
    needed = _score_needed(old_size, new_size, level)
    error = math.sqrt(_share_variance(old.mean, old_size) + _share_variance(new.mean, new_size))
    change, worse = new.mean - old.mean, score >= needed and new.mean >= LEAST_RISE * old.mean
    direction: Direction = "worse" if worse else "better" if score <= -needed else "unclear"
    return Shift(max(-old.mean, change - needed * error), min(1 - old.mean, change + needed * error), direction)


def mean_shift(before: Series, after: Series, level: float, expected: float = 1) -> Shift | None:
    """Compare two amounts. It is worse only when shown to exceed the `expected` ratio by a clear margin."""
    if not (sides := _weighed(before, after)):
        return None
    (old, old_size), (new, new_size) = sides
    # A short run of a long-tailed amount often lacks its tail, and so seems surer than it is.
    error = math.sqrt(old.variance / old_size + max(old.variance, new.variance) / new_size)
    change, reach = new.mean - old.mean, _score_needed(old_size, new_size, level) * error
    worse = change - reach > (LEAST_RISE * max(expected, 1) - 1) * old.mean
    return Shift(change - reach, change + reach, "worse" if worse else "better" if change + reach < 0 else "unclear")


def _weighed(before: Series, after: Series) -> list[tuple[Sums, float]]:
    """Give each side's sums, with the number of independent traces that they are worth."""
    if min(total_of(side.values()).size for side in (before, after)) < FEWEST:
        return []
    sides = [([one for one in side.values() if one.size], _days(side)) for side in (before, after)]
    likeness = [_likeness(periods) for periods in sides[0]]
    weighed = []
    for hours, days in sides:
        whole = total_of(days)
        companions = (sum(period.size**2 for period in periods) / whole.size - 1 for periods in (hours, days))
        weighed.append((whole, whole.size / (1 + max(map(mul, likeness, companions)))))
    return weighed


def _days(series: Series) -> list[Sums]:
    days = defaultdict(list)
    for hour, sums in series.items():
        days[hour // 24].append(sums)
    return [day for day in map(total_of, days.values()) if day.size]


def _likeness(periods: list[Sums]) -> float:
    """Estimate the correlation of two traces of one period, less one standard error so that noise costs no power."""
    whole, freedom = total_of(periods), len(periods) - 1
    if not freedom or not whole.variance or whole.size == len(periods):
        return 0
    mean = whole.mean
    spread = sum(period.size * (period.mean - mean) ** 2 for period in periods) / whole.variance / freedom
    return min(1, max(0, spread - 1 - math.sqrt(2 / freedom)) / (whole.size / len(periods) - 1))


def _score_needed(old_size: float, new_size: float, level: float) -> float:
    """Find the score at which the likelihood ratio, averaged over a half-normal effect, reaches 1 / `level`."""
    information = EFFECT**2 * old_size * new_size / (old_size + new_size)
    # The half-normal's factor is 2 times a probability. Here that is within 1% of 2.
    return math.sqrt((1 + 1 / information) * (math.log1p(information) - 2 * math.log(2 * level)))


def _divergence(share: float, other: float) -> float:
    return sum(p * math.log(p / q) for p, q in ((share, other), (1 - share, 1 - other)) if p > 0 and q > 0)


def _share_variance(share: float, size: float) -> float:
    adjusted = (share * size + 1) / (size + 2)  # or a share of 0 would have no error
    return adjusted * (1 - adjusted) / (size + 2)
