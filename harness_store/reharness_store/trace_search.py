"""The full-text index of traces: FTS5 on SQLite, a tsvector on PostgreSQL."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, and_, column, table, text
from sqlmodel import Session, delete, select

SEARCH = table("trace_search", column("rowid"), column("content"), column("words"))
WORD = re.compile(r"[^\W_]+")
MAX_TSVECTOR_BYTES = 1_000_000

Phrase = Sequence[str]


def phrases_of(query: str) -> list[Phrase]:
    """Split a query into phrases: each word, or each quoted or hyphenated group. Nothing else is syntax."""
    groups = (WORD.findall(group.lower()) for group in re.findall(r'"[^"]*"|\S+', query))
    return [words for words in groups if words]


def pattern_of(phrase: Phrase) -> str:
    """Write a phrase as a regular expression that Python and PostgreSQL read alike."""
    return r"(?<![^\W_])" + r"[\W_]+".join(phrase) + r"(?![^\W_])"


def index(session: Session, entries: Sequence[tuple[int, str, Mapping[str, object]]]) -> None:
    """Index each trace's text under its number. Its labels let SQLite narrow a common word inside the index."""
    if not entries:
        return
    if _is_sqlite(session):
        rows = [(number, content, " ".join(_labels(labels))) for number, content, labels in entries]
        session.connection().exec_driver_sql("INSERT INTO trace_search (rowid, content, labels) VALUES (?, ?, ?)", rows)
    else:
        statement = text("INSERT INTO trace_search VALUES (:n, :content, array_to_tsvector(CAST(:words AS text[])))")
        session.connection().execute(statement, [{"n": n, "content": c, "words": _lexemes(c)} for n, c, _ in entries])


def forget(session: Session, numbers: Sequence[int]) -> None:
    session.connection().execute(delete(SEARCH).where(SEARCH.c.rowid.in_(numbers)))


def compact(session: Session) -> None:
    """Merge FTS5's segments, which keep the words of deleted rows until then."""
    if _is_sqlite(session):
        session.connection().exec_driver_sql("INSERT INTO trace_search (trace_search) VALUES ('optimize')")


def matches(session: Session, phrases: Sequence[Phrase], labels: Mapping[str, object]) -> ColumnElement[Any]:
    """Build the condition that a trace holds every phrase."""
    if _is_sqlite(session):
        terms = [f'content : "{" ".join(phrase)}"' for phrase in phrases]
        terms += [f'labels : "{label}"' for label in _labels(labels)]
        return column("trace_search").op("MATCH")(" AND ".join(terms))
    # A tsvector keeps no positions past word 16,383, so the order of a phrase's words is checked on the text.
    words = " & ".join(f"'{word}'" for phrase in phrases for word in phrase)
    in_order = [SEARCH.c.content.op("~*")(pattern_of(phrase)) for phrase in phrases if len(phrase) > 1]
    return and_(text("words @@ CAST(:words AS tsquery)").bindparams(words=words), *in_order)


def indexed_text(session: Session, numbers: Sequence[int]) -> dict[int, str]:
    return dict(session.exec(select(SEARCH.c.rowid, SEARCH.c.content).where(SEARCH.c.rowid.in_(numbers))).all())


def _is_sqlite(session: Session) -> bool:
    return session.get_bind().dialect.name == "sqlite"


def _labels(labels: Mapping[str, object]) -> Iterable[str]:
    return (f"{name}{zlib.crc32(str(value).encode())}" for name, value in labels.items() if value is not None)


def _lexemes(content: str) -> list[str]:
    words = [word for word in dict.fromkeys(WORD.findall(content.lower())) if len(word) <= 200]
    sizes = accumulate(len(word.encode()) + 4 for word in words)
    return [word for word, size in zip(words, sizes, strict=True) if size < MAX_TSVECTOR_BYTES]
