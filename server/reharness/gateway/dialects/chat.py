"""OpenAI's Chat Completions."""

from collections.abc import Sequence

import orjson

from reharness.gateway.dialects.base import Dialect, Json, picked
from reharness.gateway.dialects.screening import require_inline, screen_unknown_part, unknown_part
from reharness.sandbox.contract import CallRefused

MESSAGE_FIELDS = ("name", "tool_calls", "tool_call_id", "function_call", "refusal")
REASONING_FIELDS = ("reasoning_content", "thinking_blocks", "reasoning_details", "reasoning")
INERT_FIELDS = frozenset({"role", "content", "annotations", "cache_control", *MESSAGE_FIELDS, *REASONING_FIELDS})
KNOWN_PARTS = ("text", "refusal", "image_url", "file", "input_audio")


class Chat(Dialect):
    """Screens requests in the common form, and streams their replies."""

    path = "chat/completions"
    limit_fields = ("max_tokens", "max_completion_tokens")
    fields = frozenset(
        {"messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format"}
        | {"max_tokens", "max_completion_tokens", "n", "stop", "seed", "temperature", "top_p", "top_k", "min_p"}
        | {"frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias", "logprobs", "top_logprobs"}
        | {"reasoning_effort", "thinking", "verbosity", "prediction", "web_search_options", "moderation"}
    )

    def provider_tools(self, request: Json) -> list[str]:
        kinds = [tool.get("type", "function") for tool in request.get("tools", ())]  # Mistral's SDK names none
        return [kind for kind in kinds if kind not in ("function", "custom")] + (
            ["web_search"] if "web_search_options" in request else []
        )

    def screen_content(self, request: Json, remote: bool) -> Json:
        if not request.get("messages"):
            raise CallRefused("The request has no `messages`.")
        for message in request["messages"]:
            _screen_message(message, remote)
        return request

    def screen_for_litellm(self, request: Json, allowed: Sequence[str]) -> Json:
        request = super().screen_for_litellm(request, allowed)
        request["messages"] = [_known_message(message) for message in request["messages"]]
        if tools := request.pop("tools", None):
            # litellm reads other keys of a tool as a provider's own tools.
            tools = [{"type": "function"} | tool for tool in tools]
            request["tools"] = [
                picked(tool, "type", tool["type"], "cache_control") if tool["type"] in ("function", "custom") else tool
                for tool in tools
            ]
        return request

    def stream(self, request: Json, reply: Json) -> bytes:
        head = {"id": "chatcmpl", "created": 0, "model": ""} | picked(reply, *reply.keys() - {"choices", "usage"})
        head["object"] = "chat.completion.chunk"
        chunks = []
        for index, choice in enumerate(reply["choices"]):
            delta: Json = {"role": "assistant"} | picked(choice["message"], *choice["message"])
            if "tool_calls" in delta:
                delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(delta["tool_calls"])]
            first = {"index": index, "delta": delta, "finish_reason": None} | picked(choice, "logprobs")
            last: Json = {"index": index, "delta": {}, "finish_reason": "stop"}
            last |= picked(choice, *choice.keys() - {"index", "message", "logprobs"})
            chunks += [head | {"choices": [first]}, head | {"choices": [last]}]
        options = request.get("stream_options")
        if isinstance(options, dict) and options.get("include_usage"):
            chunks.append(head | {"choices": [], "usage": reply.get("usage")})
        return b"".join(b"data: %b\n\n" % orjson.dumps(chunk) for chunk in chunks) + b"data: [DONE]\n\n"


def _screen_message(message: Json, remote: bool) -> None:
    if not isinstance(message["role"], str):
        raise TypeError("a role must be text")
    content = message.get("content")
    for part in () if content is None or isinstance(content, str) else content:
        _screen_part(part, remote)
    for name in message.keys() - INERT_FIELDS:
        if name == "audio" and message[name]:  # the id of an earlier answer
            require_inline(None, remote)
        screen_unknown_part({name: message[name]}, remote)


def _screen_part(part: Json, remote: bool) -> None:
    kind = part["type"]
    if kind == "image_url":
        require_inline(part[kind]["url"] if isinstance(part[kind], dict) else part[kind], remote)
    elif kind == "file":
        require_inline(part[kind].get("file_id") or part[kind].get("file_data"), remote)
    elif kind == "input_audio" and ":" in part[kind]["data"]:  # base64 has no colon
        require_inline(part[kind]["data"], remote)
    # Some servers go by a part's keys, whatever its type says.
    screen_unknown_part({name: part[name] for name in part.keys() - {"type", "text", "thinking"}}, remote)


def _known_message(message: Json) -> Json:
    content = message.get("content")
    if content is not None and not isinstance(content, str):
        content = [_known_part(part) for part in content]
    known = picked(message, *MESSAGE_FIELDS, *REASONING_FIELDS[:2], "cache_control")
    return {"role": message["role"], "content": content} | known


def _known_part(part: Json) -> Json:
    if (kind := part["type"]) not in KNOWN_PARTS:
        raise unknown_part(kind)
    value = picked(part[kind], "file_id", "file_data", "filename") if kind == "file" else part[kind]
    return {"type": kind, kind: value} | picked(part, "cache_control")


CHAT = Chat()
