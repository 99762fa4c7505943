import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlmodel import JSON, Field, Session, SQLModel, case, col, func, select

from reharness_store.database import rows_among
from reharness_store.results import ResultRow
from reharness_store.runs import RunRow


class PromotionRow(SQLModel, table=True):
    """A request to replace the revision `live`. Its id is the hash of all that its evidence depends on."""

    __tablename__ = "promotions"

    id: str = Field(primary_key=True)
    harness: str = Field(index=True)
    revision: str
    live: str
    manifest_hash: str
    cases_hash: str
    goal: str
    named: list[str] = Field(default_factory=list, sa_type=JSON)  # the keys of the cases that a fix fixes
    requester: str
    rationale: str
    run: str | None = None
    level: float | None = None  # its share of the error budget, once that is spent
    questions: list[str] = Field(default_factory=list, sa_type=JSON)  # the held-out ones that it was spent on
    refunded: bool = False  # whether the budget has been given back
    verdict: str | None = None  # of the gates
    reason: str | None = None  # the one sentence that the requester may read
    evidence: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)  # for the approver alone
    decision: str | None = None  # of a person: "approved", "rejected" or "rolled_back"
    decider: str | None = None
    note: str | None = None
    decided: float | None = None
    created: float = Field(default_factory=time.time)


class LookRow(SQLModel, table=True):
    """How many requests have used a held-out question, under any harness."""

    __tablename__ = "looks"

    identity: str = Field(primary_key=True)
    looks: int


class CheckoutRow(SQLModel, table=True):
    """The journal: a row stands here while a decision is being written to a harness folder."""

    __tablename__ = "checkouts"

    harness: str = Field(primary_key=True)
    folder: str
    request: str
    old: str
    new: str
    decision: str
    decider: str
    note: str
    commit_message: str | None  # None outside a git repository


@dataclass(frozen=True)
class Average:
    """A revision's mean case, in one run on one split."""

    revision: str
    split: str
    cases: int
    score: float
    cost: float | None
    tokens: float
    calls: float


def averages_of(session: Session, harness: str, revisions: Collection[str]) -> list[Average]:
    """Average each finished run of these revisions, split by split."""
    row = ResultRow
    cost = case((func.count(col(row.cost)) == func.count(), func.avg(row.cost)))
    means = [func.avg(row.score), cost, func.avg(row.tokens * 1.0), func.avg(row.calls * 1.0)]
    query: Any = select(row.revision, row.split, func.count(col(row.case).distinct()), *means)
    query = query.where(row.harness == harness, col(row.revision).in_(revisions))
    query = query.where(RunRow.id == row.run, RunRow.status == "finished")
    return [Average(*found) for found in session.exec(query.group_by(row.run, row.revision, row.split))]


def look_counts(session: Session, identities: Collection[str]) -> list[int]:
    """Count the looks at each identity, without building a row for any."""
    known = dict(rows_among(session, select(LookRow.identity, LookRow.looks), LookRow.identity, identities))
    return [known.get(name, 0) for name in sorted(identities)]


def add_looks(session: Session, identities: Collection[str], count: int) -> None:
    known = {row.identity: row for row in rows_among(session, select(LookRow), LookRow.identity, identities)}
    for name in sorted(identities):
        row = known.get(name) or LookRow(identity=name, looks=0)
        row.looks += count
        session.add(row)


def recent_promotions(session: Session, harness: str, limit: int) -> list[PromotionRow]:
    query = select(PromotionRow).where(PromotionRow.harness == harness).order_by(col(PromotionRow.created).desc())
    return list(session.exec(query.limit(limit)))


def undecided_promotions(session: Session, harness: str, live: str) -> list[PromotionRow]:
    query = select(PromotionRow).where(PromotionRow.harness == harness, PromotionRow.live == live)
    query = query.where(col(PromotionRow.decision).is_(None), PromotionRow.verdict != "refused")
    return list(session.exec(query.order_by(col(PromotionRow.created).desc())))


def promotions_named(session: Session, name: str) -> list[PromotionRow]:
    """Find requests by the start of their own or their revision's id, or by a run. The newest comes first."""
    by_id = col(PromotionRow.id).startswith(name, autoescape=True)
    by_revision = col(PromotionRow.revision).startswith(name, autoescape=True)
    query = select(PromotionRow).where(by_id | by_revision | (col(PromotionRow.run) == name))
    return list(session.exec(query.order_by(col(PromotionRow.created).desc()).limit(20)))


def last_approved(session: Session, harness: str) -> PromotionRow | None:
    query = select(PromotionRow).where(PromotionRow.harness == harness, PromotionRow.decision == "approved")
    return session.exec(query.order_by(col(PromotionRow.decided).desc()).limit(1)).first()
