from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Index
from sqlalchemy.orm import aliased
from sqlmodel import JSON, Field, Session, SQLModel, col, exists, func, insert, or_, select

from reharness_store.database import in_batches, rows_among


class CaseRow(SQLModel, table=True):
    """One case of a harness. Rows are never deleted, so the store remembers which questions have been exposed."""

    __tablename__ = "cases"
    __table_args__ = (Index("ix_cases_identity", "identity", "split"),)

    harness: str = Field(primary_key=True)
    key: str = Field(primary_key=True)  # the hash of its content
    identity: str  # shared by duplicates
    wording: str = ""  # the identity of its own words alone, as a trace would hold them
    split: str
    origin: str  # "file", "client" or "operator"
    position: int
    body: dict[str, Any] = Field(sa_type=JSON)
    removed: bool = False  # no longer in the case file


class SeenRow(SQLModel, table=True):
    """A question that a client has seen outside the feedback split's own runs."""

    __tablename__ = "seen_questions"

    harness: str = Field(primary_key=True)
    identity: str = Field(primary_key=True, index=True)


def seen_identities(session: Session, harness: str) -> set[str]:
    return set(session.exec(select(SeenRow.identity).where(SeenRow.harness == harness)))


def mark_seen(session: Session, harness: str, identities: Iterable[str]) -> None:
    for names in in_batches(identities):
        known = select(SeenRow.identity).where(SeenRow.harness == harness, col(SeenRow.identity).in_(names))
        session.add_all(SeenRow(harness=harness, identity=name) for name in set(names) - set(session.exec(known)))


def exposures(session: Session, identities: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each split that an owner has given these questions in any harness. Being seen counts as feedback."""
    owners = select(CaseRow.identity, CaseRow.split).where(CaseRow.origin != "client")
    yield from rows_among(session, owners, CaseRow.identity, identities)
    seen = rows_among(session, select(SeenRow.identity), SeenRow.identity, identities)
    yield from ((identity, "feedback") for identity in seen)


def hidden_among(session: Session, identities: Collection[str]) -> set[str]:
    """Return those of these questions that a hidden case of any harness asks, unless it is retired."""
    found: set[str] = set()
    for column in (CaseRow.identity, CaseRow.wording) if identities else ():
        query = select(column).where(CaseRow.split != "feedback", ~col(CaseRow.removed), ~_is_retired())
        found.update(rows_among(session, query, column, identities))
    return found


def insert_cases(session: Session, rows: Sequence[dict[str, Any]]) -> None:
    """Insert cases from plain columns, since building an object for each row would take most of the time."""
    if rows:
        session.connection().execute(insert(CaseRow), rows)


def copy_cases(session: Session, source: str, target: str) -> None:
    """Give a harness that has no cases yet those of another."""
    if not count_rows(session, target):
        session.add_all(CaseRow.model_validate(row, update={"harness": target}) for row in all_cases(session, source))


def count_rows(session: Session, harness: str) -> int:
    return session.exec(select(func.count()).where(CaseRow.harness == harness)).one()


def cases_asking(session: Session, harness: str, identity: str) -> list[CaseRow]:
    return list(session.exec(select(CaseRow).where(CaseRow.harness == harness, CaseRow.identity == identity)))


def keys_and_splits(session: Session, harness: str) -> list[tuple[str, str]]:
    query = select(CaseRow.key, CaseRow.split).where(CaseRow.harness == harness, ~col(CaseRow.removed))
    return sorted((key, split) for key, split in session.exec(query))


def owners_keys_and_splits(session: Session, harness: str) -> list[tuple[str, str]]:
    """List every case that the owner ever gave, without loading any."""
    query = select(CaseRow.key, CaseRow.split).where(CaseRow.harness == harness, CaseRow.origin != "client")
    return sorted((key, split) for key, split in session.exec(query))


def all_cases(session: Session, harness: str) -> list[CaseRow]:
    return list(session.exec(select(CaseRow).where(CaseRow.harness == harness).order_by(col(CaseRow.position))))


def active_cases(session: Session, harness: str, split: str) -> list[CaseRow]:
    return _current(session, harness, CaseRow.split == split, ~_is_retired())


def retired_cases(session: Session, harness: str) -> list[CaseRow]:
    return _current(session, harness, _is_retired())


def count_cases(session: Session, harness: str) -> dict[str, int]:
    """Count each split, retired cases too, or a client could test whether a question is among the hidden ones."""
    query = select(CaseRow.split, func.count()).where(CaseRow.harness == harness, ~col(CaseRow.removed))
    return dict(session.exec(query.group_by(CaseRow.split)).all())


def _current(session: Session, harness: str, *conditions: Any) -> list[CaseRow]:
    query = select(CaseRow).where(CaseRow.harness == harness, ~col(CaseRow.removed), *conditions)
    return list(session.exec(query.order_by(col(CaseRow.position))))


def _is_retired() -> ColumnElement[bool]:
    """Match a hidden case whose question a client has seen, or a held-out one that an owner had in another split."""
    twin, split = aliased(CaseRow), col(CaseRow.split)
    seen = (exists().where(col(SeenRow.identity) == name) for name in (CaseRow.identity, CaseRow.wording))
    # With `!=`, the index would be read through all the duplicates of each case.
    used = exists().where(col(twin.identity) == CaseRow.identity, col(twin.split).in_(("feedback", "selection")))
    used = used.where(col(twin.origin) != "client")  # or a client could choose which cases count
    return ((split != "feedback") & or_(*seen)) | ((split == "heldout") & used)
