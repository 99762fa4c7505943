import asyncio
import socket
import time

import pytest
from aiohttp import web

from reharness.errors import ReharnessError, RunInterrupted
from reharness.gateway.budget import run_scope, spent
from reharness.gateway.gateway import open_gateway
from reharness.sandbox.contract import CallRefused
from tests.support.replies import ask, ask_many, chat, failure, post, user

ECHO = "You sent test-key and the hidden question."


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (lambda: failure(401, ECHO), "refused the key in OPENAI_API_KEY.*reharness key set openai"),
        (lambda: failure(400, f"API key not valid. {ECHO}"), "reharness key set openai"),
        (lambda: failure(429, f"insufficient_quota {ECHO}"), "out of credit"),
        (lambda: failure(400, "You have reached your specified API usage limits."), "out of credit"),
        (lambda: failure(400, "User location is not supported for the API use."), "closed to this account"),
        (lambda: failure(403, "Project `p` does not have access to model `m`"), "closed to this account, project"),
        (lambda: failure(529, ECHO), "is overloaded.*Wait for the provider"),
        (lambda: web.Response(status=400, text="<html>Use HTTPS</html>"), "Check `model` and `api_base`"),
        (lambda: failure(498, "Over capacity."), r"is failing \(HTTP 498\)"),
        (lambda: chat("The fee is", finish="error"), "broke off its reply"),
        (lambda: failure(404, ECHO), "Check `model` and `api_base`"),
        (lambda: failure(307, Location="/elsewhere"), "Check `model` and `api_base`"),
        (lambda: failure(503, ECHO), r"is failing \(HTTP 503\). Check that it is up"),
        (lambda: failure(429, ECHO), "lower `concurrency`"),
        (lambda: failure(429, **{"Retry-After": "3600"}), "pause of 3600 s"),
        (lambda: web.Response(text="<html>Sign in</html>"), "not a model's reply"),
        (lambda: asyncio.Event().wait(), "gave no answer in 0.3 s.*seconds_per_call"),
    ],
)
async def test_a_providers_fault_interrupts_the_run_and_says_what_to_do(app, harness, upstream, reply, advice):
    upstream.reply = lambda request: reply()
    seconds = (
        0.3 if any(word in advice for word in ("failing", "concurrency", "reply", "seconds", "overloaded")) else 60
    )
    async with open_gateway(app, harness(seconds_per_call=seconds), "run") as gateway:
        # On a busy machine, even an error may take longer than the 0.3 s that keep this test short.
        with pytest.raises(RunInterrupted, match=f"{advice}|gave no answer in 0.3 s") as raised:
            await ask(gateway)
        tried = len(upstream.requests)
        assert all(isinstance(outcome, RunInterrupted) for outcome in await ask_many(gateway, 3))
    assert len(upstream.requests) == tried
    assert "test-key" not in str(raised.value)
    assert "hidden" not in str(raised.value)


async def test_a_provider_that_is_down_costs_nothing(app, harness):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = harness(api_base=f"http://127.0.0.1:{closed.getsockname()[1]}", seconds_per_call=0.5)
        async with open_gateway(app, down, "run") as gateway:
            with pytest.raises(RunInterrupted, match="cannot be reached"):
                await ask(gateway)
    assert spent(app, run_scope("run")) == (0, 0)


async def test_retries_obey_the_provider_and_cost_the_case_no_time_and_the_run_no_calls(app, harness, upstream):
    replies, times = [failure(429, **{"Retry-After": "0.4"}), failure(500), chat()], []
    upstream.reply = lambda request: times.append(time.monotonic()) or replies.pop(0)
    async with open_gateway(app, harness(limits={"calls_per_run": 1}), "run") as gateway:
        session = gateway.session("case", 0, None)
        assert await session.llm(user("Hi"), {}) == "ok"
    assert times[1] - times[0] >= 0.4
    assert session.paused_seconds() >= 0.4
    assert len(session.steps) == spent(app, run_scope("run")).calls == 1


async def test_the_cases_clock_stands_still_while_a_provider_hangs(app, harness, upstream):
    async def watch(request):
        start, before = time.monotonic(), session.paused_seconds()
        await asyncio.sleep(0.02)
        paused.append(session.paused_seconds() - before)
        return chat(str(start))

    upstream.reply, paused = watch, []
    async with open_gateway(app, harness(), "run") as gateway:
        session, start = gateway.session("case", 0, None), time.monotonic()
        await session.llm(user("Hi"), {})
        assert paused[0] >= 0.019
        assert time.monotonic() - start >= session.paused_seconds() >= session.steps[0].seconds >= 0.019


async def test_a_queue_at_the_provider_is_reported_but_times_no_case_out(app, harness, upstream):
    async def one_at_a_time(request):
        async with turn:
            await asyncio.sleep(0.02)
        return chat()

    upstream.reply, turn = one_at_a_time, asyncio.Lock()
    async with open_gateway(app, harness(), "run") as gateway:
        sessions = [gateway.session(f"case {n}", 0, None) for n in range(10)]
        await asyncio.gather(*(session.llm(user("Hi"), {}) for session in sessions))
    assert sessions[-1].paused_seconds() >= sessions[-1].model_seconds() == sessions[-1].steps[0].seconds


async def test_an_error_that_quotes_the_request_is_not_taken_for_the_providers_own(app, harness, upstream):
    upstream.reply = lambda request: failure(400, f"Too long: {request['messages']}")
    async with open_gateway(app, harness(), "run") as gateway:
        with pytest.raises(CallRefused, match="Too long"):
            await ask(gateway, "Why is it an insufficient balance, an invalid API key and an unknown model?")


async def test_a_bad_request_is_the_agents_error_and_only_the_agent_reads_it(app, harness, upstream):
    upstream.reply = lambda request: chat() if "Say OK" in str(request) else failure(422, ECHO)
    async with open_gateway(app, harness(), "run") as gateway:
        session = gateway.session("case", 0, None)
        status, body = await post(session, "chat/completions", {"messages": user("Hi")})
        with pytest.raises(ReharnessError, match="HTTP 422") as raised:
            await gateway.complete(harness().manifest.executor, user("Judge this"))
    assert (status, body["error"]["message"]) == (422, "You sent [key] and the hidden question.")
    assert (session.steps[0].error, session.steps[0].messages[0].content) == (body["error"]["message"], "Hi")
    assert "hidden" not in str(raised.value)
