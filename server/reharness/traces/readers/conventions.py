"""Reads a span's attributes under the GenAI conventions, old and new, and under those of each framework."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from reharness.core.messages import messages_in
from reharness.core.text import text_of
from reharness.core.trace import Step
from reharness.traces.readers.steps import CUT_OFF, completed, model_call, work_step
from reharness.traces.readers.usage import tokens_in
from reharness.traces.readers.values import Json, amount, first, parsed
from reharness.traces.revisions import named_revision
from reharness.traces.spans import Span

_KINDS = (
    "openinference.span.kind",
    "langsmith.span.kind",  # its operation name makes a retriever `embeddings`, and a prompt `chat`
    "langfuse.observation.type",
    "gen_ai.operation.name",
    "llm.request.type",
    "traceloop.span.kind",
    "ai.operationId",
)
_SPELLINGS = {
    **dict.fromkeys(("chat", "completion", "text_completion", "generate_content", "call_llm", "generation"), "llm"),
    **{"embeddings": "embedding", "execute_tool": "tool"},
    **{"dogenerate": "llm", "dostream": "llm", "doembed": "embedding", "toolcall": "tool"},  # the AI SDK's last word
}
_MODEL = (
    *("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name"),
    *("ai.model.id", "langfuse.observation.model.name"),
)
_INPUT_TOKENS = (
    *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    *("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
)
_OUTPUT_TOKENS = (
    *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    *("ai.usage.outputTokens", "ai.usage.completionTokens"),
)
_TOTAL_TOKENS = ("gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens", "ai.usage.totalTokens")
_CACHED_TOKENS = (
    *("gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
    *("llm.token_count.prompt_details.cache_read", "llm.token_count.prompt_details.cache_write"),
)
_CONTENT = ("gen_ai.input.messages", "gen_ai.prompt", "gen_ai.prompt.0.content", "llm.input_messages.0.message.role")
_INPUT = (
    *("gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", "gen_ai.tool.args", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "ai.toolCall.input", "ai.prompt.messages", "ai.prompt"),
    *("input.value", "langfuse.observation.input", "traceloop.entity.input", "gen_ai.input.messages", "gen_ai.prompt"),
)
_OUTPUT = (
    *("gen_ai.tool.call.result", "gen_ai.retrieval.documents", "gen_ai.output", "tool_response", "final_result"),
    *("gcp.vertex.agent.tool_response", "ai.toolCall.result", "ai.toolCall.output"),
    *("ai.response.object", "ai.response.text", "output.value", "langfuse.observation.output"),
    *("traceloop.entity.output", "gen_ai.output.messages", "gen_ai.completion"),
)
_TOOL = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name", "langsmith.trace.name")
_CONVERSATION = (
    *("gen_ai.conversation.id", "session.id", "traceloop.association.properties.session_id"),
    *("langsmith.metadata.thread_id", "ai.telemetry.metadata.sessionId"),
)
_VERDICTS = {"pass": 1.0, "correct": 1.0, "fail": 0.0, "incorrect": 0.0}
_DETAILS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")


@dataclass
class OtelSpan:
    """An OpenTelemetry span, out of whichever envelope it came in."""

    trace: str
    id: str
    parent: str | None
    name: str
    start: float
    end: float
    attributes: Json
    events: list[tuple[str, Json]]
    error: str | None  # empty for a failure that gives no message
    dropped: bool = False  # the SDK left out attributes or events that were over its limits


def interpret(raw: OtelSpan) -> Span:
    """Make a span of ours from what the attributes say."""
    attributes = raw.attributes
    for name, details in raw.events:
        if name in _DETAILS:
            attributes = attributes | details
    kind = named_kind(attributes)
    if not kind and first(attributes, *_MODEL, *_CONTENT, *_INPUT_TOKENS) is not None:
        kind = "llm"
    if step := step_of(kind, raw.name, attributes, raw.events):
        step.partial = step.partial or raw.dropped
    labels = (str(e.get("gen_ai.evaluation.score.label")).lower() for n, e in raw.events if n.endswith("tion.result"))
    span = Span(
        trace=raw.trace,
        id=raw.id,
        parent=raw.parent,
        start=raw.start,
        end=raw.end,
        step=step,
        error=_error(raw),
        score=min((_VERDICTS[label] for label in labels if label in _VERDICTS), default=None),
        conversation=text_of(first(attributes, *_CONVERSATION)) or None,
        revision=named_revision(attributes),
    )
    return completed(span, kind, raw.name, *((None, None) if step else input_and_output(attributes)))


def named_kind(attributes: Json) -> str:
    """Return the kind that a span names, such as `llm` or `tool`, or an empty text."""
    if attributes.get("target") == "agent.react.update" and attributes.keys() >= {"tool.name", "output.value"}:
        return "tool"  # BeeAI has no other record of some tools
    named = str(first(attributes, *_KINDS) or "").lower().rpartition(".")[2]
    return _SPELLINGS.get(named, named) or ("tool" if "gen_ai.tool.name" in attributes else "")


def input_and_output(attributes: Json) -> tuple[Any, Any]:
    return first(attributes, *_INPUT), first(attributes, *_OUTPUT)


def step_of(kind: str, name: Any, attributes: Json, events: list[tuple[str, Json]]) -> Step | None:
    """Make the step that the attributes describe. Return None for a kind that only groups steps."""
    input, output = input_and_output(attributes)
    step: Step | None
    if kind == "llm":
        step = _model_call(attributes, events or _listed_events(attributes), input, output)
    else:
        input = attributes.get("tool.parameters", input) if "target" in attributes else input  # elsewhere a schema
        documents = _numbered(attributes, "retrieval.documents") or _numbered(attributes, "reranker.output_documents")
        texts = [document.get("document.content") for document in documents]
        step = work_step(kind, first(attributes, *_TOOL, *_MODEL) or name, input, texts or output)
    if step and step.kind in ("llm", "embedding"):  # a tool may carry the sum of the calls under it
        step.input_tokens, step.output_tokens = max(_tokens(attributes), (step.input_tokens, step.output_tokens))
        parts = [amount(attributes.get(f"gen_ai.usage.{side}_cost")) or 0 for side in ("input", "output")]
        whole = amount(first(attributes, "gen_ai.usage.cost", "llm.cost.total"))
        step.cost = (sum(parts) or None) if whole is None else whole
    return step


def _tokens(attributes: Json) -> tuple[int, int]:
    usage = {"input": first(attributes, *_INPUT_TOKENS), "output": first(attributes, *_OUTPUT_TOKENS)}
    if total := first(attributes, *_TOTAL_TOKENS):
        usage |= {"total": total} | {key: attributes.get(key) for key in _CACHED_TOKENS}
    return tokens_in(attributes.get("langfuse.observation.usage_details") or usage)


def _listed_events(attributes: Json) -> list[tuple[str, Json]]:
    """Read the events that early versions of pydantic-ai put into one attribute."""
    listed = parsed(attributes.get("events"))
    events = [event for event in listed if isinstance(event, dict)] if isinstance(listed, list) else []
    return [(str(event.get("event.name")), event) for event in events]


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
        or _flat_reply(attributes)
        or _flat_messages(attributes, "gen_ai.completion")[:1]
        or [_body(event) for name, event in events if name == "gen_ai.choice"][:1]
        or _ai_sdk_reply(attributes)
        or first(attributes, "gen_ai.completion", "gcp.vertex.agent.llm_response")
        or output
    )
    tools = (
        attributes.get("gen_ai.tool.definitions")
        or [tool["tool.json_schema"] for tool in _numbered(attributes, "llm.tools")]
        or _numbered(attributes, "llm.request.functions")
        or attributes.get("ai.prompt.tools")
    )
    settings = {key.removeprefix("gen_ai.request."): v for key, v in attributes.items() if "gen_ai.request." in key}
    step = model_call(
        first(attributes, *_MODEL), request, reply, tools, attributes.get("llm.invocation_parameters") or settings
    )
    step.messages[:0] = messages_in(parsed(attributes.get("gen_ai.system_instructions")), "system")
    reasons = str(
        first(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason")
    ).lower()
    step.truncated = step.truncated or any(reason in reasons for reason in CUT_OFF)
    return step


def _ai_sdk_reply(attributes: Json) -> Json | None:
    text, calls = first(attributes, "ai.response.text", "ai.response.object"), attributes.get("ai.response.toolCalls")
    return {"role": "assistant", "content": text, "tool_calls": calls} if text or calls else None


def _flat_reply(attributes: Json) -> list[Json]:
    """Read OpenInference's reply. BeeAI gives a message for each streamed piece, and so may lose the first ones."""
    messages = _flat_messages(attributes, "llm.output_messages")
    if len(messages) < 2:
        return messages
    if not any(key.startswith("llm.output_messages.0.") for key in attributes):
        return []
    text = "".join(text_of(message["content"]) for message in messages)
    return [{"role": "assistant", "content": text}] if "target" in attributes else messages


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
    """Collect `prefix.0.a`, `prefix.1.a`, ... into a list of {"a": ...}."""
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
