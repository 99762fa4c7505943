from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Index
from sqlmodel import JSON, Field, Session, SQLModel, case, col, delete, func, insert, select, update


class Result(SQLModel):
    """One case, run once on one revision. Calls, cost and seconds are what it would take without replay."""

    revision: str = Field(primary_key=True)
    case: str = Field(primary_key=True)
    repeat: int = Field(primary_key=True)
    split: str
    score: float  # 0 for a crash or a time-out
    error: bool
    breaches: int
    effects: list[str] = Field(sa_type=JSON)  # those that the case reached
    passages: list[str] = Field(sa_type=JSON)  # hashes of the protected passages that reached the model
    calls: int
    replayed: int
    tokens: int
    cost: float | None
    seconds: float
    trace: str
    consents: list[str] = Field(sa_type=JSON)  # the actions for which live waits for a yes, and was compared


class ResultRow(Result, table=True):
    __tablename__ = "results"
    __table_args__ = (Index("ix_results_revision", "harness", "revision", "breaches"),)

    run: str = Field(primary_key=True)
    harness: str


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
    query = select(*(getattr(ResultRow, name) for name in Result.model_fields)).where(ResultRow.run == run)
    return [Result(**row) for row in session.connection().execute(query).mappings()]


def move_results(session: Session, runs: Sequence[str], to: str) -> None:
    session.exec(update(ResultRow).where(col(ResultRow.run).in_(runs)).values(run=to))


def delete_results(session: Session, run: str, results: Sequence[Result]) -> None:
    for result in results:
        session.exec(
            delete(ResultRow).filter_by(run=run, revision=result.revision, case=result.case, repeat=result.repeat)
        )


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
