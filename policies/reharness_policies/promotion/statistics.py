"""A paired test for differences that lie between -1 and 1.

It is Gaffke's test of a bounded mean: give each difference an exponential weight, add one case of the worst possible
kind, and ask how often the weighted mean stays at or under the null value. On right-or-wrong scores that is the sign
test. On fractional scores the added case keeps many tiny gains from hiding a rare large loss.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist, fmean

NORMAL = NormalDist()
POWER = 0.8


def p_value(differences: Sequence[float], at_most: float = 0) -> float:
    """Return the p-value against the claim that the true mean difference is `at_most` or less."""
    return _p_value(Counter(differences), at_most)


def interval(differences: Sequence[float], level: float) -> tuple[float, float]:
    """Return the range of means that the test rejects from neither side, each side at `level`."""
    return _lower_bound(differences, level), -_lower_bound([-difference for difference in differences], level)


def cases_to_show(gain: float, changing: float, level: float) -> int:
    """Estimate how many cases find a true `gain`, when the mean squared difference is `changing`."""
    spread = NORMAL.inv_cdf(1 - level) * math.sqrt(changing)
    spread += NORMAL.inv_cdf(POWER) * math.sqrt(max(changing - gain**2, 0))
    return math.ceil(((spread / gain) ** 2 + 2 / gain) / 10) * 10


def _lower_bound(differences: Sequence[float], level: float) -> float:
    low, high, counts = -1.0, fmean(differences), Counter(differences)
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if _p_value(counts, middle) <= level else (low, middle)
    return low


def _p_value(counts: Counter[float], at_most: float) -> float:
    """Approximate P(sum of weight * Exp(1) <= 0) by a saddlepoint. The exact sum takes quadratic time."""
    weights: Counter[float] = Counter({-1 - at_most: 1})
    for difference, count in counts.items():
        weights[difference - at_most] += count
    if max(weights) <= 0:
        return 1
    if min(weights) >= 0:
        return 0
    # A weight near zero would put its pole, and with it the search, out of reach.
    low, high = 1 / min(*weights, -1e-9), 1 / max(*weights, 1e-9)
    saddle = 0.0
    for _ in range(200):
        tilted = [(weight / (1 - saddle * weight), count) for weight, count in weights.items()]
        slope = sum(count * value for value, count in tilted)
        curvature = sum(count * value * value for value, count in tilted)
        if slope * slope <= 1e-18 * curvature:
            break
        low, high = (low, saddle) if slope > 0 else (saddle, high)
        newton = saddle - slope / curvature
        saddle = newton if low < newton < high else (low + high) / 2
    deviance = 2 * sum(count * math.log1p(-saddle * weight) for weight, count in weights.items())
    if deviance < 1e-8:
        return 0.5
    root = math.copysign(math.sqrt(deviance), saddle)
    return NORMAL.cdf(root + math.log(saddle * math.sqrt(curvature) / root) / root)
