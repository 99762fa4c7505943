"""Which revision was live when, and hourly sums of the traces that came from production."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Float, cast, literal_column
from sqlmodel import Session, and_, col, func, or_, select

from reharness_store.audit import AuditRow
from reharness_store.promotions import PromotionRow
from reharness_store.traces import TraceRow, listed

CHANGES = ("registered", "folder_changed", "promotion_approved", "promotion_rolled_back")


class HourTally(NamedTuple):
    """The imported traces of one hour that share an outcome. Each amount has its count, sum and sum of squares."""

    hour: int
    issue: str | None
    signs: str | None
    failed: bool
    scored: bool
    traces: int
    amounts: dict[str, tuple[int, float, float]]  # seconds, cost and tokens


def live_changes(session: Session, harness: str, since: float) -> Iterator[tuple[float, str]]:
    """Yield when each revision became live, the latest first, back to the one that was live at `since`."""
    query = select(AuditRow).where(AuditRow.harness == harness, col(AuditRow.action).in_(CHANGES))
    offset, batch = 0, 20
    while entries := session.exec(query.order_by(col(AuditRow.number).desc()).offset(offset).limit(batch)).all():
        for entry in entries:
            if revision := _made_live(session, entry):
                yield entry.time, revision
                if entry.time <= since:
                    return
        offset, batch = offset + batch, batch * 10


def _made_live(session: Session, entry: AuditRow) -> str | None:
    if "request" in entry.details and not entry.details.get("written", "").startswith("Wrote"):
        return None  # it went to a branch, or there was nothing to undo
    if entry.action == "promotion_rolled_back":
        return session.get_one(PromotionRow, entry.details["request"]).live
    return entry.details.get("revision")


def hour_tallies(
    session: Session, harness: str, revisions: Collection[str], period: tuple[float, float], untied: tuple[float, float]
) -> list[HourTally]:
    """Count a period's traces of these revisions, and those of the period `untied` that belong to no revision."""
    row: Any = TraceRow
    loose = and_(row.revision.is_(None), row.time >= untied[0], row.time < untied[1])
    hour = cast(row.time / literal_column("3600"), BigInteger).label("hour")
    keys = [hour, row.issue, row.signs, row.failed, row.score.is_not(None).label("scored")]
    amounts = {"seconds": row.seconds, "cost": row.cost, "tokens": cast(func.nullif(row.tokens, 0), Float)}
    sums = [total for one in amounts.values() for total in (func.count(one), func.sum(one), func.sum(one * one))]
    columns: list[Any] = [*keys, func.count(), *sums]
    query = select(*columns).where(row.harness == harness, *listed(*period, imported=True))
    tallies = []
    for found in session.exec(query.where(or_(row.revision.in_(revisions), loose)).group_by(*keys)):
        values = iter(found[6:])
        totals = {name: (next(values), next(values) or 0, next(values) or 0) for name in amounts}
        tallies.append(HourTally._make([*found[:6], totals]))
    return tallies


def alarm_of(session: Session, request: PromotionRow, since: float) -> AuditRow | None:
    """Find the regression that was reported for a request's release at `since`."""
    query = select(AuditRow).where(AuditRow.harness == request.harness, AuditRow.action == "regression_detected")
    query = query.where(AuditRow.time >= since, col(AuditRow.details)["request"].as_string() == request.id)
    return session.exec(query).first()
