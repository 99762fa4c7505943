"""Counts of traces by their issue, and the issues that the operator has dismissed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlmodel import Field, Session, SQLModel, col, func, select

from reharness_store.traces import TraceRow, VerdictRow, listed


class DismissalRow(SQLModel, table=True):
    """An issue that stays out of sight until a later trace shows it."""

    __tablename__ = "dismissed_issues"

    harness: str = Field(primary_key=True)
    issue: str = Field(primary_key=True)
    time: float


@dataclass(frozen=True)
class Selection:
    """Some of a harness's traces that are not hidden. With no run and no revision, the imported ones."""

    harness: str
    run: str | None = None
    revision: str | None = None
    since: float | None = None
    until: float | None = None

    @property
    def imported(self) -> bool:
        return not (self.run or self.revision)


class IssueTally(NamedTuple):
    """The traces that share an outcome."""

    issue: str | None  # of those that failed
    signs: str
    failed: bool
    scored: bool
    recent: bool
    traces: int
    first_time: float
    last_time: float
    last_number: int


def tallies(session: Session, selection: Selection) -> list[IssueTally]:
    """Count traces by outcome, apart for the earlier and the later half. Those not yet grouped are left out."""
    where = [*_conditions(selection), col(TraceRow.signs).is_not(None)]
    half = session.exec(select(func.count()).where(*where)).one() // 2
    median = session.scalar(select(TraceRow.time).where(*where).order_by(col(TraceRow.time)).offset(half).limit(1))
    scored = col(TraceRow.score).is_not(None).label("scored")
    recent = (col(TraceRow.time) >= (median or 0)).label("recent")
    keys: list[Any] = [TraceRow.issue, TraceRow.signs, TraceRow.failed, scored, recent]
    sums = [func.count(), func.min(TraceRow.time), func.max(TraceRow.time), func.max(TraceRow.number)]
    return [IssueTally(*row) for row in session.exec(select(*keys, *sums).where(*where).group_by(*keys))]


def dismissals(session: Session, harness: str) -> dict[str, float]:
    """Map each dismissed issue to when it was dismissed."""
    return {row.issue: row.time for row in session.exec(select(DismissalRow).where(DismissalRow.harness == harness))}


def judged_problems(session: Session, harness: str, question: str, limit: int) -> list[str]:
    """List the problems that the judge has named under a question, the commonest first."""
    query = select(TraceRow.issue).join(VerdictRow, col(VerdictRow.trace) == TraceRow.number)
    query = query.where(TraceRow.harness == harness, VerdictRow.question == question, *listed(None, None, True))
    query = query.where(col(TraceRow.issue).startswith("judged:")).group_by(col(TraceRow.issue))
    rows = session.exec(query.order_by(func.count().desc(), col(TraceRow.issue)).limit(limit))
    return [str(issue).partition(":")[2] for issue in rows]


def _conditions(selection: Selection) -> list[Any]:
    where = listed(selection.since, selection.until, selection.imported)
    if selection.run:  # with the harness too, SQLite would read all of the harness's traces
        where.append(TraceRow.run == selection.run)
    else:
        where.append(TraceRow.harness == selection.harness)
    return where + ([TraceRow.revision == selection.revision] if selection.revision else [])
