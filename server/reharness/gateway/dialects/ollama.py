"""Ollama's own API."""

from datetime import UTC, datetime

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
    tokens_of,
    tool_call,
)
from reharness.gateway.dialects.embeddings import EmbeddingDialect
from reharness.sandbox.contract import CallRefused

SETTINGS = ("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty")
IMAGE_TYPES = {"/": "jpeg", "R": "gif", "U": "webp"}  # by the first letter in base64; the API names no type


class OllamaErrors(Dialect):
    """Writes errors as Ollama's client reads them."""

    def error(self, status: int, message: str, code: object) -> Json:
        return {"error": message}


class OllamaChat(OllamaErrors):
    """Serves a conversation."""

    path = "api/chat"
    stream_type = "application/x-ndjson"
    fields = frozenset({"messages", "tools", "format", "options", "think", "keep_alive"})

    def screen_content(self, request: Json, remote: bool) -> Json:
        if not self.messages(request):
            raise CallRefused("The request has no `messages`.")
        return request

    def messages(self, request: Json) -> list[Json]:
        return list(request.get("messages", ()))

    def output_limit(self, request: Json) -> int | None:
        limit = request.get("options", {}).get("num_predict")
        return None if limit in (0, -1, -2) else limit  # which mean no limit

    def with_output_limit(self, request: Json, tokens: int) -> Json:
        return request | {"options": request.get("options", {}) | {"num_predict": tokens}}

    def for_upstream(self, request: Json, model: str, seals_reasoning: bool) -> Json:
        return {"model": model, **request, "stream": False}

    def to_chat(self, request: Json) -> Json:
        messages: list[Json] = []
        unanswered: list[Json] = []
        for message in self.messages(request):
            messages.append(_chat_message(message, len(messages), unanswered))
        chat: Json = {"messages": messages} | picked(request.get("options", {}), *SETTINGS)
        if limit := self.output_limit(request):
            chat["max_tokens"] = limit
        if isinstance(request.get("think"), str):
            chat["reasoning_effort"] = request["think"]
        if form := request.get("format"):
            chat["response_format"] = {"type": "json_object"} if form == "json" else schema_format(form)
        if request.get("tools"):
            chat["tools"] = [{"type": "function", "function": tool["function"]} for tool in request["tools"]]
        return chat

    def as_chat(self, reply: Json) -> Json:
        said = reply["message"] if "message" in reply else {"content": reply["response"]}
        finish = "length" if reply.get("done_reason") == "length" else "stop" if reply["done"] else "abort"
        message = _chat_message({"role": "assistant"} | said, 0, [])
        return chat_reply(message, finish, reply.get("prompt_eval_count"), reply.get("eval_count"))

    def from_chat(self, reply: Json, name: str) -> Json:
        choice, (given, written) = reply["choices"][0], tokens_of(reply)
        calls = [
            {"function": {"name": call["function"]["name"], "arguments": arguments_of(call)}}
            for call in choice["message"].get("tool_calls") or ()
        ]
        return {
            "model": reply.get("model", ""),
            "created_at": datetime.fromtimestamp(reply.get("created") or 0, UTC).isoformat(),
            **self.saying(text_of(choice["message"].get("content")), calls),
            "done": True,
            "done_reason": "length" if choice.get("finish_reason") == "length" else "stop",
            "prompt_eval_count": given,
            "eval_count": written,
        }

    def saying(self, text: str, calls: list[Json]) -> Json:
        return {"message": {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})}

    def streams(self, request: Json) -> bool:
        return request.get("stream") is not False

    def stream(self, request: Json, reply: Json) -> bytes:
        said = picked(reply, "message", "response", "thinking", "logprobs")
        first = picked(reply, "model", "created_at") | said | {"done": False}
        last = {name: value for name, value in reply.items() if name not in said} | self.saying("", [])
        return b"%b\n%b\n" % (orjson.dumps(first), orjson.dumps(last))


class OllamaGenerate(OllamaChat):
    """Serves one prompt, as a conversation of one turn."""

    path = "api/generate"
    fields = OllamaChat.fields | {"prompt", "system", "suffix", "images", "raw", "context", "template"}

    def messages(self, request: Json) -> list[Json]:
        system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
        return [*system, {"role": "user", "content": request["prompt"]} | picked(request, "images")]

    def saying(self, text: str, calls: list[Json]) -> Json:
        return {"response": text}


class OllamaEmbed(OllamaErrors, EmbeddingDialect):
    """Serves embeddings of one or more texts."""

    path = "api/embed"
    fields = frozenset({"input", "options", "truncate", "dimensions", "keep_alive"})

    def to_chat(self, request: Json) -> Json:
        return picked(request, "input", "dimensions")

    def as_chat(self, reply: Json) -> Json:
        return {"data": reply["embeddings"], "usage": {"prompt_tokens": reply.get("prompt_eval_count")}}

    def from_chat(self, reply: Json, name: str) -> Json:
        return {"model": reply.get("model", ""), "embeddings": [item["embedding"] for item in reply["data"]]}


class OllamaEmbedding(OllamaErrors, EmbeddingDialect):
    """Serves the older endpoint, for one text."""

    path = "api/embeddings"
    fields = frozenset({"prompt", "options", "keep_alive"})

    def to_chat(self, request: Json) -> Json:
        return {"input": request["prompt"]}

    def as_chat(self, reply: Json) -> Json:
        return {"data": [reply["embedding"]]}

    def from_chat(self, reply: Json, name: str) -> Json:
        return {"embedding": reply["data"][0]["embedding"]}


def _chat_message(message: Json, place: int, unanswered: list[Json]) -> Json:
    """Convert one message. Calls need no ids in this API, so a result answers the oldest open call of its tool."""
    chat: Json = {"role": message["role"], "content": message.get("content") or ""}
    if images := message.get("images"):
        urls = [f"data:image/{IMAGE_TYPES.get(data[:1], 'png')};base64,{data}" for data in images]
        chat["content"] = [{"type": "text", "text": chat["content"]}, *(media_part(url, True) for url in urls)]
    if calls := message.get("tool_calls"):
        chat["tool_calls"] = [_chat_call(call, f"call_{place}_{n}") for n, call in enumerate(calls)]
        unanswered += chat["tool_calls"]
    if message["role"] == "tool":
        alike = [call for call in unanswered if call["function"]["name"] == message.get("tool_name")] or unanswered
        chat["tool_call_id"] = unanswered.pop(unanswered.index(alike[0]))["id"] if alike else ""
    return chat


def _chat_call(call: Json, name: str) -> Json:
    return tool_call(call.get("id") or name, call["function"]["name"], call["function"].get("arguments") or {})


OLLAMA_CHAT, OLLAMA_GENERATE = OllamaChat(), OllamaGenerate()
OLLAMA_EMBED, OLLAMA_EMBEDDING = OllamaEmbed(), OllamaEmbedding()
