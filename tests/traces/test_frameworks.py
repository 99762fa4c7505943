"""What frameworks and exporters do to a trace, and what is read from it all the same."""

import json

import pytest

from reharness.diagnosis.reading import get_trace
from reharness.traces.causes import explain
from reharness.traces.readers.usage import tokens_in
from tests.support.traces import FACT, QUESTION, chat, ingest, otlp, span, tool, trace_of

KIND = "openinference.span.kind"
ASKED = [{"role": "user", "content": QUESTION}]


def seen(number, kind, name, input, output, parent=None, **fields):
    times = {"startTime": 1_750_000_000 + number, "endTime": 1_750_000_000.5 + number}
    ids = {"id": f"o{number}", "traceId": "t", "parentObservationId": parent and f"o{parent}"}
    return ids | times | {"type": kind, "name": name, "input": input, "output": output, **fields}


def cause(trace):
    return explain(trace.model_copy(update={"expected": "40", "evidence": [FACT], "score": 0})).cause


def outline(trace):
    return [(step.kind, step.output) for step in trace.steps]


def test_a_plain_function_is_a_step_only_where_it_fetches_something():
    trace = trace_of(
        [
            seen(1, "SPAN", "route", {"q": QUESTION}, "billing"),
            seen(2, "SPAN", "prices", {"q": "Plus"}, [FACT]),
            seen(3, "SPAN", "format_docs", [FACT], f"1. {FACT}"),
            seen(4, "SPAN", "template", {"q": QUESTION}, [{"role": "system", "content": "Be brief."}]),
            seen(5, "GENERATION", "m", ASKED, "No idea"),
            seen(6, "SPAN", "save", "No idea", "row 7"),
            {"id": "t", "timestamp": 0, "input": QUESTION, "output": "No idea"},
        ]
    )
    assert outline(trace) == [("tool", [FACT]), ("llm", "No idea")]
    assert cause(trace) == "evidence_lost"


def test_a_span_for_each_event_gives_one_step_for_each_call():
    def event(number, target, kind, input=None, output=None, **more):
        attributes = {"target": target, KIND: kind, **more} | ({"output.value": output} if output else {})
        fields = {"metadata": {"attributes": attributes}, "endTime": 1_750_000_099}
        return seen(number, "GENERATION" if kind == "LLM" else "SPAN", f"{target}-7", input, output, 1, **fields)

    def streamed(*pieces, start=0):
        return {f"llm.output_messages.{n}.message.content": piece for n, piece in enumerate(pieces, start)}

    plus = {"tool.parameters": '{"plan": "Plus"}'}
    trace = trace_of(
        [
            seen(1, "SPAN", "main", QUESTION, str({"role": "assistant", "text": "It's 40"}), endTime=1_750_000_099),
            event(2, "backend.chat.start", "LLM", ASKED),
            event(3, "backend.chat.success", "LLM", **streamed("ok", " up", start=200)),
            event(4, "tool.prices.start", "TOOL", **plus),
            event(5, "tool.prices.finish", "TOOL"),
            event(6, "tool.prices.success", "TOOL", None, FACT),
            event(7, "agent.react.update", "AGENT", None, FACT, **plus, **{"tool.name": "Prices"}),
            event(8, "agent.react.update", "AGENT", None, "Sunny", **{"tool.name": "Weather"}),
            event(9, "backend.chat.start", "LLM", ASKED),
            event(10, "backend.chat.success", "LLM", **streamed("It", "'s 40")),
            event(11, "backend.chat.finish", "LLM"),
        ]
    )
    assert outline(trace) == [("llm", None), ("tool", FACT), ("tool", "Sunny"), ("llm", "It's 40")]
    assert (trace.output, trace.steps[1].name, trace.steps[1].input) == ("It's 40", "Prices", {"plan": "Plus"})


def test_langfuse_metadata_fills_what_its_fields_lack():
    attributes = {"gen_ai.tool.name": "prices", "gcp.vertex.agent.tool_response": FACT}
    trace = trace_of([seen(1, "SPAN", "tool.prices", {}, {}, metadata=json.dumps({"attributes": attributes}))])
    assert [(step.name, step.output, step.partial) for step in trace.steps] == [("prices", FACT, False)]


def test_langsmith_in_its_otel_mode():
    def run(kind, operation, input, output):
        names = {"langsmith.span.kind": kind, "gen_ai.operation.name": operation}
        return names | {"gen_ai.prompt": input, "gen_ai.completion": output}

    trace = trace_of(
        otlp(
            span(1, run("chain", "chain", {"input": QUESTION}, {"output": "Nothing"}), end=9),
            span(2, run("retriever", "embeddings", {"query": "Plus"}, {"documents": [{"page_content": FACT}]}), 1),
            span(3, run("prompt", "chat", {"q": QUESTION}, {"output": "Answer this"}), 1),
            span(4, run("llm", "chat", {"messages": ASKED}, {"role": "assistant", "content": "No idea"}), 1),
        )
    )
    assert outline(trace) == [("retrieval", [FACT]), ("llm", "No idea")]
    assert (trace.input, trace.output) == (QUESTION, "Nothing")


def test_the_ai_sdk():
    asked = {"toolCallId": "c1", "toolName": "prices", "input": "{}"}
    told = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": FACT}}
    history = [
        *ASKED,
        {"role": "assistant", "content": [asked | {"type": "tool-call"}]},
        {"role": "tool", "content": [told]},
    ]
    call = {"ai.operationId": "ai.streamText.doStream", "ai.usage.inputTokens": 9}
    trace = trace_of(
        otlp(
            span(1, {"ai.operationId": "ai.streamText", "ai.model.id": "m", "ai.prompt": {"prompt": QUESTION}}, end=9),
            span(2, call | {"ai.prompt.messages": ASKED, "ai.response.toolCalls": [asked]}, 1),
            span(3, {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "prices"}, 1),
            span(4, call | {"ai.prompt.messages": history, "ai.response.text": "40"}, 1),
        )
    )
    assert outline(trace) == [("llm", ""), ("tool", FACT), ("llm", "40")]
    assert (trace.input, trace.steps[0].tool_calls[0].name, trace.steps[2].input_tokens) == (QUESTION, "prices", 9)


@pytest.mark.parametrize(
    "calls",
    [
        [{"tool.name": "prices", "tool.args": "{}"}],
        [{"toolCallId": "c", "toolName": "prices", "input": "{}"}],
        {"role": "assistant", "content": json.dumps([{"function": {"name": "prices", "arguments": "{}"}}])},
    ],
)
def test_a_tool_call_keeps_its_name(calls):
    (step,) = trace_of([seen(1, "GENERATION", "m", ASKED, calls)]).steps
    assert ([(call.name, call.arguments) for call in step.tool_calls], step.output) == ([("prices", "{}")], "")


GEMINI = {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "40"}]}


@pytest.mark.parametrize(
    ("given", "gave"),
    [
        ({"model": "m", "contents": QUESTION}, {"candidates": [{"content": GEMINI}], "response_id": "r"}),
        ({"user_id": "u", "new_message": {"role": "user", "parts": [{"text": QUESTION}]}}, {"content": GEMINI}),
        ({"agent": "id=UUID('5b') role='Clerk' goal='Help'"}, {"raw": "40", "tasks_output": []}),
        ({"run": "RunResponse(content=None)", "message": QUESTION}, {"content": "40", "content_type": "str"}),
        ({"model": "m", "messages": ASKED}, {"choices": [{"message": {"role": "assistant", "content": "40"}}]}),
    ],
    ids=["gemini", "adk", "crewai", "agno", "openai"],
)
def test_an_envelope_is_not_the_text(given, gave):
    observations = [seen(1, "GENERATION", "m", ASKED, "Final answer: 40")]
    trace = trace_of({"trace": {"id": "t", "input": given, "output": gave}, "observations": observations})
    assert (trace.input, trace.output) == (QUESTION, "40")


def test_an_applications_own_objects_stay_whole():
    given, gave = {"user": "ana", "message": "x=1 y=2"}, {"choices": [{"label": "a"}], "content": "b"}
    trace = trace_of({"trace": {"id": "t", "input": given, "output": gave}, "observations": []})
    assert (trace.input, trace.output) == (given, gave)


def test_an_answer_that_is_given_through_a_tool():
    reply = {"role": "assistant", "tool_calls": [{"name": "final_result", "args": {"price": 40}}]}
    assert trace_of([seen(1, "GENERATION", "m", ASKED, reply)]).output == {"price": 40}
    root = span(1, {"gen_ai.operation.name": "invoke_agent", "final_result": {"price": 41}}, end=9)
    assert trace_of(otlp(root, span(2, chat(QUESTION, ""), 1))).output == {"price": 41}


def test_guardrails_and_markers_are_not_the_question_or_the_answer():
    trace = trace_of(
        otlp(
            span(1, {KIND: "AGENT"}, end=9),
            span(2, {KIND: "GUARDRAIL"}, 1, end=3),
            span(3, chat("Is this on topic?", "Yes"), 2),
            span(4, chat(f"{QUESTION} {FACT}", "Nothing"), 1),
            span(5, {KIND: "GUARDRAIL", "output.value": "passed"}, 1, end=6),
            span(6, chat("Is it polite?", "'Nothing' is polite"), 5),
            span(7, {"gen_ai.request.model": "m"}, 1),
        )
    )
    assert (trace.input, trace.output, len(trace.steps)) == (f"{QUESTION} {FACT}", "Nothing", 3)
    assert cause(trace) == "misread"
    assert trace_of(otlp(span(1, {KIND: "GUARDRAIL"}, end=9), span(2, chat("a", "b"), 1))).output == "b"


TOLD = [{"role": "tool", "content": "Other prices"}]


@pytest.mark.parametrize(
    "last",
    [
        span(2, chat(QUESTION, "No idea"), droppedAttributesCount=3),
        span(2, chat("__REDACTED__", "No idea")),
        span(2, chat(f"{QUESTION} ...[truncated]", "No idea")),
        span(2, chat("", "No idea") | {"gen_ai.input.messages": json.dumps(ASKED)[:30]}),
        span(2, chat("", "No idea") | {"gen_ai.input.messages": TOLD}),
        span(2, chat("", "No idea") | {"gen_ai.input.messages": {"input": QUESTION, "previous_response_id": "r"}}),
    ],
    ids=["dropped", "redacted", "marked as cut", "cut JSON", "only what is new", "kept by the provider"],
)
def test_the_agent_is_not_blamed_for_what_the_exporter_lost(last):
    lookup = span(1, tool("search", FACT))
    assert cause(trace_of(otlp(lookup, span(2, chat(QUESTION, "No idea"))))) == "evidence_lost"
    assert cause(trace_of(otlp(lookup, last))) == "unknown"


def test_a_search_whose_result_is_withheld_has_not_failed():
    answering = span(2, chat(QUESTION, "No idea"))
    assert cause(trace_of(otlp(span(1, tool("search", "Other prices")), answering))) == "not_retrieved"
    assert cause(trace_of(otlp(span(1, tool("search", "[REDACTED]")), answering))) == "unknown"


def test_evidence_that_a_partial_call_shows_still_counts():
    assert cause(trace_of(otlp(span(1, chat(FACT, "No idea"), droppedAttributesCount=3)))) == "misread"


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42, "prompt_tokens_details": {"cached": 20}},
        {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 12},
        {"promptTokenCount": 30, "candidatesTokenCount": 4, "thoughtsTokenCount": 8, "totalTokenCount": 42},
        {"input": 10, "input_cached_tokens": 20, "output": 4, "output_reasoning_tokens": 8, "total": 42},
        {"input_tokens": 30, "cached_input_tokens": 20, "output_tokens": 12, "reasoning_output_tokens": 8, "total": 42},
    ],
)
def test_cached_and_reasoning_tokens_count_once(usage):
    assert tokens_in(usage) == (30, 12)


@pytest.mark.usefixtures("harness")
def test_an_unknown_count_is_not_zero(app):
    view = get_trace(app, ingest(app, otlp(span(1, chat("a", "b")))))
    assert (view.tokens, view.steps[0].input_tokens) == (None, None)
