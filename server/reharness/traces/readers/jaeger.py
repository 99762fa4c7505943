"""Reads Jaeger's JSON, from its query API or its page's download."""

from collections.abc import Iterator
from typing import Any

from reharness.traces.readers.base import Format, Record
from reharness.traces.readers.conventions import OtelSpan, interpret
from reharness.traces.readers.otlp import parent_id, span_id
from reharness.traces.readers.values import Json, attempt, checked_time
from reharness.traces.spans import Span


def _read(trace: Json) -> Iterator[Record]:
    for number, span in enumerate(trace.get("spans", [trace]), 1):
        yield attempt(f"span {number}", _read_span, span)


def _read_span(span: Json) -> Span:
    tags, logs = _tags(span.get("tags")), [_tags(log.get("fields")) for log in span.get("logs") or []]
    parents = [each["spanID"] for each in span.get("references") or [] if each.get("refType") == "CHILD_OF"]
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    return interpret(
        OtelSpan(
            trace=span_id(span["traceID"].zfill(32), "trace id"),
            id=span_id(span["spanID"], "span id"),
            parent=parent_id(parents[0] if parents else span.get("parentSpanID")),
            name=span.get("operationName", ""),
            start=checked_time(span["startTime"] / 1e6),
            end=checked_time((span["startTime"] + span.get("duration", 0)) / 1e6),
            attributes=tags,
            events=[(str(log.get("event", "")), log) for log in logs],
            error=tags.get("otel.status_description", "") if failed else None,
            dropped=bool(tags.get("otel.dropped_attributes_count") or tags.get("otel.dropped_events_count")),
        )
    )


def _tags(pairs: Any) -> Json:
    return {pair["key"]: pair.get("value") for pair in pairs or []}


FORMAT = Format("Jaeger", lambda value: "traceID" in value and bool(value.keys() & {"spans", "spanID"}), _read)
