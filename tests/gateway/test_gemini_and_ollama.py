"""Gemini's and Ollama's own APIs, translated for a server that speaks Chat Completions, and forwarded under a cap."""

import json

import pytest

from reharness.gateway.gateway import open_gateway
from tests.support.replies import CALL, chat, post, user

TOOL = {"name": "fee", "parameters": {"type": "object", "properties": {"service": {"type": ["string", "null"]}}}}
GEMINI = "models/any:generateContent"


def use_the_tool_once(upstream):
    upstream.reply = lambda request: (
        chat("40", "length") if request["messages"][-1]["role"] == "tool" else chat(None, tool_calls=[CALL])
    )


def assert_translated(request):
    system, asked, called, result = request["messages"]
    assert (system, asked) == ({"role": "system", "content": "Be brief."}, *user("Fee?"))
    assert (called["tool_calls"][0]["function"], result["tool_call_id"]) == (
        CALL["function"],
        called["tool_calls"][0]["id"],
    )
    assert (request["tools"], request["max_tokens"]) == ([{"type": "function", "function": TOOL}], 9)


async def test_a_gemini_agent_runs_on_a_chat_server(app, harness, upstream):
    use_the_tool_once(upstream)
    schema = {"type": "OBJECT", "properties": {"service": {"type": "STRING", "nullable": True}}}
    request = {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "Fee?"}]}],
        "tools": [{"function_declarations": [{"name": "fee", "parameters": schema}]}],
        "generationConfig": {"maxOutputTokens": 9},
    }
    async with open_gateway(app, harness(), "run") as gateway:
        _, first = await post(session := gateway.session("case", 0, None), GEMINI, request)
        result = {"role": "user", "parts": [{"functionResponse": {"name": "fee", "response": {"euros": 40}}}]}
        request["contents"] += [first["candidates"][0]["content"], result]
        _, second = await post(session, GEMINI, request)
    assert_translated(upstream.requests[1])
    assert second["candidates"] == [
        {"content": {"role": "model", "parts": [{"text": "40"}]}, "finishReason": "MAX_TOKENS", "index": 0}
    ]


async def test_an_ollama_agent_runs_on_a_chat_server(app, harness, upstream):
    use_the_tool_once(upstream)
    messages = [{"role": "system", "content": "Be brief."}, *user("Fee?")]
    request = {"messages": messages, "tools": [{"function": TOOL}], "options": {"num_predict": 9}}
    async with open_gateway(app, harness(), "run") as gateway:
        _, first = await post(session := gateway.session("case", 0, None), "api/chat", request | {"stream": False})
        messages += [first["message"], {"role": "tool", "content": "40"}]
        reply = await session.http("POST", "/api/chat", json.dumps(request).encode())
    assert_translated(upstream.requests[1])
    said, ending = map(json.loads, reply.body.splitlines())
    assert (said["message"]["content"], ending["done_reason"], ending["eval_count"]) == ("40", "length", 2)


@pytest.mark.parametrize(
    ("path", "request_", "reply"),
    [
        ("models/e:embedContent", {"content": {"parts": [{"text": "Hi"}]}}, {"embedding": {"values": [0.5]}}),
        (
            "models/e:batchEmbedContents",
            {"requests": [{"content": {"parts": [{"text": "Hi"}]}}]},
            {"embeddings": [{"values": [0.5]}]},
        ),
        ("api/embed", {"model": "e", "input": ["Hi"]}, {"model": "", "embeddings": [[0.5]]}),
        ("api/embeddings", {"model": "e", "prompt": "Hi"}, {"embedding": [0.5]}),
    ],
)
async def test_their_embeddings_take_a_route(app, harness, upstream, path, request_, reply):
    upstream.reply = lambda request: {"data": [{"embedding": [0.5]}]}
    async with open_gateway(app, harness(routes={"e": {"model": "openai/e", "api_base": upstream.url}}), "run") as g:
        assert await post(g.session("case", 0, None), path, request_) == (200, reply)
    assert upstream.requests[0]["input"] in ("Hi", ["Hi"])


async def test_a_cap_in_money_limits_their_output_and_counts_thinking(app, harness, upstream):
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 1, "thoughtsTokenCount": 4}
    parts = [{"text": "Hm.", "thought": True}, {"text": "ok"}]
    replies = [
        {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage},
        {"response": "ok", "done": True, "prompt_eval_count": 5, "eval_count": 5},
    ]
    upstream.reply = lambda request: replies.pop(0)
    prices = {"input_price": 1, "output_price": 1}
    routes = {"local": {"model": "ollama/any", "api_base": upstream.url, **prices}}
    async with open_gateway(app, harness("gemini/x", routes=routes, limits={"cost_per_run": 1}, **prices), "r") as g:
        session = g.session("case", 0, None)
        await post(session, GEMINI, {"contents": [{"parts": [{"text": "Hi"}]}], "generation_config": {"seed": 1}})
        await post(session, "api/generate", {"model": "local", "prompt": "Hi", "stream": False})
    assert [(step.output, step.cost) for step in session.steps] == [("ok", pytest.approx(1e-5))] * 2
    assert upstream.requests[0]["generation_config"] == {"seed": 1, "maxOutputTokens": 4096}
    assert (upstream.paths[1], upstream.requests[1]["options"]) == ("/api/generate", {"num_predict": 4096})
