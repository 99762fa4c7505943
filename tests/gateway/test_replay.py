import asyncio
import itertools
import time

import pytest

from reharness.gateway.gateway import open_gateway
from reharness_store.replay import prune
from tests.support.replies import ask, chat, post, user


def count_up(upstream):
    numbers = itertools.count()
    upstream.reply = lambda request: chat(str(next(numbers)))


@pytest.mark.both_stores
async def test_an_unchanged_call_is_paid_for_once_and_keeps_its_figures(app, harness, upstream):
    steps = []
    for run in ("first", "second"):
        async with open_gateway(app, harness(input_price=1, output_price=5), run) as gateway:
            steps.append(await ask(gateway, temperature=0.5))
    assert upstream.requests == [{"model": "scripted", "messages": user("Hi"), "temperature": 0.5}]
    assert steps[1] == steps[0].model_copy(update={"replayed": True})
    assert (steps[0].input, steps[0].input_tokens, round(steps[0].cost, 9)) == ({"temperature": 0.5}, 10, 20e-6)


async def test_repeats_cases_settings_models_and_harnesses_never_share_an_answer(app, harness, upstream):
    count_up(upstream)
    async with open_gateway(app, harness(), "run") as gateway:
        steps = [await ask(gateway, repeat=n) for n in range(4)]
        steps += [await ask(gateway, case="other"), await ask(gateway, seed=1), await ask(gateway, "Hi ")]
    for other in (harness("openai/other"), harness(name="other")):
        async with open_gateway(app, other, "run") as gateway:
            steps.append(await ask(gateway))
    assert [step.output for step in steps] == list("012345678")


async def test_the_order_of_a_schemas_fields_is_part_of_the_request(app, harness, upstream):
    async with open_gateway(app, harness(), "run") as gateway:
        for fields in ({"why": {}, "answer": {}}, {"answer": {}, "why": {}}):
            form = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"properties": fields}}}
            assert not (await ask(gateway, response_format=form)).replayed


async def test_a_majority_vote_gets_independent_samples_and_replays_them(app, harness, upstream):
    count_up(upstream)
    async with open_gateway(app, harness(), "run") as gateway:
        for _ in range(2):
            session = gateway.session("case", 0, None)
            assert sorted(await asyncio.gather(*(session.llm(user("Vote"), {}) for _ in range(3)))) == ["0", "1", "2"]
    assert len(upstream.requests) == 3


async def test_revisions_that_race_on_one_case_share_one_call(app, harness, upstream):
    async with open_gateway(app, harness(), "run") as gateway:
        steps = await asyncio.gather(*(ask(gateway) for _ in range(8)))
    assert len(upstream.requests) == 1
    assert sum(not step.replayed for step in steps) == 1


async def test_our_own_calls_are_replayed_only_under_a_key(app, harness, upstream):
    count_up(upstream)
    model = harness().manifest.executor
    async with open_gateway(app, harness(), None) as gateway:
        outputs = [(await gateway.complete(model, user("Hi"), key)).output for key in (None, None, "a", "a", "b")]
    assert outputs == ["0", "1", "2", "2", "3"]


async def test_a_call_is_saved_though_its_case_has_gone_and_a_queued_one_is_never_sent(app, harness, upstream):
    sent, gone = asyncio.Event(), asyncio.Event()

    async def slow(request):
        sent.set()
        await gone.wait()
        return chat()

    upstream.reply = slow
    async with open_gateway(app, harness(concurrency=1), "run") as gateway:
        cases = [asyncio.create_task(ask(gateway, text)) for text in ("sent", "queued")]
        await sent.wait()
        for case in cases:
            case.cancel()
        await asyncio.wait(cases)
        gone.set()
    async with open_gateway(app, harness(), "run") as gateway:
        assert (await ask(gateway, "sent")).replayed
    assert len(upstream.requests) == 1


@pytest.mark.both_stores
async def test_pruning_forgets_only_older_answers(app, harness):
    async with open_gateway(app, harness(), "run") as gateway:
        await ask(gateway, "old")
        await gateway.saved()
        between = time.time()
        await ask(gateway, "new")
        await gateway.saved()
        with app.store.write() as session:
            assert prune(session, between) == 1
        assert [(await ask(gateway, text)).replayed for text in ("old", "new")] == [False, True]


async def test_an_index_that_every_case_builds_is_paid_for_once_in_each_split(app, harness, upstream):
    upstream.reply = lambda request: {"data": [{"embedding": [0.5]}]}
    route = {"model": "openai/embedder", "api_base": upstream.url}
    async with open_gateway(app, harness(routes={"small": route}), "run") as gateway:
        sessions = [gateway.session(f"case {n}", n, None, split) for n, split in enumerate(["heldout", "feedback"] * 2)]
        for session in sessions:
            await post(session, "embeddings", {"model": "small", "input": "A page"})
    assert [session.steps[0].replayed for session in sessions] == [False, False, True, True]
