"""Finds the question and the answer in what a framework recorded around them."""

import ast
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import JsonValue

from reharness.core.jsonvalues import strings_in
from reharness.core.messages import is_message, messages_in
from reharness.core.text import text_of
from reharness.traces.readers.values import first, parsed

# What Python prints for an object that an exporter could not serialise.
_DUMP = re.compile(r"[A-Z]\w+\(\w+=|<[\w.]+ object at 0x|\w+=[\w\[]*[('][^\n]{0,200} \w+=")
_RESPONSES = (("choices", "message"), ("candidates", "content"))
_WRAPPERS = (  # the key that holds the answer, and others that tell its framework
    ("raw", {"tasks_output", "json_dict", "pydantic"}),  # CrewAI
    ("content", {"content_type"}),  # Agno
    ("response", {"source_nodes"}),  # LlamaIndex
)


def asked_of(value: Any) -> list[JsonValue]:
    """Return the input of a whole agent. Where that is a chat, return each turn of the user."""
    value = parsed(value)
    if _is_chat(value):
        return [message.content for message in messages_in(value, "user") if message.role == "user"]
    if not isinstance(value, dict):
        return [] if value in (None, "") or (isinstance(value, str) and _DUMP.match(value)) else [value]
    if value.keys() == {"args", "kwargs"}:  # as decorators record a function's call
        arguments = [*value["args"], *value["kwargs"].values()]
        return asked_of(arguments[0]) if len(arguments) == 1 else [value["kwargs"] or value["args"]] * bool(arguments)
    if is_message(value.get("new_message")):  # ADK
        return asked_of(value["new_message"])
    is_request = value.keys() in ({"input"}, {"prompt"}, {"prompt", "system"}) or "model" in value
    if is_request and (inner := first(value, "input", "prompt", "contents")):
        return asked_of(inner)
    if any(isinstance(part, str) and _DUMP.match(part) for part in value.values()):
        return asked_of(first(value, "message", "input", "query"))
    return [value] if value else []


def answer_of(value: Any) -> JsonValue:
    """Return the output of a whole agent or of a tool, without the envelope of a message or a response."""
    value = parsed(value)
    if isinstance(value, str) and value.startswith("{'role': 'assistant', 'text': "):  # BeeAI
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            return text_of(ast.literal_eval(value)["text"])
    if isinstance(value, dict):
        if value.keys() == {"output"}:
            return answer_of(value["output"])
        if key := next((key for key, signs in _WRAPPERS if key in value and signs & value.keys()), None):
            return parsed(value[key])  # type: ignore[no-any-return]
    if (_is_response(value) or _is_chat(value)) and (messages := messages_in(value, "assistant")):
        return messages[-1].content
    return None if value == {} else value


def documents_of(value: Any) -> list[JsonValue]:
    """Return the text of each document that a search gave."""
    value = parsed(value)
    if isinstance(value, dict):
        value = next((value[key] for key in ("documents", "output", "outputs", "results") if key in value), value)
    documents = value if isinstance(value, list) else [] if value is None else [value]
    return [_document_text(document) for document in documents]


def brings_text(given: Any, gave: Any) -> bool:
    """Tell whether a function returned something that it was not given, and that is no prompt and no route."""
    if _is_chat(gave):
        return [message.role for message in messages_in(gave, "user")] == ["tool"]
    if isinstance(gave, int | float) and not isinstance(gave, bool):
        return True
    known = "\n".join(strings_in(given))
    return any(not text.isidentifier() and text not in known for text in islice(strings_in(gave), 200))


def _document_text(document: Any) -> str:
    fields = document.get("kwargs", document) if isinstance(document, dict) else {}
    return text_of(first(fields, "page_content", "pageContent", "content", "text") or document)


def _is_response(value: Any) -> bool:
    """Tell a provider's response, an event of ADK or an MCP tool's result from an application's own object."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, dict) and "toolCallId" in item for item in value)
    if not isinstance(value, dict):
        return False
    for outer, inner in _RESPONSES:
        if isinstance(items := value.get(outer), list) and items and isinstance(items[0], dict):
            return is_message(items[0].get(inner))
    is_tool_result = "content" in value and value.keys() <= {"content", "isError"}
    return is_tool_result or is_message(value.get("content")) or value.get("object") == "response"


def _is_chat(value: Any) -> bool:
    while isinstance(value, list) and value:
        value = value[0]
    if not isinstance(value, dict):
        return False
    if isinstance(value.get("messages"), list) or is_message(value):
        return True
    return "lc" in value and ("Message" in str(value.get("id")) or "PromptValue" in str(value.get("id")))
