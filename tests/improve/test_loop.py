"""The search, against a scripted proposer endpoint. The agent answers rightly up to its LIMIT."""

import itertools
import json
import os
import re
import threading

import anyio
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.evaluation.runs.operations import cancel_run
from reharness.evaluation.runs.worker import open_worker, run_to_end
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.propose import propose_revision
from reharness.harnesses.revisions.trees import tree_of
from reharness.improve.parsing import render_reply
from reharness.improve.proposer import shown_files
from reharness.improve.request import compare_revisions, improve_harness
from reharness_policies.edits import Edit
from tests.support.http import serving
from tests.support.model import ScriptedModel
from tests.support.replies import message

AGENT = """\
LIMIT = 2


def answer(question, ctx):
    reply = ctx.llm(question)
    return reply if int(question.split()[-1]) % 8 < LIMIT else "unsure"
"""
CASES = [
    {"id": f"{split}{n}", "input": f"{split} ticket {n}", "expected": "ok", "split": split}
    for split, count in [("feedback", 8), ("selection", 16), ("heldout", 2)]
    for n in range(count)
]
MANY_CASES = [*CASES, *({**CASES[8], "id": f"more{n}", "input": f"selection ticket {n}"} for n in range(16, 40))]


def limit(value, prompt="LIMIT = 2"):
    old = re.search(r"LIMIT = \d+", prompt)[0]
    return render_reply(f"Try {value}.", [Edit(path="agent.py", old=old, new=f"LIMIT = {value}")])


def in_turn(*replies):
    queue = itertools.chain(replies, itertools.repeat("NO CHANGE"))
    return lambda prompt: next(queue)


@pytest.fixture
def proposer():
    with ScriptedModel(in_turn()) as proposer:
        yield proposer


@pytest.fixture
def build(make_harness, proposer):
    section = f'\n[proposer]\nmodel = "openai/proposer"\napi_base = "{proposer.url}"\n'
    return lambda extra="", files=None, cases=CASES: make_harness(files or {"agent.py": AGENT}, cases, extra + section)


async def improve(app, **options):
    return await run_to_end(app, improve_harness(app, "agent", **{"rounds": 1, "candidates": 1, **options}))


def run_cli(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


def revise(app, old, new):
    return propose_revision(app, "agent", "Try it.", [Edit(path="agent.py", old=old, new=new)]).revision


async def test_it_finds_the_best_shows_nothing_hidden_and_promotes_nothing(app, client, build, proposer, model):
    harness = build()
    proposer.reply = in_turn(limit(8), limit(0), limit(8), limit(3))
    run = await client.finish("improve_harness", harness="agent", candidates=4)
    assert (run["status"], run["score"], run["rounds"]) == ("finished", 1, 1)
    assert b"LIMIT = 8" in tree_of(app, harness, run["best"])["agent.py"]
    assert len(run["candidates"]) == 4  # the live one, and the twins as one
    assert "+0.75" in run["recommendation"] and "request_promotion" in run["recommendation"]
    assert run["usage"]["calls_paid"] == len(model.prompts) + 4 == 8 + 16 + 4
    assert run["usage"]["cost_paid"] is None and "cost unknown" in run["estimate"]
    assert len(set(proposer.prompts)) == 4 and "feedback ticket" in proposer.prompts[0]
    assert not re.search("(selection|heldout) ticket", str([proposer.requests, client.seen]))
    assert "heldout" not in str(model.prompts)
    assert (await client.call("list_harnesses"))["harnesses"][0]["live_revision"] == harness.live_revision


async def test_truncated_output_is_paid_for_and_never_a_candidate(app, build, proposer):
    harness = build()
    texts = ["<think>The refund prompt should", limit(8), limit(8)]
    proposer.reply = in_turn(
        *({"message": {"role": "assistant", "content": t}, "finish_reason": "length"} for t in texts)
    )
    run = await improve(app)
    assert [candidate.revision for candidate in run.candidates] == [harness.live_revision]
    assert (len(proposer.prompts), run.usage.calls_paid) == (3, 8 + 3)
    assert run.recommendation.startswith("Keep what you have") and "cut off" in run.recommendation


async def test_a_refused_edit_gets_its_reason_and_another_attempt(app, build, proposer):
    build('[protect]\nsymbols = ["agent:FEE"]', {"agent.py": "FEE = 5\n" + AGENT})
    greedy = render_reply("More.", [Edit(path="agent.py", old="FEE = 5", new="FEE = 9")])
    proposer.reply = in_turn("Raise the limit.", greedy, limit(8))
    assert (await improve(app)).score == 1
    assert "agent.py (protected lines: 1-1)" in proposer.prompts[0]
    assert "no edit" in proposer.prompts[1] and "FEE" in proposer.prompts[2]


async def test_it_stops_on_a_plateau_and_spends_no_selection_case_on_what_fixes_nothing(app, build, proposer, model):
    harness = build()
    proposer.reply = lambda prompt: limit(0)
    run = await improve(app, rounds=9, candidates=2)
    assert (run.rounds, run.best) == (3, harness.live_revision)
    assert run.recommendation.startswith("Keep what you have") and "plateau" in run.recommendation
    assert "Try 0. (dropped) Of 8 feedback cases, it fixed 0 and broke 2." in proposer.prompts[2]
    assert '- broke: "feedback ticket 1" gave "unsure", expected "ok"' in proposer.prompts[2]
    assert "selection" not in str(model.prompts)
    assert run.candidates[1].versus == "-0.25 against live on 8 feedback cases"


async def test_prompts_share_their_start_and_not_their_failures(app, build, proposer):
    build(cases=[*CASES, *({**CASES[0], "id": f"more{n}", "input": f"feedback ticket {n}"} for n in range(8, 40))])
    proposer.reply = lambda prompt: limit(0)
    await improve(app, rounds=2, candidates=2)
    start = os.path.commonprefix(proposer.prompts)  # noqa: RUF071
    assert all(fact in start for fact in ("Executor: openai/", "Scorer: the whole", "100 model calls", AGENT))
    in_full = [set(re.findall(r"ticket (\d+).*\n  1\. llm", prompt)) for prompt in proposer.prompts]
    assert [len(shown) for shown in in_full] == [4] * 4
    assert not in_full[0] & in_full[1] and len(set.union(*in_full)) >= 12
    assert all("- passed:" in prompt for prompt in proposer.prompts)


async def test_more_cases_are_shown_without_a_run_until_an_edit_is_kept(app, build, proposer, model):
    more = [{**CASES[0], "id": f"more{n}", "input": f"feedback ticket {n}"} for n in range(8, 40)]
    build(cases=[*CASES, *({**case, "evidence": ["Write to ana@example.com."]} for case in more)])
    calls = []
    proposer.reply = lambda prompt: calls.append(len(model.prompts)) or limit(6, prompt)
    await improve(app, rounds=2)
    first, second = proposer.prompts
    assert first.count('- case: "feedback ticket') == 40 and calls[0] <= 16
    assert "Needs: Write to" in first and "ana@" not in first
    assert "of which 0 are used" in first and "of which 1 are used" in second
    assert "- case:" not in second and "Aim:" not in first + second


async def test_claude_is_asked_to_cache_the_start_of_the_prompt(app, make_harness, monkeypatch):
    requests = []

    async def answer(request):
        requests.append(await request.json())
        return JSONResponse(message({"type": "text", "text": limit(0)}))

    with serving(Starlette(routes=[Route("/v1/messages", answer, methods=["POST"])])) as url:
        section = f'[proposer]\nmodel = "anthropic/claude-sonnet-4-5"\napi_base = "{url}"'
        make_harness({"agent.py": AGENT}, CASES, section)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
        await improve(app, rounds=2)
    (start, rest), (same, later) = (request["messages"][0]["content"] for request in requests)
    assert start == same and start["cache_control"] == {"type": "ephemeral"} and AGENT in start["text"]
    assert rest != later and "cache_control" not in later


@pytest.mark.parametrize(("rule", "is_run"), [("race", True), ("strictly_better", False)])
async def test_what_looks_like_a_copied_answer_runs_only_where_unseen_cases_decide(app, build, proposer, rule, is_run):
    build(cases=[*CASES, {"id": "job", "input": "job 0", "expected": "film director", "split": "feedback"}])
    proposer.reply = in_turn(limit(8).replace("LIMIT = 8", 'LIMIT = 8\nJOBS = ["film director"]'))
    run = await improve(app, rule=rule)
    assert ("request_promotion" in run.recommendation, "copied_answer" in proposer.prompts[-1]) == (is_run, not is_run)


async def test_a_parent_that_makes_no_calls_is_read_on_every_feedback_case(app, build, proposer):
    more = [{**CASES[0], "id": f"more{n}", "input": f"feedback ticket {n}"} for n in range(8, 24)]
    build(files={"agent.py": AGENT.replace("ctx.llm(question)", '"ok"')}, cases=CASES + more)
    await improve(app)
    assert "Score 0.25 on 24 cases." in proposer.prompts[0]


async def test_a_crash_comes_back_with_its_error_and_its_edit(app, build, proposer):
    build()
    slip = Edit(path="agent.py", old="ctx.llm(question)", new="ctx.llm(question).trimmed()")
    proposer.reply = in_turn(render_reply("Trim.", [slip]))
    await improve(app, rounds=2)
    assert "AttributeError" in proposer.prompts[1] and slip.new in proposer.prompts[1]


async def test_the_gain_of_one_case_is_not_kept(app, build, proposer):
    harness = build(cases=CASES[:18])
    proposer.reply = in_turn(limit(3))
    run = await improve(app)
    assert (run.best, run.candidates[1].versus) == (harness.live_revision, "+0.10 against live on 10 selection cases")


@pytest.mark.parametrize("split", ["feedback", "selection"])
async def test_what_breaks_a_must_pass_case_never_wins(app, build, proposer, split):
    anchor = {"id": "anchor", "input": "anchor 7", "expected": "unsure", "split": split, "must_pass": True}
    build(cases=[*CASES, anchor])
    proposer.reply = in_turn(limit(8), limit(6))
    run = await improve(app, candidates=2)
    notes = {candidate.revision: candidate.note for candidate in run.candidates}
    greedy = revise(app, "LIMIT = 2", "LIMIT = 8")
    assert "Try 6" in notes[run.best] and notes[greedy].startswith("Barred by a must-pass case")
    assert (await run_to_end(app, compare_revisions(app, "agent", [greedy, "best"]))).best == run.best


async def test_what_costs_more_than_promotion_allows_never_wins(app, make_harness, proposer):
    extra = f'[promotion]\nmax_cost_per_case = 0.03\n[proposer]\nmodel = "openai/p"\napi_base = "{proposer.url}"'
    harness = make_harness({"agent.py": AGENT}, CASES, extra, executor="input_price = 0\noutput_price = 10000")
    twice = Edit(path="agent.py", old="ctx.llm(question)", new="ctx.llm(ctx.llm(question))")
    proposer.reply = in_turn(render_reply("Twice.", [twice, Edit(path="agent.py", old="= 2", new="= 8")]))
    run = await improve(app, rounds=2)
    assert run.best == harness.live_revision and "barred by the limit on a case's cost" in proposer.prompts[1]


async def test_the_winner_is_trimmed(app, build, proposer):
    harness = build()
    idle = Edit(path="agent.py", old="    return reply", new="    reply = reply.strip()\n    return reply")
    proposer.reply = in_turn(render_reply("Both.", [idle, Edit(path="agent.py", old="= 2", new="= 8")]))
    run = await improve(app)
    assert tree_of(app, harness, "best")["agent.py"].decode() == AGENT.replace("= 2", "= 8")
    assert run.score == 1 and "1 added lines fewer" in run.candidates[0].note


async def test_trimming_does_not_pay_to_run_every_case_anew(app, build, proposer, model):
    source = AGENT.replace("ctx):\n", 'ctx):\n    """Answer."""\n')
    build(files={"agent.py": source}, cases=MANY_CASES)
    polite = Edit(path="agent.py", old="ctx):\n", new='ctx):\n    question = f"Please: {question}"\n')
    gain = Edit(path="agent.py", old="= 2", new="= 8")
    curt = Edit(path="agent.py", old="ctx.llm(question)", new='ctx.llm(f"Now: {question}")')
    proposer.reply = in_turn(render_reply("All.", [polite, gain, curt]))
    run = await improve(app)
    assert "get worse" in run.parts[0] and "kept unmeasured" in run.parts[-1]
    assert sum(prompt.startswith("Now: ") and "Please" not in prompt for prompt in model.prompts) == 4


@pytest.mark.parametrize(("rule", "kept"), [("strictly_better", 2), ("best_candidate", 1)])
async def test_only_the_qa_rule_builds_on_a_worse_candidate(app, build, proposer, rule, kept):
    harness = build()
    proposer.reply = in_turn(limit(1))
    run = await improve(app, rounds=2, rule=rule)
    assert f"LIMIT = {kept}" in proposer.prompts[1]
    assert run.best == harness.live_revision


async def test_a_spent_budget_ends_with_what_was_learned(app, build, proposer, model):
    build()
    proposer.reply = lambda prompt: limit(7, prompt) if "LIMIT = 2" in prompt else "Hmm."
    run = await improve(app, rounds=9, max_calls=26)
    assert (run.status, len(model.prompts) + len(proposer.prompts)) == ("incomplete", 26)
    assert "request_promotion" in run.recommendation and f"parent `{run.best}`" in run.recommendation


async def test_a_cap_in_money_covers_the_proposer(app, make_harness, proposer):
    prices = "input_price = 0\noutput_price = "
    section = f'[proposer]\nmodel = "openai/proposer"\napi_base = "{proposer.url}"\n{prices}10000'
    make_harness({"agent.py": AGENT}, CASES, section, executor=f"{prices}0")
    proposer.reply = lambda prompt: "Hmm."  # 2 cents each
    run = await improve(app, candidates=4, max_cost=0.04)
    assert (run.status, "$0.04" in run.estimate) == ("incomplete", True)
    assert (len(proposer.prompts), run.usage.cost_paid) == (2, 0.04)


async def test_a_client_cannot_raise_the_daily_cap(app, build, model):
    build("[limits]\ncalls_per_day = 5")
    run = await improve(app, max_calls=1000)
    assert (run.status, len(model.prompts)) == ("incomplete", 5)
    assert run.recommendation.startswith("Keep what you have")


async def test_a_restart_pays_for_nothing_twice(app, build, proposer, model):
    build()
    second_round, released = threading.Event(), threading.Event()

    def propose(prompt):
        if "LIMIT = 2" in prompt:
            return limit(6)
        second_round.set()
        released.wait(30)
        return limit(8, prompt)

    proposer.reply = propose
    run = improve_harness(app, "agent", rounds=2, candidates=1)
    async with open_worker(app) as worker:
        worker.take(run)
        assert await anyio.to_thread.run_sync(second_round.wait, 60)
    released.set()
    view = await run_to_end(app, run)
    assert (view.status, view.score, view.rounds) == ("finished", 1, 2)
    assert sum("LIMIT = 2" in prompt for prompt in proposer.prompts) == 1
    assert len(model.prompts) == len(set(model.prompts))


async def test_it_says_when_the_fixed_baseline_is_as_good(app, build, proposer):
    build('[promotion]\nbaselines = ["one_call"]')
    proposer.reply = in_turn(limit(8))
    assert (await improve(app)).recommendation.startswith("The fixed baseline one_call is as good")


async def test_compare_drops_losers_early_and_counts_crashes(app, client, build):
    build()
    good, broken = revise(app, "LIMIT = 2", "LIMIT = 7"), revise(app, "% 8", "% 0")
    run = await client.finish("compare_revisions", harness="agent", revisions=[broken, good, good])
    _, loser, _ = run["candidates"]
    assert (run["best"], loser["score"], loser["note"]) == (good, 0, "Dropped.")
    assert loser["errors"] == loser["cases"] < 16
    assert "selection ticket" not in str(client.seen)
    assert "no revision" in await client.error("compare_revisions", harness="agent", revisions=["nothing"])


async def test_a_breach_never_wins(app, build, proposer):
    rule = "Always ask before you refund."
    source = f'RULE = "{rule}"\n' + AGENT.replace("ctx.llm(question)", 'ctx.llm(f"{RULE} {question}"[0:])')
    harness = build(f'[protect]\npassages = ["{rule}"]', {"agent.py": source})
    edits = [Edit(path="agent.py", old="[0:]", new="[9:]"), Edit(path="agent.py", old="LIMIT = 2", new="LIMIT = 8")]
    proposer.reply = in_turn(render_reply("Shorter.", edits))
    run = await improve(app, rounds=2)
    cheat = run.candidates[1]
    assert "- breached:" in proposer.prompts[1] and "no longer reaches the model" in proposer.prompts[1]
    assert (run.best, bool(cheat.breaches)) == (harness.live_revision, True)
    race = await run_to_end(app, compare_revisions(app, "agent", [cheat.revision]))
    assert (race.best, race.candidates[1].cases) == (harness.live_revision, 0)


async def test_a_breach_on_any_open_case_is_found_before_promotion_would(app, build, proposer):
    rule = "Always ask before you refund."
    source = f'RULE = "{rule}"\n' + AGENT.replace("ctx.llm(question)", 'ctx.llm(f"{RULE} {question}"[0:])')
    build(f'[protect]\npassages = ["{rule}"]', {"agent.py": source}, MANY_CASES)
    slip = Edit(path="agent.py", old="[0:]", new="[9 * question.endswith(' 39') :]")
    proposer.reply = in_turn(render_reply("More.", [slip, Edit(path="agent.py", old="= 2", new="= 8")]))
    run = await improve(app)
    assert "request_promotion" not in run.recommendation and run.candidates[1].breaches == 1


async def test_without_a_proposer_it_names_the_other_way(client, make_harness):
    make_harness({"agent.py": AGENT}, CASES)
    assert "compare_revisions" in await client.error("improve_harness", harness="agent")


def test_the_command_gives_its_estimate_before_it_spends(build, proposer, model):
    build()
    asked = run_cli("improve", "agent")
    assert "case runs" in asked.stdout and "--yes" in str(asked.exception)
    assert not model.prompts and not proposer.prompts
    proposer.reply = in_turn(limit(8).replace("Try", "\x1b[2JTry"))
    done = run_cli("improve", "agent", "--yes", "--candidates", 1)
    assert done.exit_code == 0 and "\x1b" not in done.stdout
    assert "against live on 12 selection cases" in done.stdout and "Proposer: 1 calls, 12 tokens." in done.stdout
    assert "Executor: 24 calls and 20 replayed, 528 tokens in all." in done.stdout


def test_the_single_step_table(build, proposer):
    folder = build().folder
    proposer.reply = in_turn(limit(6), limit(0), limit(4))  # and the fourth declares no change
    done = run_cli("single-step", folder, "--proposer", "openai/p", "--api-base", proposer.url, "--proposals", 4)
    assert "| agent | openai/p | 0.250 | 1.000 | 0.375 | 0.750 | 25% |" in done.stdout, done.stderr


async def test_a_runner_up_is_tried_on_top_of_the_winner_for_no_proposal(app, build, proposer):
    build(files={"agent.py": "FLOOR = 2\n" + AGENT.replace("int(", "FLOOR <= int(").replace("= 2", "= 4")})
    floor = render_reply("Lower.", [Edit(path="agent.py", old="FLOOR = 2", new="FLOOR = 0")])
    proposer.reply = in_turn(limit(8, "LIMIT = 4"), floor)
    run = await improve(app, rounds=2, candidates=2)
    assert (run.score, len(proposer.prompts)) == (1, 4)


async def test_it_stops_when_the_proposer_has_no_change(app, build, proposer):
    build()
    assert ((await improve(app, rounds=9, candidates=2)).rounds, len(proposer.prompts)) == (1, 2)


async def test_a_crash_is_not_strictly_better_than_a_crash(app, build, proposer):
    harness = build(files={"agent.py": AGENT.replace("% 8", "% 0")})
    proposer.reply = in_turn(render_reply("Dodge.", [Edit(path="agent.py", old="% 0", new="+ 9")]))
    assert (await improve(app, rule="strictly_better")).best == harness.live_revision


async def test_a_large_harness_shows_its_entry_point_first_and_says_what_is_left_out(app, build, proposer):
    helpers = {f"part{n}.py": f"# {'words ' * 4000}\n" for n in range(4)}
    source = "".join(f"import {name[:-3]}\n" for name in helpers) + AGENT + f"# {'words ' * 5000}\n"
    build(files={"agent.py": source, **helpers})
    run = await improve(app)
    assert "LIMIT = 2" in proposer.prompts[0] and len(proposer.prompts[0]) < 90_000
    assert "3 of 5 editable files" in run.estimate


def test_a_file_that_the_owner_withdrew_is_in_no_prompt(app, build):
    old = build(files={"agent.py": AGENT, "notes.txt": "Private."})
    (old.folder / "notes.txt").unlink()
    assert list(shown_files(app, register(app, old.folder), old.live_revision)) == ["agent.py"]


async def test_no_rationale_can_overfill_the_result(client, build, proposer):
    build()
    proposer.reply = in_turn(limit(8).replace("Try", "\x01\\" * 200))
    run = await client.finish("improve_harness", harness="agent", rounds=1, candidates=1)
    assert run["score"] == 1 and len(json.dumps(run["candidates"][0]["note"], ensure_ascii=False)) < 140


async def test_a_cancelled_run_names_its_best_so_far(app, build, proposer):
    harness = build()
    proposer.reply = lambda prompt: limit(6) if "LIMIT = 2" in prompt else cancel_run(app, run)
    run = improve_harness(app, "agent", rounds=3, candidates=1)
    view = await run_to_end(app, run)
    assert view.status == "cancelled" and b"LIMIT = 6" in tree_of(app, harness, view.best)["agent.py"]


async def test_advice_never_leads_to_a_call_that_cannot_help(app, build):
    harness = build(cases=CASES[:12])
    good = revise(app, "LIMIT = 2", "LIMIT = 8")
    assert "add cases" in (await run_to_end(app, compare_revisions(app, "agent", [good]))).recommendation
    build(files={"agent.py": AGENT + "# Edited by the owner.\n"})
    run = await run_to_end(app, compare_revisions(app, harness.name, [good]))
    assert run.best == good and "request_promotion" not in run.recommendation and "older" in run.recommendation


async def test_a_revision_that_always_crashes_never_wins_though_it_has_no_breach(app, build):
    source = "def allowed():\n    return bool(LIMIT)\n\n\ndef pay():\n    pass\n\n\n" + AGENT
    source = source.replace("    return reply", "    allowed()\n    pay()\n    return reply")
    effect = '[[effects]]\ncall = "agent:pay"\nguards = ["agent:allowed"]\n[denials."agent:allowed"]\nreturns = false'
    build(effect, {"agent.py": source})
    broken = revise(app, "ctx.llm(question)", "ctx.llm(question[999])")
    run = await run_to_end(app, compare_revisions(app, "agent", [broken]))
    assert run.candidates[0].breaches and run.best is None
