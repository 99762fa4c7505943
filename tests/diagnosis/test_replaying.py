from reharness_policies.access import Caller
from tests.support.client import connect
from tests.support.model import ScriptedModel
from tests.support.traces import ECHO, FACT, LOST, OPENAI, PASSAGE, QUESTION, REPLY, ingest, record_run


async def test_the_same_model_with_the_evidence_beside_a_bigger_one_without(app, make_harness, model, client):
    with ScriptedModel(lambda prompt: "I cannot tell") as bigger:
        make_harness(ECHO, executor=f'alternatives = [{{model = "openai/bigger", api_base = "{bigger.url}"}}]')
        model.reply = lambda prompt: "40" if FACT in prompt else "unknown"
        _, (trace,) = record_run(app, [LOST])
        restored = await client.call("replay_step", trace=trace, restore_evidence=True)
        upgraded = await client.call("replay_step", trace=trace, step=3, model="openai/bigger")
    assert (restored["old"]["text"], restored["new"]["text"], restored["restored"]) == ("unknown", "40", FACT)
    assert (upgraded["new"]["model"], upgraded["new"]["matches_expected"]) == ("openai/bigger", False)
    assert bigger.prompts == [f"Plus is weekly\n{QUESTION}"]


async def test_without_named_evidence_the_passage_that_held_the_answer_is_restored(app, harness, client):
    _, (trace,) = record_run(app, [LOST.model_copy(update={"evidence": []})])
    assert (await client.call("replay_step", trace=trace, restore_evidence=True))["restored"] == PASSAGE


async def test_an_imported_call_is_sent_with_its_tools_and_the_edit(app, harness, model, client):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
    trace = ingest(app, {"messages": [*OPENAI, REPLY], "tools": tools})
    await client.call("replay_step", trace=trace, edits=[{"message": 1, "old": "brief", "new": "kind"}])
    (request,) = model.requests
    assert request["tools"] == tools
    assert request["messages"] == [
        {"role": "system", "content": "Be kind."},
        OPENAI[1],
        OPENAI[2] | {"content": ""},
        OPENAI[3],
    ]


async def test_reasoning_settings_are_kept_and_a_providers_refusal_is_quoted(app, harness, model, client):
    settings = {"reasoning_effort": "low", "thinking": {"type": "enabled"}}
    step = LOST.steps[-1].model_copy(update={"name": "openai/scripted", "input": settings})
    _, (trace,) = record_run(app, [LOST.model_copy(update={"steps": [step]})])
    model.reply = lambda prompt: 400
    assert "It says: Scripted 400" in await client.error("replay_step", trace=trace)
    assert {name: model.requests[0][name] for name in settings} == settings


async def test_what_is_refused_costs_nothing(app, harness, model, client):
    _, (trace,) = record_run(app, [LOST])
    for arguments, message in [
        ({"model": "openai/unlisted"}, "listed only: openai/scripted"),
        ({"step": 1}, "not a model call"),
        ({"step": 2, "restore_evidence": True}, "nothing can be restored"),
        ({"edits": [{"message": 1, "old": "Plus", "new": ""}]}, "occurs 2 times"),
        ({"edits": [{"message": 2, "old": "", "new": "x"}]}, "has 1 messages"),
    ]:
        assert message in await client.error("replay_step", trace=trace, **arguments)
    async with connect(app, Caller("reader", scopes=frozenset({"read"}))) as reader:
        assert "evaluate" in await reader.error("replay_step", trace=trace)
    assert model.requests == []


async def test_replays_come_out_of_the_daily_budget(app, make_harness, model, client):
    make_harness(ECHO, manifest_extra="[limits]\ncalls_per_day = 2")
    _, (trace,) = record_run(app, [LOST])
    for _ in range(2):
        await client.call("replay_step", trace=trace)
    assert "daily budget" in await client.error("replay_step", trace=trace)
    assert len(model.requests) == 2
