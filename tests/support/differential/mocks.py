"""Strict providers. Requests and replies are held to the SDKs' own types, and none of Reharness's code is used.

Each model reasons, calls the first tool that it is offered, and then answers. The further rules are those that the
providers document, or give in their errors.
"""

import base64
import json
import struct

import anthropic.types
import anthropic.types.beta
import ollama._types
import openai.types
import openai.types.chat
import openai.types.responses
from aiohttp import web
from google.genai import types as gemini
from pydantic import ValidationError

from tests.support.differential.shapes import mismatch

KEY, TEXT, CITY, VECTOR = "provider-key", "It is 4 degrees.", {"city": "Oslo"}, [0.5, -2.0]
PIECES = (TEXT[:6], TEXT[6:])
SIGNATURE = "c2lnbmVk"
ROUTER_SETTINGS = ("reasoning", "usage", "provider", "chat_template_kwargs", "top_k")
BETAS = {"context_management": "context-management-", "mcp_servers": "mcp-client-"}


class Refusal(Exception):
    pass


def require(condition, words):
    if not condition:
        raise Refusal(words)


def conform(request, hint):
    fault = mismatch({name: value for name, value in request.items() if name != "stream"}, hint)
    require(not fault, fault)


def typed(kind, value):
    kind.model_validate(value)
    return value


def events(items, named=False, last=""):
    lines = (f"event: {item.get('type')}\n" * named + f"data: {json.dumps(item)}\n\n" for item in items)
    return web.Response(text="".join(lines) + last, content_type="text/event-stream")


class StrictProviders:
    def __init__(self):
        self._stored = {}

    async def __call__(self, http, request):
        headers, path = http.headers, http.path
        keys = [headers.get(name, "") for name in ("authorization", "api-key", "x-api-key", "x-goog-api-key")]
        try:
            if path.startswith("/api/"):
                return self._ollama(path, request)
            if not any(KEY in key for key in (*keys, http.query.get("key", ""))) and "granite" not in str(request):
                return web.json_response({"error": {"message": "Incorrect API key"}}, status=401)
            if "/models/" in path:
                return self._gemini(path, request)
            return getattr(self, "_" + path.rpartition("/")[2])(request, http)
        except (Refusal, ValidationError) as refusal:
            error = {"message": str(refusal), "type": "invalid_request_error", "param": "request", "code": None}
            if "/models/" in path:
                error = {"code": 400, "message": str(refusal), "status": "INVALID_ARGUMENT"}
            return web.json_response({"error": str(refusal) if path.startswith("/api/") else error}, status=400)

    def _completions(self, request, http):
        model, messages = request["model"], request["messages"]
        routed = "/" in model  # one of Google's through OpenRouter, whose reasoning must come back
        is_router = routed or model == "any"
        own = [{name: m[name] for name in m if not (routed and "reasoning" in name)} for m in messages]
        own = [{name: m[name] for name in m.keys() - {"annotations", "provider_specific_fields"}} for m in own]
        known = {name: value for name, value in request.items() if not (is_router and name in ROUTER_SETTINGS)}
        conform(known | {"messages": own}, openai.types.chat.completion_create_params.CompletionCreateParamsBase)
        require(request.get("tools") != [], "Invalid 'tools': empty array.")
        if model.startswith("gpt-5.6"):
            require("max_tokens" not in request, "Unsupported parameter: 'max_tokens'.")
            reasons = request.get("reasoning_effort") != "none"
            require(not (reasons and "tools" in request), "Unsupported value: function tools with reasoning_effort.")
        message = {"role": "assistant", "content": '{"celsius": 4}' if "response_format" in request else TEXT}
        if calls := "tools" in request and messages[-1]["role"] != "tool":
            function = {"name": request["tools"][0]["function"]["name"], "arguments": json.dumps(CITY)}
            message |= {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
        if routed:
            require(calls or messages[-2].get("reasoning_details"), "Missing required parameter: reasoning_details.")
            detail = {"type": "reasoning.encrypted", "data": SIGNATURE, "id": "1", "format": "unknown", "index": 0}
            message |= {"reasoning_details": [detail]}
        finish = "tool_calls" if calls else "stop"
        head = {"id": "chatcmpl-1", "created": 1, "model": model} | {"provider": "Google"} if routed else None
        head = head or {"id": "chatcmpl-1", "created": 1, "model": model, "system_fingerprint": "fp_1"}
        usage = {"prompt_tokens": 20, "completion_tokens": 9, "total_tokens": 29}
        choice = {"index": 0, "finish_reason": finish} | ({"native_finish_reason": "STOP"} if routed else {})
        if not request.get("stream"):
            reply = head | {"object": "chat.completion", "choices": [choice | {"message": message}], "usage": usage}
            return web.json_response(typed(openai.types.chat.ChatCompletion, reply))
        deltas = [{"content": piece} for piece in PIECES]
        if calls:
            deltas = [{"tool_calls": [message["tool_calls"][0] | {"index": 0}]}]
        deltas[0] |= {name: message[name] for name in message.keys() & {"role", "reasoning_details"}}
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks.append({"choices": [choice | {"delta": {}}]})
        chunks += [{"choices": [], "usage": usage}] * bool(request.get("stream_options", {}).get("include_usage"))
        head["object"] = "chat.completion.chunk"
        chunks = [typed(openai.types.chat.ChatCompletionChunk, head | chunk) for chunk in chunks]
        return events(chunks, last="data: [DONE]\n\n")

    def _responses(self, request, http):
        conform(request, openai.types.responses.response_create_params.ResponseCreateParamsBase)
        items = request["input"]
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        if request.get("store") is False:
            lost = [item for item in items if item.get("type") == "reasoning" and not item.get("encrypted_content")]
            require(not lost, "Invalid value: items are not persisted when `store` is set to false.")
        if previous := request.pop("previous_response_id", None):  # the record then has what the model saw
            require(previous in self._stored, "Invalid value: previous response not found.")
            items = request["input"] = self._stored[previous] + items
        thought = {"type": "reasoning", "id": f"rs_{len(items)}", "summary": []}
        if "reasoning.encrypted_content" in request.get("include", ()):
            thought["encrypted_content"] = SIGNATURE
        if items[-1].get("type") == "function_call_output":
            require(any(item.get("type") == "reasoning" for item in items), "Missing required parameter: reasoning.")
            part = {"type": "output_text", "text": TEXT, "annotations": [], "logprobs": []}
            item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
        else:
            item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "arguments": json.dumps(CITY)}
            item["name"] = request["tools"][0]["name"]
        item["status"] = "completed"
        usage = {"input_tokens": 20, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 20}}
        usage |= {"output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 5}, "total_tokens": 29}
        reply = {"id": f"resp_{len(items)}", "object": "response", "created_at": 1, "model": request["model"]}
        reply |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "previous_response_id": previous}
        reply |= {"status": "completed", "output": [thought, item], "usage": usage}
        if request.get("store") is not False:
            self._stored[reply["id"]] = items + reply["output"]
        typed(openai.types.responses.Response, reply)
        if not request.get("stream"):
            return web.json_response(reply)
        at = {"item_id": item["id"], "output_index": 1}
        if item["type"] == "message":
            empty, at = item | {"content": []}, at | {"content_index": 0}
            middle = [("content_part.added", at | {"part": part | {"text": ""}})]
            middle += [("output_text.delta", at | {"delta": piece, "logprobs": []}) for piece in PIECES]
            middle += [("output_text.done", at | {"text": TEXT, "logprobs": []})]
            middle += [("content_part.done", at | {"part": part})]
        else:
            empty = item | {"arguments": ""}
            middle = [("function_call_arguments.delta", at | {"delta": item["arguments"]})]
            middle += [("function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]})]
        steps = [
            ("created", {"response": reply | {"status": "in_progress", "output": [], "usage": None}}),
            *((f"output_item.{stage}", {"output_index": 0, "item": thought}) for stage in ("added", "done")),
            ("output_item.added", {"output_index": 1, "item": empty}),
            *middle,
            ("output_item.done", {"output_index": 1, "item": item}),
            ("completed", {"response": reply}),
        ]
        numbered = [{"type": f"response.{kind}", "sequence_number": n} | body for n, (kind, body) in enumerate(steps)]
        return events(numbered, named=True)

    def _embeddings(self, request, http):
        conform(request, openai.types.EmbeddingCreateParams)
        packed = base64.b64encode(struct.pack("<2f", *VECTOR)).decode()
        vector = packed if request.get("encoding_format") == "base64" else VECTOR
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        data = [{"object": "embedding", "index": 0, "embedding": vector}]
        return web.json_response({"object": "list", "model": request["model"], "data": data, "usage": usage})

    def _messages(self, request, http):
        require(version := http.headers.get("anthropic-version"), "Missing required parameter: anthropic-version.")
        sampling = request.keys() & {"temperature", "top_p", "top_k"}
        require(version < "2026-10-21" or not sampling, "Unsupported parameter: temperature, top_p or top_k.")
        for name in request.keys() & BETAS:
            require(BETAS[name] in http.headers.get("anthropic-beta", ""), f"Unknown parameter: {name}.")
        known = {name: request[name] for name in request.keys() - sampling}
        conform(known, anthropic.types.beta.message_create_params.MessageCreateParamsBase)
        thought = {"type": "thinking", "thinking": "Look it up.", "signature": SIGNATURE}
        if len(request["messages"]) > 1:
            require(request["messages"][1]["content"][0].get("signature"), "Invalid value: expected `thinking`.")
            block, deltas = {"type": "text", "text": TEXT}, [{"type": "text_delta", "text": part} for part in PIECES]
        else:
            block = {"type": "tool_use", "id": "toolu_1", "name": request["tools"][0]["name"], "input": CITY}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(CITY)}]
        ending = {"stop_reason": "end_turn" if "text" in block else "tool_use", "stop_sequence": None}
        reply = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], **ending}
        reply |= {"content": [thought, block], "usage": {"input_tokens": 20, "output_tokens": 9}}
        typed(anthropic.types.Message, reply)
        if not request.get("stream"):
            return web.json_response(reply)
        begun = reply | {"content": [], "stop_reason": None, "usage": {"input_tokens": 20, "output_tokens": 1}}
        steps = [{"type": "message_start", "message": begun}]
        thoughts = [{"type": f"{name}_delta", name: thought[name]} for name in ("thinking", "signature")]
        empties = (
            thought | {"thinking": "", "signature": ""},
            block | ({"text": ""} if "text" in block else {"input": {}}),
        )
        for index, (empty, parts) in enumerate(zip(empties, (thoughts, deltas), strict=True)):
            steps.append({"type": "content_block_start", "index": index, "content_block": empty})
            steps += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in parts]
            steps.append({"type": "content_block_stop", "index": index})
        steps += [{"type": "message_delta", "delta": ending, "usage": {"output_tokens": 9}}, {"type": "message_stop"}]
        return events(steps, named=True)

    def _gemini(self, path, request):
        if path.endswith(":batchEmbedContents"):
            require(all(f"/{item['model']}:" in path for item in request["requests"]), "Invalid value: model.")
            return web.json_response(typed(gemini.EmbedContentResponse, {"embeddings": [{"values": VECTOR}]}))
        config = request.get("generationConfig") or request.get("generation_config") or {}
        rest = {name: request[name] for name in request.keys() - {"contents", "generationConfig", "generation_config"}}
        tools = gemini.GenerateContentConfig.model_validate(rest).tools  # these classes forbid unknown fields
        require((gemini.GenerationConfig.model_validate(config).temperature or 0) <= 2, "Invalid value: temperature.")
        contents = [gemini.Content.model_validate_json(json.dumps(content)) for content in request["contents"]]
        if not tools or contents[-1].parts[0].function_response:
            signed = all(p.thought_signature for content in contents for p in content.parts if p.function_call)
            require(signed, "Missing required parameter: a function call's thought_signature.")
            parts = [{"text": piece} for piece in (PIECES if "stream" in path else [TEXT])]
        else:
            call = {"id": "call_1", "name": tools[0].function_declarations[0].name, "args": CITY}
            parts = [{"functionCall": call, "thoughtSignature": SIGNATURE}]
        usage = {"promptTokenCount": 20, "candidatesTokenCount": 4, "thoughtsTokenCount": 5, "totalTokenCount": 29}
        head = {"usageMetadata": usage, "modelVersion": "gemini", "responseId": "1"}
        replies = [head | {"candidates": [{"index": 0, "content": {"role": "model", "parts": [p]}}]} for p in parts]
        replies[-1]["candidates"][0]["finishReason"] = "STOP"
        gemini.GenerateContentResponse.model_validate_json(json.dumps(replies[-1]))
        return events(replies) if "stream" in path else web.json_response(replies[0])

    def _ollama(self, path, request):
        names = {"chat": "Chat", "generate": "Generate", "embed": "Embed", "embeddings": "Embeddings"}
        if not (name := names.get(path.removeprefix("/api/"))):
            return web.json_response({"error": "not found"}, status=404)
        getattr(ollama._types, f"{name}Request").model_validate(request)
        require(request.get("think") != "high", "Invalid value: this model takes no level of thinking.")
        if "Embed" in name:
            return web.json_response({"embeddings": [VECTOR]} if name == "Embed" else {"embedding": VECTOR})
        streams = request.get("stream") is not False
        said = [{"content": piece} for piece in ([*PIECES, ""] if streams else [TEXT])]
        if request.get("tools") and request["messages"][-1]["role"] != "tool":
            call = {"id": "call_1", "function": {"name": request["tools"][0]["function"]["name"], "arguments": CITY}}
            said = [{"content": "", "thinking": "Look it up.", "tool_calls": [call]}, *said[-1:] * streams]
        head = {"model": request["model"], "created_at": "2027-01-01T00:00:00Z", "done": False}
        bodies = (
            {"message": {"role": "assistant"} | s} if name == "Chat" else {"response": s["content"]} for s in said
        )
        lines = [typed(getattr(ollama._types, f"{name}Response"), head | body) for body in bodies]
        lines[-1] |= {"done": True, "done_reason": "stop", "prompt_eval_count": 20, "eval_count": 9}
        kind = "application/x-ndjson" if streams else "application/json"
        return web.Response(text="".join(json.dumps(line) + "\n" for line in lines), content_type=kind)
