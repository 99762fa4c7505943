"""Score against cost for a revision, its ancestors and the other candidates that were tried."""

import math
from dataclasses import dataclass
from itertools import islice

from reharness.app import App
from reharness.core.case import SPLITS
from reharness_policies.promotion.gates import Unit, cost_in, unit_of
from reharness_store.promotions import Average, PromotionRow, averages_of
from reharness_store.revisions import ancestry, recent_revisions

MAX_REVISIONS = 60


@dataclass(frozen=True)
class ChartPoint:
    revision: str
    role: str  # "revision", "live", "ancestor" or "other"
    score: float
    cost: float
    cases: int


@dataclass(frozen=True)
class Chart:
    split: str
    unit: Unit
    max_cost: float
    points: list[ChartPoint]
    links: list[tuple[ChartPoint, ChartPoint]]  # from the nearest measured ancestor


def lineage_chart(app: App, request: PromotionRow) -> Chart | None:
    with app.store.read() as session:
        parents = {row.id: row.parent for row in recent_revisions(session, request.harness, MAX_REVISIONS)}
        line = {r.id: r.parent for r in islice(ancestry(session, request.harness, request.revision), MAX_REVISIONS)}
        parents |= line
        averages = averages_of(session, request.harness, {*parents, request.live})
    # Scores compare only within a split. The revision's own line chooses it, so that no other request changes it.
    by_split = {split: _comparable([one for one in averages if one.split == split]) for split in reversed(SPLITS)}
    splits = [split for split, measured in by_split.items() if request.revision in measured]
    if not splits:
        return None
    split = max(splits, key=lambda split: len(by_split[split].keys() & {*line, request.live}))
    fullest = by_split[split]
    unit = unit_of(list(fullest.values()))
    roles = dict.fromkeys(line, "ancestor") | {request.live: "live", request.revision: "revision"}
    points = {
        revision: ChartPoint(
            revision, roles.get(revision, "other"), average.score, cost_in(unit, average), average.cases
        )
        for revision, average in fullest.items()
    }
    links = []
    for revision, point in points.items():
        ancestor = parents.get(revision)
        while ancestor is not None and ancestor not in points:
            ancestor = parents.get(ancestor)
        if ancestor is not None:
            links.append((points[ancestor], point))
    ordered = sorted(points.values(), key=lambda point: point.role in ("live", "revision"))
    return Chart(split, unit, _round_up(max(point.cost for point in ordered) * 1.05), ordered, links)


def _comparable(averages: list[Average]) -> dict[str, Average]:
    """Take each revision's fullest run, and leave out one that saw under half of the cases, as a dropped racer does."""
    most = max((one.cases for one in averages), default=0)
    return {one.revision: one for one in sorted(averages, key=lambda one: one.cases) if one.cases * 2 >= most}


def _round_up(value: float) -> float:
    """Round up to a number whose quarters make tidy ticks."""
    decade = 10.0 ** math.floor(math.log10(value)) if value else 1
    return next(step * decade for step in (1, 1.2, 1.6, 2, 4, 6, 8, 10) if step * decade >= value)
