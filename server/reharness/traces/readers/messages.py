"""Messages in the shapes of OpenAI, Anthropic, Gemini, LangChain and the GenAI conventions."""

from typing import Any

from pydantic import JsonValue

from reharness.core.text import text_of
from reharness.core.trace import Message, Step, ToolCall
from reharness.traces.readers.values import Json, first, parsed

ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **{"human": "user", "ai": "assistant", "model": "assistant", "gpt": "assistant", "function": "tool"},
    **{"bot": "assistant", "ipython": "tool", "observation": "tool"},
}
CUT_OFF = ("length", "max_tokens", "max_output_tokens")
_REASONS = ("finish_reason", "finishReason", "stop_reason", "reason")
_AROUND_REASONS = ("choices", "candidates", "generations", "generation_info", "incomplete_details", "response_metadata")
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")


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


def messages_in(value: Any, role: str) -> list[Message]:
    """`role` is that of a text which does not name its own."""
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in ROLES:
            return _message({"role": value[0], "content": value[1]}, role)
        return [message for item in value for message in messages_in(item, role)]
    if not isinstance(value, dict):
        return [] if value is None else [Message(role=role, content=text_of(value))]
    if "lc" in value and "kwargs" in value:
        kind = value["id"][-1].removesuffix("Chunk").removesuffix("Message").lower()
        return messages_in({"type": kind} | value["kwargs"], role)
    if value.get("type") in (*_CALLS, *_RESULTS, "text", "reasoning"):
        return _message({"content": [value]}, "assistant" if value["type"] in _CALLS else role)
    if isinstance(value.get("content"), dict) and "parts" in value["content"]:
        return _message(value["content"], role)
    if is_message(value) or value.keys() & {"role", "content", "parts", "tool_calls"}:
        return _message(value, role)
    if alternatives := first(value, "choices", "candidates", "generations"):
        return messages_in(alternatives[0], role)
    if (inner := first(value, "messages", "contents", "message", "output", "input", "prompt", "text")) is not None:
        system = first(value, "system", "instructions") or (value.get("config") or {}).get("system_instruction")
        return messages_in(system if role == "user" else None, "system") + messages_in(inner, role)
    return [Message(role=role, content=text_of(value))] if value else []


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    role = first(value, "role", "from", "type")
    has_text = bool(value.keys() & {"content", "parts", "value", "tool_calls", "function_call"})
    return has_text and isinstance(role, str) and ("role" in value or role.lower() in ROLES)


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


def _message(value: Json, default_role: str) -> list[Message]:
    named = str(first(value, "role", "from", "type") or default_role).strip().lower()
    role = ROLES.get(named, named if value.get("role") else default_role)
    calls = value.get("tool_calls") or (value.get("additional_kwargs") or {}).get("tool_calls") or []
    calls = [*parsed(calls), *([value["function_call"]] if value.get("function_call") else [])]
    texts, results = [], []
    content = first(value, "parts", "content", "value")
    for part in content if isinstance(content, list) else [content]:
        kind = part.get("type") if isinstance(part, dict) else None
        if not isinstance(part, dict):
            texts.append(text_of(part))
        elif kind in _CALLS or first(part, "function_call", "functionCall"):
            calls.append(first(part, "function_call", "functionCall") or part)
        elif kind in _RESULTS or first(part, "function_response", "functionResponse"):
            results.append(_result(first(part, "function_response", "functionResponse") or part))
        elif kind in ("text", "input_text", "output_text") or (kind is None and "text" in part):
            texts.append(text_of(first(part, "text", "content")))
        elif kind not in ("thinking", "redacted_thinking", "reasoning"):
            texts.append(text_of(part) if kind is None or role == "tool" else f"[{kind}]")
    answered = first(value, "tool_call_id", "id") if role == "tool" else None
    message = Message(role=role, content="\n".join(texts), tool_calls=list(map(_call, calls)), tool_call_id=answered)
    return results + ([message] if texts or calls else [])


def _call(call: Json) -> ToolCall:
    function = call.get("function") or call
    arguments = text_of(first(function, "arguments", "args", "input"))
    return ToolCall(id=text_of(first(call, "call_id", "id")), name=function["name"], arguments=arguments)


def _result(part: Json) -> Message:
    result = first(part, "response", "result", "output", "content")
    if isinstance(result, list) and all(isinstance(block, dict) and "text" in block for block in result):
        result = "\n".join(block["text"] for block in result)
    return Message(role="tool", content=text_of(result), tool_call_id=first(part, "tool_use_id", "call_id", "id"))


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
