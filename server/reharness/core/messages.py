"""Converts messages in the shapes of OpenAI, Anthropic, Gemini, LangChain and the GenAI conventions to `Message`."""

from typing import Any

from reharness.core.jsonvalues import first, parsed
from reharness.core.text import text_of
from reharness.core.trace import Message, ToolCall

Json = dict[str, Any]

ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **{"human": "user", "ai": "assistant", "model": "assistant", "gpt": "assistant", "function": "tool"},
    **{"bot": "assistant", "ipython": "tool", "observation": "tool"},
}
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")


def messages_in(value: Any, role: str) -> list[Message]:
    """Find the messages in a request, a reply or a part of one. `role` is that of a text which names none."""
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in ROLES:
            return read_message({"role": value[0], "content": value[1]}, role)
        return [message for item in value for message in messages_in(item, role)]
    if not isinstance(value, dict):
        return [] if value is None else [Message(role=role, content=text_of(value))]
    if "lc" in value and "kwargs" in value:
        kind = value["id"][-1].removesuffix("Chunk").removesuffix("Message").lower()
        return messages_in({"type": kind} | value["kwargs"], role)
    if value.get("type") in (*_CALLS, *_RESULTS, "text", "reasoning"):
        return read_message({"content": [value]}, "assistant" if value["type"] in _CALLS else role)
    if isinstance(value.get("content"), dict) and "parts" in value["content"]:
        return read_message(value["content"], role)
    if is_message(value) or value.keys() & {"role", "content", "parts", "tool_calls"}:
        return read_message(value, role)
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


def read_message(value: Json, default_role: str) -> list[Message]:
    """Convert one message. The results of tools that it carries become messages of their own, ahead of it."""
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
        elif kind == "refusal":
            texts.append(text_of(part.get("refusal")))
        elif kind not in ("thinking", "redacted_thinking", "reasoning"):
            texts.append(text_of(part) if kind is None or role == "tool" else f"[{kind}]")
    answered = first(value, "tool_call_id", "id") if role == "tool" else None
    message = Message(role=role, content="\n".join(texts), tool_calls=list(map(_call, calls)), tool_call_id=answered)
    return results + ([message] if texts or calls else [])


def _call(call: Json) -> ToolCall:
    function = call.get("function") or call.get("custom") or call
    arguments = text_of(first(function, "arguments", "args", "input"))
    return ToolCall(id=text_of(first(call, "call_id", "id")), name=function["name"], arguments=arguments)


def _result(part: Json) -> Message:
    result = first(part, "response", "result", "output", "content")
    if isinstance(result, list) and all(isinstance(block, dict) and "text" in block for block in result):
        result = "\n".join(block["text"] for block in result)
    return Message(role="tool", content=text_of(result), tool_call_id=first(part, "tool_use_id", "call_id", "id"))
