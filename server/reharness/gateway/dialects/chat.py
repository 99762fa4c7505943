"""OpenAI's Chat Completions."""

import orjson

from reharness.gateway.dialects.base import Dialect, Json, picked, require_inline, unknown_part
from reharness.sandbox.contract import CallRefused

MESSAGE_FIELDS = ("name", "tool_calls", "tool_call_id", "function_call", "refusal")
VENDOR_MESSAGE_FIELDS = ("reasoning_content", "thinking_blocks", "cache_control")


class Chat(Dialect):
    path = "chat/completions"
    limit_fields = ("max_tokens", "max_completion_tokens")
    fields = frozenset(
        {"messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format"}
        | {"max_tokens", "max_completion_tokens", "n", "stop", "seed", "temperature", "top_p", "top_k", "min_p"}
        | {"frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias", "logprobs", "top_logprobs"}
        | {"reasoning_effort", "thinking", "verbosity", "prediction", "web_search_options"}
    )

    def provider_tools(self, request: Json) -> list[str]:
        kinds = [tool["type"] for tool in request.get("tools", ()) if tool["type"] not in ("function", "custom")]
        return kinds + (["web_search"] if "web_search_options" in request else [])

    def screen_content(self, request: Json, remote: bool) -> Json:
        if not request.get("messages"):
            raise CallRefused("The request has no `messages`.")
        request["messages"] = [_screen_message(message, remote) for message in request["messages"]]
        if "tools" in request:
            # litellm reads other keys of a tool as a provider's own tools.
            request["tools"] = [
                picked(tool, "type", tool["type"], "cache_control") if tool["type"] in ("function", "custom") else tool
                for tool in request["tools"]
            ]
        return request

    def stream(self, request: Json, reply: Json) -> bytes:
        head = {"id": "chatcmpl", "created": 0, "model": ""} | picked(reply, "id", "created", "model")
        head["object"] = "chat.completion.chunk"
        chunks = []
        for index, choice in enumerate(reply["choices"]):
            delta: Json = {"role": "assistant"} | picked(choice["message"], *choice["message"])
            if "tool_calls" in delta:
                delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(delta["tool_calls"])]
            first = {"index": index, "delta": delta, "finish_reason": None} | picked(choice, "logprobs")
            last: Json = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
            chunks += [head | {"choices": [first]}, head | {"choices": [last]}]
        options = request.get("stream_options")
        if isinstance(options, dict) and options.get("include_usage"):
            chunks.append(head | {"choices": [], "usage": reply.get("usage")})
        return b"".join(b"data: %b\n\n" % orjson.dumps(chunk) for chunk in chunks) + b"data: [DONE]\n\n"


def _screen_message(message: Json, remote: bool) -> Json:
    content = message.get("content")
    if content is not None and not isinstance(content, str):
        content = [_screen_part(part, remote) for part in content]
    return {"role": message["role"], "content": content} | picked(message, *MESSAGE_FIELDS, *VENDOR_MESSAGE_FIELDS)


def _screen_part(part: Json, remote: bool) -> Json:
    kind = part["type"]
    value = part[kind] if kind in ("text", "refusal", "image_url", "file", "input_audio") else None
    if value is None:
        raise unknown_part(kind)
    if kind == "image_url":
        require_inline(value if isinstance(value, str) else value["url"], remote)
    elif kind == "file":
        require_inline(value.get("file_id") or value.get("file_data"), remote)
        value = picked(value, "file_id", "file_data", "filename")
    elif kind == "input_audio" and ":" in value["data"]:  # base64 has no colon
        require_inline(value["data"], remote)
    return {"type": kind, kind: value} | picked(part, "cache_control")


CHAT = Chat()
