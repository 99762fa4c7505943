"""Whose fault a refusal or an empty reply is."""

import itertools
import json

import pytest
from aiohttp import web
from sqlmodel import update

from reharness.errors import RunInterrupted
from reharness.gateway import blame
from reharness.gateway.gateway import open_gateway
from reharness.sandbox.contract import CallRefused
from reharness_store.replay import ReplayRow
from tests.support.replies import ask, ask_many, chat, failure

UPSTREAM_ERROR = {"code": 502, "message": "Upstream error"}
OUTAGES = {
    "a 400 that says so": lambda: failure(400, "Model is not loaded. Please load a model first."),
    "a 400 that does not": lambda: failure(400, "Code 17."),
    "a 400 that sounds like the request's": lambda: failure(400, "That took too long."),
    "a 422": lambda: failure(422, "Code 17."),
    "an error beside the choices": lambda: chat("The fee") | {"error": UPSTREAM_ERROR},
    "an error in the choice": lambda: {"choices": [chat("", None)["choices"][0] | {"error": UPSTREAM_ERROR}]},
    "no text and no ending": lambda: chat(None, None),
    "no text": lambda: chat(""),
    "an error in a stream": lambda: web.Response(text='data: {"error": {}}\n\n', content_type="text/event-stream"),
}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(blame, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr("reharness.gateway.retrying.RetryingCall._delay_after", give_up_on_the_third)


def give_up_on_the_third(call, fault):
    call.faults = getattr(call, "faults", 0) + 1
    if call.faults == 3:
        raise RunInterrupted(fault.reason)
    return 0


@pytest.mark.parametrize("outage", OUTAGES)
async def test_an_outage_stops_the_run_and_nothing_of_it_is_replayed(app, harness, upstream, outage):
    async with open_gateway(app, harness(), "run") as gateway:
        await ask(gateway, "Before")
        upstream.reply = lambda request: OUTAGES[outage]()
        assert {type(outcome) for outcome in await ask_many(gateway, 3)} == {RunInterrupted}
    upstream.reply = lambda request: chat()
    async with open_gateway(app, harness(), "later") as gateway:
        assert [step.output for step in await ask_many(gateway, 3)] == ["ok"] * 3


@pytest.mark.parametrize("outage", OUTAGES)
async def test_a_short_outage_is_waited_out(app, harness, upstream, outage):
    upstream.reply = lambda request: OUTAGES[outage]() if len(upstream.requests) <= 2 else chat()
    async with open_gateway(app, harness(), "run") as gateway:
        assert (await ask(gateway)).output == "ok"


@pytest.mark.parametrize("blip", [chat(""), chat("The fee i", None), chat(None, None)])
async def test_one_bad_reply_among_good_ones_is_asked_again(app, harness, upstream, blip):
    upstream.reply = lambda request: blip if len(upstream.requests) == 2 else chat()
    async with open_gateway(app, harness(), "run") as gateway:
        assert [(await ask(gateway, text)).output for text in ("First", "Second")] == ["ok", "ok"]


async def test_a_server_may_never_say_why_its_replies_end(app, harness, upstream):
    upstream.reply = lambda request: chat("ok", None)
    async with open_gateway(app, harness(), "run") as gateway:
        assert [(await ask(gateway, text)).output for text in ("First", "Second")] == ["ok", "ok"]


async def test_a_refusal_that_once_passed_is_the_providers_however_often_it_comes(app, harness, upstream):
    refusals, numbers = {"Once": 1, "Often": 5}, itertools.count()

    def reply(request):
        text = request["messages"][0]["content"]
        refusals[text] = left = refusals.get(text, 0) - 1
        return chat() if left < 0 else failure(400, f"No good (request r{next(numbers)}).")

    upstream.reply = reply
    async with open_gateway(app, harness(), "run") as gateway:
        assert [(await ask(gateway, text)).output for text in ("Once", "Often")] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("reply", "sent"),
    [
        (lambda: failure(400, "This model's maximum context length is 8192 tokens."), 1),
        (lambda: {"error": {"code": 400, "message": "prompt is too long: 300000 tokens"}}, 1),
        (lambda: failure(400, "Code 17."), 3),
        (lambda: failure(400, "Cannot read: Is my card unavailable?"), 3),
    ],
)
async def test_a_request_that_alone_keeps_failing_is_the_agents_error(app, harness, upstream, reply, sent):
    upstream.reply = lambda request: reply() if "card" in str(request) else chat()
    async with open_gateway(app, harness(), "run") as gateway:
        with pytest.raises(CallRefused):
            await ask(gateway, "Is my card unavailable?")
    assert sum("card" in str(request) for request in upstream.requests) == sent


async def test_a_model_that_works_may_say_nothing_if_it_keeps_doing_so(app, harness, upstream):
    upstream.reply = lambda request: chat("" if "Hush" in str(request) else "ok")
    async with open_gateway(app, harness(), "run") as gateway:
        assert (await ask(gateway, "Hush")).output == ""
    assert sum("Hush" in str(request) for request in upstream.requests) == 3


async def test_a_bad_reply_that_is_in_the_store_is_asked_again_once(app, harness, upstream):
    async with open_gateway(app, harness(), "run") as gateway:
        await ask(gateway)
    with app.store.write() as session:
        session.exec(update(ReplayRow).values(body=json.dumps(OUTAGES["an error in the choice"]()).encode()))
    for run in ("second", "third"):
        async with open_gateway(app, harness(), run) as gateway:
            assert (await ask(gateway)).output == "ok"
    assert len(upstream.requests) == 2
