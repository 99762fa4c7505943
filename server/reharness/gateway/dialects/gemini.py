"""Gemini's own API. It takes each field's name in camelCase or in snake_case."""

from typing import Any

import orjson

from reharness.gateway.dialects.base import (
    Dialect,
    Json,
    arguments_of,
    chat_reply,
    media_part,
    picked,
    schema_format,
    text_of,
    text_or_parts,
    tokens_of,
    tool_call,
)
from reharness.gateway.dialects.embeddings import EmbeddingDialect
from reharness.gateway.dialects.screening import require_inline, screen_unknown_part, snake_case
from reharness.sandbox.contract import CallRefused

CLIENT_TOOLS = ("function_declarations", "computer_use")
INERT_PARTS = ("text", "function_call", "inline_data", "thought", "thought_signature")
SETTINGS = {"temperature": "temperature", "top_p": "top_p", "seed": "seed", "stop_sequences": "stop"}
SETTINGS |= {"max_output_tokens": "max_tokens", "candidate_count": "n"}
SETTINGS |= {name: name for name in ("presence_penalty", "frequency_penalty")}
FILTERED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
STATUSES = {403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


class GeminiErrors(Dialect):
    """Writes errors as Google's SDK reads them."""

    def error(self, status: int, message: str, code: object) -> Json:
        return {"error": {"code": status, "message": message, "status": STATUSES.get(status, "INVALID_ARGUMENT")}}


class Gemini(GeminiErrors):
    """Serves `generateContent`, streamed or not."""

    path = "generateContent"
    fields = frozenset(
        {"contents", "tools", "systemInstruction", "generationConfig", "toolConfig", "safetySettings"}
        | {"system_instruction", "generation_config", "tool_config", "safety_settings"}
    )

    def provider_tools(self, request: Json) -> list[str]:
        return [kind for tool in _many(request.get("tools")) for kind in _read(tool) if kind not in CLIENT_TOOLS]

    def screen_content(self, request: Json, remote: bool) -> Json:
        if not request.get("contents"):
            raise CallRefused("The request has no `contents`.")
        for content in (*_many(request["contents"]), *_many(_read(request).get("system_instruction"))):
            _screen_parts(content.get("parts"), remote)
        return request

    def output_limit(self, request: Json) -> int | None:
        return _config(request).get("max_output_tokens")

    def with_output_limit(self, request: Json, tokens: int) -> Json:
        name = "generation_config" if "generation_config" in request else "generationConfig"
        others = {key: value for key, value in request.get(name, {}).items() if key != "max_output_tokens"}
        return request | {name: others | {"maxOutputTokens": tokens}}

    def answers(self, request: Json) -> int:
        count: int = _config(request).get("candidate_count", 1)
        return count

    def for_upstream(self, request: Json, model: str, seals_reasoning: bool) -> Json:
        return request

    def to_chat(self, request: Json) -> Json:
        fields, config = _read(request), _config(request)
        messages = [
            {"role": "system", "content": text_of(_chat_parts(content))}
            for content in _many(fields.get("system_instruction"))
        ]
        unanswered: list[Json] = []
        for content in _many(request["contents"]):
            messages += _chat_messages(content, len(messages), unanswered)
        chat: Json = {"messages": messages} | {SETTINGS[name]: config[name] for name in SETTINGS if name in config}
        if level := _read(config.get("thinking_config", {})).get("thinking_level"):
            chat["reasoning_effort"] = level.lower()
        if schema := config.get("response_json_schema") or _json_schema(config.get("response_schema")):
            chat["response_format"] = schema_format(schema)
        elif config.get("response_mime_type") == "application/json":
            chat["response_format"] = {"type": "json_object"}
        if tools := [each for tool in _many(request.get("tools")) for each in _chat_tools(tool)]:
            chat["tools"] = tools
            mode = _read(_read(fields.get("tool_config", {})).get("function_calling_config", {})).get("mode", "")
            if choice := {"ANY": "required", "NONE": "none"}.get(mode.upper()):
                chat["tool_choice"] = choice
        return chat

    def as_chat(self, reply: Json) -> Json:
        usage = reply.get("usageMetadata") or {}
        blocked = (reply.get("promptFeedback") or {}).get("blockReason")
        candidate: Json = {"finishReason": "SAFETY"} if blocked else reply["candidates"][0]
        content, reason = candidate.get("content") or {}, candidate.get("finishReason")
        message = {"content": text_of(_chat_parts(content)), "tool_calls": _calls(content, 0)}
        finish = "length" if reason == "MAX_TOKENS" else "content_filter" if reason in FILTERED else "stop"
        given = usage.get("promptTokenCount", 0) + usage.get("toolUsePromptTokenCount", 0)
        written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        return chat_reply(message, finish, given, written, {"cached_tokens": usage.get("cachedContentTokenCount")})

    def from_chat(self, reply: Json, name: str) -> Json:
        given, written = tokens_of(reply)
        return {
            "candidates": [_candidate(index, choice) for index, choice in enumerate(reply["choices"])],
            "usageMetadata": {
                "promptTokenCount": given,
                "candidatesTokenCount": written,
                "totalTokenCount": given + written,
            },
            "modelVersion": reply.get("model", ""),
            "responseId": name,
        }

    def stream(self, request: Json, reply: Json) -> bytes:
        return b"data: %b\r\n\r\n" % orjson.dumps(reply)


class GeminiBatchEmbeddings(GeminiErrors, EmbeddingDialect):
    """Serves embeddings of several texts."""

    path = "batchEmbedContents"
    fields = frozenset({"requests"})

    def items(self, request: Json) -> list[Json]:
        return list(request["requests"])

    def screen_content(self, request: Json, remote: bool) -> Json:
        for item in self.items(request):
            _screen_parts(item["content"]["parts"], remote)
        return request

    def for_upstream(self, request: Json, model: str, seals_reasoning: bool) -> Json:
        return request | {"requests": [item | {"model": f"models/{model}"} for item in request["requests"]]}

    def to_chat(self, request: Json) -> Json:
        items = self.items(request)
        size = _read(items[0]).get("output_dimensionality")
        texts = [text_of(_chat_parts(item["content"])) for item in items]
        return {"input": texts} | ({"dimensions": size} if size else {})

    def as_chat(self, reply: Json) -> Json:
        usage = {"prompt_tokens": (reply.get("usageMetadata") or {}).get("promptTokenCount")}
        return {"data": reply.get("embeddings") or [reply["embedding"]], "usage": usage}

    def from_chat(self, reply: Json, name: str) -> Json:
        return {"embeddings": [{"values": item["embedding"]} for item in reply["data"]]}


class GeminiEmbeddings(GeminiBatchEmbeddings):
    """Serves the embedding of one text, as a batch of one."""

    path = "embedContent"
    fields = frozenset({"content", "title"})

    def items(self, request: Json) -> list[Json]:
        return [request]

    def for_upstream(self, request: Json, model: str, seals_reasoning: bool) -> Json:
        return request | {"model": f"models/{model}"}

    def from_chat(self, reply: Json, name: str) -> Json:
        return {"embedding": {"values": reply["data"][0]["embedding"]}}


def _read(message: Json) -> Json:
    """Return the fields that are set, by their names in snake_case."""
    given = {name: value for name, value in message.items() if value is not None}
    fields = {snake_case(name): value for name, value in given.items()}
    if len(fields) < len(given):
        raise ValueError("a field is given in both spellings")
    return fields


def _many(value: Any) -> list[Json]:
    """Return a repeated field as a list. The API takes a lone item without one."""
    return [value] if isinstance(value, dict) else list(value or ())


def _config(request: Json) -> Json:
    return _read(_read(request).get("generation_config", {}))


def _screen_parts(parts: Any, remote: bool) -> None:
    for part in map(_read, _many(parts)):
        for kind, value in part.items():
            if kind == "file_data":
                require_inline(None, remote)
            elif kind == "function_response":
                _screen_parts(value.get("parts"), remote)
            elif kind not in INERT_PARTS:
                screen_unknown_part({kind: value}, remote)


def _chat_parts(content: Json) -> list[Json]:
    parts: list[Json] = []
    for part in map(_read, _many(content.get("parts"))):
        if "text" in part and not part.get("thought"):
            parts.append({"type": "text", "text": part["text"]})
        elif media := _read(part.get("inline_data") or part.get("file_data") or {}):
            url = media.get("file_uri") or f"data:{media['mime_type']};base64,{media['data']}"
            url = url if "file_uri" in media else _standard_base64(url)
            parts.append(media_part(url, media.get("mime_type", "").startswith("image/")))
    return parts


def _standard_base64(url: str) -> str:
    head, _, data = url.partition(",")
    return f"{head},{data.replace('-', '+').replace('_', '/')}"  # Google's SDK writes the alphabet for URLs


def _calls(content: Json, place: int) -> list[Json]:
    calls = [part["function_call"] for part in map(_read, _many(content.get("parts"))) if "function_call" in part]
    return [
        tool_call(call.get("id") or f"call_{place}_{n}", call["name"], call.get("args") or {})
        for n, call in enumerate(calls)
    ]


def _chat_messages(content: Json, place: int, unanswered: list[Json]) -> list[Json]:
    """Convert one turn. A result with no id answers the oldest open call of its function."""
    messages: list[Json] = []
    for part in map(_read, _many(content.get("parts"))):
        if result := part.get("function_response"):
            alike = [call for call in unanswered if call["function"]["name"] == result["name"]]
            call = next((call for call in alike if call["id"] == result.get("id")), alike[0] if alike else {"id": ""})
            unanswered[:] = [other for other in unanswered if other is not call]
            text = orjson.dumps(result.get("response")).decode()
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    role, said = "assistant" if content.get("role") == "model" else "user", text_or_parts(_chat_parts(content))
    if calls := _calls(content, place):
        unanswered += calls
        messages.append({"role": "assistant", "content": said or None, "tool_calls": calls})
    elif said or not messages:
        messages.append({"role": role, "content": said})
    return messages


def _chat_tools(tool: Json) -> list[Json]:
    fields = _read(tool)
    tools: list[Json] = [{"type": kind} for kind in fields if kind != "function_declarations"]
    for function in map(_read, _many(fields.get("function_declarations"))):
        schema = function.get("parameters_json_schema") or _json_schema(function.get("parameters"))
        described = picked(function, "name", "description") | {"parameters": schema or {"type": "object"}}
        tools.append({"type": "function", "function": described})
    return tools


def _json_schema(schema: Json | None) -> Json | None:
    """Convert Google's subset of OpenAPI, whose types are in capitals, to JSON Schema."""
    if schema is None:
        return None
    fields = _read(schema)
    result = picked(fields, "title", "description", "enum", "required", "minimum", "maximum", "pattern", "default")
    if kind := fields.get("type"):
        result["type"] = [kind.lower(), "null"] if fields.get("nullable") else kind.lower()
    if "properties" in fields:
        result["properties"] = {name: _json_schema(inner) for name, inner in fields["properties"].items()}
    if "items" in fields:
        result["items"] = _json_schema(fields["items"])
    if "any_of" in fields:
        result["anyOf"] = [_json_schema(inner) for inner in fields["any_of"]]
    return result


def _candidate(index: int, choice: Json) -> Json:
    message = choice["message"]
    calls = [
        {"functionCall": picked(call, "id") | {"name": call["function"]["name"], "args": arguments_of(call)}}
        for call in message.get("tool_calls") or ()
    ]
    text = text_of(message.get("content")) or message.get("refusal") or ""
    reason = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}.get(choice.get("finish_reason", ""), "STOP")
    parts = ([{"text": text}] if text or not calls else []) + calls
    return {"content": {"role": "model", "parts": parts}, "finishReason": reason, "index": index}


GEMINI, GEMINI_EMBEDDINGS, GEMINI_BATCH_EMBEDDINGS = Gemini(), GeminiEmbeddings(), GeminiBatchEmbeddings()
