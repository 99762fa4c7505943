"""Calls that are reserved ahead, while a slow model answers."""

import asyncio
import random

import pytest

from reharness.gateway import gateway as gateway_module
from reharness.gateway.budget import BudgetSpent, spent
from reharness.gateway.budget_manager import HEADROOM, INSTANT_ANSWER
from reharness.gateway.gateway import open_gateway
from reharness_store.database import StoreError
from tests.support.replies import ask, ask_many, chat


@pytest.fixture
def hanging(upstream):
    """Makes the model slow. A prompt that starts with "Hang" is answered only once the returned event is set."""
    released = asyncio.Event()

    async def reply(request):
        await asyncio.sleep(1.1 * INSTANT_ANSWER)
        if request["messages"][0]["content"].startswith("Hang"):
            await released.wait()
        return chat()

    upstream.reply = reply
    return released


def calls(app, scope="run:run"):
    return spent(app, scope).calls


async def keep_four_under_way(app, gateway):
    await ask(gateway, "Shows that the model is slow")
    tasks = [asyncio.create_task(ask(gateway, f"Hang {n}")) for n in range(4)]
    async with asyncio.timeout(10):
        while calls(app) < 1 + 4 + 4:
            await asyncio.sleep(0.01)
    await ask(gateway, "Shows that the model is slow")  # the store shows them a moment before the manager has them
    return tasks


@pytest.mark.both_stores
async def test_a_call_and_its_replay_wait_for_no_writer(app, harness, upstream, hanging):
    async with open_gateway(app, harness(), "run") as gateway:
        tasks = await keep_four_under_way(app, gateway)
        with app.store.write():
            async with asyncio.timeout(10):
                steps = [await ask(gateway, text) for text in ("New", "New", "Shows that the model is slow")]
        hanging.set()
        await asyncio.gather(*tasks)
    assert [step.replayed for step in steps] == [False, True, True]
    assert calls(app) == len(upstream.requests) == 6


@pytest.mark.parametrize("seed", range(3))
async def test_no_call_leaves_unreserved_and_a_cap_stays_exact(app, harness, upstream, seed):
    draw, unreserved, most_ahead = random.Random(seed), [], 0
    cap = HEADROOM + draw.randrange(150, 250)

    async def reply(request):
        nonlocal most_ahead
        ahead = calls(app) - len(upstream.requests)
        most_ahead = max(most_ahead, ahead)
        unreserved.extend([request] * (ahead < 0))
        await asyncio.sleep(INSTANT_ANSWER * draw.uniform(1, 2))
        return chat()

    async def converse(gateway, case):
        with pytest.raises(BudgetSpent):
            for _ in range(10 * cap):
                await ask(gateway, f"Q{draw.randrange(40)}", case=f"{case}")

    upstream.reply = reply
    async with open_gateway(app, harness(limits={"calls_per_run": cap}), "run") as gateway:
        await asyncio.gather(*(converse(gateway, case) for case in range(draw.randrange(40, 64))))
    assert calls(app) == len(upstream.requests) == cap
    assert most_ahead and not unreserved


async def test_a_cancelled_run_pays_for_its_calls_under_way_and_none_reserved_ahead(app, harness, hanging, monkeypatch):
    monkeypatch.setattr(gateway_module, "GRACE_SECONDS", 0)
    with pytest.raises(asyncio.CancelledError):
        async with open_gateway(app, harness(), "run") as gateway:
            for task in await keep_four_under_way(app, gateway):
                task.cancel()
            raise asyncio.CancelledError
    assert calls(app) == 5


async def test_a_call_reserved_ahead_is_not_carried_into_a_new_day(app, harness, hanging, monkeypatch):
    monkeypatch.setattr(gateway_module, "today", lambda: "Monday")
    async with open_gateway(app, harness(), "run") as gateway:
        tasks = await keep_four_under_way(app, gateway)
        monkeypatch.setattr(gateway_module, "today", lambda: "Tuesday")
        await ask_many(gateway, 3)
        hanging.set()
        await asyncio.gather(*tasks)
    assert [calls(app, f"harness:{day}:agent") for day in ("Monday", "Tuesday")] == [5, 3]


async def test_an_answer_that_could_not_be_saved_is_reported_and_stops_further_calls(app, harness, upstream, hanging):
    with pytest.raises(StoreError):
        async with open_gateway(app, harness(), "run") as gateway:
            tasks = await keep_four_under_way(app, gateway)
            with app.store.write() as session:
                session.connection().exec_driver_sql(
                    "CREATE TRIGGER broken BEFORE INSERT ON replay BEGIN SELECT * FROM missing; END"
                )
            await ask(gateway, "Lost")
            with pytest.raises(StoreError):
                await gateway.saved()
            with pytest.raises(StoreError):
                await ask(gateway, "Never sent")
            hanging.set()
            await asyncio.gather(*tasks)
    assert len(upstream.requests) == 6
