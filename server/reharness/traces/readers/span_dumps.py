"""Reads spans saved without OTLP's envelope: by an SDK's console exporter, by Phoenix, or as the rows of a table."""

from collections.abc import Iterator
from typing import Any

from reharness.core.text import text_of
from reharness.traces.readers.base import Format, Record
from reharness.traces.readers.conventions import OtelSpan, interpret
from reharness.traces.readers.otlp import json_attributes, parent_id, span_id
from reharness.traces.readers.values import Json, attempt, first, moment, parsed
from reharness.traces.spans import Span

_IDS = ("context.span_id", "span_id", "spanId")
_PARENTS = ("parent_id", "parent_span_id", "parentSpanId", "parentId")
_STARTS = ("start_time", "startTime", "start_time_unix_nano", "startTimeUnixNano", "start_timestamp", "timestamp")
_ENDS = ("end_time", "endTime", "end_time_unix_nano", "endTimeUnixNano", "end_timestamp")


def _recognises(value: Json) -> bool:
    if isinstance(context := value.get("context"), dict) and "span_id" in context:
        return True
    is_from_node = value.keys() >= {"traceId", "id"} and "type" not in value
    return (is_from_node or bool(value.keys() & _IDS)) and any(key.startswith("attributes") for key in value)


def _read(span: Json) -> Iterator[Record]:
    yield attempt("", _read_span, span)


def _read_span(span: Json) -> Span:
    ids = span | span["context"] if isinstance(span.get("context"), dict) else span
    above = first(span, "parent", "parentSpanContext")
    parent = first(above, "span_id", "spanId") if isinstance(above, dict) else first(span, *_PARENTS)
    columns = {key.removeprefix("attributes."): value for key, value in span.items() if key.startswith("attributes.")}
    attributes = _flat(_attributes(span) | columns)
    if span.get("span_kind") and "openinference.span.kind" not in attributes and "context" in "".join(span):
        attributes["openinference.span.kind"] = span["span_kind"]  # Phoenix moves it out
    status = span["status"] if isinstance(span.get("status"), dict) else {"code": span.get("status")}
    code = str(first(status | span, "status_code", "code")).upper()
    message = first(status | span, "status_message", "description", "message")
    start = moment(first(span, *_STARTS))
    microseconds = span["duration"] if isinstance(span.get("duration"), int | float) else 0
    return interpret(
        OtelSpan(
            trace=span_id(first(ids, "context.trace_id", "trace_id", "traceId"), "trace id"),
            id=span_id(first(ids, *_IDS, "id"), "span id"),
            parent=parent_id(parent),
            name=text_of(first(span, "name", "span_name")),
            start=start,
            end=moment(first(span, *_ENDS) or start + microseconds / 1e6),
            attributes=attributes,
            events=[(event.get("name", ""), _attributes(event)) for event in parsed(span.get("events")) or []],
            error=text_of(message) if code == "2" or code.endswith("ERROR") else None,
            dropped=bool(first(span, "dropped_attributes", "dropped_attributes_count", "droppedAttributesCount")),
        )
    )


def _attributes(holder: Json) -> Json:
    attributes = parsed(holder.get("attributes")) or {}
    return json_attributes(attributes) if isinstance(attributes, list) else attributes


def _flat(nested: Json, prefix: str = "") -> Json:
    """Spell nested attributes with dots again. An object also stays whole, since it may be one attribute's value."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if value is not None:
            flat[f"{prefix}{key}"] = value
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = dict(enumerate(value))
        if isinstance(value, dict) and prefix.count(".") < 8:
            flat |= _flat(value, f"{prefix}{key}.")
    return flat


FORMAT = Format("plain spans", _recognises, _read)
