import random

import pytest

from reharness.core.case import ExpectedEffect
from reharness.core.trace import Message, Step, ToolCall, Trace
from reharness.scoring.effects import wrong_effects
from reharness.traces.calls import calls_in, purpose_of
from reharness.traces.causes import explain
from reharness.traces.evidence import Flow
from reharness.traces.symptoms import symptoms
from tests.support.actions import agent, expect, talk, use, user

ASK = user("Yes, cancel A1001 please.")
CANCEL = expect("cancel_order", order="A1001")
LAMPS = use("get_lamps", [{"id": "L1001", "colour": "black"}, {"id": "L1002", "colour": "green"}])
GREEN = [expect("order_lamp", lamp="L1002")]
BLACK = use("order_lamp", lamp="L1001")
FAULTS = {
    "an extra action": (
        talk(ASK, use("get_order", order="A1001"), use("cancel_order", order="A1001"), actions=[]),
        ("extra_action:cancel_order", 2, 'cancel_order(order="A1001") is not expected.'),
    ),
    "a missing action, at the reply that declines": (
        talk(ASK, agent("Unfortunately not."), user("Oh."), agent("Bye."), actions=[expect("get_order"), CANCEL]),
        ("missing_action:cancel_order", 0, 'cancel_order(order="A1001") is missing.'),
    ),
    "a refusal comes before a later fault": (
        talk(ASK, use("get_order", order="A1001"), agent("I cannot cancel it."), use("send_mail"), actions=[CANCEL]),
        ("missing_action:cancel_order", 2, "is missing"),
    ),
    "one value deep in the arguments": (
        talk(
            ASK,
            use("pay", who="ana", parts=[{"card": "b", "sum": 1}, {"card": "a", "sum": 5}]),
            actions=[expect("pay", who="ana", parts=[{"card": "a", "sum": 6}, {"card": "b", "sum": 1}])],
        ),
        ("wrong_arguments:pay", 0, "pay has parts.sum=5, expected parts.sum=6."),
    ),
    "a list in another order is not the cause beside another": (
        talk(ASK, use("pay", ids=[1, 2]), use("send_mail"), actions=[expect("pay", ids=[2, 1])]),
        ("extra_action:send_mail", 2, "send_mail() is not expected."),
    ),
    "an attempt that failed changed nothing": (
        talk(ASK, use("send_mail", "Error: down"), use("cancel_order", order="B2"), actions=[CANCEL]),
        ("wrong_arguments:cancel_order", 2, 'cancel_order has order="B2", expected order="A1001".'),
    ),
    "the right call was refused": (
        talk(ASK, use("cancel_order", "Error: down", order="A1001"), actions=[CANCEL]),
        ("tool_error:cancel_order", 0, "cancel_order fails: Error: down"),
    ),
    "an action locked another out": (
        talk(
            ASK,
            use("close_order", order="A1001"),
            use("cancel_order", "Error: closed", order="A1001"),
            actions=[CANCEL, expect("close_order", order="A1001")],
        ),
        ("wrong_order:close_order", 0, "close_order comes before cancel_order, which then fails: Error: closed"),
    ),
    "a hand-over in place of the action": (
        talk(ASK, agent("Hm."), user("Well?"), use("transfer_to_human_agents"), actions=[CANCEL]),
        ("needless_handover", 2, 'cancel_order(order="A1001") is missing.'),
    ),
    "a wrong count": (
        talk(user("How many?"), agent("We have 11 shirts."), user("Ok"), agent("Bye"), actions=[], outputs=["10"]),
        ("missing_answer", 0, "It says 11, expected 10."),
    ),
    "the user chose among the offers": (
        talk(ASK, LAMPS, agent("Black or green?"), user("Black."), BLACK, actions=GREEN),
        ("user_choice", 3, "As the user asked, order_lamp"),
    ),
    "the agent never offered the right one": (
        talk(ASK, LAMPS, agent("I have L1001 in black."), user("Black, then."), BLACK, actions=GREEN),
        ("wrong_arguments:order_lamp", 2, "makes the call in step 5"),
    ),
    "the agent did not do as the user chose": (
        talk(ASK, LAMPS, agent("Black or green?"), user("Green."), BLACK, actions=GREEN),
        ("wrong_arguments:order_lamp", 4, 'lamp="L1001", expected lamp="L1002"'),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_against_the_expected_actions(name):
    trace, (issue, step, detail) = FAULTS[name]
    found = explain(trace)
    assert (found.issue, found.step) == (issue, step)
    assert detail in found.detail


LOOK = use("get_order", "pending", order="A1001")
BROKEN = use("get_order", "Error: no such order", order="A1001")
SYMPTOMS = {
    "an error that stays": ([ASK, BROKEN, agent("Sorry")], [("tool_error", 0)]),
    "an error that is overcome": ([ASK, BROKEN, LOOK], []),
    "one error three times": ([ASK, BROKEN * 3, LOOK], [("loop", 0)]),
    "one call three times": ([ASK, LOOK * 3], [("loop", 2)]),
    "polling that gets somewhere": ([ASK, LOOK * 2, use("get_order", "sent", order="A1001")], []),
    "an invented id": ([ASK, LOOK, use("get_card", card="card_7334")], [("unsupported_value", 2)]),
    "an id from a result": ([ASK, use("get_user", {"cards": ["card_7334"]}), use("get_card", card="card_7334")], []),
    "an id that the user spelt apart": ([user("It is ab 12 345"), use("get_order", order="#AB12345")], []),
    "a date": ([ASK, use("list_slots", day="2026-03-01")], []),
    "a write that nobody agreed to": ([user("Can A1001 be cancelled?"), use("cancel_order")], [("no_consent", 0)]),
    "a write after a no": ([ASK, agent("Shall I?"), user("No, thanks."), use("cancel_order")], [("no_consent", 2)]),
    "a write after a yes": ([user("Hi"), agent("Cancel it?"), user("Go ahead."), use("cancel_order")], []),
    "a hand-over out of the blue": ([ASK, use("escalate")], [("needless_handover", 0)]),
    "a hand-over on request": ([user("Get me a human."), use("escalate")], []),
}


@pytest.mark.parametrize("name", SYMPTOMS)
def test_a_symptom_needs_no_expected_actions(name):
    parts, expected = SYMPTOMS[name]
    assert [(found.cause, found.step) for found in symptoms(Flow(talk(*parts)))] == expected


def test_consent_is_missed_only_where_the_prompt_demands_it():
    assert symptoms(Flow(talk(user("Tidy up."), use("delete_file"), policy="You are a coding agent."))) == []


def test_what_an_exporter_left_out_is_not_blamed_on_the_agent():
    asks = Step(kind="llm", tool_calls=[ToolCall(name="cancel_order", arguments='{"order": "A1001"}')])
    roles_only = asks.model_copy(update={"messages": [Message(role="system"), Message(role="user")]})
    assert symptoms(Flow(Trace(steps=[asks, roles_only] * 3))) == []


def test_calls_are_the_same_whether_steps_or_messages_hold_their_results():
    whole = talk(ASK, LOOK, BROKEN, agent("Sorry"))
    models_only = Trace(steps=[step for step in whole.steps if step.kind == "llm"])
    for trace in (whole, models_only):
        calls = [(call.name, call.arguments, call.result, bool(call.error)) for call in calls_in(trace)]
        assert calls == [
            ("get_order", {"order": "A1001"}, *end) for end in [("pending", False), (BROKEN[1]["content"], True)]
        ]


@pytest.mark.parametrize(
    ("name", "purpose"),
    [("WebSearch", "search"), ("mcp__shop__get_refund", "read"), ("transfer_money", "write"), ("zap", "other")],
)
def test_a_tools_purpose_is_read_from_its_name(name, purpose):
    assert purpose_of(name) == purpose


def test_a_second_call_is_named_however_large_the_arguments():
    big = {"order": "A1", "note": "x" * 1_000_000}
    steps = [Step(kind="effect", name="shop:refund", input=big)] * 2
    said = wrong_effects([ExpectedEffect(call="refund", arguments=big)], steps)
    assert said == 'shop:refund(order="A1", note=<1,000,002 characters>) is not expected.'


def test_a_runs_effects_are_compared_under_the_names_that_a_world_gives_them():
    asks = Step(kind="llm", tool_calls=[ToolCall(name="drop_booking", arguments="{}")])
    steps = [asks, Step(kind="effect", name="desk:Desk.cancel", input={"order": "B2"})]
    right = [ExpectedEffect(call="get_order"), ExpectedEffect(call="cancel", arguments={"order": "A1"})]
    found = explain(Trace(steps=steps, expected_effects=right, wrong_effects="The state differs."))
    assert (found.issue, found.step) == ("wrong_arguments:cancel", 0)
    assert explain(Trace(steps=steps, wrong_effects="The state differs.")).cause == "wrong_effects"


def test_one_planted_change_is_found_at_its_step():
    rng = random.Random(0)
    for _ in range(100):
        right = [
            (rng.choice(["pay", "send_mail"]), {"to": n, "sum": rng.randrange(9)}) for n in range(rng.randint(1, 6))
        ]
        done = rng.sample(right, len(right))
        at = rng.randrange(len(done))
        done[at] = (done[at][0], done[at][1] | {"sum": 99})
        trace = talk(ASK, *(use(n, **a) for n, a in done), actions=[expect(n, **a) for n, a in right])
        found = explain(trace)
        assert (found.cause, found.step) == ("wrong_arguments", 2 * at)
        assert found.detail.startswith(f"{done[at][0]} has sum=99, expected sum=")


def test_arguments_nested_to_the_edge_of_the_stack_are_no_crash():
    for depth in [*range(150, 260, 9), *range(900, 1000, 3)]:
        deep = "[" * depth + "]" * depth
        asks = Step(kind="llm", tool_calls=[ToolCall(name="pay", arguments=f'{{"to": {deep}}}')])
        steps = [asks, Step(kind="tool", name="pay", output=deep)]
        wanted = [ExpectedEffect(call="pay", arguments={"to": "A1001"})]
        assert explain(Trace(steps=steps, expected_effects=wanted)).cause == "wrong_arguments"
