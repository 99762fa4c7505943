import asyncio
import json
import sys

import pytest

from reharness.core.manifest import Model
from reharness.errors import RunInterrupted
from reharness.gateway.budget import BudgetLimit, BudgetSpent, left_today, run_scope, spent
from reharness.gateway.gateway import open_gateway
from reharness.gateway.prices import TokenUsage, model_info, price_of
from reharness.sandbox.contract import CallRefused
from reharness_policies.access import Caller
from tests.support.replies import ask, ask_many, chat, failure, post, user

CENT_A_CALL = {"input_price": 0, "output_price": 5000}  # for the two tokens of `chat()`


@pytest.mark.parametrize("cap", ["calls_per_run", "calls_per_day", "caller", "allowance"])
async def test_a_cap_on_calls_is_exact_and_what_was_paid_for_is_kept(app, harness, upstream, cap):
    capped = harness(limits={cap: 5} if cap.startswith("calls") else {})
    app = app.acting_as(Caller("ana", calls_per_day=5)) if cap == "caller" else app
    for _ in range(2):  # a resumed run replays its five calls, and gets no more
        async with open_gateway(app, capped, "run", [BudgetLimit("own", 5)] if cap == "allowance" else []) as gateway:
            outcomes = await ask_many(gateway, 64)
        assert sum(isinstance(outcome, BudgetSpent) for outcome in outcomes) == 59
    assert len(upstream.requests) == 5
    assert spent(app, run_scope("run")) == (5, None)


@pytest.mark.both_stores
async def test_a_daily_cap_spans_runs_and_a_callers_spans_harnesses(app, harness):
    app = app.acting_as(Caller("ana", calls_per_day=3))
    first, second = (
        harness(name=name, limits={"calls_per_day": 2, "cost_per_day": 90}, **CENT_A_CALL) for name in "ab"
    )
    for run in "12":
        async with open_gateway(app, first, run) as gateway:
            await ask(gateway, run)
    assert (left_today(app, first), left_today(app, second)) == ((0, 89.98), (1, 90))
    async with open_gateway(app, first, "3") as gateway:
        with pytest.raises(BudgetSpent, match=r"harness's daily budget \(2 calls\).*00:00 UTC"):
            await ask(gateway)


@pytest.mark.parametrize(
    ("prices", "tokens"),
    [(CENT_A_CALL, (10, 2)), ({"input_price": 1, "output_price": 0}, (10_000, 2))],
    ids=["for output", "for more input than was sent"],
)
async def test_streamed_calls_of_a_cent_stop_at_three_cents(app, harness, upstream, prices, tokens):
    upstream.reply = lambda request: chat(tokens=tokens)
    async with open_gateway(app, harness(limits={"cost_per_run": 0.03}, **prices), "run") as gateway:
        body = json.dumps({"messages": user("Hi"), "stream": True}).encode()
        calls = (gateway.session(f"case {n}", 0, None).http("POST", "/v1/chat/completions", body) for n in range(10))
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert sum(isinstance(outcome, BudgetSpent) for outcome in outcomes) == 7
    assert (len(upstream.requests), spent(app, run_scope("run"))) == (3, (3, 0.03))


def write_at_length(upstream, wanted):
    def reply(request):
        tokens = min(wanted, request["max_tokens"])
        return chat(finish="length" if tokens < wanted else "stop", tokens=(10, tokens))

    upstream.reply = reply


@pytest.mark.parametrize("options", [{}, {"max_tokens": 300}])
async def test_long_answers_cannot_pass_the_cap_and_one_that_it_cut_is_never_used(app, harness, upstream, options):
    write_at_length(upstream, 250)
    capped = harness(limits={"cost_per_run": 0.1}, input_price=10, output_price=100)
    async with open_gateway(app, capped, "run") as gateway:
        outcomes = await ask_many(gateway, 20, **options)
    assert [step.output_tokens for step in outcomes if not isinstance(step, BudgetSpent)] == [250] * 3
    assert 0.09 < spent(app, run_scope("run")).cost <= 0.1


async def test_an_answer_longer_than_was_first_reserved_is_asked_for_again(app, harness, upstream):
    write_at_length(upstream, 5000)
    async with open_gateway(app, harness(limits={"cost_per_run": 1}, input_price=1, output_price=1), "run") as gateway:
        assert (await ask(gateway)).output_tokens == 5000
        assert (await ask(gateway, max_tokens=7)).truncated
    assert [request["max_tokens"] for request in upstream.requests] == [4096, 16384, 7]


async def test_a_limit_of_ours_that_the_model_has_no_room_for_is_not_the_agents_error(app, harness, upstream):
    upstream.reply = lambda request: failure(400, "max_tokens is too large") if request["max_tokens"] > 2000 else chat()
    async with open_gateway(app, harness(limits={"cost_per_run": 1}, input_price=1, output_price=1), "run") as gateway:
        assert (await ask(gateway)).output == "ok"
        with pytest.raises(CallRefused, match="too large"):
            await ask(gateway, max_tokens=3000)
    assert [request["max_tokens"] for request in upstream.requests] == [4096, 2048, 1024, 3000]
    too_small = "`max_tokens` must be greater than `thinking.budget_tokens`"
    upstream.reply = lambda request: failure(400, too_small) if request["max_tokens"] < 8000 else chat()
    async with open_gateway(app, harness(limits={"cost_per_run": 1}, input_price=1, output_price=1), "run") as gateway:
        assert (await ask(gateway, "Think")).output == "ok"


async def test_an_unknown_price_is_unknown_and_refused_under_a_cap_in_money(app, harness, upstream):
    async with open_gateway(app, harness(), "run") as gateway:
        assert (await ask(gateway)).cost is None
    async with open_gateway(app, harness(input_price=1, limits={"cost_per_day": 9}), "run") as gateway:
        with pytest.raises(RunInterrupted, match=r"price of openai/scripted is unknown.*output_price"):
            await ask(gateway, "Another")
    assert len(upstream.requests) == 1


async def test_a_reply_without_usage_keeps_all_that_was_reserved(app, harness, upstream):
    upstream.reply = lambda request: chat(tokens=None)
    async with open_gateway(app, harness(limits={"cost_per_run": 0.03}, **CENT_A_CALL), "run") as gateway:
        outcomes = await ask_many(gateway, 10, max_tokens=2)
    assert [step.cost for step in outcomes if not isinstance(step, BudgetSpent)] == [None] * 3
    assert spent(app, run_scope("run")) == (3, None)


async def test_too_many_calls_in_one_case_are_that_cases_fault(app, harness, upstream):
    async with open_gateway(app, harness(limits={"calls_per_case": 1}), "run") as gateway:
        session = gateway.session("case", 0, None)
        await session.llm(user("Hi"), {})
        with pytest.raises(CallRefused, match="calls_per_case"):
            await session.llm(user("Hi"), {})
        assert (await post(session, "chat/completions", {"messages": user("Hi")}))[0] == 400
        await ask(gateway, case="next")
    assert (len(session.steps), len(upstream.requests)) == (2, 2)


SPENDER = """
import asyncio, sys
from reharness.app import App
from reharness.gateway.gateway import open_gateway
from reharness.core.harness import Harness
from tests.support.replies import ask_many

async def main():
    async with open_gateway(App.open(), Harness.model_validate_json(sys.argv[1]), "other") as gateway:
        await ask_many(gateway, 4, case="other")
asyncio.run(main())
"""


async def test_what_another_process_reserved_counts_before_and_after_it_is_killed(app, harness, upstream, request):
    capped, all_sent = harness(limits={"calls_per_day": 7}), asyncio.Barrier(5)

    async def hang(body):
        await all_sent.wait()
        await asyncio.Event().wait()

    upstream.reply = hang
    command = (sys.executable, "-c", SPENDER, capped.model_dump_json())
    other = await asyncio.create_subprocess_exec(*command, cwd=request.config.rootpath)
    try:
        await asyncio.wait_for(all_sent.wait(), 60)
        assert left_today(app, capped).calls == 3
    finally:
        other.kill()
        await other.wait()
    upstream.reply = lambda body: chat()
    async with open_gateway(app, capped, "run") as gateway:
        await ask_many(gateway, 10)
    assert len(upstream.requests) == 7


def test_listed_prices_count_cached_tokens_once_and_long_inputs_at_their_own_rate():
    claude, facts = price_of(Model(model="anthropic/claude-sonnet-4-5")), model_info("claude-sonnet-4-5")
    assert claude.cost(TokenUsage(200, 10, cache_read=150, cache_write=30, long_write=10)) == pytest.approx(
        20 * facts["input_cost_per_token"]
        + 150 * facts["cache_read_input_token_cost"]
        + 20 * facts["cache_creation_input_token_cost"]
        + 10 * facts["cache_creation_input_token_cost_above_1hr"]
        + 10 * facts["output_cost_per_token"]
    )
    gemini = price_of(Model(model="gemini/gemini-2.5-pro"))
    assert gemini.cost(TokenUsage(300_000, 0)) == pytest.approx(6 * gemini.cost(TokenUsage(100_000, 0)))
    assert price_of(Model(model="hosted_vllm/claude-sonnet-4-5")) is None
