from collections.abc import Iterable
from typing import Any

from sqlmodel import JSON, Field, Session, SQLModel, col, func, select, update

from reharness_store.database import in_batches


class CaseRow(SQLModel, table=True):
    """Rows are never deleted, so the store remembers which questions have been exposed."""

    __tablename__ = "cases"

    harness: str = Field(primary_key=True)
    key: str = Field(primary_key=True)  # the hash of its content
    identity: str = Field(index=True)  # shared by duplicates
    wording: str = Field(default="", index=True)  # the identity of its own words alone, as a trace would hold them
    split: str
    origin: str  # "file", "client" or "operator"
    position: int
    body: dict[str, Any] = Field(sa_type=JSON)
    removed: bool = False  # no longer in the case file
    retired: bool = False  # hidden, but a client has seen its twin


class SeenRow(SQLModel, table=True):
    """A question that a client has seen outside the feedback split's own runs."""

    __tablename__ = "seen_questions"

    harness: str = Field(primary_key=True)
    identity: str = Field(primary_key=True)


def seen_identities(session: Session, harness: str) -> set[str]:
    return set(session.exec(select(SeenRow.identity).where(SeenRow.harness == harness)))


def mark_seen(session: Session, harness: str, identities: Iterable[str]) -> None:
    """Also retires their hidden twins."""
    for names in in_batches(identities):
        known = select(SeenRow.identity).where(SeenRow.harness == harness, col(SeenRow.identity).in_(names))
        if fresh := set(names) - set(session.exec(known)):
            session.add_all(SeenRow(harness=harness, identity=identity) for identity in fresh)
            for name in (col(CaseRow.identity), col(CaseRow.wording)):
                twins = update(CaseRow).where(col(CaseRow.harness) == harness, name.in_(fresh))
                session.exec(twins.where(col(CaseRow.split) != "feedback").values(retired=True))


def copy_cases(session: Session, source: str, target: str) -> None:
    """Give a harness that has no cases yet those of another, with what has been seen of them."""
    if not count_rows(session, target):
        session.add_all(CaseRow.model_validate(row, update={"harness": target}) for row in all_cases(session, source))
    mark_seen(session, target, seen_identities(session, source))


def count_rows(session: Session, harness: str) -> int:
    return session.exec(select(func.count()).where(CaseRow.harness == harness)).one()


def cases_asking(session: Session, harness: str, identity: str) -> list[CaseRow]:
    return list(session.exec(select(CaseRow).where(CaseRow.harness == harness, CaseRow.identity == identity)))


def keys_and_splits(session: Session, harness: str) -> list[tuple[str, str]]:
    query = select(CaseRow.key, CaseRow.split).where(CaseRow.harness == harness, ~col(CaseRow.removed))
    return sorted((key, split) for key, split in session.exec(query))


def all_cases(session: Session, harness: str) -> list[CaseRow]:
    return list(session.exec(select(CaseRow).where(CaseRow.harness == harness).order_by(col(CaseRow.position))))


def active_cases(session: Session, harness: str, split: str) -> list[CaseRow]:
    query = select(CaseRow).where(CaseRow.harness == harness, CaseRow.split == split)
    return list(session.exec(query.where(~col(CaseRow.removed), ~col(CaseRow.retired)).order_by(col(CaseRow.position))))


def count_cases(session: Session, harness: str) -> dict[str, int]:
    """Retired cases still count, or a client could test whether a question is among the hidden ones."""
    query = select(CaseRow.split, func.count()).where(CaseRow.harness == harness, ~col(CaseRow.removed))
    return dict(session.exec(query.group_by(CaseRow.split)).all())
