import gzip
import json

import httpx2
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from sqlalchemy import text
from starlette.applications import Starlette
from starlette.routing import Route

from reharness.diagnosis.listing import list_traces
from reharness.diagnosis.reading import get_trace
from reharness.web.receiver import MAX_BODY_BYTES, receive_traces
from reharness_policies.access import Caller
from tests.support.http import serving
from tests.support.traces import ECHO, chat, exchange, otlp, span

pytestmark = pytest.mark.usefixtures("harness")
JSON = {"Content-Type": "application/json"}


def receiver(app, **caller):
    async def endpoint(request):
        return await receive_traces(app.acting_as(Caller("exporter", **caller)), request)

    return Starlette(routes=[Route("/v1/traces", endpoint, methods=["POST"])])


async def post(app, body, headers=JSON, **caller):
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(receiver(app, **caller))) as http:
        content = json.dumps(body) if isinstance(body, dict) else body
        return await http.post("http://127.0.0.1/v1/traces", content=content, headers=headers)


@pytest.mark.parametrize("compression", list(Compression))
def test_the_real_sdk_sends_a_trace_span_by_span(app, compression):
    with serving(receiver(app)) as url:
        provider = TracerProvider(resource=Resource({"service.name": "agent"}))
        for _ in range(2):  # each span is sent twice, as after a lost acknowledgement
            provider.add_span_processor(
                SimpleSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces", compression=compression))
            )
        tracer = provider.get_tracer("test")
        asking = {
            key: value if isinstance(value, str) else json.dumps(value) for key, value in chat("Fee?", "40").items()
        }
        with tracer.start_as_current_span("agent", attributes={"input.value": "What is the fee?"}):
            documents = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "It is 40."}
            tracer.start_span("search", attributes=documents).end()
            usage = {"gen_ai.usage.input_tokens": 7, "gen_ai.response.finish_reasons": ["length"]}
            tracer.start_span("chat", attributes=asking | usage).end()
        provider.shutdown()
    (row,) = list_traces(app, "agent", query="fee").traces
    assert (row.input, row.output, row.calls, row.tokens) == ("What is the fee?", "40", 1, 7)
    steps = [(line.kind, line.gave, line.problem) for line in get_trace(app, row.trace).steps]
    assert steps == [("retrieval", "It is 40.", None), ("llm", "40", "ran out of tokens")]


async def test_a_bad_span_is_rejected_alone(app):
    body = gzip.compress(json.dumps(otlp(span(1, chat("Fee?", "40")), span(2, {}, trace=""))).encode())
    response = await post(app, body, JSON | {"Content-Encoding": "gzip"})
    assert response.json() == {
        "partialSuccess": {"rejectedSpans": "1", "errorMessage": "span 2: it has no valid trace id"}
    }
    assert len(list_traces(app, "agent").traces) == 1


async def test_which_harness_gets_the_spans(app, make_harness):
    make_harness(ECHO, name="other")
    only_other = {"harnesses": frozenset({"other"})}
    unnamed = otlp(span(1, chat("Fee?", "40")), service="shop")
    assert (await post(app, unnamed)).status_code == 404
    assert (await post(app, unnamed, JSON | {"X-Reharness-Harness": "agent"}, **only_other)).status_code == 404
    assert (await post(app, unnamed, scopes=frozenset({"read"}))).status_code == 403
    await post(app, exchange("By header", "x", 1), JSON | {"X-Reharness-Harness": "other"})
    await post(app, exchange("By token", "x", 2), **only_other)
    assert [row.input for row in list_traces(app, "other").traces] == ["By token", "By header"]
    assert list_traces(app, "agent").traces == []


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"{", JSON, 400),
        (b"[]", JSON, 400),
        (b'{"resourceLogs": []}', JSON, 400),
        (b'{"resourceSpans": 3}', JSON, 400),
        (b"\xff\xff", {"Content-Type": "application/x-protobuf"}, 400),
        (gzip.compress(b"{}", mtime=0)[:-3], JSON | {"Content-Encoding": "gzip"}, 400),
        (b"{}", {"Content-Type": "text/plain"}, 415),
        (b"{}", JSON, 200),
    ],
)
async def test_bodies(app, body, headers, status):
    assert (await post(app, body, headers)).status_code == status


async def test_the_size_is_bounded_before_and_after_decompression(app):
    async def endless():
        while True:
            yield bytes(1 << 20)

    assert (await post(app, endless())).status_code == 413
    bomb = gzip.compress(bytes(MAX_BODY_BYTES + 1), 1)
    assert (await post(app, bomb, JSON | {"Content-Encoding": "gzip"})).status_code == 413


async def test_what_could_not_be_stored_is_not_acknowledged(app):
    if not app.store.is_sqlite:
        pytest.skip("PostgreSQL reports a missing table as a fault of the program")
    with app.store.write() as session:
        session.exec(text("ALTER TABLE trace_parts RENAME TO away"))
    assert (await post(app, exchange("Fee?", "40"))).status_code == 503
    with app.store.write() as session:
        session.exec(text("ALTER TABLE away RENAME TO trace_parts"))
    assert list_traces(app, "agent").traces == []
    assert (await post(app, exchange("Fee?", "40"))).status_code == 200
    assert len(list_traces(app, "agent").traces) == 1
