"""The `list_traces` operation."""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.arguments import HarnessName
from reharness.core.paging import ROOM, fitting
from reharness.core.text import answer_in, clip
from reharness.diagnosis.selecting import select_traces
from reharness.diagnosis.visibility import UNTRUSTED, Omittable, find_entry, find_revealable, reveal
from reharness.errors import ReharnessError
from reharness.traces.findings import WORDING
from reharness.traces.ingest import catch_up
from reharness.traces.issues import group_older_traces
from reharness.traces.masking import preview
from reharness.traces.recording import PREVIEW, load_traces
from reharness_store.trace_search import Phrase, indexed_text, pattern_of, phrases_of
from reharness_store.traces import TraceIndex

Id = Annotated[str, Field(max_length=100, pattern=r"^[^\x00]*$")]


class TraceSummary(BaseModel):
    trace: str
    time: str
    run: Omittable[str] = None
    revision: Omittable[str] = None
    conversation: Omittable[str] = None
    score: float | None
    cause: str | None
    calls: int
    tokens: int | None
    input: str
    output: str
    expected: Omittable[str] = Field(default=None, description="Of a trace that failed")
    match: Omittable[str] = None


class TracePage(BaseModel):
    notice: str = UNTRUSTED
    traces: list[TraceSummary]
    next_cursor: str | None


def list_traces(
    app: App,
    harness: HarnessName,
    run: Annotated[Id | None, Field(description="Only this run's traces")] = None,
    query: Annotated[
        str | None, Field(description='Whole words that must all occur; "in quotes" for a phrase', max_length=300)
    ] = None,
    failed: Annotated[bool | None, Field(description="True: an error, or a score under 1. False: the rest")] = None,
    cause: Annotated[Id | None, Field(description="Only failures with this `cause` or `issue` of diagnose")] = None,
    revision: Annotated[Id | None, Field(description="Only this revision's traces; `live` will do")] = None,
    conversation: Annotated[Id | None, Field(description="Only this conversation's traces")] = None,
    since: Annotated[str | None, Field(description="ISO date or time, UTC by default", max_length=40)] = None,
    until: Annotated[str | None, Field(description="ISO date or time, not included", max_length=40)] = None,
    limit: Annotated[int, Field(description="The most rows to return", ge=1, le=50)] = 20,
    cursor: Annotated[Id | None, Field(description="`next_cursor` of the page before, with the same filters")] = None,
) -> TracePage:
    """Find a harness's traces, the last stored first: those of feedback runs and those imported from production.

    `query` searches inputs, prompts, replies, tool results, errors and the trace's id at its source. Reading costs
    nothing, but an imported trace that you have seen can become only a feedback case. Next, call diagnose or
    get_trace on a trace. Selection and held-out cases are never listed or searched.
    """
    selection = select_traces(app, harness, run, revision, since, until)
    if cause and cause.partition(":")[0] not in WORDING:
        raise ReharnessError(f"There is no cause {cause!r}. Choose from: {', '.join(WORDING)}.")
    phrases = phrases_of(query or "")
    if query and query.strip() and not phrases:
        raise ReharnessError("The query has no words, and punctuation is not indexed. Search for a word or a number.")
    catch_up(app, harness)
    if cause:
        group_older_traces(app, harness)
    last = find_entry(app, cursor) if cursor else None
    if cursor and (last is None or last.harness != harness):
        raise ReharnessError("That cursor is not valid. Call list_traces again without it.")

    labels = {"run": selection.run, "revision": selection.revision, "conversation": conversation or None}
    with app.store.read() as session:
        found = find_revealable(
            app,
            session,
            limit,
            phrases=phrases,
            before=last.number if last else None,
            since=selection.since,
            until=selection.until,
            harness=harness,
            failed=failed,
            cause=cause.partition(":")[0] if cause else None,
            issue=cause if cause and ":" in cause else None,
            **labels,
        )
        texts = indexed_text(session, [entry.number for entry in found]) if phrases else {}
        # Spans hold no expected answer. The rest are read one at a time, since each may be large.
        whole = (entry for entry in found if entry.failed and not entry.spans)
        expected = {e.id: preview(answer_in(load_traces(session, [e])[0].expected), PREVIEW) for e in whole}

    def summary(entry: TraceIndex) -> TraceSummary:
        return TraceSummary(
            trace=entry.id,
            time=iso_time(entry.time),
            expected=expected.get(entry.id) or None,
            match=_excerpt(texts.get(entry.number, ""), phrases),
            **{name: getattr(entry, name) for name in ("score", "cause", "calls", "input", "output")},
            tokens=known_tokens(entry),
            **{name: getattr(entry, name) for name, wanted in labels.items() if not wanted},
        )

    shown = reveal(app, found)
    rows = fitting(map(summary, shown), ROOM)
    # Looking one row ahead would tell of a match in a trace that was not recorded as seen.
    more = bool(rows) and (len(found) == limit or len(rows) < len(shown))
    return TracePage(traces=rows, next_cursor=rows[-1].trace if more else None)


def known_tokens(entry: TraceIndex) -> int | None:
    """Return a trace's tokens, or None if its calls were not counted."""
    return None if entry.calls and not entry.tokens else entry.tokens


def iso_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _excerpt(text: str, phrases: list[Phrase]) -> str | None:
    found = phrases and re.search(pattern_of(phrases[0]), text, re.IGNORECASE)
    return clip(text[max(0, found.start() - 35) : found.end() + 35], 110) if found else None
