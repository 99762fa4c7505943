"""Simulates releases, looks at each one every hour, and counts the watch's alarms. It is seeded, and needs no model.

    python benchmarks/watch.py [RELEASES] [FIRST_SEED]

The peer is what a dashboard does: a one-sided two-proportion z-test at 5% on the failure rate, at each look.

Failures fall under three issues, and cost and latency are log-normal. A false alarm is any alarm, on any measure, when
the release changed nothing. With drift, the failure rate swings by 30% through each day and about 15% between days.
"""

import sys
from dataclasses import dataclass

import numpy as np

from reharness.promotion.watch_measures import measures_of, regressions_in
from reharness_policies.promotion.watch import FEWEST, LEAST_RISE
from reharness_store.production import HourTally

MONTH = 30 * 24
ISSUES = ("crashed", "tool_error:search", "loop", None)  # the last one passes
SHARES = np.array([0.5, 0.3, 0.2])


@dataclass(frozen=True)
class Traffic:
    name: str
    per_hour: float
    hours_before: int
    rate: float = 0.1
    drifts: bool = False  # volume, failures and latency swing through the day, and the last two from day to day


def simulate(traffic: Traffic, seed: int, rise: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the hours, and for each hour and issue: traces, seconds, their squares, cost, its squares."""
    random = np.random.default_rng(seed)
    hours = np.arange(traffic.hours_before + MONTH) + random.integers(24)
    wave = np.sin(2 * np.pi * hours / 24) * traffic.drifts
    load = (1 + 0.3 * wave) * random.lognormal(0, 0.15 * traffic.drifts, len(hours))[hours // 24]
    rates = traffic.rate * load * np.where(np.arange(len(hours)) < traffic.hours_before, 1, rise)
    volume = random.poisson(traffic.per_hour * (1 + 0.8 * wave))
    counts = random.multinomial(volume, np.column_stack([np.outer(rates, SHARES), 1 - rates]))
    cells = np.repeat(np.arange(counts.size), counts.ravel())
    seconds = load[cells // len(ISSUES)] * random.lognormal(1, 1, len(cells))
    cost = random.lognormal(-5, 0.7, len(cells))
    sums = [np.bincount(cells, values, counts.size) for values in (None, seconds, seconds**2, cost, cost**2)]
    return hours, np.stack(sums, axis=1).reshape(len(hours), len(ISSUES), -1)


def tallies(hours: np.ndarray, sums: np.ndarray) -> list[HourTally]:
    return [
        HourTally(
            hour, issue, "", bool(issue), True, int(n), {"seconds": (n, s, s2), "cost": (n, c, c2), "tokens": (0, 0, 0)}
        )
        for hour, row in zip(hours.tolist(), sums.tolist(), strict=True)
        for issue, (n, s, s2, c, c2) in zip(ISSUES, row, strict=True)
        if n
    ]


def release(traffic: Traffic, seed: int, rise: float, most_traces: float = np.inf) -> tuple[bool, bool]:
    """Say whether the watch, and whether the peer, raises an alarm within a month and `most_traces`."""
    (hours, sums), start = simulate(traffic, seed, rise), traffic.hours_before
    hits = sums[:, :-1, 0]
    columns = np.column_stack([sums[..., 0].sum(1), hits.sum(1), hits, sums[..., 1].sum(1), sums[..., 3].sum(1)])
    old, new = columns[:start].sum(0), columns[start:].cumsum(0)
    n0, n1 = old[0], np.maximum(new[:, :1], 1)
    before, after = old[1:] / n0, new[:, 1:] / n1
    pooled = ((old[1:] + new[:, 1:]) / (n0 + n1))[:, :-2]
    z = (after - before)[:, :-2] / np.sqrt(np.maximum(pooled * (1 - pooled), 1e-12) * (1 / n0 + 1 / n1))
    looks = (new[:, 0] >= FEWEST) & (new[:, 0] <= most_traces)
    # For speed, skip looks at which the watch cannot fire: it needs its least rise, and a score above these.
    spread = np.sqrt(sums[:start, :, [2, 4]].sum((0, 1)) / n0 - before[-2:] ** 2)
    rates = (after >= LEAST_RISE * before)[:, :-2] & (z > [2.6, 3.2, 3.2, 3.2])
    amounts = after[:, -2:] - 3 * spread / np.sqrt(n1) > LEAST_RISE * before[-2:]
    possible = looks & (rates.any(1) | amounts.any(1))
    ends = start + np.flatnonzero(possible) + 1
    baseline = tallies(hours[:start], sums[:start]) if len(ends) else []
    ours = any(regressions_in(measures_of(baseline, tallies(hours[start:end], sums[start:end]))) for end in ends)
    return ours, bool((looks & (z[:, 0] > 1.645)).any())


SCENARIOS = [
    Traffic("20 an hour, a week before", 20, 168),
    Traffic("2 an hour, a month before", 2, MONTH),
    Traffic("20 an hour, only 500 traces before", 20, 25),
    Traffic("100 an hour, drifting, two weeks before", 100, 336, drifts=True),
]

if __name__ == "__main__":
    releases, first = (int(word) for word in [*sys.argv[1:], *["200", "1000"][len(sys.argv) - 1 :]])
    seeds = range(first, first + releases)
    print("| Traffic | False alarms | Peer's | Caught within 500 traces | Peer's |\n" + "|---" * 5 + "|")
    for traffic in SCENARIOS:
        false = np.mean([release(traffic, seed, 1) for seed in seeds], axis=0)
        caught = np.mean([release(traffic, seed + releases, 2, 500) for seed in seeds], axis=0)
        print(f"| {traffic.name} | {false[0]:.1%} | {false[1]:.1%} | {caught[0]:.1%} | {caught[1]:.1%} |", flush=True)
