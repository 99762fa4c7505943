import base64
import gzip
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from reharness.errors import ReharnessError
from reharness.traces.importing import import_file, pull_langfuse
from reharness.traces.ingest import Stored
from reharness.traces.listing import list_traces
from reharness.traces.reading import get_trace
from tests.support.client import run_cli
from tests.traces.builders import chat, exchange, ingest, otlp, span

pytestmark = pytest.mark.usefixtures("harness")
DOCUMENTS = [exchange("Café open?", "Yes", 1), exchange("Parking?", "No", 2)]
LINES = [json.dumps(document, ensure_ascii=False) for document in DOCUMENTS]
MESSAGES = [{"role": "user", "content": "Café open?"}, {"role": "assistant", "content": "Yes"}]


def load(app, path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    stored = Stored()
    import_file(app, "agent", path, stored)
    return stored


def inputs(app):
    return sorted(row.input for row in list_traces(app, "agent").traces)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "\n".join(LINES)),
        ("a.JSONL", "\ufeff\r\n" + "\r\n\r\n".join(LINES) + "\r\n"),
        ("a.json", json.dumps(DOCUMENTS)),
        ("a.json", "\ufeff" + json.dumps(DOCUMENTS, indent=2)),
        ("a.json", "[\n" + ",\n".join(LINES) + "\n]"),
        ("a.json", "\n".join(json.dumps(document, indent=2) for document in DOCUMENTS)),
        ("a.jsonl.gz", gzip.compress("\n".join(LINES).encode(), mtime=0)),
    ],
    ids=["lines", "windows", "array", "indented", "an item a line", "joined", "gzip"],
)
def test_a_file_as_people_save_it(app, tmp_path, name, content):
    assert load(app, tmp_path / name, content).problems == []
    assert inputs(app) == ["Café open?", "Parking?"]
    again = load(app, tmp_path / name, content)
    assert (again.records, again.repeats) == (0, 2)


@pytest.mark.parametrize(
    "content", [json.dumps(MESSAGES), json.dumps(MESSAGES, indent=1), "\n".join(map(json.dumps, MESSAGES))]
)
def test_loose_messages_are_one_transcript(app, tmp_path, content):
    load(app, tmp_path / "chat.json", content)
    assert [(row.input, row.output) for row in list_traces(app, "agent").traces] == [("Café open?", "Yes")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", json.dumps(DOCUMENTS, indent=2).encode("utf-16"), "not UTF-8"),
        ("a.json", json.dumps(DOCUMENTS, indent=2)[:200], "not valid JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json.gz", "plain", "Cannot read"),
        ("a.csv", "id,input", "JSON or JSONL"),
        ("a.json", '{"name": "package"}', "is not OTLP JSON"),
    ],
    ids=["utf-16", "cut short", "deep", "not gzip", "table", "other JSON"],
)
def test_a_file_that_cannot_be_read_says_why(app, tmp_path, name, content, cause):
    (problem,) = load(app, tmp_path / name, content).problems
    assert name in problem
    assert cause in problem


def test_the_command_names_bad_records_and_keeps_the_rest(app, tmp_path):
    mixed = otlp(span(3, chat("Pets?", "Yes")), span(4, {}, trace="not an id"))
    (tmp_path / "a.jsonl").write_text("\n".join([LINES[0][:50], LINES[1], json.dumps(mixed)]))
    done = run_cli("import", tmp_path / "a.jsonl", "--harness", "agent")
    assert done.returncode == 1
    assert "a.jsonl, line 1: " in done.stderr
    assert "a.jsonl, line 3, span 2: it has no valid trace id" in done.stderr
    assert inputs(app) == ["Parking?", "Pets?"]


@pytest.mark.parametrize("depth", [50, 150, 200, 250, 254, 256, 600])
def test_a_deep_value_is_readable_or_named(app, tmp_path, depth):
    attributes = {"openinference.span.kind": "TOOL", "output.value": "[" * depth + "]" * depth}
    stored = load(app, tmp_path / "a.json", json.dumps(otlp(span(1, attributes))))
    assert len(stored.traces) + len(stored.problems) == 1
    assert all("[[[" in get_trace(app, trace, step=1).text for trace in stored.traces)


def test_a_long_trace_that_arrives_span_by_span(app):
    for number in range(2, 42):
        ingest(app, otlp(span(number, chat(f"part{number}", "ok"), parent=1)))
    (row,) = list_traces(app, "agent", query="part2 part41").traces
    assert row.calls == 40


class Langfuse(ThreadingHTTPServer):
    """GET /api/public/v2/observations, as the API's reference describes it: newest first, by cursor."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), LangfuseHandler)
        self.rows, self.faults, self.served = [], {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def add(self, name, age, ended=True):
        start = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
        row = {
            "id": name,
            "traceId": name,
            "type": "GENERATION",
            "startTime": start,
            "endTime": start if ended else None,
        }
        self.rows.insert(0, row | {"input": json.dumps([{"role": "user", "content": name}]), "output": "ok"})


class LangfuseHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        page = int(query.get("cursor", 0))
        status = self.server.faults.pop(page, 200) if address.path == "/api/public/v2/observations" else 404
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"pk:sk").decode():
            status = 401
        since = datetime.fromisoformat(query["fromStartTime"])
        rows = [row for row in self.server.rows if datetime.fromisoformat(row["startTime"]) >= since]
        data = rows[2 * page - 2 : 2 * page] if page else []  # a page may be empty and have a cursor
        if "io" not in query["fields"].split(","):
            data = [row | {"input": None, "output": None} for row in data]
        self.server.served += [row["id"] for row in data]
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        meta = {"cursor": str(page + 1)} if 2 * page < len(rows) else {}
        self.wfile.write(json.dumps({"data": data, "meta": meta}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def langfuse():
    with Langfuse() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in "abcde":
            server.add(name, age=90_000)
        yield server
        server.shutdown()


async def test_a_pull_is_paged_and_goes_on_from_the_last(app, langfuse):
    langfuse.faults = {2: 429}
    langfuse.add("running", age=60, ended=False)
    assert (await pull_langfuse(app, "agent", langfuse.url, ("pk", "sk"), None)).records == 5
    langfuse.served.clear()
    langfuse.rows[0]["endTime"] = langfuse.rows[0]["startTime"]
    langfuse.add("late", age=600)
    await pull_langfuse(app, "agent", langfuse.url, ("pk", "sk"), None)
    assert sorted(langfuse.served) == ["late", "running"]
    assert inputs(app) == [*"abcde", "late", "running"]


async def test_a_pull_that_broke_off_leaves_no_gap(app, langfuse):
    langfuse.faults = {2: 400}
    with pytest.raises(ReharnessError, match="HTTP 400"):
        await pull_langfuse(app, "agent", langfuse.url, ("pk", "sk"), None)
    assert inputs(app) == ["d", "e"]
    await pull_langfuse(app, "agent", langfuse.url, ("pk", "sk"), None)
    assert inputs(app) == list("abcde")


def test_a_wrong_key_says_what_to_check(langfuse, monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "wrong")
    done = run_cli("pull-langfuse", "--harness", "agent", "--url", langfuse.url)
    assert done.returncode == 1
    assert "Check LANGFUSE_PUBLIC_KEY" in done.stderr
