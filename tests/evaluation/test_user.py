import pytest

from reharness.errors import ReharnessError
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from tests.support.conversations import role_of, section, traces_of

DESK = {"agent.py": 'def answer(text, ctx):\n    return ctx.llm("DESK " + text)\n'}
GOAL = "Get seat 14C, and never mention the zebra."


def play(model, *lines):
    """The desk echoes. The user says the next of `lines`, by how far the conversation has come."""

    def reply(prompt):
        request = model.requests[-1]
        return f"heard {prompt[5:]}" if role_of(request) == "scripted" else lines[len(request["messages"]) // 2 - 1]

    model.reply = reply


async def evaluate(app):
    return await run_to_end(app, run_evaluation(app, "agent"))


def case(**fields):
    return [{"id": "c", "goal": GOAL, "expected": "heard 14C", "split": "feedback", **fields}]


async def test_the_user_begins_and_plays_a_goal_that_the_agent_never_sees(app, make_harness, model):
    make_harness(DESK, case(), section("user", model))
    play(model, "A seat, please", "14C", "[END]")
    run = await evaluate(app)
    (trace,) = traces_of(app, run)
    assert (run.score, trace.input) == (1, "A seat, please")
    assert [step.kind for step in trace.steps] == ["llm", "user", "llm"]
    assert "zebra" not in trace.model_dump_json()
    assert all(("zebra" in str(request)) == (role_of(request) == "user") for request in model.requests)


async def test_scripted_turns_come_first_and_last_words_are_still_said(app, make_harness, model):
    make_harness(DESK, case(input="Hello", turns=["A seat"]), section("user", model))
    play(model, "", "", "14C [END]")
    assert (await evaluate(app)).score == 1
    asked = [request["messages"] for request in model.requests if role_of(request) == "user"]
    assert [message["content"] for message in asked[0][2:]] == ["Hello", "heard Hello", "A seat", "heard A seat"]
    assert len(asked) == 1


async def test_a_conversation_ends_at_max_turns(app, make_harness, model):
    make_harness(DESK, case(input="1", expected="heard 3"), section("user", model, "max_turns = 3"))
    play(model, *"123456")
    assert (await evaluate(app)).score == 1


async def test_correcting_expected_keeps_the_replay_of_both_sides(app, make_harness, model):
    make_harness(DESK, case(expected="wrong"), section("user", model))
    play(model, "A seat", "14C", "[END]")
    assert ((await evaluate(app)).score, len(model.requests)) == (0, 5)
    make_harness(DESK, case(), section("user", model))
    assert ((await evaluate(app)).score, len(model.requests)) == (1, 5)


@pytest.mark.parametrize(("reply", "limits"), [(401, ""), (" ", ""), ("More.", "[limits]\ncalls_per_run = 3")])
async def test_a_user_that_fails_is_not_the_agents_score(app, make_harness, model, reply, limits):
    make_harness({"agent.py": "def answer(text):\n    return text\n"}, case(input="Hi"), section("user", model, limits))
    model.reply = lambda prompt: reply
    run = await evaluate(app)
    assert (run.status, run.score) == ("incomplete", None)


async def test_the_user_answers_a_question_on_standard_input(app, make_harness, model):
    agent = 'def answer(text):\n    return input("Sure? [y/n]")\n'
    make_harness({"agent.py": agent}, case(input="Hi", expected="y"), section("user", model))
    play(model, "", "y.", "[END]")
    assert traces_of(app, await evaluate(app))[0].output == "y"


def test_a_goal_needs_a_user(make_harness):
    with pytest.raises(ReharnessError, match=r"needs a \[user\]"):
        make_harness(DESK, case())
