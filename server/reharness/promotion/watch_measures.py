"""Turns the traces before and after a release into measures: failures, each issue, cost and latency."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from pydantic import BaseModel, Field

from reharness.traces.findings import name_of
from reharness_policies.promotion.watch import Direction, Series, Shift, Sums, mean_shift, rate_shift, total_of
from reharness_store.production import HourTally

# Each measure's chance of ever raising a false alarm. Together they make 5%.
FAILURE_LEVEL, ISSUES_LEVEL, AMOUNT_LEVEL = 0.04, 0.008, 0.001
ISSUES_TESTED, ISSUES_SHOWN = 100, 10
NEARLY_ALL = 0.9
FORMS = {
    "share": ("{:.1%}", "{:+.1%}"),
    "USD": ("${:.4f}", "{:+.4f}"),
    "tokens": ("{:,.0f} tokens", "{:+,.0f}"),
    "seconds": ("{:.2f} s", "{:+.2f}"),
}

Side = Sequence[HourTally]


class Measure(BaseModel):
    name: str
    unit: str
    before: float | None
    after: float | None
    interval: tuple[float, float] | None = Field(description="Of after minus before.")
    change: Direction


def measures_of(before: Side, after: Side, cost_ratio: float = 1, latency_ratio: float = 1) -> list[Measure]:
    """Compare the two sides. The ratios are the rises in cost and latency that the approver was shown."""
    sides = (before, after)
    # Where only a sample is scored, a change in its size must not pass for a change in failures.
    sampled = any(one.scored and not one.failed for side in sides for one in side) and any(map(_is_sampled, sides))
    judged = [[one for one in side if one.scored] for side in sides] if sampled else sides
    seen = Counter[str]()
    for one in (one for side in judged for one in side):
        seen.update(dict.fromkeys(_issues(one), one.traces))
    level = ISSUES_LEVEL / max(1, len(seen) + sampled)
    issues = [_rate(name_of(key), judged, partial(_shows, key), level) for key, _ in seen.most_common(ISSUES_TESTED)]
    if sampled and any(one.failed and not one.scored for side in sides for one in side):
        issues.append(_rate("Errors in unscored traces", sides, lambda one: one.failed and not one.scored, level))
    priced = all(
        sum(one.amounts["cost"][0] for one in side) >= NEARLY_ALL * sum(one.amounts["tokens"][0] for one in side)
        for side in sides
    )
    amounts = [
        _amount("Cost", "USD" if priced else "tokens", sides, "cost" if priced else "tokens", cost_ratio),
        _amount("Latency", "seconds", sides, "seconds", latency_ratio),
    ]
    return [
        _rate("Failure rate", judged, lambda one: one.failed, FAILURE_LEVEL),
        *sorted(issues, key=lambda issue: issue.change != "worse")[:ISSUES_SHOWN],
        *(amount for amount in amounts if amount.before is not None or amount.after is not None),
    ]


def regressions_in(measures: Sequence[Measure]) -> list[Measure]:
    """List what got worse. While failures fall as a whole, those that are left may just show under another issue."""
    fewer_failures = measures[0].change == "better"
    return [one for one in measures if one.change == "worse" and not (fewer_failures and one.unit == "share")]


def cells_of(measure: Measure) -> list[str]:
    """Spell a measure's value before, its value after, and the interval of the change."""
    value, change = FORMS[measure.unit]
    sides = ["–" if side is None else value.format(side) for side in (measure.before, measure.after)]
    return [*sides, " to ".join(map(change.format, measure.interval or ()))]


def _issues(one: HourTally) -> list[str]:
    """Count as `diagnose` does: a failed trace under its cause, and an unscored one under all that it shows."""
    keys = [one.issue] if one.failed else [] if one.scored else (one.signs or "").split("\n")
    return [key for key in keys if key]


def _shows(issue: str, one: HourTally) -> bool:
    return one.issue == issue if one.failed or one.scored else issue in _issues(one)


def _is_sampled(side: Side) -> bool:
    known = sum(one.traces for one in side if one.scored or one.failed)
    return known < NEARLY_ALL * sum(one.traces for one in side)


def _rate(name: str, sides: Sequence[Side], hit: Callable[[HourTally], bool], level: float) -> Measure:
    def series(side: Side) -> Series:
        traces, hits = Counter[int](), Counter[int]()
        for one in side:
            traces[one.hour] += one.traces
            if hit(one):
                hits[one.hour] += one.traces
        return {hour: Sums(size, hits.get(hour, 0), hits.get(hour, 0)) for hour, size in traces.items()}

    before, after = map(series, sides)
    return _measure(name, "share", before, after, rate_shift(before, after, level))


def _amount(name: str, unit: str, sides: Sequence[Side], column: str, expected: float) -> Measure:
    def series(side: Side) -> Series:
        hours = defaultdict(list)
        for one in side:
            hours[one.hour].append(Sums._make(one.amounts[column]))
        return {hour: total_of(parts) for hour, parts in hours.items()}

    before, after = map(series, sides)
    return _measure(name, unit, before, after, mean_shift(before, after, AMOUNT_LEVEL, expected))


def _measure(name: str, unit: str, before: Series, after: Series, shift: Shift | None) -> Measure:
    wholes = (total_of(side.values()) for side in (before, after))
    old, new = (round(whole.mean, 6) if whole.size else None for whole in wholes)
    interval = (round(shift.low, 6), round(shift.high, 6)) if shift else None
    change = shift.direction if shift else "unclear"
    return Measure(name=name, unit=unit, before=old, after=new, interval=interval, change=change)
