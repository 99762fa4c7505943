import base64
import gzip
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from reharness.diagnosis.listing import list_traces
from reharness.diagnosis.reading import get_trace
from reharness.errors import ReharnessError
from reharness.traces.importing import import_file, pull_langfuse
from reharness.traces.ingest import Stored
from reharness.traces.ratings import PassRule
from reharness.traces.readers.answers import read_answers
from reharness.traces.readers.files import BATCH_BYTES, read_batches
from tests.support.client import run_cli
from tests.support.traces import chat, exchange, ingest, otlp, span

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


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("count", [1, 2])
def test_a_list_of_messages_is_one_transcript_however_it_is_saved(app, tmp_path, indent, count):
    tool = [{"type": "function_call", "name": "hours", "call_id": "1"}, {"type": "function_call_output", "output": "9"}]
    chats = [[{"role": "user", "content": f"Open {n}?"}, *tool, MESSAGES[1]] for n in range(count)]
    assert load(app, tmp_path / "a.json", "\n".join(json.dumps(each, indent=indent) for each in chats)).problems == []
    found = sorted((row.input, row.output, row.calls) for row in list_traces(app, "agent").traces)
    assert found == [(f"Open {n}?", "Yes", 2) for n in range(count)]


def test_an_indented_record_of_two_lists_is_no_table(app, tmp_path):
    run = {"id": "r", "run_type": "chain", "inputs": {"input": "Hi"}}
    load(app, tmp_path / "batch.json", json.dumps({"post": [run], "patch": [run]}, indent=2))
    assert inputs(app) == ["Hi"]


def test_a_databases_rows_are_one_transcript_for_each_conversation(app, tmp_path):
    said = [("a", "user", "Open?"), ("b", "user", "Parking?"), ("a", "assistant", "Yes"), ("b", "assistant", "No")]
    rows = [dict(zip(("session_id", "role", "content"), row, strict=True)) for row in said]
    load(app, tmp_path / "rows.json", json.dumps(rows))
    found = {row.conversation: (row.input, row.output) for row in list_traces(app, "agent").traces}
    assert found == {"a": ("Open?", "Yes"), "b": ("Parking?", "No")}


@pytest.mark.parametrize("reply", [{"response": {"choices": [{"message": MESSAGES[1]}]}}, {"completion": "Yes"}])
def test_a_log_of_requests_has_its_replies(app, tmp_path, reply):
    load(app, tmp_path / "log.jsonl", json.dumps({"messages": MESSAGES[:1], **reply}))
    assert [(row.input, row.output, row.calls) for row in list_traces(app, "agent").traces] == [
        ("Café open?", "Yes", 1)
    ]


@pytest.mark.parametrize("start", ["2025-06-15 15:06:40", 1_750_000_000, 1_750_000_000_000])
def test_a_time_in_any_unit(app, start):
    ingest(app, {"id": "r", "run_type": "chain", "inputs": {"input": "Hi"}, "start_time": start})
    assert list_traces(app, "agent").traces[0].time == "2025-06-15T15:06:40Z"


def test_large_records_are_not_all_held_at_once(tmp_path):
    line = json.dumps([{"role": "user", "content": "x" * (BATCH_BYTES // 2)}])
    (tmp_path / "a.jsonl").write_text("\n".join([line] * 5))
    assert [len(batch) for batch in read_batches(tmp_path / "a.jsonl")] == [2, 2, 1]


def test_what_came_before_the_damage_is_kept(app, tmp_path):
    content = json.dumps(DOCUMENTS[0], indent=2) + json.dumps(DOCUMENTS[1], indent=2)[:200]
    (problem,) = load(app, tmp_path / "a.json", content).problems
    assert "not valid JSON" in problem
    assert inputs(app) == ["Café open?"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '\ufeffAnswers, June\r\n\r\nTrace ID;Input;Answer\r\nt1;Hi;007\r\nt2;;"[""a"", ""b""]"\r\n'),
        ("a.jsonl", '{"trace": "t1", "expected": "007"}\n{"traceId": "t2", "Expected": ["a", "b"]}'),
    ],
)
def test_answers_are_read_as_in_a_case_file(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_answers(tmp_path / name, "exact_match") == {"t1": {"expected": "007"}, "t2": {"expected": ["a", "b"]}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [("t1,40", "trace,expected"), ("trace,expected\nt1,", "row 2: it needs"), ("trace,expected\nt,1\nt,2", "another")],
)
def test_a_mistake_in_the_answers_is_named(tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(ReharnessError, match=cause):
        read_answers(tmp_path / "a.csv", "exact_match")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", json.dumps(DOCUMENTS, indent=2).encode("utf-16"), "not UTF-8"),
        ("a.json", json.dumps(DOCUMENTS, indent=2)[:200], "not valid JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json.gz", "plain", "Cannot read"),
        ("a.csv", "id,input", "Parquet, JSON or JSONL"),
        ("a.json", '{"name": "package"}', "none of the formats"),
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
        self.rows, self.faults, self.served, self.largest = [], {}, [], 1000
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
        if address.path == "/api/public/v3/scores":
            subject = (
                {"subject": {"kind": "observation", "id": "o", "traceId": "a"}} if "subject" in query["fields"] else {}
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"id": "s", "name": "right", "value": False} | subject]}).encode())
            return
        page = int(query.get("cursor", 0))
        status = self.server.faults.pop(page, 200) if address.path == "/api/public/v2/observations" else 404
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"pk:sk").decode():
            status = 401
        status = 422 if int(query["limit"]) > self.server.largest else status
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


async def test_pages_shrink_until_their_size_is_allowed(app, langfuse):
    langfuse.largest = 2
    assert (await pull_langfuse(app, "agent", langfuse.url, ("pk", "sk"), None)).records == 5


async def test_a_pull_brings_the_scores_that_have_a_rule(app, langfuse):
    await pull_langfuse(app, "agent", langfuse.url, ("pk", "sk"), None, [PassRule.parse("right=true")])
    assert [row.input for row in list_traces(app, "agent", failed=True).traces] == ["a"]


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
