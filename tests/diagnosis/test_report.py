import json

import pytest

from reharness.core.trace import Message, Step, ToolCall, Trace
from reharness.diagnosis.observations import observe
from reharness.traces.causes import cause_of
from reharness.traces.evidence import Flow
from tests.support import fees
from tests.support.traces import (
    FACT,
    LOST,
    PASSAGE,
    QUESTION,
    call,
    chat,
    failure,
    final,
    ingest,
    otlp,
    record_run,
    search,
    span,
    tool,
)

OTHER = "Basic is a monthly clean. Cancelling Basic costs 15 euros."


def with_tool_result(result):
    asked = Message(role="assistant", tool_calls=[ToolCall(id="c", name="fees")])
    messages = [Message(role="user", content=QUESTION), asked, Message(role="tool", content=result, tool_call_id="c")]
    return Step(kind="llm", messages=messages, output="It is free.")


GYM = {"answer": "40", "metadata": {"source_index": 3}}
CAUSES = {
    "evidence_lost": {
        "by a summary": LOST,
        "with no retrieval step": failure(*LOST.steps[1:]),
        "by a summary that ran out in another passage": failure(
            call(f"{OTHER}\n{PASSAGE}", "Basic is a monthly cl", truncated=True), final("Basic is a monthly cl")
        ),
        "by a cut": failure(search(OTHER, PASSAGE), final(OTHER)),
        "with only the answer to go by": failure(*LOST.steps, evidence=[]),
        "by a summary that changed the number": failure(call(PASSAGE, "x"), final("Cancelling Plus costs 14 euros")),
        "by a summary that dropped a negation": failure(
            search("Plus bookings are non-refundable after noon"),
            final("Plus bookings are refundable after noon"),
            evidence=["Plus bookings are non-refundable after noon"],
        ),
        "though its words lie scattered": failure(search(PASSAGE), final(f"{OTHER} Ovens take 40 minutes.")),
        "in a script without spaces": failure(
            search("每周清洁。取消费是四十欧元。"), final("每周清洁。"), evidence=["取消费是四十欧元"]
        ),
    },
    "not_retrieved": {
        "a near miss": failure(search(OTHER), final(OTHER)),
        "by a tool that searches": failure(
            Step(kind="tool", name="wikiSearch", output=OTHER), final(OTHER), expected="Oslo", evidence=[]
        ),
        "a longer number": failure(search("Cancelling Plus costs 400 euros"), final("Cancelling Plus costs 400 euros")),
        "with only the answer to go by": failure(search(OTHER), final(OTHER), expected="Oslo", evidence=[]),
    },
    "misread": {
        "word for word": failure(search(PASSAGE), final(PASSAGE)),
        "reworded": failure(search(PASSAGE), final("To cancel Plus, the cost is 40.00 euros.")),
        "relayed": failure(call(PASSAGE, "Fee: 40"), final("Fee: 40")),
        "as JSON": failure(with_tool_result(json.dumps({"text": PASSAGE.replace(" ", "\n")}))),
        "before a later check": failure(final(PASSAGE), call("Is this polite?", "Polite")),
        "a mention on the way to another answer": failure(
            final(PASSAGE), output="Plus lists 40 euros, but that is waived. The answer is: nothing"
        ),
        "an echo of the choices": failure(final(PASSAGE), input="Is it 40 or 15?", output="40 or 15"),
    },
    "wrong_format": {
        "a sentence": failure(final(PASSAGE, "It is 40 euros."), output="It is 40 euros."),
        "lost by the parser": failure(final(PASSAGE, "Answer: 40"), output=""),
        "a letter dropped": failure(final("", "Jlsen"), output="Jlsen", expected="Jølsen"),
        "beside a scorer's data": failure(final("", "It is 40"), output="It is 40", expected=GYM),
        "another spelling": failure(final(PASSAGE, "1,000"), output="1,000", expected=1000),
    },
    "truncated": {
        "the answer": failure(final(PASSAGE, "Let me", truncated=True), output="Let me"),
        "and so crashed": failure(final(PASSAGE, '{"fee', truncated=True), output=None, error="JSONDecodeError"),
        "the summary": failure(call(PASSAGE, "Plus is a", truncated=True), final("Plus is a")),
    },
    "crashed": {"plainly": failure(search(PASSAGE), output=None, error="KeyError")},
    "timed_out": {"plainly": failure(output=None, error="Timed out", timed_out=True)},
    "unknown": {
        "no model call": failure(),
        "a whole choice that used every token": failure(
            call("Insect or crustacean?", "crustacean", truncated=True), output="21", evidence=[]
        ),
        "no content recorded": failure(search(PASSAGE), Step(kind="llm")),
        "only roles recorded": failure(search(PASSAGE), call("", "")),
        "a computed answer": failure(search(OTHER), final(OTHER), evidence=[]),
        "the right words, failed on something else": failure(final("Be kind", "40"), output="40", evidence=[]),
    },
}


@pytest.mark.parametrize(("cause", "name"), [(cause, name) for cause, traces in CAUSES.items() for name in traces])
def test_causes(cause, name):
    assert cause_of(CAUSES[cause][name]) == cause


def test_the_half_of_a_long_result_that_was_cut_off():
    rules = [f"Rule {n} allows {n % 7} pets." for n in range(6000)]
    flow = Flow(failure(search(" ".join(rules)), final(json.dumps("\n".join(rules[:3000])))))
    assert list(flow.dropped(1)) == [(0, " ".join(rules[3000:]))]


def habits(trace):
    return [(observation.habit, observation.step) for observation in observe(Flow(trace))]


def test_arithmetic_left_to_the_model():
    steps = [call("A visit is 35 euros. How much are 12 visits?", "410")]
    asked = {"input": "How much are 12 visits?", "expected": "420"}
    assert habits(failure(*steps, **asked)) == [("arithmetic_by_model", 0)]
    assert habits(failure(final(PASSAGE, "So 40 * 3 = 110"))) == [("arithmetic_by_model", 0)]
    assert habits(failure(Step(kind="python", input="35 * 12", output="420"), *steps, **asked)) == []
    assert habits(LOST) == []


def test_a_sum_is_named_only_where_it_is_no_coincidence():
    def details(question, expected, *steps):
        trace = failure(*steps, call(question, "21"), input=question, expected=expected, output="21")
        return [observation.detail for observation in observe(Flow(trace))]

    legs = "How many legs have 1 ant, 7 cows, 2 crabs, 3 dogs, 4 bees and 5 hens?"
    assert "is 35 * 12," in details("How much are 12 visits at 35 euros?", "420")[0]
    assert "asks for another" in details(legs, "12")[0]
    assert details(legs, "12", search("Ants have six legs.")) == []


def test_a_tool_that_was_offered_and_never_used():
    offered = [{"type": "function", "function": {"name": name}} for name in ("fees", "calendar")]
    (observation,) = observe(Flow(failure(final("", tools=offered))))
    assert (observation.habit, observation.detail) == ("tool_never_used", "calendar, fees")
    assert observe(Flow(failure(final("", tools=offered, tool_calls=[ToolCall(name="fees")])))) == []


def test_a_tool_error_that_was_ignored():
    broken, answered = Step(kind="tool", name="fees", error="Timeout"), with_tool_result("Error: timeout")
    assert habits(failure(broken, final("", "It is free."))) == [("tool_error_ignored", 0)]
    assert habits(failure(answered)) == [("tool_error_ignored", 0)]
    assert len(habits(failure(broken, answered))) == 1
    assert habits(failure(final(""), broken)) == []
    assert habits(failure(broken, final("", "Sorry, the price list is down."))) == []
    assert habits(failure(broken, Step(kind="tool", name="fees", output="40"), final(""))) == []
    assert habits(failure(with_tool_result('{"error": null, "fee": 40}'))) == []


async def test_one_trace_names_the_steps(app, harness, client):
    _, (trace,) = record_run(app, [LOST])
    diagnosis = await client.call("diagnose", trace=trace)
    assert [(c["cause"], c["count"]) for c in diagnosis["causes"]] == [("evidence_lost", 1)]
    (evidence,) = diagnosis["evidence"]
    assert (evidence["appeared_in_step"], evidence["vanished_in_step"], diagnosis["final_call"]) == (1, 2, 3)


async def test_a_runs_failures_can_be_read_at_a_glance(app, harness, client):
    cut = failure(search(OTHER * 9, PASSAGE), *CAUSES["truncated"]["the summary"].steps, expected=GYM)
    run, (trace,) = record_run(app, [cut])
    diagnosis = await client.call("diagnose", run=run)
    assert diagnosis["causes"][0]["examples"][0]["expected"] == "40"
    assert not {"evidence", "never_reached_final_call"} & diagnosis.keys()
    assert "step 2 ran out" in (await client.call("diagnose", trace=trace))["summary"]
    (row,) = (await client.call("list_traces", harness="agent", run=run))["traces"]
    assert (row["expected"], "run" in row) == ("40", False)
    found = (await client.call("get_trace", trace=trace))["steps"][0]["gave"]
    assert "[1] Basic is a monthly clean" in found
    assert "[2] Plus is a weekly clean" in found


async def test_a_production_trace_shows_what_never_reached_the_final_call(app, harness, client):
    trace = ingest(
        app, otlp(span(1, tool("fees", PASSAGE)), span(2, chat(f"Plus is a weekly clean. {QUESTION}", "Free")))
    )
    diagnosis = await client.call("diagnose", trace=trace)
    assert diagnosis["causes"] == []
    assert [(each["step"], each["text"]) for each in diagnosis["never_reached_final_call"]] == [(1, f"{FACT}.")]
    assert (await client.call("diagnose", trace=trace, expected="40"))["causes"][0]["cause"] == "evidence_lost"


async def test_every_cause_at_once_stays_small(app, harness, client):
    long = '"word" ' * 500
    traces = [t.model_copy(update={"input": f"{t.input} {long}"}) for group in CAUSES.values() for t in group.values()]
    run, _ = record_run(app, traces * 3, kind="improvement")
    diagnosis = await client.call("diagnose", run=run)
    assert {c["cause"]: c["count"] for c in diagnosis["causes"]} == {c: 3 * len(t) for c, t in CAUSES.items()}
    assert len(json.dumps(diagnosis)) < 11_000


async def test_a_real_run_is_diagnosed_and_a_replay_confirms_it(make_harness, model, client):
    model.reply = fees.reply
    make_harness(*fees.harness())
    run = (await client.finish("run_evaluation", harness="agent"))["run"]
    (group,) = (await client.call("diagnose", run=run))["causes"]
    assert (group["cause"], group["count"]) == ("evidence_lost", 4)
    assert len((await client.call("list_traces", harness="agent", run=run, cause="evidence_lost"))["traces"]) == 4
    replay = await client.call("replay_step", trace=group["examples"][0]["trace"], restore_evidence=True)
    assert (replay["old"]["matches_expected"], replay["new"]["matches_expected"]) == (False, True)


def test_evidence_is_followed_through_a_conversation_that_is_then_cut():
    said = [Message(role="user", content=text) for text in ("Hello", "The fee is forty euros", "Thanks", "How much?")]
    histories = [said[:1], said[:2], said[:3], said[2:3], said[2:]]
    steps = [Step(kind="llm", messages=messages, output="Hmm") for messages in histories]
    flow = Flow(Trace(output="Hmm", evidence=["The fee is forty euros"], steps=steps))
    assert [len(messages) for messages in flow.added] == [1, 1, 1, 1, 1]
    assert [(trail.appeared, trail.last_held, trail.reached) for trail in flow.trails] == [(1, 2, False)]
