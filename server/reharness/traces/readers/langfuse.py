"""Reads Langfuse's traces, observations and scores. Its API spells keys in camel case, its exports in snake case."""

from collections.abc import Iterator
from typing import Any

from reharness.core.text import text_of
from reharness.core.trace import Step
from reharness.traces.readers import conventions
from reharness.traces.readers.base import Format, Record, Unused
from reharness.traces.readers.envelopes import answer_of, asked_of
from reharness.traces.readers.steps import completed, model_call, work_step
from reharness.traces.readers.transcripts import messages_of
from reharness.traces.readers.usage import tokens_in
from reharness.traces.readers.values import Json, amount, attempt, first, identifier, moment, parsed
from reharness.traces.revisions import named_revision
from reharness.traces.spans import Rating, Span


def _recognises(value: Json) -> bool:
    is_trace = "observations" in value or value.keys() >= {"id", "timestamp", "input"}
    return (is_trace and messages_of(value) is None) or _is_observation(value) or _is_score(value)


def _read(value: Json) -> Iterator[Record]:
    if _is_score(value):
        yield read_score(value) or Unused("scores of a session or an experiment")
    elif _is_observation(value):
        yield read_observation(value)
    else:
        trace = value.get("trace") or value
        if "id" in trace:
            yield attempt("its trace", _read_trace, trace)
        for number, observation in enumerate(value.get("observations") or [], 1):
            if not isinstance(observation, str):  # a list of traces gives only the observations' ids
                yield attempt(f"observation {number}", read_observation, observation)
        for number, score in enumerate(trace.get("scores") or value.get("scores") or [], 1):
            if not isinstance(score, str):
                yield from filter(None, [attempt(f"score {number}", read_score, score)])


def _read_trace(trace: Json) -> Span:
    """Read what the application said of the whole trace. It has no time, which puts it before the observations."""
    return Span(
        trace=identifier(trace.get("id"), "`id`"),
        id="trace",
        asked=asked_of(trace.get("input")),
        output=answer_of(trace.get("output")),
        conversation=text_of(first(trace, "sessionId", "session_id")) or None,
        revision=named_revision(parsed(trace.get("metadata"))),
    )


def read_observation(record: Json) -> Span:
    """Read an observation. One that came over OpenTelemetry keeps its attributes, which may say more, as metadata."""
    fields = {key.replace("_", "").lower(): value for key, value in record.items()}
    metadata = parsed(fields.get("metadata"))
    attributes, kind = _attributes(metadata), record["type"].lower()
    name, input, output = first(fields, "model", "providedmodelname"), fields.get("input"), fields.get("output")
    name = name or fields.get("name")
    if kind == "generation":
        kind = "embedding" if "embed" in text_of(name).lower() else "llm"
    elif kind == "span":
        kind = conventions.named_kind(attributes) or kind
    if kind == "llm":
        step: Step | None = model_call(name, input, output, settings=fields.get("modelparameters"))
    else:
        step = work_step(kind, name, input, output)
    if step and attributes:
        _fill_gaps(step, attempt("", conventions.step_of, kind, name, attributes, []))
    if step:
        counted = tokens_in(fields.get("usagedetails") or fields.get("usage"))
        step.input_tokens, step.output_tokens = counted if any(counted) else (step.input_tokens, step.output_tokens)
        # Langfuse gives 0 for a model whose price it does not know.
        step.cost = amount(first(fields, "totalcost", "calculatedtotalcost")) or None
    start = moment(fields.get("starttime"))
    span = Span(
        trace=identifier(fields.get("traceid"), "`traceId`"),
        id=identifier(fields.get("id"), "`id`"),
        parent=fields.get("parentobservationid") or None,
        start=start,
        end=moment(fields.get("endtime")) or start,
        step=step,
        error=text_of(fields.get("statusmessage") or "failed") if fields.get("level") == "ERROR" else None,
        conversation=text_of(fields.get("sessionid")) or None,
        revision=named_revision(metadata) or named_revision(attributes),
    )
    other_input, other_output = conventions.input_and_output(attributes)
    kind = "internal" if fields.get("level") == "DEBUG" else kind  # as LangGraph's own channels are marked
    return completed(span, kind, fields.get("name"), input or other_input, other_output if output is None else output)


def _attributes(metadata: Any) -> Json:
    if not isinstance(metadata, dict):
        return {}
    flat = {key.removeprefix("attributes."): value for key, value in metadata.items() if key.startswith("attributes.")}
    return flat | (nested if isinstance(nested := parsed(metadata.get("attributes")), dict) else {})


def _fill_gaps(step: Step, other: object) -> None:
    """Take from the attributes what Langfuse's own fields lack. Metadata may be cut short, so those come first."""
    if not isinstance(other, Step):
        return
    more_roles = len({message.role for message in other.messages}) - len({message.role for message in step.messages})
    if more_roles > 0 or (more_roles == 0 and step.partial and other.messages and not other.partial):
        step.messages, step.partial = other.messages, other.partial
    if step.kind != "llm" and not step.output and other.output:
        step.partial = other.partial
    for name in ("input", "output", "tools", "tool_calls"):
        if not getattr(step, name) and getattr(other, name):
            setattr(step, name, getattr(other, name))
    step.name = other.name if step.kind == "tool" else step.name  # the span's name may have a prefix
    step.truncated = step.truncated or other.truncated


def _is_observation(record: Json) -> bool:
    return "type" in record and bool(record.keys() & {"traceId", "trace_id"})


def _is_score(record: Json) -> bool:
    return record.keys() >= {"name", "value"} and bool(record.keys() & {"dataType", "data_type"})


def read_score(score: Json) -> Span | None:
    """Read a score from an export or the API. Return None for one of a session or an experiment."""
    subject = score.get("subject") or {}
    trace = subject.get("id") if subject.get("kind") == "trace" else first(subject | score, "traceId", "trace_id")
    if trace is None:
        return None
    is_label = first(score, "dataType", "data_type") == "CATEGORICAL"
    value = first(score, *(("stringValue", "string_value") if is_label else ()), "value", "stringValue", "string_value")
    return Span(
        trace=identifier(trace, "`traceId`"),
        id=f"score:{identifier(score.get('id'), '`id`')}",
        rating=Rating(name=score["name"], value=value),
    )


FORMAT = Format("Langfuse", _recognises, _read)
