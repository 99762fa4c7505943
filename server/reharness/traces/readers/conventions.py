"""What a span's attributes mean under the GenAI conventions, old and new, OpenInference and OpenLLMetry."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from reharness.core.messages import messages_in
from reharness.core.text import text_of
from reharness.core.trace import Step
from reharness.traces.readers.messages import CUT_OFF, answer_of, asked_of, model_call, work_step
from reharness.traces.readers.values import Json, amount, count, first, parsed
from reharness.traces.revisions import named_revision
from reharness.traces.spans import Span

_KINDS = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_SPELLINGS = {
    **dict.fromkeys(("chat", "completion", "text_completion", "generate_content", "call_llm"), "llm"),
    **{"embeddings": "embedding", "execute_tool": "tool"},
}
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CONTENT = ("gen_ai.input.messages", "gen_ai.prompt", "gen_ai.prompt.0.content", "llm.input_messages.0.message.role")
_INPUT = (
    "gen_ai.tool.call.arguments",
    "gen_ai.retrieval.query.text",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
)
_OUTPUT = ("gen_ai.tool.call.result", "gen_ai.retrieval.documents", "gen_ai.output", "gcp.vertex.agent.tool_response")
_CONVERSATION = ("gen_ai.conversation.id", "session.id", "traceloop.association.properties.session_id")
_VERDICTS = {"pass": 1.0, "correct": 1.0, "fail": 0.0, "incorrect": 0.0}
_DETAILS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")


@dataclass
class OtelSpan:
    trace: str
    id: str
    parent: str | None
    name: str
    start: float
    end: float
    attributes: Json
    events: list[tuple[str, Json]]
    error: str | None  # empty for a failure that gives no message


def interpret(raw: OtelSpan) -> Span:
    attributes = raw.attributes
    for name, details in raw.events:
        if name in _DETAILS:
            attributes = attributes | details
    input = first(attributes, *_INPUT, "input.value", "traceloop.entity.input", "gen_ai.input.messages")
    output = first(attributes, *_OUTPUT, "output.value", "traceloop.entity.output", "gen_ai.output.messages")
    kind = _kind(attributes)
    step: Step | None
    if kind == "llm":
        step = _model_call(attributes, raw.events, input, output)
    else:
        documents = _numbered(attributes, "retrieval.documents") or _numbered(attributes, "reranker.output_documents")
        name = first(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name", *_MODEL) or raw.name
        step = work_step(kind, name, input, [document.get("document.content") for document in documents] or output)

    error = _error(raw)
    if step:
        step.error, step.seconds = error, max(0, raw.end - raw.start)
        step.input_tokens = count(first(attributes, *_INPUT_TOKENS))
        step.output_tokens = count(first(attributes, *_OUTPUT_TOKENS))
        step.cost = amount(first(attributes, "gen_ai.usage.cost", "llm.cost.total"))
    labels = (str(e.get("gen_ai.evaluation.score.label")).lower() for n, e in raw.events if n.endswith("tion.result"))
    return Span(
        trace=raw.trace,
        id=raw.id,
        parent=raw.parent,
        start=raw.start,
        end=raw.end,
        step=step,
        asked=[] if step else asked_of(input),
        output=None if step else answer_of(output),
        error=error,
        score=min((_VERDICTS[label] for label in labels if label in _VERDICTS), default=None),
        conversation=text_of(first(attributes, *_CONVERSATION)) or None,
        revision=named_revision(attributes),
    )


def _kind(attributes: Json) -> str:
    if named := first(attributes, *_KINDS):
        return _SPELLINGS.get(str(named).lower(), str(named).lower())
    return "llm" if first(attributes, *_MODEL, *_CONTENT, *_INPUT_TOKENS) is not None else ""


def _model_call(attributes: Json, events: list[tuple[str, Json]], input: Any, output: Any) -> Step:
    said = [(name.split(".")[1], _body(event)) for name, event in events if name.count(".") == 2 and "gen_ai." in name]
    request = (
        attributes.get("gen_ai.input.messages")
        or _flat_messages(attributes, "llm.input_messages")
        or _flat_messages(attributes, "gen_ai.prompt")
        or [
            {"role": role, "content": ""} | body
            for role, body in said
            if role in ("system", "user", "assistant", "tool")
        ]
        or first(attributes, "gen_ai.prompt", "gcp.vertex.agent.llm_request", "llm.prompts")
        or input
    )
    reply = (
        parsed(attributes.get("gen_ai.output.messages"))
        or _flat_messages(attributes, "llm.output_messages")
        or _flat_messages(attributes, "gen_ai.completion")[:1]
        or [_body(event) for name, event in events if name == "gen_ai.choice"][:1]
        or first(attributes, "gen_ai.completion", "gcp.vertex.agent.llm_response")
        or output
    )
    tools = (
        attributes.get("gen_ai.tool.definitions")
        or [tool["tool.json_schema"] for tool in _numbered(attributes, "llm.tools")]
        or _numbered(attributes, "llm.request.functions")
    )
    settings = {key.removeprefix("gen_ai.request."): v for key, v in attributes.items() if "gen_ai.request." in key}
    step = model_call(
        first(attributes, *_MODEL), request, reply, tools, attributes.get("llm.invocation_parameters") or settings
    )
    step.messages[:0] = messages_in(parsed(attributes.get("gen_ai.system_instructions")), "system")
    reasons = str(first(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason")).lower()
    step.truncated = step.truncated or any(reason in reasons for reason in CUT_OFF)
    return step


def _flat_messages(attributes: Json, prefix: str) -> list[Json]:
    messages = []
    for flat in _numbered(attributes, prefix):
        fields = {key.removeprefix("message."): value for key, value in flat.items()}
        calls = [
            {key.removeprefix("tool_call.").removeprefix("function."): value for key, value in call.items()}
            for call in _numbered(fields, "tool_calls")
        ]
        parts = [part.get("message_content.text") or "[image]" for part in _numbered(fields, "contents")]
        content = fields.get("content")
        if isinstance(content, str) and content.startswith('[{"type"'):  # OpenLLMetry writes parts as JSON
            content = parsed(content)
        messages.append(fields | {"content": parts or content, "tool_calls": calls})
    return messages


def _numbered(attributes: Json, prefix: str) -> list[Json]:
    """`prefix.0.a`, `prefix.1.a`, ... as a list of {"a": ...}."""
    items: dict[int, Json] = defaultdict(dict)
    start = f"{prefix}."
    for key, value in attributes.items():
        if key.startswith(start):
            number, _, rest = key[len(start) :].partition(".")
            if number.isdecimal():
                items[int(number)][rest] = value
    return [items[number] for number in sorted(items)]


def _body(event: Json) -> Json:
    body = parsed(first(event, "gen_ai.event.content", "body") or event)
    body = body if isinstance(body, dict) else {"content": body}
    return body | ({"message": parsed(body["message"])} if "message" in body else {})


def _error(raw: OtelSpan) -> str | None:
    if raw.error is None and "error.type" not in raw.attributes:
        return None  # an exception that was recorded and handled is no failure
    raised = next((event for name, event in reversed(raw.events) if name == "exception"), {})
    message = raw.error or first(raised, "exception.message", "exception.type") or raw.attributes.get("error.type")
    return text_of(message or "failed")
