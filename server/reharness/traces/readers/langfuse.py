"""Langfuse's traces and observations. Its API spells keys in camel case, and its blob exports in snake case."""

from reharness.core.text import text_of
from reharness.traces.readers.messages import answer_of, asked_of, model_call, work_step
from reharness.traces.readers.values import Json, amount, count, first, identifier, moment, parsed
from reharness.traces.revisions import named_revision
from reharness.traces.spans import Rating, Span


def read_trace(trace: Json) -> Span:
    """What the application said of the whole trace. It has no time, which puts it before the observations."""
    return Span(
        trace=identifier(trace.get("id"), "`id`"),
        id="trace",
        asked=asked_of(trace.get("input")),
        output=answer_of(trace.get("output")),
        conversation=text_of(first(trace, "sessionId", "session_id")) or None,
        revision=named_revision(parsed(trace.get("metadata"))),
    )


def read_observation(record: Json) -> Span:
    fields = {key.replace("_", "").lower(): value for key, value in record.items()}
    kind, input, output = record["type"].lower(), fields.get("input"), fields.get("output")
    name = first(fields, "model", "providedmodelname", "name")
    start = moment(fields.get("starttime"))
    end = moment(fields.get("endtime")) or start
    error = text_of(fields.get("statusmessage") or "failed") if fields.get("level") == "ERROR" else None
    step = work_step(kind, text_of(name).removeprefix("running tool: "), input, output)
    if kind == "generation":
        step = model_call(name, input, output, settings=fields.get("modelparameters"))
    if step:
        step.error, step.seconds = error, max(0, end - start)
        step.input_tokens, step.output_tokens = _tokens(parsed(fields.get("usagedetails") or fields.get("usage")) or {})
        # Langfuse gives 0 for a model whose price it does not know.
        step.cost = amount(first(fields, "totalcost", "calculatedtotalcost")) or None
    return Span(
        trace=identifier(fields.get("traceid"), "`traceId`"),
        id=identifier(fields.get("id"), "`id`"),
        parent=fields.get("parentobservationid") or None,
        start=start,
        end=end,
        step=step,
        asked=[] if step else asked_of(input),
        output=None if step else answer_of(output),
        error=error,
        conversation=text_of(fields.get("sessionid")) or None,
        revision=named_revision(parsed(fields.get("metadata"))),
    )


def is_score(record: Json) -> bool:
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


def _tokens(usage: Json) -> tuple[int, int]:
    """Cached and reasoning tokens are counted apart by some SDKs, and inside `input` and `output` by others."""
    given, written = count(usage.get("input")), count(usage.get("output"))
    if given + written == count(usage.get("total")):
        return given, written
    more = {key: count(value) for key, value in usage.items() if key not in ("input", "output", "total", "unit")}
    given += sum(tokens for key, tokens in more.items() if "input" in key or key.startswith(("prompt", "cache")))
    written += sum(tokens for key, tokens in more.items() if key.startswith(("output", "completion")))
    return given, written
