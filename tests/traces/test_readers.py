import base64
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.diagnosis.observations import observe
from reharness.traces.evidence import Flow
from reharness.traces.ingest import Transcript
from reharness.traces.masking import mask_trace
from reharness.traces.packing import pack
from reharness.traces.recording import decode_spans, encode, summarise
from reharness.traces.spans import Span, assemble
from reharness_store.traces import TraceIndex
from tests.support.traces import (
    ARGUMENTS,
    ASKED,
    OPENAI,
    REPLY,
    TRACE_ID,
    chat,
    otlp,
    read_value,
    records_of,
    span,
    tool,
    trace_of,
)

USAGE = {"gen_ai.usage.input_tokens": 30, "gen_ai.usage.output_tokens": 4}
CURRENT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
    "gen_ai.input.messages": [
        {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "weather", "arguments": ARGUMENTS}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Snow"}]},
    ],
    "gen_ai.output.messages": [
        {"role": "assistant", "parts": [{"type": "text", "content": "It snows"}], "finish_reason": "length"}
    ],
    **USAGE,
}
EVENTS = [
    ("gen_ai.system.message", {"content": "Be brief."}),
    ("gen_ai.user.message", {"gen_ai.event.content": {"content": "Weather?"}}),
    ("gen_ai.assistant.message", {"tool_calls": [ASKED]}),
    ("gen_ai.tool.message", {"id": "c1", "content": "Snow"}),
    ("gen_ai.choice", {"finish_reason": "length", "message": REPLY}),
]


def flat(prefix, inner, call):
    fields = {}
    for number, message in enumerate(OPENAI):
        fields |= {f"{prefix}.{number}.{inner}{k}": v for k, v in message.items() if isinstance(v, str)}
    return fields | {f"{prefix}.2.{inner}tool_calls.0.{key}": value for key, value in call.items()}


OPENLLMETRY = {
    "llm.request.type": "chat",
    **flat("gen_ai.prompt", "", {"id": "c1", "name": "weather", "arguments": ARGUMENTS}),
    **{f"gen_ai.completion.0.{key}": value for key, value in {**REPLY, "finish_reason": "length"}.items()},
    "gen_ai.usage.prompt_tokens": 30,
    "gen_ai.usage.completion_tokens": 4,
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    **flat(
        "llm.input_messages",
        "message.",
        {"tool_call.id": "c1", "tool_call.function.name": "weather", "tool_call.function.arguments": ARGUMENTS},
    ),
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.contents.0.message_content.text": "It snows",
    "llm.finish_reason": "length",
    "llm.token_count.prompt": 30,
    "llm.token_count.completion": 4,
}
ANTHROPIC = {
    "system": "Be brief.",
    "messages": [
        OPENAI[1],
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Snow"}]},
    ],
}
RESPONSES = [
    OPENAI[1],
    {"type": "function_call", "call_id": "c1", "id": "fc1", "name": "weather", "arguments": ARGUMENTS},
    {"type": "function_call_output", "call_id": "c1", "output": "Snow"},
]


def generation(input, output, **fields):
    usage = {"input": 10, "input_cached_tokens": 20, "output": 4, "total": 34}
    observation = {"id": "o1", "traceId": "t", "type": "GENERATION", "startTime": "2026-01-01T00:00:00Z"}
    return observation | {"input": json.dumps(input), "output": json.dumps(output), "usageDetails": usage, **fields}


def serialised(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


CHOICES = {"choices": [{"message": REPLY, "finish_reason": "length"}]}
RUN = {"id": "r", "run_type": "llm", "start_time": "2026-01-01T00:00:00", "inputs": {"messages": OPENAI}}
LANGCHAIN = [
    serialised("SystemMessage", content="Be brief."),
    serialised("HumanMessage", content="Weather?"),
    serialised("AIMessage", content="", tool_calls=[{"id": "c1", "name": "weather", "args": {"city": "Oslo"}}]),
    serialised("ToolMessage", content="Snow", tool_call_id="c1"),
]
GENERATED = {"message": serialised("AIMessage", content="It snows"), "generation_info": {"finish_reason": "length"}}
ONE_CALL = {
    "genai": otlp(span(1, CURRENT)),
    "genai in an event": otlp(span(1, {}, events=[("gen_ai.client.inference.operation.details", CURRENT)])),
    "genai events": otlp(span(1, {"gen_ai.request.model": "m", **USAGE}, events=EVENTS)),
    "genai prompt": otlp(span(1, {"gen_ai.prompt": OPENAI, "gen_ai.completion": CHOICES, **USAGE})),
    "openllmetry": otlp(span(1, OPENLLMETRY)),
    "openinference": otlp(span(1, OPENINFERENCE)),
    "langfuse": {"trace": {"id": "t"}, "observations": [generation(OPENAI, CHOICES)]},
    "langfuse anthropic": {"data": [generation(ANTHROPIC, {**REPLY, "stop_reason": "max_tokens"})]},
    "langfuse responses": generation(
        RESPONSES,
        {
            "instructions": "Be brief.",
            "incomplete_details": {"reason": "max_output_tokens"},
            "output": [{"type": "message", **REPLY, "content": [{"type": "output_text", "text": "It snows"}]}],
        },
    ),
    "langfuse blob": {
        "id": "o1",
        "trace_id": "t",
        "type": "GENERATION",
        "start_time": "2026-01-01 00:00:00.000000",
        "input": OPENAI,
        "output": CHOICES,
        "usage_details": {"input": 30, "cache_read_input_tokens": 20, "output": 4, "total": 34},
    },
    "langsmith batch": {
        "post": [RUN],
        "patch": [{"id": "r", "outputs": {**CHOICES, "usage_metadata": {"input_tokens": 30, "output_tokens": 4}}}],
    },
    "langsmith langchain": {
        "id": "root",
        "run_type": "chain",
        "prompt_tokens": 30,
        "child_runs": [
            RUN
            | {"inputs": {"messages": [LANGCHAIN]}, "outputs": {"generations": [[GENERATED]]}}
            | {"prompt_tokens": 30, "completion_tokens": 4}
        ],
    },
}
TRANSCRIPT = {"reward": 0.0, "info": {"task": "the answer"}, "traj": [*OPENAI, REPLY, *OPENAI[1:], REPLY]}


@pytest.mark.parametrize("dialect", ONE_CALL)
def test_every_dialect_gives_the_same_call(dialect):
    trace = trace_of(ONE_CALL[dialect])
    (step,) = trace.steps
    assert [(m.role, m.content) for m in step.messages] == [(m["role"], m["content"] or "") for m in OPENAI]
    assert [(c.id, c.name, c.arguments) for c in step.messages[2].tool_calls] == [("c1", "weather", ARGUMENTS)]
    assert step.messages[3].tool_call_id == "c1"
    assert (step.output, step.truncated, step.input_tokens, step.output_tokens) == ("It snows", True, 30, 4)
    assert (trace.input, trace.output) == ("Weather?", "It snows")


@pytest.mark.parametrize("parent", [{"gen_ai.operation.name": "invoke_agent"}, {"gen_ai.request.model": "m"}])
def test_tokens_are_counted_once(parent):
    cached = {"gen_ai.usage.input_tokens": 200, "gen_ai.usage.cache_read.input_tokens": 150}
    trace = trace_of(
        otlp(
            span(1, parent | {"gen_ai.usage.input_tokens": 300}, end=9),
            span(2, chat("a", "b", **{"gen_ai.usage.input_tokens": 100}), parent=1),
            span(3, chat("c", "d", **cached), parent=1),
        )
    )
    assert [(step.kind, step.input_tokens) for step in trace.steps] == [("llm", 100), ("llm", 200)]


def test_layers_around_one_call_fill_in_what_the_innermost_lacks():
    inner = span(3, {"gen_ai.operation.name": "chat", **USAGE}, parent=2)
    (step,) = trace_of(otlp(span(1, chat("a", "b", **USAGE), end=9), span(2, {}, parent=1), inner)).steps
    assert (step.messages[0].content, step.output, step.input_tokens) == ("a", "b", 30)


def test_a_call_made_by_a_tool_is_a_call_of_its_own():
    spans = (
        span(1, chat("a", "b"), end=9),
        span(2, tool("ask", "d"), parent=1, end=5),
        span(3, chat("c", "d"), parent=2),
    )
    assert [(step.kind, step.output) for step in trace_of(otlp(*spans)).steps] == [
        ("llm", "b"),
        ("llm", "d"),
        ("tool", "d"),
    ]


def test_a_tool_result_is_found_in_the_next_call_and_counted_once():
    asking = generation(OPENAI[:2], OPENAI[2])
    answering = generation(OPENAI, REPLY, id="o3", startTime="2026-01-01T00:00:02Z")
    traced = asking | {
        "id": "o2",
        "type": "TOOL",
        "name": "weather",
        "output": "Snow",
        "endTime": "2026-01-01T00:00:01Z",
    }
    for observations in ([asking, answering], [asking, traced, answering]):
        assert [(s.name, s.output) for s in trace_of(observations).steps if s.kind == "tool"] == [("weather", "Snow")]


def test_hex_and_base64_name_the_same_trace():
    as_base64 = base64.b64encode(bytes.fromhex(TRACE_ID)).decode()
    spans = span(1, {}, trace=TRACE_ID.upper()), span(2, {}, trace=as_base64)
    assert {record.trace for record in records_of(otlp(*spans))} == {TRACE_ID}


def test_only_an_error_that_ends_the_trace_fails_it():
    failed = {"status": {"code": 2}, "events": [("exception", {"exception.message": "No quota"})]}
    assert trace_of(otlp(span(1, chat("a", ""), **failed))).error == "No quota"
    retried = trace_of(otlp(span(1, chat("a", ""), **failed), span(2, chat("a", "b"))))
    assert (retried.error, retried.steps[0].error) == (None, "No quota")


def test_a_transcript_with_repeated_call_ids():
    record = copy.deepcopy(TRANSCRIPT)
    record["traj"][6] = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "wind"}}]}
    record["traj"][7] = OPENAI[3] | {"content": "Calm"}
    trace = records_of(record)[0].trace
    assert [step.kind for step in trace.steps] == ["llm", "tool", "llm", "user", "llm", "tool", "llm"]
    assert [(s.name, s.output) for s in trace.steps if s.kind == "tool"] == [("weather", "Snow"), ("wind", "Calm")]
    assert [len(s.messages) for s in trace.steps if s.kind == "llm"] == [2, 4, 6, 8]
    assert trace.score == 0
    assert "the answer" not in trace.model_dump_json()


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["role", "content", "type", "id", "messages", "lc", "text"]), inner, max_size=3
        )
    ),
    max_leaves=5,
)


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@settings(max_examples=400)
@given(st.sampled_from([*ONE_CALL.values(), TRANSCRIPT]), st.lists(st.tuples(st.integers(0, 999), VALUES), max_size=3))
def test_a_damaged_record_is_named_or_can_be_stored_and_read(document, damage):
    document = json.loads(json.dumps(document))
    for number, value in damage:
        found = list(places(document))
        holder, key = found[number % len(found)]
        holder[key] = json.dumps(value) if key == "stringValue" else copy.deepcopy(value)
    records = list(read_value(document, "test"))
    spans = decode_spans([encode(record) for record in records if isinstance(record, Span)])
    for trace in [assemble(spans), *(record.trace for record in records if isinstance(record, Transcript))]:
        entry = TraceIndex(1, "tr", "agent", 0, 0)
        assert b"\0" not in (summarise(entry, trace, pack(trace)) + entry.input + entry.output).encode()
        observe(Flow(mask_trace(trace)))


@given(st.lists(st.integers(0, 8), min_size=1, max_size=8), st.randoms())
def test_the_order_of_arrival_changes_nothing_whatever_the_parents(parents, random):
    spans = [span(n, chat(f"q{n}", f"a{n}", **USAGE), parent=parent) for n, parent in enumerate(parents, 1)]
    in_order = trace_of(otlp(*spans))
    random.shuffle(spans)
    assert trace_of(otlp(*spans)) == in_order
    assert 1 <= len(in_order.steps) <= len(spans)


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"role": "customer", "content": "Hi"}, "'customer' is unknown"),
        ({"from": "clerk", "value": "Hi"}, "'clerk' is unknown"),
        ({"sender": "bot", "content": "Hi"}, "has no `role`"),
        ("Hi", "has no `role`"),
    ],
)
def test_a_transcript_whose_speakers_cannot_be_told_is_refused(odd, cause):
    (problem,) = read_value([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}, odd], "")
    assert cause in str(problem)


def test_a_missing_score_is_none_and_a_word_is_named():
    said = {"conversations": [{"from": "human", "value": "Hi"}, {"from": "bot", "value": "Yes?"}]}
    for missing in (float("nan"), ""):
        (record,) = records_of(said | {"score": missing})
        assert (record.trace.score, record.trace.output) == (None, "Yes?")
    (problem,) = read_value(said | {"score": "n/a"}, "")
    assert "'n/a' for a score" in str(problem)
