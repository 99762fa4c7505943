"""Traces: a narrow row to list and filter, and parts that hold the content."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import BigInteger, Index, Integer
from sqlmodel import JSON, Field, Session, SQLModel, col, delete, func, insert, or_, select, text, update

from reharness_store import trace_search
from reharness_store.cases import CaseRow
from reharness_store.database import could_be_id, in_batches, rows_among
from reharness_store.results import ResultRow
from reharness_store.trace_search import SEARCH, Phrase

LABELS = ("harness", "run", "revision", "conversation", "cause", "failed")


ROWID: Any = BigInteger().with_variant(Integer, "sqlite")  # SQLite keeps rows in the order of an INTEGER key


def _partial_index(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))


class TraceRow(SQLModel, table=True):
    """What lists, filters and counts need of a trace. `TraceIndex` explains the columns."""

    __tablename__ = "traces"
    __table_args__ = (
        Index("ix_traces_id", "id", unique=True),
        Index("ix_traces_harness", "harness", "hidden", "number", "failed", "time"),
        Index("ix_traces_run", "run", "number"),
        _partial_index("ix_traces_conversation", "conversation IS NOT NULL", "conversation", "harness"),
        _partial_index("ix_traces_stale", "stale", "harness"),
        _partial_index("ix_traces_issue", "issue IS NOT NULL", "harness", "hidden", "issue", "number"),
        _partial_index("ix_traces_ungrouped", "signs IS NULL", "harness", "hidden", "number"),
    )

    number: int = Field(primary_key=True, sa_type=ROWID, sa_column_kwargs={"autoincrement": False})
    id: str
    harness: str
    run: str | None
    revision: str | None
    conversation: str | None
    cause: str | None
    failed: bool
    hidden: bool
    seen: bool
    stale: bool
    time: float
    stored: float
    score: float | None
    calls: int = Field(sa_type=BigInteger)
    tokens: int = Field(sa_type=BigInteger)
    spans: int = Field(sa_type=BigInteger)
    input: str
    output: str
    identities: str
    issue: str | None
    signs: str | None
    seconds: float | None
    cost: float | None


class PartRow(SQLModel, table=True):
    """The content of a trace: all of it, or one span."""

    __tablename__ = "trace_parts"

    trace: int = Field(primary_key=True, sa_type=BigInteger)
    name: str = Field(primary_key=True)
    body: bytes


class VerdictRow(SQLModel, table=True):
    """A judge's answer about a trace, under the hash of the question that was last put to it."""

    __tablename__ = "trace_verdicts"

    trace: int = Field(primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False})
    question: str
    body: dict[str, Any] = Field(sa_type=JSON)


class SaltRow(SQLModel, table=True):
    """One secret row. Names that are hashed from a trace's text use it, so that they confirm no guess at the text."""

    __tablename__ = "trace_salt"

    salt: str = Field(primary_key=True)


@dataclass
class TraceIndex:
    """A row of `traces`, several times cheaper to build than the table's own class."""

    number: int
    id: str
    harness: str
    time: float
    stored: float
    run: str | None = None  # None for an imported trace
    revision: str | None = None
    conversation: str | None = None
    cause: str | None = None
    failed: bool = False
    hidden: bool = False
    seen: bool = False  # imported, and shown to a client
    stale: bool = False  # has spans that this row and the index do not reflect yet
    score: float | None = None
    calls: int = 0
    tokens: int = 0
    spans: int = 0  # how many this row reflects; 0 for a trace that was stored whole
    input: str = ""  # masked and short, like `output`
    output: str = ""
    identities: str = ""  # of the cases that it would give away, separated by spaces
    issue: str | None = None  # that a failed trace counts under: its cause, and perhaps a tool
    signs: str | None = ""  # every issue that it shows, one to a line; None until an older trace is grouped
    seconds: float | None = None  # like `cost`, of an imported trace whose source gives it
    cost: float | None = None


_ENTRIES = select(*(getattr(TraceRow, field.name) for field in fields(TraceIndex)))
_SHOWN = col(TraceRow.hidden) == False  # noqa: E712 - only an equality uses the index


def salt_of(session: Session) -> str:
    return session.exec(select(SaltRow.salt)).one()


def next_number(session: Session) -> int:
    return (session.scalar(select(func.max(TraceRow.number))) or 0) + 1


def save_entries(session: Session, entries: Sequence[tuple[TraceIndex, str]]) -> None:
    """Add rows, each with the text to find it by. A hidden one is never indexed."""
    if entries:
        session.connection().execute(insert(TraceRow), [vars(entry) for entry, _ in entries])
        shown = [(e.number, text, {name: getattr(e, name) for name in LABELS}) for e, text in entries if not e.hidden]
        trace_search.index(session, shown)


def update_entries(session: Session, entries: Sequence[TraceIndex]) -> None:
    """Write rows again, and the labels that the search index holds of them."""
    numbers = [entry.number for entry in entries]
    texts = trace_search.indexed_text(session, numbers)
    delete_entries(session, numbers)
    save_entries(session, [(entry, texts.get(entry.number, "")) for entry in entries])


def save_parts(session: Session, parts: Sequence[tuple[int, str, bytes]]) -> None:
    if parts:
        rows = [{"trace": trace, "name": name, "body": body} for trace, name, body in parts]
        session.connection().execute(insert(PartRow), rows)


def delete_entries(session: Session, numbers: Sequence[int]) -> None:
    for chunk in in_batches(numbers):
        session.exec(delete(TraceRow).where(col(TraceRow.number).in_(chunk)))
        trace_search.forget(session, chunk)


def delete_parts(session: Session, numbers: Sequence[int]) -> None:
    for chunk in in_batches(numbers):
        session.exec(delete(PartRow).where(col(PartRow.trace).in_(chunk)))
    delete_verdicts(session, numbers)


def delete_part_unless(session: Session, number: int, name: str, body: bytes) -> None:
    """Delete a part whose content is no longer `body`."""
    session.exec(
        delete(PartRow).where(col(PartRow.trace) == number, col(PartRow.name) == name, col(PartRow.body) != body)
    )


def delete_verdicts(session: Session, numbers: Sequence[int]) -> None:
    for chunk in in_batches(numbers):
        session.exec(delete(VerdictRow).where(col(VerdictRow.trace).in_(chunk)))


def verdicts_of(session: Session, numbers: Sequence[int]) -> dict[int, dict[str, Any]]:
    rows = rows_among(session, select(VerdictRow.trace, VerdictRow.body), VerdictRow.trace, numbers)
    return {number: dict(body) for number, body in rows}


def set_flags(session: Session, numbers: Sequence[int], **flags: bool) -> None:
    for chunk in in_batches(numbers):
        session.exec(update(TraceRow).where(col(TraceRow.number).in_(chunk)).values(flags))


def add_identity(session: Session, entries: Sequence[TraceIndex], identity: str) -> None:
    if numbers := [entry.number for entry in entries if identity not in entry.identities]:
        query = update(TraceRow).where(col(TraceRow.number).in_(numbers))
        session.exec(query.values(identities=TraceRow.identities + f" {identity}"))


def hide(session: Session, harness: str, entries: Sequence[TraceIndex]) -> None:
    """Hide traces, and the rest of their conversations."""
    others = conversation_entries(session, harness, list({e.conversation for e in entries if e.conversation}))
    for chunk in in_batches(entry.number for entry in (*entries, *others)):
        session.exec(update(TraceRow).where(col(TraceRow.number).in_(chunk)).values(hidden=True, input="", output=""))
        trace_search.forget(session, chunk)


def entries_by_id(session: Session, ids: Sequence[str]) -> dict[str, TraceIndex]:
    return {entry.id: entry for entry in _among(session, TraceRow.id, filter(could_be_id, ids))}


def entries_by_number(session: Session, numbers: Sequence[int]) -> list[TraceIndex]:
    return _among(session, TraceRow.number, numbers)


def ungrouped_entries(session: Session, harness: str, limit: int) -> list[TraceIndex]:
    """Find traces that were stored before there were issues, the newest first."""
    query = _ENTRIES.where(TraceRow.harness == harness, _SHOWN, text("signs IS NULL"))
    return [TraceIndex(*row) for row in session.exec(query.order_by(col(TraceRow.number).desc()).limit(limit))]


def unjudged_entries(
    session: Session, harness: str, question: str, since: float | None, before: int | None, limit: int
) -> list[TraceIndex]:
    """Find imported traces that have no score, or only the verdict on another question, the last stored first."""
    unscored = col(TraceRow.score).is_(None) & ~col(TraceRow.failed)
    query = _ENTRIES.outerjoin(VerdictRow, col(VerdictRow.trace) == TraceRow.number)
    query = query.where(TraceRow.harness == harness, *listed(since, None, imported=True))
    query = query.where(or_(unscored, VerdictRow.question != question))
    query = query if before is None else query.where(TraceRow.number < before)
    return [TraceIndex(*row) for row in session.exec(query.order_by(col(TraceRow.number).desc()).limit(limit))]


def listed(since: float | None, until: float | None, imported: bool) -> list[Any]:
    """Build the conditions for traces of a period that are not hidden and hold some of an agent's work."""
    # An application's exporter also sends the traces of its health checks and database calls.
    has_work = or_(TraceRow.spans == 0, TraceRow.calls > 0, TraceRow.input != "", TraceRow.output != "")
    # With the function, SQLite cannot choose the index on `run`, which holds every harness's imported traces.
    return [_SHOWN, has_work, *_period(since, until), *([func.coalesce(TraceRow.run, "") == ""] if imported else [])]


def case_behind(session: Session, entry: TraceIndex) -> CaseRow | None:
    """Find the case that a run's trace came from."""
    key = session.exec(select(ResultRow.case).where(ResultRow.run == entry.run, ResultRow.trace == entry.id)).first()
    query = select(CaseRow).where(CaseRow.harness == entry.harness, col(CaseRow.key).startswith(key or "none"))
    return session.exec(query).first()  # a client's case has a suffix on its key


def conversation_entries(session: Session, harness: str, conversations: Sequence[str]) -> list[TraceIndex]:
    return [entry for entry in _among(session, TraceRow.conversation, conversations) if entry.harness == harness]


def hidden_conversations(session: Session, harness: str, conversations: Sequence[str]) -> set[str | None]:
    query = select(TraceRow.conversation, TraceRow.harness, TraceRow.hidden).distinct()
    rows = rows_among(session, query, TraceRow.conversation, conversations)
    return {conversation for conversation, owner, hidden in rows if hidden and owner == harness}


def imported_entries(session: Session, harness: str) -> list[TraceIndex]:
    return _where(session, TraceRow.harness == harness, col(TraceRow.run).is_(None))


def stale_entries(session: Session, harness: str) -> list[TraceIndex]:
    return _where(session, TraceRow.harness == harness, text("stale"))  # spelt as the partial index is


def parts_of(session: Session, numbers: Sequence[int]) -> dict[int, list[bytes]]:
    """Load the stored content of traces, by their number."""
    parts = defaultdict(list)
    for trace, body in rows_among(session, select(PartRow.trace, PartRow.body), PartRow.trace, numbers):
        parts[trace].append(body)
    return parts


def part_names(session: Session, numbers: Sequence[int]) -> dict[int, set[str]]:
    """List the ids of the stored spans of traces, by their number."""
    names = defaultdict(set)
    for trace, name in rows_among(session, select(PartRow.trace, PartRow.name), PartRow.trace, numbers):
        names[trace].add(name)
    return names


def find_entries(
    session: Session,
    limit: int,
    *,
    phrases: Sequence[Phrase] = (),
    before: int | None = None,
    since: float | None = None,
    until: float | None = None,
    imported: bool = False,
    issue: str | None = None,
    **labels: object,
) -> list[TraceIndex]:
    """Find traces that are not hidden, the last stored first. A label that is None matches all."""
    query = _ENTRIES.where(*listed(since, until, imported), *([TraceRow.issue == issue] if issue else []))
    query = query.where(*(getattr(TraceRow, name) == value for name, value in labels.items() if value is not None))
    number: Any = col(TraceRow.number)
    if phrases:
        # With the sum, SQLite cannot start from `traces` and search the index again for each of its rows.
        query = query.join(SEARCH, SEARCH.c.rowid + 0 == number).where(trace_search.matches(session, phrases, labels))
        number = SEARCH.c.rowid
    if before is not None:
        query = query.where(number < before)
    if phrases and (period := _period(since, until)):
        # The index of `traces` finds the ends of the period faster than a search can test each of its matches.
        within = select(TraceRow.number).where(TraceRow.harness == labels["harness"], _SHOWN, *period).limit(1)
        ends = [session.scalar(within.order_by(order)) for order in (col(TraceRow.number), col(TraceRow.number).desc())]
        query = query.where(number.between(ends[0] or 0, ends[1] or 0))
    return [TraceIndex(*row) for row in session.exec(query.order_by(number.desc()).limit(limit))]


def entries_stored_before(session: Session, moment: float, after: int, limit: int) -> list[TraceIndex]:
    query = _ENTRIES.where(TraceRow.number > after, TraceRow.stored < moment)
    return [TraceIndex(*row) for row in session.exec(query.order_by(col(TraceRow.number)).limit(limit))]


def _period(since: float | None, until: float | None) -> list[Any]:
    return ([] if since is None else [TraceRow.time >= since]) + ([] if until is None else [TraceRow.time < until])


def _where(session: Session, *conditions: Any) -> list[TraceIndex]:
    return [TraceIndex(*row) for row in session.exec(_ENTRIES.where(*conditions))]


def _among(session: Session, column: Any, names: Iterable[Any]) -> list[TraceIndex]:
    return [TraceIndex(*row) for row in rows_among(session, _ENTRIES, column, names)]
