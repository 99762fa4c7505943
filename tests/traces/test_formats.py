"""One exchange, in the shape of each format."""

import importlib.util
import json
import os
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.diagnosis.listing import list_traces
from reharness.harnesses.cases.splits import load_cases
from reharness.traces.importing import import_file
from reharness.traces.ingest import Stored, Transcript
from reharness.traces.readers.values import Problem
from reharness.traces.recording import load_trace
from reharness.traces.spans import Span, assemble
from reharness.traces.to_cases import cases_from_traces
from tests.support import needs
from tests.support.client import run_cli
from tests.support.traces import (
    ARGUMENTS,
    ECHO,
    OPENAI,
    REPLY,
    TRACE_ID,
    chat,
    ingest,
    otlp,
    read_value,
    records_of,
    span,
)

AT, START = "2026-03-01T10:00:00Z", 1_772_359_200
CITY = json.loads(ARGUMENTS)
USAGE = {"input_tokens": 30, "output_tokens": 4}
COUNTS = {f"gen_ai.usage.{key}": value for key, value in USAGE.items()}
CALL = {"gen_ai.operation.name": "chat", **COUNTS}
STEPS = [
    CALL | {"gen_ai.input.messages": json.dumps(OPENAI[:2]), "gen_ai.output.messages": json.dumps(OPENAI[2:3])},
    {"gen_ai.tool.name": "weather", "gen_ai.tool.call.arguments": ARGUMENTS, "gen_ai.tool.call.result": "Snow"},
    CALL | {"gen_ai.input.messages": json.dumps(OPENAI), "gen_ai.output.messages": json.dumps([REPLY])},
]


def claude(kind, content, name=None, **fields):
    message = {"role": kind, "content": content} | ({"id": name, "model": "m", "usage": USAGE} if name else {})
    return {"type": kind, "sessionId": "s", "uuid": str(content)[:30], "timestamp": AT, "message": message, **fields}


def codex(kind="response_item", **payload):
    return {"timestamp": AT, "type": kind, "payload": payload}


def counted(total):
    return codex("event_msg", type="token_count", info={"total_token_usage": total, "last_token_usage": USAGE})


def nested(attributes):
    whole = {}
    for key, value in attributes.items():
        *path, last = key.split(".")
        holder = whole
        for part in path:
            holder = holder.setdefault(part, {})
        holder[last] = value
    return whole


def generated(name, **message):
    return {"id": name, "role": "assistant", "content": "", "source": "generate", **message}


def model_event(message):
    usage = USAGE | {"total_tokens": 34}
    output = {"model": "m", "choices": [{"message": message, "stop_reason": "stop"}], "usage": usage}
    return {
        "event": "model",
        "model": "m",
        "input": [],
        "tools": [],
        "tool_choice": "auto",
        "config": {},
        "output": output,
    }


ASKING = generated("a", tool_calls=[{"id": "c1", "function": "weather", "arguments": CITY}])
ANSWERING = generated("b", content="It snows")
INSPECT = {
    "status": "success",
    "eval": {
        "task": "weather",
        "run_id": "r",
        "created": AT,
        "model": "m",
        "dataset": {"sample_ids": [1]},
        "config": {},
    },
    "samples": [
        {
            **{"id": 1, "epoch": 1, "input": "Weather?", "target": "Rain", "scores": {"match": {"value": "I"}}},
            "messages": [OPENAI[1], ASKING, OPENAI[3] | {"content": "attachment://1"}, ANSWERING],
            "events": [model_event(message) for message in (ASKING, ANSWERING, generated("c", content="GRADE: I"))],
            "attachments": {"1": "Snow"},
        }
    ],
}
METRICS = {"prompt_tokens": 30, "completion_tokens": 4, "cached_tokens": 20}
CLAUDE = [
    {"type": "summary", "summary": "Weather", "leafUuid": "x"},
    claude("user", "<command-name>/clear</command-name>"),
    claude("user", "<system-reminder>Be brief.</system-reminder>Weather?"),
    claude("assistant", [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": ""}], "m1"),
    claude("assistant", [{"type": "tool_use", "id": "c1", "name": "weather", "input": CITY}], "m1"),
    {"type": "a line of a later version"},
    claude("user", [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "Snow"}]}]),
    claude("assistant", [{"type": "text", "text": "It snows"}], "m2"),
]
FILES = {
    "jaeger": {
        "data": [
            {
                "traceID": TRACE_ID,
                "spans": [
                    {"traceID": TRACE_ID, "spanID": f"{n}", "startTime": (START + n - 1) * 10**6, "duration": 5}
                    | {"tags": [{"key": key, "value": value} for key, value in step.items()]}
                    for n, step in enumerate(STEPS, 1)
                ],
            }
        ]
    },
    "the python sdk's console": [
        {"context": {"trace_id": f"0x{TRACE_ID}", "span_id": f"0x{n + 1:016x}"}, "parent_id": None, "attributes": step}
        | {"start_time": f"2026-03-01T10:00:0{n}Z", "status": {"status_code": "UNSET"}}
        for n, step in enumerate(STEPS)
    ],
    "any-agent": {
        "spans": [
            {"context": {"trace_id": 2**100, "span_id": n + 1}, "start_time": (START + n) * 10**9, "attributes": step}
            for n, step in enumerate(STEPS)
        ]
    },
    "phoenix": [
        {"context.trace_id": TRACE_ID, "context.span_id": f"{n + 1}", "start_time": (START + n) * 1000}
        | {"attributes.gen_ai": nested(step)["gen_ai"], "attributes.llm.model_name": None}
        for n, step in enumerate(STEPS)
    ],
    "atif": {
        "schema_version": "ATIF-v1.6",
        "agent": {"name": "a", "model_name": "m"},
        "steps": [
            {"source": "user", "message": "Earlier", "is_copied_context": True, "timestamp": AT},
            {"source": "user", "message": [{"type": "text", "text": "Weather?"}]},
            {"source": "agent", "message": "", "metrics": METRICS, "observation": {"results": [{"content": "Snow"}]}}
            | {"tool_calls": [{"tool_call_id": "c1", "function_name": "weather", "arguments": CITY}]},
            {"source": "agent", "message": "It snows", "metrics": METRICS},
        ],
    },
    "claude code": CLAUDE,
    "codex": [
        codex("session_meta", id="s", base_instructions={"text": "Be brief."}),
        codex(type="message", role="user", content="<environment_context>/home</environment_context>"),
        codex(type="message", role="user", content=[{"type": "input_text", "text": "Weather?"}]),
        codex("event_msg", type="user_message", message="Weather?"),
        counted(1),
        codex(type="reasoning", summary=[]),
        codex(type="function_call", call_id="c1", name="weather", arguments=ARGUMENTS),
        codex(type="function_call_output", call_id="c1", output="Snow"),
        counted(1),
        codex(type="message", role="assistant", content=[{"type": "output_text", "text": "It snows"}]),
        counted(2),
    ],
    "inspect": INSPECT,
}


def imported(app, path, content=None):
    if content is not None:
        path.write_text("\n".join(map(json.dumps, content)) if isinstance(content, list) else json.dumps(content))
    import_file(app, "agent", path, stored := Stored())
    assert stored.problems == []
    return [load_trace(app, trace) for trace in stored.traces]


def check(app, trace):
    assert (trace.input, trace.output) == ("Weather?", "It snows")
    first, used, last = trace.steps
    assert [(call.name, json.loads(call.arguments)) for call in first.tool_calls] == [("weather", CITY)]
    assert (used.kind, used.name, used.output, last.messages[-1].content) == ("tool", "weather", "Snow", "Snow")
    assert [(call.input_tokens, call.output_tokens) for call in (first, last)] == [(30, 4)] * 2
    assert list_traces(app, "agent").traces[0].time == AT


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_trace(app, harness, tmp_path, name):
    check(app, *imported(app, tmp_path / "a.json", FILES[name]))
    assert imported(app, tmp_path / "a.json") == []


def test_a_sample_of_inspect_has_its_target_and_score():
    (sample,) = records_of(INSPECT)
    assert (sample.trace.expected, sample.trace.score) == ("Rain", 0)


def test_an_archive_that_inspect_wrote(app, harness, tmp_path):
    needs(importlib.util.find_spec("inspect_ai"), "the inspect extra")
    needs(os.environ.get("REHARNESS_TEST_ALL"), "REHARNESS_TEST_ALL=1, since Inspect takes seconds to import")
    from inspect_ai.log import EvalLog, write_eval_log

    write_eval_log(EvalLog.model_validate(INSPECT), tmp_path / "a.eval")
    check(app, *imported(app, tmp_path / "a.eval"))
    (tmp_path / "b.eval").write_text("no archive")
    import_file(app, "agent", tmp_path / "b.eval", stored := Stored())
    assert "as an Inspect log" in stored.problems[0]


@pytest.mark.parametrize("source", ["langfuse", "langsmith"])
def test_a_bulk_export_in_parquet(app, harness, tmp_path, source):
    needs(importlib.util.find_spec("pyarrow"), "the parquet extra")
    import pyarrow
    from pyarrow.parquet import write_table

    given = [json.dumps({"messages": OPENAI[:2]}), ARGUMENTS, json.dumps({"messages": OPENAI})]
    gave = [json.dumps(value) for value in (OPENAI[2], {"output": "Snow"}, REPLY)]
    times = pyarrow.array([(START + n) * 10**9 + 7 for n in range(3)], pyarrow.timestamp("ns"))
    columns = {"id": list("abc"), "trace_id": [b"t"] * 3, "name": ["m", "weather", "m"], "start_time": times}
    columns |= {"total_cost": [Decimal("0.5")] * 3, "end_time": [None, datetime.fromtimestamp(START + 1, UTC), None]}
    if source == "langfuse":
        usage = pyarrow.array([[("input", 30), ("output", 4)]] * 3, pyarrow.map_(pyarrow.string(), pyarrow.uint64()))
        columns |= {
            "type": ["GENERATION", "TOOL", "GENERATION"],
            "input": given,
            "output": gave,
            "usage_details": usage,
        }
    else:
        columns |= {"run_type": ["llm", "tool", "llm"], "inputs": given, "outputs": gave, "extra": ["{}"] * 3}
        columns |= {"prompt_tokens": [30] * 3, "completion_tokens": [4] * 3, "feedback_stats": ["null"] * 3}
    write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    check(app, *imported(app, tmp_path / "a.parquet"))
    (tmp_path / "b.parquet").write_text("no table")
    import_file(app, "agent", tmp_path / "b.parquet", stored := Stored())
    assert "as Parquet" in stored.problems[0]


def test_a_log_that_has_grown_replaces_its_trace(app, harness, tmp_path):
    imported(app, tmp_path / "a.jsonl", CLAUDE[:5])
    check(app, *imported(app, tmp_path / "a.jsonl", CLAUDE))
    assert len(list_traces(app, "agent").traces) == 1


def test_a_sub_agent_and_a_compaction_start_traces_of_their_own():
    side = [claude(kind, "Side", isSidechain=True, agentId="a") for kind in ("user", "assistant")]
    boundary = {"type": "system", "subtype": "compact_boundary", "sessionId": "s"}
    later = [claude("user", "So far", isCompactSummary=True), claude("user", "And then?")]
    failed = claude("assistant", "Overloaded", isApiErrorMessage=True)
    found = records_of([*CLAUDE[:5], *side, *CLAUDE[5:], boundary, *later, failed])
    assert [(each.trace.input, each.trace.output, each.trace.error, each.conversation) for each in found] == [
        ("Weather?", "It snows", None, "s"),
        ("Side", "Side", None, "s"),
        ("And then?", None, "Overloaded", "s"),
    ]


async def test_a_sub_agent_is_hidden_with_its_conversation_and_is_no_turn_of_it(app, client, make_harness):
    harness = make_harness(ECHO)
    for n in range(12):
        side = [claude(kind, f"Side {n}", isSidechain=True, agentId="a") for kind in ("user", "assistant")]
        lines = [claude("user", f"Question {n}"), *side, claude("assistant", "Answer")]
        ingest(app, [line | {"sessionId": f"s{n}"} for line in lines])
    made, left_out = cases_from_traces(app, harness, {}, recorded_answers=True)
    assert (made.total(), made["heldout"] > 0, left_out) == (12, True, {})
    feedback = load_cases(app, harness, "feedback")
    assert {(case.input.split()[0], len(case.turns), case.expected) for case in feedback} == {("Question", 0, "Answer")}
    shown = {trace["input"] for trace in (await client.call("list_traces", harness="agent"))["traces"]}
    assert shown == {f"{word} {case.input.split()[1]}" for case in feedback for word in ("Question", "Side")}


def test_a_transcript_keeps_the_time_that_it_gives():
    dated = [{"messages": OPENAI, "created_at": AT}, {"messages": [OPENAI[1] | {"timestamp": START}]}]
    undated = [{"messages": OPENAI, "time": time} for time in (3.2, "noon", [])]
    assert [records_of(record)[0].time for record in (*dated, *undated)] == [START, START, 0, 0, 0]


def test_content_of_an_unknown_type_is_counted():
    *_, unused = records_of([*CLAUDE, claude("user", "Hi") | {"type": "note"}])
    assert unused.what == "Claude Code lines of the type 'note'"


def test_calls_that_come_as_items_are_one_reply():
    calls = [{"type": "function_call", "call_id": name, "name": name} for name in "ab"]
    results = [{"type": "function_call_output", "call_id": name, "output": name * 2} for name in "ba"]
    (record,) = records_of([OPENAI[1], *calls, *results, REPLY])
    assert [(step.name, step.output) for step in record.trace.steps] == [
        ("", ""),
        ("b", "bb"),
        ("a", "aa"),
        ("", "It snows"),
    ]


@pytest.mark.parametrize(
    "columns", [{"type": "text", "sessionId": "s"}, {"type": "text", "trace_id": "t"}, {"span_id": "1"}]
)
def test_other_columns_do_not_make_a_transcript_another_format(columns):
    rows = [message | columns for message in (OPENAI[1], REPLY)]
    logged = {"messages": rows, "timestamp": AT, "span_id": "1", "sessionId": "s", "type": "chat"}
    assert [record.trace.output for record in records_of(rows) + records_of(logged)] == ["It snows"] * 2


def test_the_command_says_what_it_could_not_use(app, harness, tmp_path):
    cut = otlp(span(1, chat("a", "b"), droppedAttributesCount=1), span(1, {}, trace="1"))
    (tmp_path / "a.json").write_text(json.dumps([cut, INSPECT | {"samples": []}]))
    done = run_cli("import", tmp_path / "a.json", "--harness", "agent")
    assert done.returncode == 0
    assert all(part in done.stdout for part in ("recorded only in part", "not listed", "Inspect logs with no sample"))


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(
    st.sampled_from(list(FILES)),
    st.integers(0, 999),
    st.sampled_from([None, -1, 1e30, "", "x", [], [None], ["x"], {}, {"a": 1}, True]),
)
def test_a_damaged_part_is_named_or_read(name, number, value):
    found = list(places(document := json.loads(json.dumps(FILES[name]))))
    holder, key = found[number % len(found)]
    holder[key] = value
    records = list(read_value(document, "test"))
    assert all(record.place.startswith("test") for record in records if isinstance(record, Problem))
    traces = [record.trace for record in records if isinstance(record, Transcript)]
    for trace in [assemble(record for record in records if isinstance(record, Span)), *traces]:
        assert trace.model_validate_json(trace.model_dump_json()) == trace
