"""Stores traces that come from outside. What is already stored is ignored, so any import can be repeated."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue
from sqlmodel import Session

from reharness.app import App
from reharness.core.case import identity_of, identity_of_actions
from reharness.core.hashing import digest
from reharness.core.text import storable
from reharness.core.trace import Trace
from reharness.traces.masking import mask
from reharness.traces.packing import pack
from reharness.traces.ratings import PassRule, score_of
from reharness.traces.recording import decode_spans, encode, summarise
from reharness.traces.revisions import tie_to_revisions
from reharness.traces.spans import Span, assemble
from reharness_store import traces as store
from reharness_store.traces import TraceIndex

MAX_SPANS = 20_000  # in one trace
SMALL_TRACE = 16  # spans
LONG_TRACE = 1000


@dataclass(frozen=True)
class Transcript:
    """A trace that arrives whole."""

    hash: str  # one that is stored under the same is replaced
    trace: Trace
    conversation: str | None = None
    revision: str | None = None
    time: float = 0  # when it began, if that is known


@dataclass
class Stored:
    """What an import has done so far."""

    traces: set[str] = field(default_factory=set)  # new or grown
    records: int = 0
    repeats: int = 0
    problems: list[str] = field(default_factory=list)
    ratings: Counter[str] = field(default_factory=Counter)  # by name, whether they were used or not
    unused: Counter[str] = field(default_factory=Counter)  # parts of the files, by what they are
    gaps: dict[str, str | None] = field(default_factory=dict)  # by trace: what its exporter left out


def store_records(
    app: App, harness: str, records: Iterable[Span | Transcript], stored: Stored, rules: Sequence[PassRule] = ()
) -> None:
    """Store spans and transcripts in one transaction, and add the outcome to `stored`. `rules` score the ratings."""
    arrivals: dict[str, dict[str, Span | Transcript]] = defaultdict(dict)
    with app.store.read() as session:
        salt = store.salt_of(session)
    for record in _scored(records, rules, stored):
        source, name = (record.trace, record.id) if isinstance(record, Span) else (salt + record.hash, "")
        stored.repeats += name in arrivals[source]
        arrivals[source].setdefault(storable(name), record)
    by_id = {trace_id_of(harness, source): parts for source, parts in arrivals.items()}

    with app.store.write() as session:
        entries = store.entries_by_id(session, list(by_id))
        for trace_id, entry in entries.items():
            for name, record in by_id[trace_id].items():
                # A score or its rule may have changed, and an earlier version read less of a transcript.
                if isinstance(record, Transcript) or record.rating:
                    store.delete_part_unless(session, entry.number, name, _body(record))
        known = store.part_names(session, [entry.number for entry in entries.values()])
        now, parts, due, deferred = time.time(), [], [], []
        for number, (trace_id, arrived) in enumerate(by_id.items(), store.next_number(session)):
            entry = entries.get(trace_id) or TraceIndex(number, trace_id, harness, now, now)
            had = known.get(entry.number, set())
            new = {name: record for name, record in arrived.items() if name not in had}
            stored.repeats += len(arrived) - len(new)
            total = len(had) + len(new)
            if total > MAX_SPANS:
                stored.problems += [f"span {name[:40]}: its trace has over {MAX_SPANS:,} spans" for name in new]
            elif new:
                stored.traces.add(trace_id)
                stored.records += len(new)
                parts += [(entry.number, name, _body(record)) for name, record in new.items()]
                # Reading a long trace again for each late span would be quadratic, so most wait for a reader.
                ended = any(isinstance(record, Span) and record.parent is None for record in new.values())
                if total <= (LONG_TRACE if ended else SMALL_TRACE) or total >= 2 * entry.spans:
                    due.append((entry, list(new.values())))
                else:
                    deferred.append(entry.number)
        stored.gaps |= _describe(session, harness, due)
        store.save_parts(session, parts)
        store.set_flags(session, deferred, stale=True)


def _body(record: Span | Transcript) -> bytes:
    return encode(record if isinstance(record, Span) else pack(record.trace))


def _scored(
    records: Iterable[Span | Transcript], rules: Sequence[PassRule], stored: Stored
) -> Iterator[Span | Transcript]:
    """Give each rating its score, and leave out those that have no rule."""
    for record in records:
        if isinstance(record, Span) and record.rating:
            stored.ratings[record.rating.name] += 1
            try:
                record.score = score_of(record.rating, rules)
            except ValueError as error:
                stored.problems.append(str(error))
            if record.score is None:
                continue
        yield record


def trace_id_of(harness: str, source_id: str) -> str:
    """Derive our id of a trace from its source's."""
    return f"tr_{digest([harness, source_id])[:20]}"


def catch_up(app: App, harness: str, stored: Stored | None = None) -> None:
    """Bring the rows and the index up to date with the spans that are stored."""
    with app.store.read() as session:
        if not store.stale_entries(session, harness):
            return
    with app.store.write() as session:
        for entry in store.stale_entries(session, harness):
            gaps = _describe(session, harness, [(entry, [])])
            if stored and entry.id in stored.traces:
                stored.gaps |= gaps


def asked_in(trace: Trace) -> list[JsonValue]:
    """List the input, then each later turn of the customer."""
    return [trace.input, *(step.output for step in trace.steps if step.kind == "user")]


def _describe(
    session: Session, harness: str, due: Sequence[tuple[TraceIndex, Sequence[Span | Transcript]]]
) -> dict[str, str | None]:
    """Write each trace's row and index entry, from its stored spans and its new records. Return each one's gap."""
    gaps = {}
    earlier = store.parts_of(session, [entry.number for entry, _ in due if entry.spans])
    rewritten = [entry.number for entry, _ in due if entry.identities]
    rows, named, salt = [], [], store.salt_of(session)
    for entry, records in due:
        spans = decode_spans(earlier.get(entry.number, [])) + [r for r in records if isinstance(r, Span)]
        if spans:
            trace, source = assemble(spans), storable(mask(spans[0].trace))
            conversation = min(filter(None, (span.conversation for span in spans)), default=None)
            entry.time = min((span.start for span in spans if span.start), default=entry.time)
            end = max(span.end for span in spans)
            entry.seconds = end - entry.time if end > entry.time else None
            named.append((entry, min(filter(None, (span.revision for span in spans)), default=None)))
        else:
            (whole,) = (record for record in records if isinstance(record, Transcript))
            trace, source, conversation = whole.trace, "", whole.conversation
            entry.time = whole.time or entry.time
            named.append((entry, whole.revision))
        gaps[entry.id] = _gap_in(trace)
        costs = [step.cost for step in trace.steps if step.kind == "llm" and (step.cost or not step.error)]
        entry.cost = sum(filter(None, costs)) if costs and None not in costs else None
        entry.spans, entry.stale = len(spans), False
        entry.conversation = entry.conversation or _conversation_name(conversation, salt)
        entry.identities = " ".join(sorted({*entry.identities.split(), *_identities(trace)}))
        rows.append((entry, f"{summarise(entry, trace, pack(trace))}\n{source}"))
    tie_to_revisions(session, harness, named)
    closed = store.hidden_conversations(session, harness, [e.conversation for e, _ in rows if e.conversation])
    store.delete_entries(session, rewritten)
    store.delete_verdicts(session, rewritten)  # the judge did not see what has just arrived
    for entry, _ in rows:
        if entry.hidden or entry.conversation in closed:
            entry.hidden, entry.input, entry.output = True, "", ""
    store.save_entries(session, rows)
    return gaps


def _gap_in(trace: Trace) -> str | None:
    """Say what the exporter left out of a trace, in words that follow "3 traces"."""
    calls = [step for step in trace.steps if step.kind == "llm"]
    if not calls:
        is_empty = trace.input is None and trace.output is None
        return "have no model call, input or output, and so are not listed" if is_empty else "have no model call"
    if not all(call.messages for call in calls):
        return "have a call whose messages were not recorded"
    return "have a step that was recorded only in part" if any(step.partial for step in trace.steps) else None


def _conversation_name(name: str | None, salt: str) -> str | None:
    """Hash a name that should not be shown. Sessions are often named after an email address or a phone number."""
    if name and (len(name) > 64 or not name.isprintable() or mask(name) != name):
        return f"c_{digest([salt, name])[:20]}"
    return name


def _identities(trace: Trace) -> set[str]:
    """Identify every case that this trace could give away: by the exchange, what a user said, or its actions."""
    asked = asked_in(trace)
    said = {message.content for step in trace.steps for message in step.messages if message.role == "user"}
    inner = list(trace.input.values()) if isinstance(trace.input, dict) else []
    alone = [*asked, *inner, *said.difference(turn for turn in asked if isinstance(turn, str))]
    actions = {identity_of_actions(trace.expected_effects)} - {""}
    return (
        actions
        | {identity_of(part, []) for part in alone}
        | ({identity_of(asked[0], asked[1:])} if asked[1:] else set())
    )
