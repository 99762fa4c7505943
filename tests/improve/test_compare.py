from collections import Counter

from tests.support.promotions import AGENT, THINK, cases


async def compare(client):
    revision = (await client.propose("agent", THINK))["revision"]
    return await client.finish("compare_revisions", harness="agent", revisions=[revision])


def right_when(condition):
    """Make a model that answers rightly if `condition(thinks, case, how often it was asked)`."""
    asked = Counter()

    def reply(prompt):
        asked[prompt] += 1
        number = int(prompt.split()[-1])
        return f"fee {number}" if condition("Think" in prompt, number, asked[prompt]) else "unknown"

    return reply


async def test_a_close_finish_is_repeated_until_the_lead_is_clear(client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(12, "selection"))
    model.reply = right_when(lambda thinks, case, asked: thinks or (asked == 1 and case >= 2))
    run = await compare(client)
    assert "request_promotion" in run["recommendation"]
    assert [one["note"] for one in run["candidates"]] == [
        "Live. Not dropped. pass^2 is 0.00.",
        "Best. pass^2 is 1.00.",
    ]
    assert len(model.prompts) == 48


async def test_a_clear_lead_is_not_repeated(client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(12, "selection"))
    model.reply = right_when(lambda thinks, case, asked: thinks)
    assert "request_promotion" in (await compare(client))["recommendation"]
    assert len(model.prompts) == 24


async def test_an_evaluation_with_repeats_shows_pass_k(client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(4, "feedback"))
    model.reply = right_when(lambda thinks, case, asked: asked == 1 or case == 0)
    run = await client.finish("run_evaluation", harness="agent", repeats=2)
    assert (run["score"], run["pass_k"]) == (0.625, 0.25)
