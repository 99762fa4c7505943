from collections.abc import Sequence
from dataclasses import dataclass, field, fields

from sqlalchemy import Index
from sqlmodel import JSON, Field, Session, SQLModel, case, col, func, insert, select, update


@dataclass(frozen=True)
class Result:
    """One case, run once on one revision. Calls, cost and seconds are what it would take without replay."""

    revision: str
    case: str
    repeat: int
    split: str
    score: float  # 0 for a crash or a time-out
    error: bool
    breaches: int
    effects: list[str]  # those that the case reached
    passages: list[str]  # hashes of the protected passages that reached the model
    calls: int
    replayed: int
    tokens: int
    cost: float | None
    seconds: float
    trace: str
    consents: list[str] = field(default_factory=list)  # the actions for which live waits for a yes, and was compared


class ResultRow(SQLModel, table=True):
    __tablename__ = "results"
    __table_args__ = (Index("ix_results_revision", "harness", "revision", "breaches"),)

    run: str = Field(primary_key=True)
    revision: str = Field(primary_key=True)
    case: str = Field(primary_key=True)
    repeat: int = Field(primary_key=True)
    harness: str
    split: str
    score: float
    error: bool
    breaches: int
    effects: list[str] = Field(sa_type=JSON)
    passages: list[str] = Field(sa_type=JSON)
    consents: list[str] = Field(default_factory=list, sa_type=JSON)
    calls: int
    replayed: int
    tokens: int
    cost: float | None
    seconds: float
    trace: str


@dataclass(frozen=True)
class Totals:
    done: int
    errors: int
    breaches: int
    calls: int
    replayed: int
    tokens: int
    cost: float | None  # None if any price is unknown
    seconds: float


def save_results(session: Session, harness: str, run: str, results: Sequence[Result]) -> None:
    session.connection().execute(insert(ResultRow), [{"harness": harness, "run": run, **vars(r)} for r in results])


def results_of(session: Session, run: str) -> list[Result]:
    query = select(*(getattr(ResultRow, column.name) for column in fields(Result))).where(ResultRow.run == run)
    return [Result(*row) for row in session.exec(query)]


def move_results(session: Session, runs: Sequence[str], to: str) -> None:
    session.exec(update(ResultRow).where(col(ResultRow.run).in_(runs)).values(run=to))


def delete_results(session: Session, run: str, results: Sequence[Result]) -> None:
    for result in results:
        session.delete(session.get_one(ResultRow, (run, result.revision, result.case, result.repeat)))


def totals_of(session: Session, run: str, revision: str | None = None) -> Totals:
    def total(column: object) -> object:
        return func.coalesce(func.sum(column), 0)

    row = ResultRow
    columns = [
        func.count(),
        total(case((col(row.error), 1), else_=0)),
        total(row.breaches),
        total(row.calls),
        total(row.replayed),
        total(row.tokens),
        case((func.count(col(row.cost)) == func.count(), total(row.cost))),
        total(row.seconds),
    ]
    query = select(*columns).where(row.run == run, *([row.revision == revision] if revision else []))  # type: ignore[call-overload]
    return Totals(*session.exec(query).one())


def has_breached(session: Session, harness: str, revision: str, splits: Sequence[str]) -> bool:
    query = select(ResultRow.run).where(ResultRow.harness == harness, ResultRow.revision == revision)
    query = query.where(ResultRow.breaches > 0, col(ResultRow.split).in_(splits))
    return session.exec(query.limit(1)).first() is not None
