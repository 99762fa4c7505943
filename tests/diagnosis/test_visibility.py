"""Nothing of a selection or held-out case reaches a client, and what a client has seen is never hidden."""

import time

import pytest

from reharness.core.case import SPLITS
from reharness.core.trace import Trace
from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import load_cases
from reharness.traces.pruning import prune
from reharness.traces.to_cases import cases_from_traces
from reharness_policies.access import Caller
from tests.support.client import connect, run_cli
from tests.support.scoring import score
from tests.support.traces import ECHO, call, chat, exchange, ingest, otlp, record_run, span

SECRET = Trace(input="zebra question", expected="zebra", score=0, steps=[call("zebra question", "no")])


def hidden_cases(app, harness):
    return load_cases(app, harness, "selection") + load_cases(app, harness, "heldout")


async def errors_for(client, trace):
    calls = {"get_trace": {}, "diagnose": {}, "replay_step": {}, "add_case": {"harness": "agent", "expected": "x"}}
    errors = [await client.error(tool, trace=trace, **more) for tool, more in calls.items()]
    return [e.replace(trace, "ID") for e in [*errors, await client.error("list_traces", harness="agent", cursor=trace)]]


@pytest.mark.parametrize(
    ("split", "kind"), [("selection", "evaluation"), ("heldout", "promotion"), ("selection", "comparison")]
)
async def test_a_hidden_trace_does_not_exist(app, harness, client, split, kind):
    run, (trace,) = record_run(app, [SECRET], split, kind)
    assert await errors_for(client, trace) == await errors_for(client, "tr_unknown")
    assert "run_evaluation" in await client.error("diagnose", run=run)
    await client.attempt("list_traces", harness="agent", run=run)
    for filters in ({}, {"query": "question"}, {"failed": True}):
        assert (await client.call("list_traces", harness="agent", **filters))["traces"] == []
    assert "zebra" not in "".join(client.seen)


async def test_another_harness_s_trace_does_not_exist(app, harness, make_harness):
    make_harness(ECHO, name="other")
    run, (trace,) = record_run(app, [SECRET], harness="other")
    async with connect(app, Caller("guest", harnesses=frozenset({"agent"}))) as client:
        assert await errors_for(client, trace) == await errors_for(client, "tr_unknown")
        assert "No run" in await client.error("diagnose", run=run)


@pytest.mark.both_stores
async def test_an_imported_twin_of_a_hidden_case_is_withheld_and_the_case_still_counts(app, make_harness, client):
    cases = [{"id": q, "input": q, "expected": "x", "split": "heldout"} for q in ("Is Plus weekly?", "Is Basic?")]
    harness = make_harness(ECHO, cases)
    other = ingest(app, exchange("Is Extra weekly?", "No", 1))
    said = [("user", "Hello"), ("assistant", "Hi"), ("user", "is  plus weekly?"), ("assistant", "Yes")]
    twin = ingest(app, [{"role": role, "content": content} for role, content in said])
    assert await errors_for(client, twin) == await errors_for(client, "tr_unknown")
    assert [row["trace"] for row in (await client.call("list_traces", harness="agent", limit=1))["traces"]] == [other]
    assert len(hidden_cases(app, harness)) == 2


@pytest.mark.both_stores
async def test_bulk_cases_hide_their_conversations_and_spare_what_was_seen(app, harness, client):
    def both_turns(n):
        return [exchange(f"ticket t{n} turn {turn}", f"answer {n}", 10 * n + turn, f"chat{n}") for turn in (1, 2)]

    traces = {n: [ingest(app, turn) for turn in both_turns(n)] for n in range(12)}
    for n in range(4):
        await client.call("get_trace", trace=traces[n][1])
    splits, left_out = cases_from_traces(app, harness, {}, recorded_answers=True)
    assert (splits, left_out) == ({"feedback": 4, "selection": 2, "heldout": 6}, {})
    assert [(c.input, c.turns, c.expected) for c in load_cases(app, harness, "feedback")] == [
        (f"ticket t{n} turn 1", [f"ticket t{n} turn 2"], f"answer {n}") for n in range(4)
    ]

    async def listed():
        pages = [await client.call("list_traces", harness="agent", **more) for more in ({}, {"query": "ticket"})]
        return {row["conversation"] for page in pages for row in page["traces"]}

    ingest(app, exchange("ticket t9 turn 3", "later", 93, "chat9"))
    ingest(app, otlp(span(5, chat("ticket late span", "x"), trace=f"{81:032x}")))
    assert await listed() == {f"chat{n}" for n in range(4)}
    assert await errors_for(client, traces[9][0]) == await errors_for(client, "tr_unknown")
    assert cases_from_traces(app, harness, {}, recorded_answers=True) == ({}, {"it is already a case": 12})
    for numbers in (range(100, 140), [140]):  # the last is not read until someone asks
        ingest(app, otlp(*(span(n, {}, parent=1, trace=f"{81:032x}") for n in numbers)))
    prune(app, time.time())
    for turn in both_turns(9):
        ingest(app, turn)
    assert await listed() == set()
    assert len(hidden_cases(app, harness)) == 8


async def test_a_trace_that_was_seen_and_pruned_never_becomes_a_hidden_case(app, harness, client):
    turns = [exchange(f"t{n} {turn}", "answer", 10 * n + turn, f"chat{n}") for n in range(4) for turn in (1, 2)]
    for trace in [ingest(app, turn) for turn in turns][1::2]:
        await client.call("get_trace", trace=trace)
    prune(app, time.time())
    for turn in turns:
        ingest(app, turn)
    assert cases_from_traces(app, harness, {}, recorded_answers=True) == ({"feedback": 4}, {})


def test_a_pruned_hidden_trace_spoils_no_other_case(app, harness):
    first = [ingest(app, exchange(f"first {n}", "ok", n)) for n in range(1, 5)]
    cases_from_traces(app, harness, {}, recorded_answers=True)
    prune(app, time.time())
    ingest(app, otlp(*(span(n, chat(f"later {n}", f"ok {n}"), trace=f"{n:032x}") for n in range(5, 255))))
    hidden = hidden_cases(app, harness)[0].id
    splits, left_out = cases_from_traces(app, harness, {hidden: {"expected": "better"}}, recorded_answers=True)
    assert (splits.total(), left_out["its traces were pruned (import them again)"]) == (250, 1)
    later = [case for case in hidden_cases(app, harness) if case.id not in first]
    assert later and all(case.expected == case.input.replace("later", "ok") for case in later)


def test_a_recorded_answer_is_not_expected_of_a_later_turn(app, harness):
    said = [("user", "Hi"), ("assistant", "Hello"), ("user", "My fee?"), ("assistant", "40"), ("user", "Thanks")]
    ingest(app, [{"role": role, "content": content} for role, content in said])
    cases_from_traces(app, harness, {}, recorded_answers=True)
    assert [(c.input, c.turns, c.expected) for c in load_cases(app, harness, "feedback")] == [("Hi", ["My fee?"], "40")]


def test_a_recorded_list_is_one_answer_and_no_choice_of_answers(app, harness):
    ingest(app, {"id": "t", "timestamp": "2026-01-01", "input": "Open on?", "output": ["Monday", "Friday"]})
    cases_from_traces(app, harness, {}, recorded_answers=True)
    (case,) = load_cases(app, harness, "feedback")
    outputs = (["Monday", "Friday"], "Monday")
    assert [score("exact_match", output, expected=case.expected) for output in outputs] == [1, 0]


async def test_a_case_from_a_conversation_has_the_real_input(app, harness, client):
    ingest(app, exchange("I am nina@example.com", "Hello", 1, "chat"))
    trace = ingest(app, exchange("What is my fee?", "Free", 2, "chat"))
    ingest(app, exchange("Goodbye", "Bye", 3, "chat"))
    assert (await client.call("add_case", harness="agent", trace=trace, expected="40"))["split"] == "feedback"
    await client.call("add_case", harness="agent", input={"fee": "Basic"}, expected="15", evidence=["15 euros"])
    assert [(c.input, c.turns, c.expected) for c in load_cases(app, harness, "feedback")] == [
        ("I am nina@example.com", ["What is my fee?"], "40"),
        ({"fee": "Basic"}, [], "15"),
    ]
    assert "nina" not in "".join(client.seen)
    assert "either" in await client.error("add_case", harness="agent", expected="15")


@pytest.mark.both_stores
async def test_a_case_from_a_run_keeps_its_script(app, make_harness, client):
    agent = """\
def confirm():
    return input("Sure?") == "yes"
def status(order):
    raise OSError
def refund(order):
    raise OSError
def answer(order):
    if confirm():
        refund(order)
    return status(order)
"""
    rules = '[sandbox]\ntools = ["agent:status"]\n[[effects]]\ncall = "agent:refund"\nguards = ["agent:confirm"]'
    script = {"guards": {"agent:confirm": False}, "tools": [{"call": "status", "result": "sent"}], "turns": ["B"]}
    case = {"input": "A", "expected": "sent", "effects": [{"call": "refund"}], "split": "feedback", "must_pass": True}
    harness = make_harness({"agent.py": agent}, [case | script], rules, name="shop")
    run = await client.finish("run_evaluation", harness="shop")
    diagnosis = await client.call("diagnose", run=run["run"])
    (group,) = diagnosis["causes"]
    (noticed,) = group["examples"]
    assert (group["cause"], noticed["detail"]) == ("missing_action", "refund() is missing.")

    await client.call("add_case", harness="shop", trace=noticed["trace"], expected="lost")
    original, added = load_cases(app, harness, "feedback")
    assert added == original.model_copy(update={"id": added.id, "expected": "lost", "must_pass": False})


async def test_a_case_from_production_has_the_answers_of_its_tools(app, make_harness, client):
    agent = "def status(order):\n    raise OSError\ndef answer(question):\n    return status(7)\n"
    make_harness({"agent.py": agent}, [], '[sandbox]\ntools = ["agent:status"]', name="shop")
    asking = {"role": "assistant", "tool_calls": [{"function": {"name": "status", "arguments": '{"order": 7}'}}]}
    messages = [{"role": "user", "content": "Where is 7?"}, asking, {"role": "tool", "content": "sent"}]
    await client.call("add_case", harness="shop", trace=ingest(app, messages, "shop"), expected="sent")
    assert (await client.finish("run_evaluation", harness="shop"))["score"] == 1


def test_the_command_takes_answers_by_either_id(app, harness, tmp_path):
    ours, *_ = (ingest(app, exchange(f"question {n}", "wrong", n)) for n in (1, 2, 3))
    (tmp_path / "answers.csv").write_text(f"Trace;Expected\n{ours};one\n{2:032x};two\n")
    done = run_cli("cases-from-traces", "--harness", "agent", "--answers", tmp_path / "answers.csv")
    assert "Left out 1: it has no expected answer" in done.stdout
    cases = load_cases(app, harness, "feedback") + hidden_cases(app, harness)
    assert {case.input: case.expected for case in cases} == {"question 1": "one", "question 2": "two"}


def test_a_corrected_answer_replaces_the_case_in_its_split(app, harness):
    def cases():
        return sorted((c.id, c.split, c.expected) for split in SPLITS for c in load_cases(app, harness, split))

    ids = [ingest(app, exchange(f"question {n}", "wrong", n)) for n in range(1, 5)]
    cases_from_traces(app, harness, {}, recorded_answers=True)
    corrected = [(case, split, "right") for case, split, _ in cases()]
    with pytest.raises(ReharnessError, match=r"1 answers name no imported trace.*'typo'"):
        cases_from_traces(app, harness, {"typo": {"expected": "right"}}, recorded_answers=False)
    cases_from_traces(app, harness, {id: {"expected": "right"} for id in ids}, recorded_answers=False)
    cases_from_traces(app, harness, {}, recorded_answers=True)
    assert cases() == corrected


async def test_a_comparison_says_why_it_has_no_traces(app, harness, client):
    run, _ = record_run(app, [SECRET], split="selection", kind="comparison")
    assert "used hidden cases" in await client.error("list_traces", harness="agent", run=run)
