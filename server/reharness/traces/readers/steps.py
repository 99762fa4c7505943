"""Makes steps and spans of the requests and replies that a trace recorded."""

import re
from typing import Any

from pydantic import JsonValue

from reharness.core.messages import messages_in, read_message
from reharness.core.text import text_of
from reharness.core.trace import Message, Step
from reharness.traces.calls import purpose_of
from reharness.traces.readers.envelopes import answer_of, asked_of, brings_text, documents_of
from reharness.traces.readers.usage import tokens_of_reply
from reharness.traces.readers.values import Json, first, parsed
from reharness.traces.spans import Span

CUT_OFF = ("length", "max_tokens", "max_output_tokens")
_REASONS = ("finish_reason", "finishReason", "stop_reason", "reason")
_AROUND_REASONS = ("choices", "candidates", "generations", "generation_info", "incomplete_details", "response_metadata")
_REQUEST_KEYS = {"messages", "contents", "input", "prompt", "prompts", "role", "lc"}
_FUNCTIONS = ("", "span", "event", "chain", "task", "unknown")  # the kinds that a traced function gets by default
# What exporters leave in place of a text, or after the part of it that they keep.
_WITHHELD = re.compile(
    r"[\W_]{0,3}(redacted|scrubbed|masked|omitted|truncated|not specified)\b.{0,80}|__redacted__", re.I
)
_EVENT = re.compile(r"(([\w.]+)\.(?:start|success|error|retry|finish|update))-\d+")
_CUT = re.compile(r"[\[<(]truncated\b[^\n]{0,60}[\]>)]$", re.I)


def model_call(name: Any, request: Any, reply: Any, tools: Any = None, settings: Any = None) -> Step:
    """Make the step of a model call. It is `partial` if the request that was recorded cannot be the whole one."""
    request, reply, settings = parsed(request), parsed(reply), parsed(settings)
    offered = [*(parsed(tools) or [])]
    for holder in (request, request.get("config") if isinstance(request, dict) else None, reply, settings):
        if isinstance(holder, dict) and not offered:
            offered = [*(holder.get("tools") or holder.get("functions") or [])]
    if isinstance(request, list):  # LangChain's Langfuse callback lists the offered tools among the messages
        offered += [item["content"] for item in request if _is_tool_definition(item)]
        request = [item for item in request if not _is_tool_definition(item)]
    messages = _corrected(messages_in(request, "user"))
    if isinstance(reply, dict) and reply.get("instructions") and messages and messages[0].role != "system":
        messages = messages_in(reply["instructions"], "system") + messages
    said = _corrected(messages_in(reply, "assistant"))
    options = (request if isinstance(request, dict) else {}) | (settings if isinstance(settings, dict) else {})
    given, written = tokens_of_reply(reply)
    return Step(
        kind="llm",
        name=text_of(name),
        messages=messages,
        tools=offered_tools(offered),
        input={key: value for key, value in options.items() if _is_setting(key, value)} or None,
        output="\n".join(message.content for message in said if message.content) if said else None,
        tool_calls=[call for message in said for call in message.tool_calls],
        truncated=_was_cut_off(reply),
        partial=bool(messages) and _is_partial(request, options, messages),
        input_tokens=given,
        output_tokens=written,
    )


def work_step(kind: str, name: Any, input: Any, output: Any) -> Step | None:
    """Make a step other than a model call. Return None for a kind that only groups steps."""
    if kind not in ("tool", "retriever", "retrieval", "reranker"):
        return Step(kind="embedding", name=text_of(name), input=parsed(input)) if kind == "embedding" else None
    name = text_of(name).removeprefix("running tool: ").removeprefix("execute_tool ")
    partial = parsed(output) in (None, {}) or (isinstance(output, str) and _is_placeholder(output))
    if kind == "tool":
        return Step(kind="tool", name=name, input=parsed(input), output=answer_of(output), partial=partial)
    documents = documents_of(output)
    partial = partial or any(_is_placeholder(text_of(document)) for document in documents)
    return Step(kind="retrieval", name=name, input=parsed(input), output=documents, partial=partial)


def completed(span: Span, kind: str, name: Any, input: Any, output: Any) -> Span:
    """Fill in what every source of spans has in common, and return the span."""
    name = text_of(name)
    span.is_check = kind in ("guardrail", "evaluator") or "guardrail" in name.lower()
    if span.step and (event := _EVENT.fullmatch(name)):
        span.event, span.end = event[1], span.start  # these all end with the trace
        span.step.name = event[2] if span.step.name == name else span.step.name
    if span.step:
        span.step.error, span.step.seconds = span.error, max(0, span.end - span.start)
    elif input is not None or output is not None:
        input, output = (None if isinstance(v, str) and _is_placeholder(v) else parsed(v) for v in (input, output))
        fields: Json = {"asked": asked_of(input), "output": answer_of(output)}
        if kind in _FUNCTIONS and _may_look_up(name, input, output):
            fields["function"] = name
        return Span.model_validate(dict(span) | fields)  # which refuses what is nested too deeply to store
    return span


def offered_tools(tools: Any) -> list[JsonValue]:
    """Convert the definitions of tools to the form of Chat Completions."""
    return [each for tool in tools or [] for each in _as_chat_tools(parsed(tool))]


def is_withheld(message: Message) -> bool:
    """Tell whether an exporter blanked or cut a message."""
    return _is_placeholder(message.content) if message.content else message.role == "user"


def _may_look_up(name: str, input: Any, output: Any) -> bool:
    if output is None or "prompt" in name.lower():
        return False
    return purpose_of(name) in ("search", "read") or brings_text(input, output)


def _is_placeholder(text: str) -> bool:
    return bool(not text[:1].isalpha() and _WITHHELD.fullmatch(text)) or bool(_CUT.search(text[-80:]))


def _is_partial(request: Any, options: Json, messages: list[Message]) -> bool:
    if isinstance(request, str) and request.startswith(('[{"', '{"')) and not request.rstrip().endswith(("]", "}")):
        return True  # JSON that was cut at a limit of length
    if isinstance(request, dict) and not request.keys() & _REQUEST_KEYS:
        return True  # the arguments of the function that made the call
    roles = {message.role for message in messages}
    is_continued = options.get("previous_response_id") or ("tool" in roles and "user" not in roles)
    return bool(is_continued) or any(map(is_withheld, messages))


def _corrected(messages: list[Message]) -> list[Message]:
    """Undo two habits of exporters: tool calls written out as a message's text, and a tool's name as a role."""
    called: set[str] = set()
    for message in messages:
        if (
            message.role != "user"
            and message.content.startswith('[{"')
            and _are_calls(calls := parsed(message.content))
        ):
            (asking,) = read_message({"tool_calls": calls}, "assistant")
            message.role, message.content, message.tool_calls = asking.role, "", asking.tool_calls
        if message.role in called:
            message.role = "tool"
        called.update(call.name.lower() for call in message.tool_calls)
    return messages


def _are_calls(items: Any) -> bool:
    functions = (item.get("function") if isinstance(item, dict) else None for item in items)
    return all(isinstance(function, dict) and function.keys() == {"name", "arguments"} for function in functions)


def _is_tool_definition(item: Any) -> bool:
    content = item.get("content") if isinstance(item, dict) and item.get("role") == "tool" else None
    return isinstance(content, dict) and (content.get("type") == "function" or "input_schema" in content)


def _as_chat_tools(tool: Json) -> list[JsonValue]:
    if "function_declarations" in tool:
        return [each for function in tool["function_declarations"] for each in _as_chat_tools(function)]
    if "name" not in tool:
        return [tool]
    schema = parsed(first(tool, "parameters", "input_schema", "inputSchema", "parameters_json_schema"))
    function = {"name": tool["name"], "description": tool.get("description"), "parameters": schema}
    return [{"type": "function", "function": {key: value for key, value in function.items() if value is not None}}]


def _is_setting(key: str, value: Any) -> bool:
    if key in ("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed"):
        return isinstance(value, int | float)
    if key in ("reasoning_effort", "verbosity"):
        return isinstance(value, str)
    return key in ("stop", "response_format", "thinking") and isinstance(value, list | dict)


def _was_cut_off(reply: Any) -> bool:
    if isinstance(reply, list):
        return any(map(_was_cut_off, reply))
    if not isinstance(reply, dict):
        return False
    return str(first(reply, *_REASONS)).lower() in CUT_OFF or _was_cut_off(
        [reply[k] for k in _AROUND_REASONS if k in reply]
    )
