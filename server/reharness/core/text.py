"""Values as text."""

import json
import re

from pydantic import JsonValue

from reharness.core.trace import Message, Step, ToolCall

_ESCAPE = re.compile(r'\\(?:u([0-9a-fA-F]{4})|[nrt]|(["/]))')
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def text_of(value: JsonValue) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def answer_in(expected: JsonValue) -> JsonValue:
    """Return the answer alone, where a scorer's own data stands beside it as in Reasoning Gym's entries."""
    return expected.get("answer", expected) if isinstance(expected, dict) and "metadata" in expected else expected


def unescape(text: str) -> str:
    """Undo JSON's escapes, since tool results are often JSON inside text."""
    if "\\" not in text:
        return text
    return _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else m[2] or " ", re.sub(r"\\{2,}", r"\\", text))


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and lone surrogates, which are not UTF-8."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def clip(text: str, size: int) -> str:
    """Shorten a text to one line of about `size` characters as JSON, keeping both ends."""
    if len(text) > 2 * size:
        text = f"{text[:size]} … {text[-size:]}"
    line = " ".join(text.split())
    if json_size(line) <= size:
        return line
    return f"{fit(line, size * 2 // 3)} … {fit(line[::-1], size // 3 - 3)[::-1]}"


def fit(text: str, size: int) -> str:
    """Cut a text to the start that takes at most `size` characters as JSON."""
    text = text[:size]
    while (taken := json_size(text)) > size:
        text = text[: len(text) * size // taken]
    return text


def json_size(text: str) -> int:
    return len(json.encoder.encode_basestring(text)) - 2


def calls_text(calls: list[ToolCall]) -> str:
    return "\n".join(f"{call.name}({call.arguments})" for call in calls)


def message_text(message: Message) -> str:
    return f"{message.content}\n{calls_text(message.tool_calls)}".strip() if message.tool_calls else message.content


def results_of(step: Step) -> list[str]:
    """List what a step gave back: each retrieved text, or the one result."""
    if step.kind == "retrieval" and isinstance(step.output, list):
        return [text_of(document) for document in step.output]
    return [text for text in (text_of(step.output), calls_text(step.tool_calls)) if text]
