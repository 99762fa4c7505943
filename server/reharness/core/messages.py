"""Converts messages in the shapes of the providers, the frameworks and the GenAI conventions to `Message`."""

import re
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
_PLAIN_ROLES = ("system", "user", "assistant")
_CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call", "tool-call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output", "custom_tool_call_output", "tool-result")
_THINKING = re.compile("thinking|reasoning", re.IGNORECASE)
_NAMES = ("name", "toolName", "function_name", "tool.name", "function")
_IDS = ("tool_use_id", "call_id", "tool_call_id", "toolCallId", "id")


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
    if value.get("type") in (*_CALLS, *_RESULTS, "text", "reasoning") and not is_message(value):
        return read_message({"content": [value]}, "assistant" if value["type"] in _CALLS else role)
    if "toolCallId" in value or "tool.name" in value:  # the AI SDK and any-agent give a reply's calls with no type
        return read_message({"tool_calls": [value]}, "assistant")
    if isinstance(value.get("content"), dict) and "parts" in value["content"]:
        return read_message(value["content"], role)
    if is_message(value) or value.keys() & {"role", "content", "parts", "tool_calls"}:
        return read_message(value, role)
    if alternatives := first(value, "choices", "candidates", "generations"):
        return messages_in(alternatives[0], role)
    if (inner := first(value, "messages", "contents", "message", "output", "input", "prompt", "text")) is not None:
        config = value["config"] if isinstance(value.get("config"), dict) else {}
        system = first(config | value, "system", "instructions", "system_instruction", "systemInstruction")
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
    if len(value) == 2 and type(text := value.get("content")) is str and value.get("role") in _PLAIN_ROLES:
        return [Message(role=value["role"], content=text)]  # most are like this, and each model call reads them all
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
        elif part.get("thought"):  # Gemini's reasoning
            continue
        elif kind in ("text", "input_text", "output_text") or (kind is None and "text" in part):
            texts.append(text_of(first(part, "text", "content")))
        elif kind == "refusal":
            texts.append(text_of(part.get("refusal")))
        elif not _THINKING.search(str(kind)):
            texts.append(text_of(part) if kind is None or role == "tool" else f"[{kind}]")
    answered = first(value, "tool_call_id", "id") if role == "tool" else None
    message = Message(role=role, content="\n".join(texts), tool_calls=list(map(_call, calls)), tool_call_id=answered)
    return results + ([message] if texts or calls else [])


def _call(call: Json) -> ToolCall:
    function = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
    if (name := first(function, *_NAMES)) is None:
        raise KeyError("name")
    arguments = text_of(first(function, "arguments", "args", "input", "tool.args"))
    return ToolCall(id=text_of(first(call, *_IDS)), name=name, arguments=arguments)


def _is_block(item: Any) -> bool:
    return isinstance(item, dict) and ("text" in item or item.get("type") in ("image", "input_image"))


def _result(part: Json) -> Message:
    result = first(part, "response", "result", "output", "content")
    if isinstance(result, dict) and result.keys() == {"type", "value"}:  # the AI SDK
        result = result["value"]
    if isinstance(result, dict) and result.get("type") in ("text", "input_text"):
        result = [result]
    if isinstance(result, list) and all(map(_is_block, result)):
        result = "\n".join(block.get("text", "[image]") for block in result)
    return Message(role="tool", content=text_of(result), tool_call_id=first(part, *_IDS))
