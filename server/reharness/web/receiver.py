"""POST /v1/traces: OTLP over HTTP. A 200 means that the spans are on disk and can be found."""

import zlib
from collections import defaultdict

import orjson
from anyio import to_thread
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from reharness.app import App
from reharness.traces.ingest import Stored, store_records
from reharness.traces.readers import otlp
from reharness.traces.readers.values import MALFORMED, Json, Problem, reason_for
from reharness.traces.spans import Span
from reharness_store.database import StoreError
from reharness_store.harnesses import harness_names

HARNESS_HEADER = "X-Reharness-Harness"
MAX_BODY_BYTES = 64 << 20  # as sent, and again once decompressed
TOO_LARGE = "The request is over the limit of 64 MiB. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."
PROTOBUF, JSON = "application/x-protobuf", "application/json"


class _Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def receive_traces(app: App, request: Request) -> Response:
    media = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    try:
        if "ingest" not in app.caller.scopes:
            raise _Refused(403, "This token lacks the scope `ingest`. Ask the operator for one that has it.")
        if media not in (PROTOBUF, JSON) or encoding not in ("identity", "gzip", "deflate"):
            raise _Refused(415, f"Send {PROTOBUF} or {JSON}, plain or with gzip.")
        body = await _body(request)
        problems = await to_thread.run_sync(_store, app, body, media, encoding, request.headers.get(HARNESS_HEADER))
    except _Refused as refusal:
        return PlainTextResponse(str(refusal), refusal.status)
    except StoreError:
        return PlainTextResponse("The store cannot be written. Send these again.", 503, {"Retry-After": "5"})
    return _acknowledge(media, problems)


async def _body(request: Request) -> bytes:
    declared = request.headers.get("Content-Length", "")
    if declared.isdecimal() and int(declared) > MAX_BODY_BYTES:
        raise _Refused(413, TOO_LARGE)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise _Refused(413, TOO_LARGE)
    return bytes(body)


def _store(app: App, body: bytes, media: str, encoding: str, named: str | None) -> list[str]:
    """Store a request's spans, and return one line for each that was not stored."""
    try:
        body = body if encoding == "identity" else _decompress(body)
        records = list(otlp.read_protobuf(body) if media == PROTOBUF else otlp.read_json(_document(body)))
    except (*MALFORMED, zlib.error) as error:
        reason = "its compression is damaged" if isinstance(error, zlib.error) else reason_for(error)
        raise _Refused(400, f"The body is not OTLP: {reason}.") from None
    with app.store.read() as session:
        allowed = [name for name in harness_names(session) if app.caller.sees(name)]
    only = allowed[0] if app.caller.harnesses is not None and len(allowed) == 1 else None
    unknown = f"no harness of this token is named by the header {HARNESS_HEADER} or by `service.name`"

    stored, by_harness = Stored(), defaultdict[str, list[Span]](list)
    for service, record in records:
        harness = named or (service if service in allowed else only)
        if harness not in allowed:
            stored.problems.append(unknown)
        elif isinstance(record, Problem):
            stored.problems.append(str(record))
        else:
            by_harness[harness].append(record)
    if records and stored.problems.count(unknown) == len(records):
        raise _Refused(404, f"Nothing was stored: {unknown}.")
    for harness, spans in by_harness.items():
        store_records(app, harness, spans, stored)
    return stored.problems


def _document(body: bytes) -> Json:
    document: Json = orjson.loads(body)
    if document != {} and not document.keys() & otlp.ROOTS:
        raise KeyError(otlp.ROOTS[0])
    return document


def _decompress(body: bytes) -> bytes:
    stream = zlib.decompressobj(wbits=47)  # gzip or zlib, by its header
    data = stream.decompress(body, MAX_BODY_BYTES + 1)
    if len(data) > MAX_BODY_BYTES:
        raise _Refused(413, TOO_LARGE)
    if not stream.eof or stream.unused_data:
        raise zlib.error
    return data


def _acknowledge(media: str, problems: list[str]) -> Response:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    message = "; ".join(list(dict.fromkeys(problems))[:10])
    if media == JSON:
        partial = {"partialSuccess": {"rejectedSpans": str(len(problems)), "errorMessage": message}}
        return JSONResponse(partial if problems else {})
    response = ExportTraceServiceResponse()
    if problems:
        response.partial_success.rejected_spans, response.partial_success.error_message = len(problems), message
    return Response(response.SerializeToString(), media_type=PROTOBUF)
