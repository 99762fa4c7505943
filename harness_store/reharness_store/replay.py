"""Answers that were paid for once."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, text
from sqlmodel import Field, Session, SQLModel, col, delete, select


class Answer(NamedTuple):
    body: bytes  # the provider's JSON
    seconds: float


class ReplayRow(SQLModel, table=True):
    __tablename__ = "replay"

    key: str = Field(primary_key=True)
    created: float
    seconds: float
    body: bytes


# Every model call runs these, so they are built once and make no ORM objects.
_FIND = text("SELECT key, body, seconds FROM replay WHERE key IN :keys").bindparams(bindparam("keys", expanding=True))
_SAVE = text(
    "INSERT INTO replay (key, created, seconds, body) VALUES (:key, :created, :seconds, :body) "
    "ON CONFLICT (key) DO NOTHING"
)


def find_answers(session: Session, keys: Sequence[str]) -> dict[str, Answer]:
    rows = session.connection().execute(_FIND, {"keys": keys})
    return {key: Answer(body, seconds) for key, body, seconds in rows}


def all_answers(session: Session) -> dict[str, Answer]:
    return {row.key: Answer(row.body, row.seconds) for row in session.exec(select(ReplayRow))}


def save_answers(session: Session, answers: Mapping[str, Answer]) -> None:
    now = time.time()
    session.connection().execute(_SAVE, [{"key": key, "created": now, **a._asdict()} for key, a in answers.items()])


def prune(session: Session, before: float) -> int:
    """Forget the answers saved before a Unix time, and count them."""
    return session.exec(delete(ReplayRow).where(col(ReplayRow.created) < before)).rowcount
