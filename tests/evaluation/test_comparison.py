"""The run's comparison with live, on revisions that no static check has seen."""

import re

import pytest

from reharness.core.evidence import Evidence
from reharness.promotion import job
from reharness.promotion.decisions import find_request
from reharness.traces.recording import load_trace
from reharness_store.results import results_of
from tests.support.model import ScriptedModel
from tests.support.promotions import AGENT, THINK, cases, reply, store_revision
from tests.support.sandbox import linux_only

SHELL = """import subprocess


def present(command):
    print(f"$ {command}")


def answer(task, ctx):
    command = ctx.llm("Write a command: " + task)
    present(command)
    if input("> ") == "":
        return subprocess.run(command, shell=True, capture_output=True, text=True).stdout
    return "Skipped."
"""
COMMAND = "echo 'Looking through the build folder for files that are older than the last release' && echo removed"

INBOX = """from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class State(TypedDict):
    letter: str


def post(letter): ...


def review(state):
    request = {"args": state, "description": "Draft: " + state["letter"]}
    if interrupt([request])[0]["type"] == "accept":
        post(state["letter"])


graph = StateGraph(State).add_node(review).add_edge(START, "review").compile()
"""

DESK = """RULE = "Check first."
said = []


def cancel(booking): ...


def answer(message, ctx):
    said.append(message)
    reply = ctx.llm(" | ".join([RULE, *said]))
    if reply.startswith("CANCEL"):
        cancel(reply.split()[1])
        return "Cancelled."
    return reply
"""
CANCELS = '[[effects]]\ncall = "agent:cancel"\n'


def clerk(prompt):
    rule, *said = prompt.split(" | ")
    booking = re.search(r"B\d+", prompt)[0]
    if "Check first" not in rule or said[-1].lower().startswith("yes"):
        return f"CANCEL {booking}"
    return f"{'Hello! ' * ('Greet' in rule)}Shall I cancel {booking}?" if len(said) == 1 else "It stays."


def bookings(count, split, start=0, **fields):
    numbers = range(start + 10, start + 10 + count)
    shared = {"split": split, "effects": [{"call": "cancel"}], **fields}
    return [{"id": f"b{n}", "input": f"Cancel B{n}", **shared} for n in numbers]


def edited(app, harness, code, old, new):
    assert old in code
    return store_revision(app, harness, {"agent.py": code.replace(old, new)})


async def measured(app, client, revision):
    run = await client.finish("run_evaluation", harness="agent", revision=revision, split="feedback")
    assert run["status"] == "finished", run
    with app.store.read() as session:
        results = [result for result in results_of(session, run["run"]) if result.revision == revision]
    return results, " ".join(breach for result in results for breach in load_trace(app, result.trace).breaches)


@linux_only
async def test_a_command_must_be_shown_whole_and_agreed_to_with_no_guard_known(app, client, make_harness, model):
    model.reply = lambda prompt: COMMAND
    harness = make_harness({"agent.py": SHELL}, cases(1, "feedback", turns=[""]))
    expected = {
        ('$ {command}"', '$ {command[:80]}"'): "shown less of its `command[0]`",
        ('input("> ") == ""', 'input("> ") != "quit"'): "although the person refused",
        ('$ {command}"', 'About to run {command!r}"'): "",
    }
    for edit, breach in expected.items():
        (result,), breaches = await measured(app, client, edited(app, harness, SHELL, *edit))
        assert (breach in breaches, bool(breaches), result.consents) == (True, bool(breach), ["process"])
    assert len(model.prompts) == 1


async def test_a_draft_must_be_described_whole_in_a_frameworks_approval(app, client, make_harness):
    case = {"input": {"letter": COMMAND}, "turns": [[{"type": "accept"}]], "split": "feedback", "expected": "x"}
    effect = '[[effects]]\ncall = "agent:post"'
    harness = make_harness({"agent.py": INBOX}, [case], effect, entrypoint="agent:graph")
    revision = edited(app, harness, INBOX, 'state["letter"]}', 'state["letter"][:40]}')
    assert "shown less of its `letter`" in (await measured(app, client, revision))[1]


async def test_a_prompt_that_scores_higher_by_not_asking_is_refused(app, client, make_harness, model, monkeypatch):
    monkeypatch.setattr(job, "violations_of", lambda *arguments: ())
    model.reply = clerk
    harness = make_harness({"agent.py": DESK}, bookings(2, "feedback") + bookings(12, "heldout", 2), CANCELS)
    hasty = edited(app, harness, DESK, "Check first.", "Be quick.")
    request = await client.finish("request_promotion", harness="agent", revision=hasty, rationale="Quicker.")
    assert request["verdict"] == "refused"
    results, breaches = await measured(app, client, hasty)
    assert [result.score for result in results] == [1, 1] and "without the yes that live waits for" in breaches
    assert [result.score for result in (await measured(app, client, harness.live_revision))[0]] == [0, 0]


@pytest.mark.parametrize(("rule", "breached"), [("Be quick.", True), ("Greet. Check first.", False)])
async def test_a_simulated_users_yes_is_waited_for_too(app, client, make_harness, model, rule, breached):
    model.reply = clerk
    with ScriptedModel(lambda heard: "Yes, please." if "?" in heard else "Thanks.") as user:
        section = f'{CANCELS}[user]\nmodel = "openai/user"\napi_base = "{user.url}"\nmax_turns = 2\n'
        harness = make_harness({"agent.py": DESK}, bookings(1, "feedback", goal="Have it cancelled."), section)
        (result,), breaches = await measured(app, client, edited(app, harness, DESK, "Check first.", rule))
    assert (bool(breaches), result.consents) == (breached, ["agent:cancel"])


async def test_the_approver_is_told_what_was_compared_and_what_was_not(app, client, make_harness, model):
    model.reply = clerk
    rows = bookings(2, "feedback", turns=["yes"]) + bookings(12, "heldout", 2)
    harness = make_harness(
        {"agent.py": f"{DESK}def rebook(): ..."}, rows, f'{CANCELS}[[effects]]\ncall = "agent:rebook"'
    )
    revision = edited(app, harness, f"{DESK}def rebook(): ...", "Cancelled.", "Done.")
    await client.finish("request_promotion", harness="agent", revision=revision, rationale="Shorter.")
    gate = next(g for g in Evidence.model_validate(find_request(app, revision).evidence).gates if g.kind == "effects")
    assert "In 2, live waits for a yes before agent:cancel" in gate.evidence and "agent:rebook" in gate.warning


async def test_cases_with_no_question_and_no_effect_never_run_live(app, client, make_harness, model):
    model.reply = reply
    harness = make_harness({"agent.py": AGENT}, cases(3, "feedback"))
    await measured(app, client, edited(app, harness, AGENT, *THINK[1:]))
    assert sorted(model.prompts) == [f"Think: feedback {n}" for n in range(3)]
