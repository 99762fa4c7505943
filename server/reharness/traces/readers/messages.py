"""Steps, inputs and answers from the requests and replies that a trace recorded."""

from typing import Any

from pydantic import JsonValue

from reharness.core.messages import is_message, messages_in
from reharness.core.text import text_of
from reharness.core.trace import Step
from reharness.traces.readers.values import Json, first, parsed

CUT_OFF = ("length", "max_tokens", "max_output_tokens")
_REASONS = ("finish_reason", "finishReason", "stop_reason", "reason")
_AROUND_REASONS = ("choices", "candidates", "generations", "generation_info", "incomplete_details", "response_metadata")


def model_call(name: Any, request: Any, reply: Any, tools: Any = None, settings: Any = None) -> Step:
    request, reply, settings = parsed(request), parsed(reply), parsed(settings)
    offered = [*(parsed(tools) or [])]
    for holder in (request, request.get("config") if isinstance(request, dict) else None, reply, settings):
        if isinstance(holder, dict) and not offered:
            offered = [*(holder.get("tools") or holder.get("functions") or [])]
    if isinstance(request, list):  # LangChain's Langfuse callback lists the offered tools among the messages
        offered += [item["content"] for item in request if _is_tool_definition(item)]
        request = [item for item in request if not _is_tool_definition(item)]
    messages = messages_in(request, "user")
    if isinstance(reply, dict) and reply.get("instructions") and messages and messages[0].role != "system":
        messages = messages_in(reply["instructions"], "system") + messages
    said = messages_in(reply, "assistant")
    options = (request if isinstance(request, dict) else {}) | (settings if isinstance(settings, dict) else {})
    return Step(
        kind="llm",
        name=text_of(name),
        messages=messages,
        tools=[each for tool in offered for each in _as_chat_tools(parsed(tool))],
        input={key: value for key, value in options.items() if _is_setting(key, value)} or None,
        output="\n".join(message.content for message in said if message.content) if said else None,
        tool_calls=[call for message in said for call in message.tool_calls],
        truncated=_was_cut_off(reply),
    )


def asked_of(value: Any) -> list[JsonValue]:
    """The input of a whole agent. Where that is a chat, each turn of the user."""
    value = parsed(value)
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:  # as decorators record a function's call
        arguments = [*value["args"], *value["kwargs"].values()]
        return asked_of(arguments[0]) if len(arguments) == 1 else [value["kwargs"] or value["args"]] * bool(arguments)
    if _is_chat(value) or (isinstance(value, dict) and value.keys() in ({"input"}, {"prompt"}, {"prompt", "system"})):
        inner = first(value, "input", "prompt") if isinstance(value, dict) and not _is_chat(value) else None
        return asked_of(inner) if inner else [m.content for m in messages_in(value, "user") if m.role == "user"]
    return [] if value in (None, "", {}) else [value]


def answer_of(value: Any) -> JsonValue:
    """The output of a whole agent or of a tool, without the envelope of a message."""
    value = parsed(value)
    if isinstance(value, dict) and value.keys() == {"output"}:
        return answer_of(value["output"])
    is_tool_result = isinstance(value, dict) and "content" in value and value.keys() <= {"content", "isError"}
    if (is_tool_result or _is_chat(value)) and (messages := messages_in(value, "assistant")):
        return messages[-1].content
    return None if value == {} else value


def documents_of(value: Any) -> list[JsonValue]:
    value = parsed(value)
    if isinstance(value, dict):
        value = first(value, "documents", "output", "results") or value
    documents = value if isinstance(value, list) else [] if value is None else [value]
    return [_document_text(document) for document in documents]


def _document_text(document: Any) -> str:
    fields = document.get("kwargs", document) if isinstance(document, dict) else {}
    return text_of(first(fields, "page_content", "pageContent", "content", "text") or document)


def work_step(kind: str, name: Any, input: Any, output: Any) -> Step | None:
    """A step other than a model call. None for a kind that only groups steps."""
    if kind == "tool":
        return Step(kind="tool", name=text_of(name), input=parsed(input), output=answer_of(output))
    if kind in ("retriever", "retrieval", "reranker"):
        return Step(kind="retrieval", name=text_of(name), input=parsed(input), output=documents_of(output))
    return Step(kind="embedding", name=text_of(name), input=parsed(input)) if kind == "embedding" else None


def _is_chat(value: Any) -> bool:
    while isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        return True
    return is_message(value) or (isinstance(value, dict) and "lc" in value and "Message" in str(value.get("id")))


def _is_tool_definition(item: Any) -> bool:
    content = item.get("content") if isinstance(item, dict) and item.get("role") == "tool" else None
    return isinstance(content, dict) and (content.get("type") == "function" or "input_schema" in content)


def _as_chat_tools(tool: Json) -> list[JsonValue]:
    if "function_declarations" in tool:
        return [each for function in tool["function_declarations"] for each in _as_chat_tools(function)]
    if "name" not in tool:
        return [tool]
    schema = parsed(first(tool, "parameters", "input_schema", "parameters_json_schema"))
    function = {"name": tool["name"], "description": tool.get("description"), "parameters": schema}
    return [{"type": "function", "function": {key: value for key, value in function.items() if value is not None}}]


def _is_setting(key: str, value: Any) -> bool:
    if key in ("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed"):
        return isinstance(value, int | float)
    return key in ("stop", "response_format") and isinstance(value, list | dict)


def _was_cut_off(reply: Any) -> bool:
    if isinstance(reply, list):
        return any(map(_was_cut_off, reply))
    if not isinstance(reply, dict):
        return False
    return str(first(reply, *_REASONS)).lower() in CUT_OFF or _was_cut_off(
        [reply[k] for k in _AROUND_REASONS if k in reply]
    )
