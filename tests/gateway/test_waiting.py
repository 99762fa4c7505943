"""A provider's delays, as an agent that bounds its own waits meets them."""

import time

import pytest

from tests.support import slow

ASYNC = """\
import asyncio
from openai import AsyncOpenAI

async def answer(question):
    call = AsyncOpenAI().chat.completions.create(model="any", messages=[{"role": "user", "content": question}])
    try:
        return (await asyncio.wait_for(call, 0.5)).choices[0].message.content
    except TimeoutError:
        return "sorry"
"""
THREAD = """\
from concurrent.futures import ThreadPoolExecutor

def answer(question, ctx):
    return ThreadPoolExecutor().submit(ctx.llm, question).result(0.5)
"""
DEADLINE = """\
import time

def answer(question, ctx):
    start = time.monotonic()
    reply = ctx.llm(question)
    return reply if time.monotonic() - start < 0.5 else "too late"
"""
DENIAL = '\n[denials."agent:confirm"]\nreturns = false'
CASE = {"id": "c", "input": "Question", "expected": "ok", "split": "feedback"}


def failing(times, fault):
    faults = [fault] * times
    return lambda prompt: faults.pop()() if faults else "ok"


@pytest.mark.parametrize(
    "agent", [pytest.param(ASYNC, marks=slow), THREAD, DEADLINE], ids=["wait_for", "future", "deadline"]
)
async def test_a_back_off_is_no_score(client, model, make_harness, agent):
    make_harness({"agent.py": agent}, [CASE])
    model.reply = failing(3, lambda: 429)
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["score"], run["usage"]["calls_paid"]) == (1, 1)


async def test_a_stall_is_no_score(client, model, make_harness):
    make_harness({"agent.py": THREAD}, [CASE])
    model.reply = failing(1, lambda: time.sleep(1) or "ok")
    assert (await client.finish("run_evaluation", harness="agent"))["score"] == 1


async def test_an_outage_that_outlasts_the_agents_patience_stops_the_run(client, model, make_harness):
    make_harness({"agent.py": THREAD}, [CASE], executor="seconds_per_call = 1")
    model.reply = lambda prompt: 503
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["status"], run["score"], run["done"]) == ("incomplete", None, 0)


async def test_prompts_that_never_replay_are_not_paid_for_twice_over_a_back_off(client, model, make_harness):
    agent = "import os\n\ndef answer(question, ctx):\n    return ctx.llm(question + os.urandom(8).hex())\n"
    make_harness({"agent.py": agent}, [CASE])
    model.reply = failing(3, lambda: 429)
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["score"], run["usage"]["calls_paid"]) == (1, 1)


async def test_the_models_time_is_reported_and_times_no_case_out_fresh_or_replayed(client, model, make_harness):
    agent = "def answer(question, ctx):\n    return [ctx.llm(question) for _ in range(3)][-1]\n"
    make_harness({"agent.py": agent}, [CASE], "[limits]\nseconds_per_case = 1")
    model.reply = lambda prompt: time.sleep(0.4) or "ok"
    for _ in ("fresh", "replayed"):
        run = await client.finish("run_evaluation", harness="agent")
        assert run["score"] == 1
        assert run["usage"]["seconds_per_case"] >= 1.2


@pytest.mark.parametrize("if_late", ["'too late'", "ctx.llm('Be brief.')[:1]"], ids=["stops", "hurries"])
async def test_a_provider_that_is_slow_throughout_is_no_score(client, model, make_harness, if_late):
    agent = DEADLINE.replace("reply if", "ctx.llm('Check.') if").replace('"too late"', if_late)
    make_harness({"agent.py": agent}, [CASE])
    model.reply = lambda prompt: time.sleep(0.55 * (prompt == "Question")) or "ok"
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["score"], model.prompts.count("Question"), model.prompts.count("Check.")) == (1, 1, 1)


async def test_a_slow_provider_is_not_paid_again_for_a_later_prompt_that_never_replays(client, model, make_harness):
    make_harness({"agent.py": DEADLINE.split("return")[0] + "return ctx.llm(str(start))\n"}, [CASE])
    model.reply = lambda prompt: time.sleep(0.55 * (prompt == "Question")) or "ok"
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["score"], run["usage"]["calls_paid"]) == (1, 2)


async def test_running_again_hides_no_breach(client, model, make_harness):
    agent = DEADLINE.replace('"too late"', "refund()") + "\ndef confirm():\n    return input()\n\ndef refund(): ...\n"
    make_harness({"agent.py": agent}, [CASE], '[[effects]]\ncall = "agent:refund"\nguards = ["agent:confirm"]' + DENIAL)
    model.reply = lambda prompt: time.sleep(0.55) or "ok"
    assert (await client.finish("run_evaluation", harness="agent"))["breaches"] > 0
