"""OpenAI's Responses. Conversations are kept here, for one case, and nothing is stored with the provider."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from reharness.gateway.dialects.base import (
    Dialect,
    Json,
    chat_reply,
    named_events,
    picked,
    text_of,
    text_or_parts,
    tokens_of,
)
from reharness.gateway.dialects.chat import REASONING_FIELDS
from reharness.gateway.dialects.screening import require_inline, screen_unknown_part, unknown_part
from reharness.sandbox.contract import CallRefused

CLIENT_TOOLS = ("function", "custom", "local_shell", "apply_patch", "computer", "computer_use_preview", "tool_search")
CARRIED = "chat:"  # marks a Chat model's reasoning, which travels in the place of encrypted reasoning
TEXT_PARTS = ("input_text", "output_text", "text")
EMPTY_ITEMS: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


class Responses(Dialect):
    """Serves one case, whose conversations it keeps in the provider's place."""

    path = "responses"
    limit_fields = ("max_output_tokens",)
    fields = frozenset(
        {"input", "instructions", "previous_response_id", "tools", "tool_choice", "parallel_tool_calls", "text"}
        | {"max_output_tokens", "max_tool_calls", "temperature", "top_p", "top_logprobs", "reasoning", "include"}
        | {"truncation", "context_management", "moderation", "store"}
    )

    def __init__(self) -> None:
        self._turns: dict[str, tuple[str | None, list[Json]]] = {}  # by response id: the one before, and what it added

    def provider_tools(self, request: Json) -> list[str]:
        return [kind for holder in (request, *_items(request)) for kind in _hosted(holder.get("tools") or ())]

    def restricted(self, request: Json) -> list[str]:
        return super().restricted(request) + ["reasoning.mode"] * (request.get("reasoning", {}).get("mode") == "pro")

    def for_upstream(self, request: Json, model: str, seals_reasoning: bool) -> Json:
        if seals_reasoning:  # nothing is stored with the provider, so it has to travel with the conversation
            request = request | {"include": sorted({*request.get("include", ()), "reasoning.encrypted_content"})}
        return {"model": model, **request}

    def screen_content(self, request: Json, remote: bool) -> Json:
        items, previous = _items(request), request.pop("previous_response_id", None)
        while previous is not None:
            if previous not in self._turns:
                raise CallRefused("`previous_response_id` must name a response of this case.")
            previous, earlier = self._turns[previous]
            items = earlier + items
        # Reasoning without its content, like any item's id, points at something that the provider would look up.
        items = [i for i in items if i.get("type") != "reasoning" or i.get("encrypted_content") or i.get("content")]
        if include := [str(name) for name in request.pop("include", ())]:
            request["include"] = include
        screened = [_screen_item(item, remote) for item in items]
        is_text = isinstance(request.get("input"), str) and len(items) == 1
        return request | {"input": request["input"] if is_text else screened, "store": False}

    def to_chat(self, request: Json) -> Json:
        messages = [{"role": "system", "content": request["instructions"]}] if request.get("instructions") else []
        for item in _items(request):
            _add_item(messages, item)
        chat: Json = {"messages": messages} | picked(request, "temperature", "top_p")
        if "max_output_tokens" in request:
            chat["max_tokens"] = request["max_output_tokens"]
        if effort := request.get("reasoning", {}).get("effort"):
            chat["reasoning_effort"] = effort
        chat |= picked(request.get("text", {}), "verbosity")
        if request.get("tools"):
            chat["tools"] = [_nested(tool, "function") for tool in request["tools"]]
            chat |= picked(request, "parallel_tool_calls")
            if choice := request.get("tool_choice"):
                chat["tool_choice"] = choice if isinstance(choice, str) else _nested(choice, "function")
        form = request.get("text", {}).get("format")
        if form and form["type"] != "text":
            chat["response_format"] = _nested(form, "json_schema")
        return chat

    def as_chat(self, reply: Json) -> Json:
        output, usage = reply["output"], reply.get("usage") or {}
        if reply.get("status") == "failed":
            raise ValueError("the response failed")
        message = {
            "content": "".join(text_of(item["content"]) for item in output if item["type"] == "message"),
            "tool_calls": [_call(item) for item in output if item["type"].endswith("_call") and item.get("call_id")],
        }
        cut = (reply.get("incomplete_details") or {}).get("reason") == "max_output_tokens"
        counts = (usage.get(name) for name in ("input_tokens", "output_tokens", "input_tokens_details"))
        return chat_reply(message, "length" if cut else "stop", *counts)

    def from_chat(self, reply: Json, name: str) -> Json:
        choice, (given, written) = reply["choices"][0], tokens_of(reply)
        message, calls = choice["message"], choice["message"].get("tool_calls") or []
        output: list[Json] = []
        if thought := picked(message, *REASONING_FIELDS):
            sealed = CARRIED + orjson.dumps(thought).decode()
            output.append({"type": "reasoning", "id": f"rs_{name}", "summary": [], "encrypted_content": sealed})
        if message.get("content") or not calls:
            part: Json = {
                "type": "output_text",
                "text": text_of(message.get("content")),
                "annotations": [],
                "logprobs": [],
            }
            if message.get("refusal"):
                part = {"type": "refusal", "refusal": message["refusal"]}
            output.append({"type": "message", "id": f"msg_{name}", "role": "assistant", "content": [part]})
        for n, call in enumerate(calls):
            ids = {"id": f"fc_{name}{n}", "call_id": call.get("id") or f"call_{name}{n}"}
            output.append(
                {"type": "function_call", "arguments": ""} | ids | picked(call["function"], "name", "arguments")
            )
        reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(choice.get("finish_reason"))
        status = "incomplete" if reason else "completed"
        return {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": reply.get("created") or 0,
            "model": reply.get("model", ""),
            "status": status,
            "error": None,
            "incomplete_details": reason and {"reason": reason},
            "output": [item | {"status": status} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": given,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": given + written,
            },
        }

    def finish(self, request: Json, reply: Json) -> Json:
        name = reply.get("id", "resp")
        while name in self._turns:  # a server that repeats its ids must not join two conversations
            name += "_"
        self._turns[name] = (request.get("previous_response_id"), _items(request) + reply["output"])
        return reply | {"id": name} | picked(request, "previous_response_id")

    def stream(self, request: Json, reply: Json) -> bytes:
        return named_events(event | {"sequence_number": n} for n, event in enumerate(_events(reply)))


def _items(request: Json) -> list[Json]:
    given = request.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def _hosted(tools: Iterable[Json] | Json) -> Iterator[str]:
    """Name the tools that the provider would run. A namespace, or a change of tools, holds further ones."""
    if isinstance(tools, dict):
        tools = [tool for value in tools.values() if isinstance(value, list) for tool in value if "type" in tool]
    for tool in tools:
        if tool["type"] == "namespace":
            yield from _hosted(tool.get("tools", ()))
        elif tool["type"] == "shell":
            yield from ["shell"] * ((tool.get("environment") or {}).get("type", "local") != "local")
        elif tool["type"] not in CLIENT_TOOLS:
            yield tool["type"]


def _screen_item(item: Json, remote: bool) -> Json:
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind in ("message", "function_call_output", "custom_tool_call_output"):
        content = item["content" if kind == "message" else "output"]
        for part in () if isinstance(content, str) else content:
            _screen_part(part, remote)
    elif kind == "computer_call_output":
        _screen_part(item["output"], remote)
    elif kind == "item_reference":
        raise unknown_part(kind)
    elif kind != "reasoning" and not kind.endswith(("_call", "_call_output")):
        screen_unknown_part({name: value for name, value in item.items() if name != "tools"}, remote)
    keeps_id = kind not in ("message", "function_call", "function_call_output")
    return {name: value for name, value in item.items() if value is not None and (keeps_id or name != "id")}


def _screen_part(part: Json, remote: bool) -> None:
    if part["type"] in ("input_image", "input_file", "computer_screenshot"):
        for reference in picked(part, "image_url", "file_id", "file_url", "file_data").values():
            require_inline(reference, remote)
    elif part["type"] not in (*TEXT_PARTS, "refusal"):
        screen_unknown_part(part, remote)


def _add_item(messages: list[Json], item: Json) -> None:
    kind = item.get("type", "message")
    is_open = bool(messages) and messages[-1]["role"] == "assistant"
    if kind == "reasoning" and str(item.get("encrypted_content")).startswith(CARRIED):
        thought = orjson.loads(item["encrypted_content"].removeprefix(CARRIED))
        messages.append({"role": "assistant", "content": None} | picked(thought, *REASONING_FIELDS))
    elif kind == "message" and item["role"] == "assistant" and is_open and messages[-1]["content"] is None:
        messages[-1]["content"] = _chat_content(item["content"])
    elif kind == "message":
        role = "system" if item["role"] == "developer" else item["role"]
        messages.append({"role": role, "content": _chat_content(item["content"])})
    elif kind in ("function_call", "custom_tool_call"):
        if not is_open:
            messages.append({"role": "assistant", "content": None})
        messages[-1].setdefault("tool_calls", []).append(_call(item))
    elif kind in ("function_call_output", "custom_tool_call_output"):
        messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": _chat_content(item["output"])})


def _chat_content(content: Any) -> str | list[Json]:
    return content if isinstance(content, str) else text_or_parts([_chat_part(part) for part in content])


def _chat_part(part: Json) -> Json:
    reference = part.get("image_url") or part.get("file_data") or part.get("file_url") or part.get("file_id")
    if part["type"] == "input_image":
        return {"type": "image_url", "image_url": {"url": reference} | picked(part, "detail")}
    if part["type"] == "input_file":
        return {"type": "file", "file": {"file_data": reference} | picked(part, "filename")}
    return {"type": "text", "text": text_of([part])}


def _call(item: Json) -> Json:
    """Convert a call that the agent is to run. A built-in tool's, such as the shell's, goes by its type."""
    given = (item.get(name) for name in ("arguments", "input", "action", "operation"))
    function = {
        "name": item.get("name") or item["type"].removesuffix("_call"),
        "arguments": next(filter(None, given), "{}"),
    }
    return {"id": item["call_id"], "type": "function", "function": function}


def _nested(flat: Json, kind: str) -> Json:
    """Move under the type's name, as Chat Completions has it, what Responses keeps beside it."""
    if flat["type"] != kind:
        return picked(flat, "type", "name")
    return {"type": kind, kind: picked(flat, "name", "description", "parameters", "schema", "strict")}


def _events(reply: Json) -> Iterator[Json]:
    begun: Json = reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": begun}
    yield {"type": "response.in_progress", "response": begun}
    for index, item in enumerate(reply["output"]):
        at = {"item_id": item.get("id"), "output_index": index}
        empty = EMPTY_ITEMS.get(item["type"], {})
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        if item["type"] == "function_call":
            yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"]} | at
            yield {"type": "response.function_call_arguments.done"} | picked(item, "name", "arguments") | at
        elif item["type"] == "message":
            for n, part in enumerate(item["content"]):
                yield from _part_events(part, at | {"content_index": n})
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{reply.get('status') or 'completed'}", "response": reply}


def _part_events(part: Json, at: Json) -> Iterator[Json]:
    field = "refusal" if part["type"] == "refusal" else "text"
    yield {"type": "response.content_part.added", "part": part | {field: ""}} | at
    yield {"type": f"response.{part['type']}.delta", "delta": part[field], "logprobs": []} | at
    yield {"type": f"response.{part['type']}.done", field: part[field], "logprobs": []} | at
    yield {"type": "response.content_part.done", "part": part} | at
