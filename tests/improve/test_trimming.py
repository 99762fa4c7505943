"""A client's own revision, trimmed by `compare_revisions`. The agent answers rightly from FLOOR up to LIMIT."""

import pytest
from rich.console import Console

from reharness.cli.terminal_report import render
from reharness.errors import ReharnessError
from reharness.evaluation.runs.view import view_run
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.revisions.points import points_of
from reharness.harnesses.revisions.propose import propose_revision
from reharness.harnesses.revisions.trees import find_revision, tree_of
from reharness.improve.request import compare_revisions
from reharness.promotion.review_report import review_report
from reharness_policies.edits import Edit

AGENT = """\
LIMIT = 4


def answer(question, ctx):
    number = int(question.split()[-1])
    ctx.llm("Think.")
    reply = ctx.llm(question)
    floor = 2
    return reply if floor <= number % 8 < LIMIT else "unsure"
"""
CASES = [
    {"id": f"{split}{n}", "input": f"{split} ticket {n}", "expected": "ok", "split": split}
    for split, count in [("feedback", 4), ("selection", 16), ("heldout", 2)]
    for n in range(count)
]
GAIN, MORE = ("LIMIT = 4", "LIMIT = 8"), ("floor = 2", "floor = 0")
IDLE = ("    number =", "    if not question:\n        question = '0'\n    number =")


def revise(app, *changes):
    edits = [Edit(path="agent.py", old=old, new=new) for old, new in changes]
    return propose_revision(app, "agent", "Try it.", edits).revision


async def trimmed(app, harness, *changes):
    run = await run_to_end(app, compare_revisions(app, "agent", [revise(app, *changes)], trim=True))
    return run, tree_of(app, harness, run.best)["agent.py"].decode()


async def test_idle_parts_go_for_no_call_and_the_approver_sees_the_worth_of_the_rest(app, client, make_harness, model):
    harness = make_harness({"agent.py": AGENT}, CASES)
    run = await client.finish(
        "compare_revisions", harness="agent", revisions=[revise(app, GAIN, IDLE, MORE)], trim=True
    )
    assert tree_of(app, harness, "best")["agent.py"].decode() == AGENT.replace(*GAIN).replace(*MORE)
    parts = view_run(app, run["run"]).parts
    assert not run.get("parts")  # a revision could spell a hidden case in its costs
    assert [part.partition(": without it, ")[0] for part in parts] == ["agent.py, line 1", "agent.py, line 8"]
    assert run["score"] == 1 and len(model.prompts) == 2 * 20

    await client.finish("request_promotion", harness="agent", revision="best", rationale="Smaller.")
    console = Console(record=True, width=200)
    console.print(render(review_report(app, None)))
    assert parts[1] in console.export_text()


async def test_a_small_part_of_a_large_diff_stays_for_rarer_cases(app, make_harness):
    harness = make_harness({"agent.py": AGENT}, CASES)
    run, source = await trimmed(app, harness, ("LIMIT = 4", "LIMIT = max(\n" + "    8,\n" * 50 + ")"), IDLE)
    assert IDLE[1] in source and "rarer cases" in run.parts[1]


async def test_a_part_that_saves_calls_stays(app, make_harness):
    harness = make_harness({"agent.py": AGENT}, CASES)
    run, source = await trimmed(app, harness, GAIN, ('    ctx.llm("Think.")\n', ""))
    assert "Think" not in source and "it saves 12 tokens a case" in run.parts[1]


async def test_a_part_that_only_a_must_pass_case_needs_stays(app, make_harness):
    anchors = [{"id": "a", "input": "anchor 7", "expected": "unsure", "split": "feedback", "must_pass": True}]
    harness = make_harness({"agent.py": AGENT}, CASES + anchors)
    run, source = await trimmed(
        app, harness, GAIN, ("    number =", "    if 'anchor' in question:\n        question = '0'\n    number =")
    )
    assert "anchor" in source and "must-pass" in run.parts[1]


async def test_a_tightened_rule_stays_though_it_earns_nothing(app, make_harness):
    shop = "def allowed(number):\n    return True\n\n\ndef pay(number):\n    pass\n"
    source = "from shop import allowed, pay\n" + AGENT.replace(
        "    floor", "    if allowed(number):\n        pay(number)\n    floor"
    )
    effect = '[[effects]]\ncall = "shop:pay"\nguards = ["shop:allowed"]\n[denials."shop:allowed"]\nreturns = false'
    harness = make_harness({"agent.py": source, "shop.py": shop}, CASES, effect)
    refusal = ("    if allowed", "    if number > 999:\n        return 'Too much.'\n    if allowed")
    run, source = await trimmed(app, harness, GAIN, refusal, ('"unsure"', '"unsure".strip()'))
    assert "Too much." in source and "strip" not in source
    assert points_of(app, harness, run.best) and "points for review" in run.recommendation


async def test_trials_count_in_the_limit_on_hidden_cases(app, client, make_harness):
    make_harness({"agent.py": AGENT}, CASES, "[limits]\nhidden_runs = 8")
    revision = revise(app, GAIN, ("ctx.llm(question)", "ctx.llm(question + '?')"), MORE)
    assert "hidden_runs" in await client.error("compare_revisions", harness="agent", revisions=[revision], trim=True)


def test_best_needs_a_search(app, make_harness):
    with pytest.raises(ReharnessError, match="No search"):
        find_revision(app, make_harness({"agent.py": AGENT}, CASES), "best")
