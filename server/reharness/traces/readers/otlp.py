"""Reads OTLP's envelope, as JSON and as protobuf. Each span comes with its resource's `service.name`."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from reharness.traces.readers.base import Format
from reharness.traces.readers.conventions import OtelSpan, interpret
from reharness.traces.readers.values import Json, Problem, attempt, checked_time, first
from reharness.traces.revisions import named_revision
from reharness.traces.spans import Span

ROOTS = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_DROPPED = ("droppedAttributesCount", "dropped_attributes_count", "droppedEventsCount", "dropped_events_count")
_HEX = re.compile(r"[0-9a-fA-F]+")
STATUS_ERROR = 2


def read_json(document: Json) -> Iterator[tuple[Any, Span | Problem]]:
    number = 0
    for resource in first(document, *ROOTS) or []:
        source = json_attributes((resource.get("resource") or {}).get("attributes"))
        for scope in first(resource, *_SCOPES) or []:
            for span in scope.get("spans") or []:
                number += 1
                yield _from_source(source, attempt(f"span {number}", _json_span, span))


def read_protobuf(body: bytes) -> Iterator[tuple[Any, Span | Problem]]:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise ValueError("it is not an ExportTraceServiceRequest") from None
    number = 0
    for resource in request.resource_spans:
        source = _protobuf_attributes(resource.resource.attributes)
        for scope in resource.scope_spans:
            for span in scope.spans:
                number += 1
                yield _from_source(source, attempt(f"span {number}", _protobuf_span, span))


def _from_source(resource: Json, span: Span | Problem) -> tuple[Any, Span | Problem]:
    if isinstance(span, Span) and not span.revision:
        span.revision = named_revision(resource)
    return resource.get("service.name"), span


def _json_span(span: Json) -> Span:
    status, parent = span.get("status") or {}, first(span, "parentSpanId", "parent_span_id")
    failed = status.get("code") in (STATUS_ERROR, "STATUS_CODE_ERROR")
    return interpret(
        OtelSpan(
            trace=span_id(first(span, "traceId", "trace_id"), "trace id"),
            id=span_id(first(span, "spanId", "span_id"), "span id"),
            parent=parent_id(parent),
            name=span.get("name", ""),
            start=checked_time(int(first(span, "startTimeUnixNano", "start_time_unix_nano") or 0) / 1e9),
            end=checked_time(int(first(span, "endTimeUnixNano", "end_time_unix_nano") or 0) / 1e9),
            attributes=json_attributes(span.get("attributes")),
            events=[(e.get("name", ""), json_attributes(e.get("attributes"))) for e in span.get("events") or []],
            error=status.get("message") or "" if failed else None,
            dropped=any(int(span.get(key) or 0) for key in _DROPPED),
        )
    )


def _protobuf_span(span: Any) -> Span:
    return interpret(
        OtelSpan(
            trace=_hex(span.trace_id, "trace id"),
            id=_hex(span.span_id, "span id"),
            parent=_parent(span.parent_span_id),
            name=span.name,
            start=span.start_time_unix_nano / 1e9,
            end=span.end_time_unix_nano / 1e9,
            attributes=_protobuf_attributes(span.attributes),
            events=[(event.name, _protobuf_attributes(event.attributes)) for event in span.events],
            error=span.status.message if span.status.code == STATUS_ERROR else None,
            dropped=bool(span.dropped_attributes_count or span.dropped_events_count),
        )
    )


def span_id(written: Any, what: str) -> str:
    """Spell the id of a span or a trace in hex, as every exporter of the same span then does."""
    return _hex(_json_id(written), what)


def parent_id(written: Any) -> str | None:
    return _parent(_json_id(written))


def _json_id(written: Any) -> bytes:
    """Decode hex, as the standard has it, a number, or protobuf's base64, which always ends in `=` for an id."""
    text = f"{written:x}" if isinstance(written, int) else (written or "").removeprefix("0x").replace("-", "")
    if _HEX.fullmatch(text):
        return bytes.fromhex(text.zfill(32 if len(text) > 16 else 16))
    return base64.b64decode(text, validate=True) if text.endswith("=") else b""


def _hex(identifier: bytes, what: str) -> str:
    if not any(identifier) or len(identifier) > 16:
        raise ValueError(f"it has no valid {what}")
    return identifier.hex()


def _parent(identifier: bytes) -> str | None:
    return _hex(identifier, "parent id") if any(identifier) else None


def json_attributes(pairs: Any) -> Json:
    return {pair["key"]: _json_value(pair.get("value")) for pair in pairs or []}


def _json_value(value: Any) -> Any:
    for kind, content in (value or {}).items():
        if kind.startswith("array"):
            return [_json_value(item) for item in content.get("values") or []]
        if kind.startswith("kvlist"):
            return json_attributes(content.get("values"))
        if content is not None:
            return int(content) if kind.startswith("int") else content
    return None


def _protobuf_attributes(pairs: Any) -> Json:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs}


def _protobuf_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_protobuf_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _protobuf_attributes(value.kvlist_value.values)
    return None if kind in (None, "bytes_value") else getattr(value, kind)


FORMAT = Format("OTLP JSON", lambda value: bool(value.keys() & ROOTS), lambda value: (s for _, s in read_json(value)))
