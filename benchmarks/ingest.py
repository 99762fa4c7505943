"""Spans a second through `reharness serve --http`, counted until the last can be found by a search.

Every span is a model call with a 2 kB prompt. Requests are encoded beforehand by the OpenTelemetry SDK. After the
last acknowledgement the server is killed, and the store must hold every span.
"""

import argparse
import gzip
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context
from trace_load import HARNESS, Prose, open_store

from reharness.diagnosis.listing import list_traces
from reharness.web.tokens import create_token
from reharness_store.traces import imported_entries

BATCH = 512  # the SDK's default


def encoded_requests(spans: int, per_trace: int) -> list[bytes]:
    prose, exporter = Prose(), InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": HARNESS}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("load")

    def messages(role: str, text: str) -> str:
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    for number in range(spans):
        caller = NonRecordingSpan(SpanContext(1 + number // per_trace, 1, True, TraceFlags(TraceFlags.SAMPLED)))
        attributes: dict[str, str | int] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "some-model",
            "gen_ai.input.messages": messages("user", prose.text(2048)),
            "gen_ai.output.messages": messages("assistant", f"{prose.text(200)} span{number}"),
            "gen_ai.usage.input_tokens": 500,
            "gen_ai.usage.output_tokens": 50,
        }
        tracer.start_span("chat", set_span_in_context(caller), attributes=attributes).end()
    done = exporter.get_finished_spans()
    return [gzip.compress(encode_spans(done[n : n + BATCH]).SerializeToString(), 1) for n in range(0, spans, BATCH)]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(root: Path, spans: int, per_trace: int) -> str:
    app, requests = open_store(root), encoded_requests(spans, per_trace)
    token = create_token(app, "exporter", harnesses=[HARNESS], scopes=["ingest"])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    http = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(body: bytes) -> None:
        with http.open(urllib.request.Request(f"http://127.0.0.1:{port}/v1/traces", body, headers)) as response:
            assert response.read() == b"", "some spans were rejected"

    command = [str(Path(sys.executable).with_name("reharness")), "serve", "--http", "--port", str(port)]
    quiet = subprocess.DEVNULL
    server = subprocess.Popen(command, env=os.environ | {"REHARNESS_HOME": str(app.home)}, stdout=quiet, stderr=quiet)
    try:
        while True:
            try:
                post(gzip.compress(b""))
                break
            except OSError:
                assert server.poll() is None, "the server did not start"
                time.sleep(0.1)
        start, cpu = time.perf_counter(), cpu_seconds(server.pid)
        with ThreadPoolExecutor(2) as exporters:
            list(exporters.map(post, requests))
        cpu = cpu_seconds(server.pid) - cpu
    finally:
        server.kill()
        server.wait()
    assert list_traces(app, HARNESS, query=f"span{spans - 1}").traces
    seconds = time.perf_counter() - start
    with app.store.read() as session:
        kept = sum(entry.calls for entry in imported_entries(session, HARNESS))
    return f"| {per_trace} | {spans / seconds:,.0f} | {1000 * cpu / spans:.2f} | {kept:,} of {spans:,} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=20_000)
    spans = parser.parse_args().spans
    print("| Spans a trace | Spans a second | Server CPU a span, ms | Stored after kill -9 |\n|---|---|---|---|")
    for per_trace in (1, 5):
        with tempfile.TemporaryDirectory() as root:
            print(measure(Path(root), spans, per_trace), flush=True)


if __name__ == "__main__":
    main()
