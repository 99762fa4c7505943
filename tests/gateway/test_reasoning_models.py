"""Time, tokens, effort and money, for models that think before they answer."""

import asyncio

import pytest
from aiohttp import web

from reharness.core.manifest import Model
from reharness.errors import ReharnessError, RunInterrupted
from reharness.gateway.budget import run_scope, spent
from reharness.gateway.faults import OwnCallRejected
from reharness.gateway.gateway import open_gateway
from reharness.gateway.prices import model_info
from reharness.gateway.translation import litellm_module
from tests.support.replies import ask, chat, failure, message, post, user

pytestmark = pytest.mark.filterwarnings("ignore:.*ReadOnly")  # pydantic, about litellm's types

SOL, CAPPED = "openai/gpt-5.6-sol", {"cost_per_run": 50}
PRICED = {"input_price": 1, "output_price": 1}
TOOL = {"type": "function", "function": {"name": "fee", "parameters": {"type": "object", "properties": {}}}}
RENAMED = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
CUT = "Could not finish the message because max_tokens or model output limit was reached."
SAID = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
RESPONSE = {
    **{"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed"},
    "output": [SAID | {"content": [{"type": "output_text", "text": "ok", "annotations": []}]}],
    "usage": {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12},
}


def reason_for(upstream, tokens):
    def reply(request):
        if "max_tokens" in request:
            return failure(400, RENAMED)
        return failure(400, CUT) if request["max_completion_tokens"] < tokens else chat(tokens=(10, tokens))

    upstream.reply = reply


@pytest.mark.parametrize("model", [{"model": SOL}, {"model": "azure/prod", "base_model": "gpt-5.6-sol"}])
@pytest.mark.parametrize("cap", [50, 1])
async def test_long_reasoning_is_paid_for_once_under_a_cap(app, harness, upstream, monkeypatch, model, cap):
    monkeypatch.setenv("AZURE_API_KEY", "key")
    reason_for(upstream, 5000)
    async with open_gateway(app, harness(**model, limits={"cost_per_run": cap}), "run") as gateway:
        steps = [await ask(gateway, text) for text in "abc"]
    assert spent(app, run_scope("run")) == (3, pytest.approx(sum(step.cost for step in steps)))


async def test_what_one_call_learns_of_an_unlisted_model_serves_the_next(app, harness, upstream):
    reason_for(upstream, 5000)
    async with open_gateway(app, harness(limits=CAPPED, **PRICED), "run") as gateway:
        assert [(await ask(gateway, text)).output for text in "ab"] == ["ok", "ok"]
    assert [request.get("max_completion_tokens") for request in upstream.requests] == [None, 4096, 16384, 16384]


async def test_our_limit_shrinks_to_the_accounts_tier_and_never_cuts_a_scored_answer(app, harness, upstream):
    def reply(request):
        if request["max_completion_tokens"] > 30_000:
            return failure(429, "Request too large. The input or output tokens must be reduced.")
        return chat(finish="length" if "long" in str(request) else "stop")

    upstream.reply = reply
    async with open_gateway(app, harness(SOL, limits=CAPPED), "run") as gateway:
        assert (await ask(gateway)).output == "ok"
        with pytest.raises(RunInterrupted, match="tokens a minute"):
            await ask(gateway, "long")
        assert (await post(gateway.session("c", 0, None), "chat/completions", ask_for(40_000)))[0] == 429


def ask_for(tokens):
    return {"messages": user("Hi"), "max_completion_tokens": tokens}


async def test_each_role_has_its_own_time_limit_and_effort(app, harness, upstream):
    upstream.reply = lambda request: asyncio.sleep(0.05, chat())
    proposer = Model(model=SOL, api_base=upstream.url, reasoning_effort="high")
    async with open_gateway(app, hasty := harness(SOL, seconds_per_call=0.001), "run") as gateway:
        gateway.provider(hasty.manifest.executor)
        assert (await gateway.complete(proposer, user("Hi"), max_tokens=9)).output == "ok"
    assert upstream.requests == [{"model": "gpt-5.6-sol", "reasoning_effort": "high", **ask_for(9)}]


@pytest.mark.parametrize(("model", "path"), [(SOL, "/v1/responses"), ("azure/prod", "/openai/v1/responses")])
async def test_our_own_call_with_tools_goes_as_responses(app, harness, upstream, monkeypatch, model, path):
    monkeypatch.setenv("AZURE_API_KEY", "key")
    upstream.reply = lambda request: RESPONSE
    settings = {"tools": [TOOL], "reasoning_effort": "low", "verbosity": "low"}
    async with open_gateway(app, own := harness(model, base_model="gpt-5.6-sol"), "run") as gateway:
        assert (await gateway.complete(own.manifest.executor, user("Hi"), **settings)).output == "ok"
    (request,) = upstream.requests
    assert upstream.paths[0].startswith(path)
    assert (request["reasoning"]["effort"], request["text"]["verbosity"], request["store"]) == ("low", "low", False)


async def test_a_proxy_without_responses_gets_chat_completions(app, harness, upstream):
    upstream.reply = lambda request: chat() if "messages" in request else web.Response(status=404)
    async with open_gateway(app, harness(SOL), "run") as gateway:
        for text in "ab":
            status, reply = await post(gateway.session("case", 0, None), "responses", {"input": text})
            assert (status, reply["output"][0]["content"][0]["text"]) == (200, "ok")
    assert upstream.paths == ["/v1/responses", *["/v1/chat/completions"] * 2]
    assert spent(app, run_scope("run")).calls == 2


async def test_claudes_thinking_survives_a_tool_call_in_translation(app, harness, upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "signed"}
    use = {"type": "tool_use", "id": "call_1", "name": "fee", "input": {}}
    upstream.reply = lambda request: message(thinking, {"type": "text", "text": "Wait."}, use, stop="tool_use")
    request = {"tools": [{"type": "function", **TOOL["function"]}], "reasoning": {"effort": "high"}}
    async with open_gateway(app, harness("anthropic/claude-sonnet-5-6"), "run") as gateway:
        session = gateway.session("case", 0, None)
        _, first = await post(session, "responses", request | {"input": "Fee?"})
        result = {"type": "function_call_output", "call_id": "call_1", "output": "40"}
        await post(session, "responses", request | {"input": [*user("Fee?"), *first["output"], result]})
    blocks = upstream.requests[1]["messages"][1]["content"]
    assert (blocks[0], [block["type"] for block in blocks]) == (thinking, ["thinking", "text", "tool_use"])


async def test_cache_writes_and_compaction_are_counted_and_absurd_counts_are_not(app, harness, upstream):
    facts, details = model_info(SOL), {"cache_write_tokens": 900, "cache_write_tokens_details": {"ttl_12h_tokens": 100}}
    replies = [chat(tokens=(1000, 0)), chat(tokens=(5, 2**64 - 1)), chat(tokens=(-5, 2))]
    replies[0]["usage"]["prompt_tokens_details"] = details
    replies.append(message({"type": "text", "text": "ok"}, iterations=[{"type": "compaction", "input_tokens": 500}]))
    upstream.reply = lambda request: replies.pop(0)
    routes = {"claude": {"model": "anthropic/any", "api_base": upstream.url}}
    async with open_gateway(app, harness(SOL, routes=routes), "run") as gateway:
        written, *absurd = [await ask(gateway, text) for text in "abc"]
        await post(session := gateway.session("case", 0, None), "messages", {"model": "claude", "messages": user("Hi")})
    assert written.cost == pytest.approx(
        100 * facts["input_cost_per_token"]
        + 800 * facts["cache_creation_input_token_cost"]
        + 100 * facts["cache_creation_input_token_cost_above_12hr"]
    )
    assert [(step.output, step.cost, step.output_tokens) for step in absurd] == [("ok", None, 0)] * 2
    assert session.steps[0].input_tokens == 510


def test_the_file_of_prices_is_litellms_public_table():
    assert model_info(SOL).items() <= litellm_module().model_cost["gpt-5.6-sol"].items()
    assert model_info(SOL)["output_cost_per_token"] > 0


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "Blocked by the content filter", OwnCallRejected),
        (403, "Your input was flagged", OwnCallRejected),
        (400, "Unsupported value: 'reasoning_effort'", ReharnessError),
        (404, "That model was retired", RunInterrupted),
    ],
)
async def test_the_providers_words_are_given_where_no_hidden_case_is(app, harness, upstream, status, words, kind):
    upstream.reply = lambda request: failure(status, f"{words}\x1b test-key")
    for quotable in (True, False):
        async with open_gateway(app, harness(), "run") as gateway:
            with pytest.raises(kind) as raised:
                await gateway.complete(harness().manifest.executor, user("Hi"), quotable=quotable)
        assert (f"It says: {words} [key]" in str(raised.value)) == (words in str(raised.value)) == quotable
        assert isinstance(raised.value, OwnCallRejected) == (kind is OwnCallRejected)
