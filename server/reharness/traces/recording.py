"""Writing traces to the store and reading them back. Nothing here asks who may see them."""

import json
import time
from collections.abc import Sequence

from pydantic import BaseModel
from sqlmodel import Session

from reharness.app import App
from reharness.core.text import clip, message_text, results_of, storable, text_of, unescape
from reharness.core.trace import Trace, Verdict
from reharness.errors import ReharnessError
from reharness.traces.actions import departures
from reharness.traces.causes import has_failed, root_cause
from reharness.traces.evidence import Flow
from reharness.traces.masking import mask
from reharness.traces.packing import Packed, pack, unpack
from reharness.traces.spans import Span, assemble
from reharness.traces.symptoms import symptoms
from reharness_store.results import Result
from reharness_store.traces import (
    TraceIndex,
    entries_by_id,
    next_number,
    parts_of,
    save_entries,
    save_parts,
    verdicts_of,
)

PREVIEW = 120
MAX_SIGNS = 20


def save_run_traces(session: Session, harness: str, run: str, items: Sequence[tuple[Result, Trace]]) -> None:
    """Store the traces of some cases. Only those of feedback cases are indexed and diagnosed."""
    now = time.time()
    entries, parts = [], []
    for number, (result, trace) in enumerate(items, next_number(session)):
        packed = pack(trace)
        entry = TraceIndex(
            number, result.trace, harness, now, now, run, result.revision, hidden=result.split != "feedback"
        )
        entries.append((entry, "" if entry.hidden else summarise(entry, trace, packed)))
        parts.append((number, "", encode(packed)))
    save_entries(session, entries)
    save_parts(session, parts)


def load_trace(app: App, trace_id: str) -> Trace:
    """Load a trace unmasked, hidden or not: for the server's own use and the approver's side."""
    with app.store.read() as session:
        if entry := entries_by_id(session, [trace_id]).get(trace_id):
            return load_traces(session, [entry])[0]
    raise ReharnessError(f"There is no trace {trace_id}. It may have been pruned.")


def load_traces(session: Session, entries: Sequence[TraceIndex]) -> list[Trace]:
    """Load and assemble traces, each with its judge's verdict if it has one."""
    parts = parts_of(session, [entry.number for entry in entries])
    if len(parts) < len(entries):
        raise ReharnessError("A trace was pruned while it was being read. Try again.")
    traces = [assemble(decode_spans(parts[e.number])) if e.spans else _decode(parts[e.number][0]) for e in entries]
    verdicts = verdicts_of(session, [entry.number for entry in entries if entry.run is None])
    for entry, trace in zip(entries, traces, strict=True):
        if entry.number in verdicts:
            trace.verdict = Verdict.model_validate(verdicts[entry.number])
            trace.score = float(trace.verdict.passed)
    return traces


def decode_spans(bodies: list[bytes]) -> list[Span]:
    return [Span.model_validate(json.loads(body)) for body in bodies]


def summarise(entry: TraceIndex, trace: Trace, packed: Packed) -> str:
    """Fill in what lists show of a trace, and return the masked text that searches find it by."""
    question, answer = text_of(trace.input), trace.error or text_of(trace.output)
    texts = [question, answer, text_of(trace.output), text_of(trace.expected)]
    for step in packed.trace.steps:
        texts += map(message_text, step.messages)
        texts += [step.name, step.error or "", "" if step.kind == "llm" else text_of(step.input), *results_of(step)]
    # Each text is masked alone, as get_trace shows it, so a search finds nothing that a reader would not.
    masked = {text: text and mask(text) for text in dict.fromkeys(texts)}

    entry.input, entry.output = storable(clip(masked[question], PREVIEW)), storable(clip(masked[answer], PREVIEW))
    classify(entry, trace)
    entry.calls = sum(step.kind == "llm" for step in trace.steps)
    entry.tokens = sum(step.input_tokens + step.output_tokens for step in trace.steps)
    return storable(unescape("\n".join(masked.values())))


def classify(entry: TraceIndex, trace: Trace) -> None:
    """Fill in a trace's outcome: the issue that it counts under if it failed, and every issue that it shows."""
    flow = Flow(trace)
    departed, seen = departures(flow), symptoms(flow)
    entry.score, entry.failed = trace.score, has_failed(trace)
    found = root_cause(flow, departed, seen) if entry.failed else None
    entry.cause, entry.issue = (found.cause, found.issue) if found else (None, None)
    entry.signs = "\n".join(sorted({finding.issue for finding in (*departed, *seen)})[:MAX_SIGNS])


def encode(model: BaseModel) -> bytes:
    try:
        return model.__pydantic_serializer__.to_json(model, exclude_defaults=True)
    except ValueError:  # an agent's text may hold half of a surrogate pair
        return json.dumps(model.model_dump(exclude_defaults=True), ensure_ascii=False).encode(errors="replace")


def _decode(body: bytes) -> Trace:
    return unpack(Packed.model_validate(json.loads(body)))
