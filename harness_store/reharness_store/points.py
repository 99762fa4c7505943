"""The points that people have accepted, and the sentences that a reviewer model has read."""

import time
from collections.abc import Collection, Mapping

from sqlmodel import Field, Session, SQLModel, select

from reharness_store.database import rows_among


class AcceptedPointRow(SQLModel, table=True):
    __tablename__ = "accepted_points"

    harness: str = Field(primary_key=True)
    revision: str = Field(primary_key=True)
    point: str = Field(primary_key=True)
    person: str
    created: float = Field(default_factory=time.time)


class ReviewedSentenceRow(SQLModel, table=True):
    __tablename__ = "reviewed_sentences"

    harness: str = Field(primary_key=True)
    sentence: str = Field(primary_key=True)  # a hash of the change
    concern: str  # empty if the reviewer had none


def accepted_points(session: Session, harness: str, revision: str) -> dict[str, str]:
    """Return who accepted each point, by the point's id."""
    row = AcceptedPointRow
    query = select(row.point, row.person).where(row.harness == harness, row.revision == revision)
    return dict(session.exec(query).all())


def concerns_about(session: Session, harness: str, sentences: Collection[str]) -> dict[str, str]:
    """Return the reviewer's concern about each of these that it has read."""
    row = ReviewedSentenceRow
    query = select(row.sentence, row.concern).where(row.harness == harness)
    return dict(rows_among(session, query, row.sentence, sentences))


def save_concerns(session: Session, harness: str, concerns: Mapping[str, str]) -> None:
    """Store a review. An earlier concern stays, so asking again cannot clear it."""
    earlier = concerns_about(session, harness, concerns.keys())
    for sentence, concern in concerns.items():
        session.merge(ReviewedSentenceRow(harness=harness, sentence=sentence, concern=earlier.get(sentence) or concern))
