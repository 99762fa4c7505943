"""Anthropic's Messages."""

from collections.abc import Iterator
from typing import Any

import orjson

from reharness.gateway.dialects.base import (
    Dialect,
    Json,
    arguments_of,
    chat_reply,
    media_part,
    named_events,
    picked,
    schema_format,
    text_of,
    text_or_parts,
    tokens_of,
    tool_call,
)
from reharness.gateway.dialects.screening import require_inline, screen_unknown_part

# The agent runs these itself, but for the search among its own tools.
CLIENT_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "memory_", "browser_toolset_", "wait_", "tool_search_")
INERT_BLOCKS = ("text", "thinking", "redacted_thinking", "search_result", "compaction")
TOKEN_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
FINISH_REASONS = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


class Messages(Dialect):
    """Screens Messages requests, and converts them and their replies from and to Chat Completions."""

    path = "messages"
    fields = frozenset(
        {"messages", "system", "tools", "tool_choice", "max_tokens", "stop_sequences", "temperature", "top_p", "top_k"}
        | {"thinking", "output_config", "cache_control", "mcp_servers", "context_management", "compaction"}
    )

    def provider_tools(self, request: Json) -> list[str]:
        blocks = (b for m in request["messages"] if not isinstance(m["content"], str) for b in m["content"])
        added = [b["tool"].get("definition", {}) for b in blocks if b["type"] == "tool_addition"]
        kinds = [tool.get("type") or "custom" for tool in (*request.get("tools", ()), *added)]
        return [kind for kind in kinds if not kind.startswith(CLIENT_TOOLS)] + ["mcp"] * ("mcp_servers" in request)

    def screen_content(self, request: Json, remote: bool) -> Json:
        for content in (request.get("system"), *(message["content"] for message in request["messages"])):
            _screen_blocks(content, remote)
        return request

    def to_chat(self, request: Json) -> Json:
        messages = [{"role": "system", "content": text_of(request["system"])}] if request.get("system") else []
        for message in request["messages"]:
            messages += _chat_messages(message["role"], message["content"])
        chat: Json = {"messages": messages} | picked(request, "max_tokens", "temperature", "top_p", "thinking")
        if effort := request.get("output_config", {}).get("effort"):
            chat["reasoning_effort"] = effort
        if request.get("stop_sequences"):
            chat["stop"] = request["stop_sequences"]
        if tools := [
            *map(_chat_tool, request.get("tools", ())),
            *({"type": "mcp"} for _ in request.get("mcp_servers", ())),
        ]:
            chat["tools"] = tools
        if choice := request.get("tool_choice"):
            named = {"type": "function", "function": {"name": choice.get("name")}}
            chat["tool_choice"] = {"auto": "auto", "any": "required", "none": "none", "tool": named}[choice["type"]]
            if choice.get("disable_parallel_tool_use"):
                chat["parallel_tool_calls"] = False
        if form := request.get("output_config", {}).get("format"):
            chat["response_format"] = schema_format(form["schema"])
        return chat

    def as_chat(self, reply: Json) -> Json:
        usage = reply.get("usage") or {}
        # What compaction used is billed, but left out of the totals.
        parts = [usage, *(part for part in usage.get("iterations") or () if part["type"] == "compaction")]
        fresh, read, written, output = (sum(part.get(name) or 0 for part in parts) for name in TOKEN_COUNTS)
        blocks = reply["content"]
        message = {"content": "".join(b["text"] for b in blocks if b["type"] == "text"), "tool_calls": _calls(blocks)}
        finish = FINISH_REASONS.get(reply.get("stop_reason", ""), "stop")
        cache = {
            "cached_tokens": read,
            "cache_write_tokens": written,
            "cache_creation_token_details": usage.get("cache_creation"),
        }
        return chat_reply(message, finish, fresh + read + written, output, cache)

    def from_chat(self, reply: Json, name: str) -> Json:
        choice, (given, written) = reply["choices"][0], tokens_of(reply)
        message = choice["message"]
        text = text_of(message.get("content")) or message.get("refusal")
        uses = [_tool_use(call, f"toolu_{name}{n}") for n, call in enumerate(message.get("tool_calls") or ())]
        reason = {"length": "max_tokens", "content_filter": "refusal"}.get(choice.get("finish_reason"))
        return {
            "id": f"msg_{name}",
            "type": "message",
            "role": "assistant",
            "model": reply.get("model", ""),
            "content": ([{"type": "text", "text": text or ""}] if text or not uses else []) + uses,
            "stop_reason": reason or ("tool_use" if uses else "end_turn"),
            "stop_sequence": None,
            "usage": {"input_tokens": given, "output_tokens": written},
        }

    def stream(self, request: Json, reply: Json) -> bytes:
        return named_events(_events(reply))


def _screen_blocks(content: Any, remote: bool) -> None:
    for block in () if content is None or isinstance(content, str) else content:
        kind = block["type"]
        if kind in ("image", "document"):
            source = block["source"]
            if source["type"] == "content":
                _screen_blocks(source["content"], remote)
            elif source["type"] not in ("base64", "text"):
                require_inline(None, remote)
        elif kind == "tool_result":
            _screen_blocks(block.get("content"), remote)
        elif kind not in INERT_BLOCKS and not kind.endswith(("_tool_result", "tool_use", "tool_addition")):
            screen_unknown_part(block, remote)


def _chat_messages(role: str, content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [{"role": role, "content": content}]
    messages: list[Json] = []
    parts: list[Json] = []
    for block in content:
        if block["type"] == "tool_result":
            result = block.get("content") or ""
            inner = [{"type": "text", "text": result}] if isinstance(result, str) else _parts(result)
            text = text_of([part for part in inner if part["type"] == "text"])
            messages.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": text})
            parts += [part for part in inner if part["type"] != "text"]  # a tool's message holds only text
        else:
            parts += _parts([block])
    if calls := _calls(content):
        messages.append({"role": role, "content": text_or_parts(parts) or None, "tool_calls": calls})
    elif parts or not messages:
        messages.append({"role": role, "content": text_or_parts(parts)})
    return messages


def _parts(blocks: list[Json]) -> list[Json]:
    parts: list[Json] = []
    for block in blocks:
        kind, source = block["type"], block.get("source")
        if kind == "text":
            parts.append({"type": "text", "text": block["text"]})
        elif kind == "search_result":
            parts.append({"type": "text", "text": f"{block['title']}\n{text_of(block['content'])}"})
        elif kind in ("image", "document") and source:
            if source["type"] in ("text", "content"):
                parts.append({"type": "text", "text": source.get("data") or text_of(source.get("content"))})
                continue
            url = source.get("url") or source.get("file_id") or f"data:{source['media_type']};base64,{source['data']}"
            parts.append(media_part(url, kind == "image"))
    return parts


def _calls(blocks: list[Json]) -> list[Json]:
    return [tool_call(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]


def _chat_tool(tool: Json) -> Json:
    if "input_schema" not in tool:
        return {"type": tool["type"], "name": tool.get("name")}
    function = picked(tool, "name", "description") | {"parameters": tool["input_schema"]}
    return {"type": "function", "function": function}


def _tool_use(call: Json, name: str) -> Json:
    use = {"type": "tool_use", "id": call.get("id") or name}
    return use | {"name": call["function"]["name"], "input": arguments_of(call)}


def _events(reply: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None, "stop_sequence": None}}
    for index, block in enumerate(reply["content"]):
        empty: Json = {}
        deltas: list[Json] = []
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        elif block["type"] in ("tool_use", "server_tool_use"):
            arguments = orjson.dumps(block["input"]).decode()
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{field}_delta", field: block.get(field, "")} for field in empty]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": reply.get("stop_reason"), "stop_sequence": reply.get("stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": reply.get("usage")}
    yield {"type": "message_stop"}


MESSAGES = Messages()
