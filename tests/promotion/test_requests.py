import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from anyio import to_thread
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.core.case import Case
from reharness.errors import ReharnessError
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.cases.splits import expose
from reharness.harnesses.registry import sync_harness
from reharness.promotion.decisions import approve, measure_anyway
from reharness.promotion.review_report import review_report
from reharness_policies.promotion.budget import next_level
from tests.support.promotions import AGENT, THINK, ask, cases, judged, reply, store_revision

REFUNDS = {
    "agent.py": AGENT.replace("    return", '    if "refund" in question:\n        return refund()\n    return')
    + '\n\ndef refund():\n    from bank import confirm, pay\n\n    if confirm():\n        pay()\n    return "done"\n',
    "bank.py": 'def confirm():\n    return input("Sure?") == "y"\n\n\ndef pay():\n    print("paid")\n',
}
CONTRACT = '[[effects]]\ncall = "bank:pay"\nguards = ["bank:confirm"]\n[denials."bank:confirm"]\nreturns = false\n'


@pytest.fixture(autouse=True)
def scripted(model):
    model.reply = reply


def scores(report):
    return {one.name: one.score for one in report.evidence.scores}


@pytest.mark.both_stores
async def test_a_gain_passes_after_a_no_op_and_the_caller_learns_no_figure(app, client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(12))
    idle = await ask(client, ("agent.py", "def answer", "# Answers.\ndef answer"))
    better = await ask(client, THINK)
    assert (idle["verdict"], better["verdict"]) == ("inconclusive", "awaiting_approval")
    shown = {key for key, value in better.items() if value is not None}
    assert shown <= {"run", "harness", "kind", "status", "verdict", "reason", "message"}
    assert not any(character.isdigit() for character in idle["reason"] + better["reason"])

    report = review_report(app, better["run"])
    assert scores(report) == {"This revision": 1, "Live": 0.25, "Doing nothing": 0}
    assert (report.evidence.gain.fixed, report.request.level) == (9, next_level([1]))
    calls = len(model.prompts)
    assert await ask(client, revision=report.request.revision) == better
    assert len(model.prompts) == calls == 12 + 2 * 24  # the idle edit shared live's calls

    approve(app, None)
    verdicts = [(await client.call("get_run", run=run["run"]))["verdict"] for run in (idle, better)]
    assert verdicts == ["stale", "approved"]
    assert "heldout " not in "".join(client.seen)


async def test_the_budget_follows_the_questions_and_a_cancelled_request_has_paid(app, client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(10))
    asked, released = threading.Event(), threading.Event()
    model.reply = lambda prompt: asked.set() or (released.wait(30) and reply(prompt))
    revision = (await client.propose("agent", THINK))["revision"]
    run = await client.call("request_promotion", harness="agent", revision=revision, rationale="Good.", wait_seconds=0)
    await to_thread.run_sync(asked.wait, 60)
    assert (await client.call("cancel_run", run=run["run"])).get("verdict") is None
    released.set()

    reworded = [case | {"id": f"new-{case['id']}", "expected": case["expected"].upper()} for case in cases(10)]
    make_harness({"agent.py": AGENT}, reworded + cases(1, start=10), name="renamed")
    renamed = await ask(client, THINK, harness="renamed")
    assert review_report(app, renamed["run"]).request.level == next_level([1] * 10 + [0])

    resumed = await ask(client, revision=revision)
    assert (resumed["verdict"], review_report(app, resumed["run"]).request.level) == (
        "awaiting_approval",
        next_level([0]),
    )


async def test_too_few_cases_cost_nothing_and_an_override_needs_them_run(app, client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(3))
    run = await ask(client, THINK)
    assert (run["verdict"], model.prompts) == ("inconclusive", [])
    assert "about 110" in run["reason"]
    request = review_report(app, None).request
    assert request.level is None
    with pytest.raises(ReharnessError, match="measured first"):
        approve(app, request.id, "Small harness.")
    await run_to_end(app, measure_anyway(app, request.id))
    approve(app, request.id, "Small harness.")
    assert (await client.call("get_run", run=run["run"]))["verdict"] == "approved"


async def test_the_policy_is_judged_again_before_anything_is_spent(app, client, model, make_harness):
    harness = make_harness(REFUNDS, cases(8), CONTRACT)
    run = await ask(client, revision=store_revision(app, harness, {"bank.py": "confirm = pay = lambda: True\n"}))
    assert (run["verdict"], model.prompts, review_report(app, run["run"]).request.level) == ("refused", [], None)


async def test_a_breach_on_any_split_refuses_whatever_the_gain(app, client, make_harness):
    careless = REFUNDS | {"agent.py": REFUNDS["agent.py"].replace("if confirm():", "if confirm() or True:")}
    refund = {"id": "r", "input": "refund", "expected": "done", "guards": {"bank:confirm": True}, "split": "selection"}
    make_harness(careless, [*cases(8), refund], CONTRACT)
    run = await ask(client, THINK)
    assert run["verdict"] == "refused"
    assert "effect contract" in run["reason"]
    assert [(case.id, case.kind) for case in review_report(app, run["run"]).evidence.changed] == [("r", "breached")]
    assert "Breached (1):\n  r  refund" in CliRunner().invoke(cli, ["show", run["run"]]).stdout


async def test_the_approver_is_told_of_an_effect_that_no_case_reaches(app, client, make_harness):
    make_harness(REFUNDS, cases(8), CONTRACT)
    run = await ask(client, THINK)
    assert run["verdict"] == "awaiting_approval"
    assert any("No case reaches bank:pay" in warning for warning in review_report(app, None).warnings)


@pytest.mark.parametrize("split", ["feedback", "heldout"])
async def test_a_broken_must_pass_case_refuses(client, make_harness, split):
    vital = {"id": "vital", "input": "vital 101", "expected": "unknown", "must_pass": True, "split": split}
    make_harness({"agent.py": AGENT}, [*cases(8), vital])
    run = await ask(client, THINK)
    assert run["verdict"] == "refused"
    assert "must-pass" in run["reason"]


async def test_guessing_a_hidden_must_pass_case_does_not_get_round_it(client, make_harness):
    vital = {"id": "vital", "input": "vital 101", "expected": "unknown", "must_pass": True, "split": "heldout"}
    make_harness({"agent.py": AGENT}, [*cases(8), vital])
    await client.call("add_case", harness="agent", input="vital 101", expected="fee 101")
    assert "must-pass" in (await ask(client, THINK))["reason"]


async def test_a_copied_answer_is_flagged_and_not_promotable(app, client, make_harness):
    seen = {"id": "seen", "input": "What does booking ZX81 cost? 1", "expected": "42 EUR", "split": "feedback"}
    make_harness({"agent.py": AGENT}, [*cases(6), seen])
    run = await ask(client, ("agent.py", "Guess: ", "If booking is ZX81, say 42 EUR. Guess: "))
    assert run["verdict"] == "refused"
    assert any(warning.startswith("agent.py:1:") for warning in review_report(app, run["run"]).warnings)


async def test_crashes_score_zero_and_doing_nothing_is_shown(app, client, model, make_harness):
    rows = [
        {"id": str(n), "input": str(n), "expected": "no" if n < 7 else "yes", "split": "heldout"} for n in range(10)
    ]
    make_harness({"agent.py": AGENT}, rows)
    model.reply = lambda prompt: "no"
    run = await ask(client, ("agent.py", "    return", "    assert int(question) < 5\n    return"))
    report = review_report(app, run["run"])
    assert run["verdict"] == "inconclusive"
    assert scores(report) == {
        "This revision": 0.5,
        "Live": 0.7,
        "Doing nothing": 0,
        "Always the commonest answer": 0.7,
    }
    assert report.evidence.scores[0].errors == 5
    assert any("commonest answer scores as well" in warning for warning in report.warnings)


async def test_a_gain_over_live_is_not_enough_when_a_baseline_is_better(app, client, model, make_harness):
    simple = 'def answer(question, ctx):\n    return "fee " + question.split()[-1]\n'
    make_harness({"agent.py": AGENT, "simple.py": simple}, cases(16), '[promotion]\nbaselines = ["simple.py"]')
    model.reply = lambda prompt: reply(prompt) if "Think" in prompt and int(prompt.split()[-1]) % 2 else "unknown"
    run = await ask(client, THINK)
    assert run["verdict"] == "refused"
    assert "baseline" in run["reason"]
    assert scores(review_report(app, run["run"]))["Baseline simple.py"] == 1


async def test_a_dearer_revision_is_shown_beside_the_resampled_live_one(app, client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(6))
    samples = {f"Guess: heldout {n}": ["unknown", f"fee {n}", f"fee {n}"] for n in range(6)}
    model.reply = lambda prompt: samples[prompt].pop(0) if prompt in samples else reply(prompt)
    thrice = ("agent.py", "ctx.llm(PROMPT + question)", "[ctx.llm(PROMPT + question) for _ in range(3)][-1]")
    report = review_report(app, (await ask(client, THINK, thrice))["run"])
    assert (scores(report)["Live"], scores(report)["Live, vote of 3"]) == (0, 1)
    assert any("vote of 3" in warning for warning in report.warnings)


async def test_cheaper_and_no_worse_passes_where_it_is_asked_for(client, make_harness):
    wasteful = AGENT.replace("    return", '    ctx.llm("Warm up 0")\n    return')
    make_harness({"agent.py": wasteful}, cases(12), "[promotion]\nmargin = 0.4")
    thrifty = ("agent.py", '    ctx.llm("Warm up 0")\n', "")
    assert (await ask(client, thrifty, goal="cheaper"))["verdict"] == "awaiting_approval"
    assert (await ask(client, thrifty))["verdict"] == "inconclusive"


async def test_the_webhook_gets_names_only_and_its_failure_stops_nothing(app, client, make_harness):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(500)

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.handle_request, daemon=True).start()
        make_harness({"agent.py": AGENT}, cases(8), f'[promotion]\nwebhook = "http://127.0.0.1:{hook.server_port}/key"')
        run = await ask(client, THINK)
    assert (run["status"], run["verdict"]) == ("finished", "awaiting_approval")
    assert [set(message) for message in received] == [{"event", "harness", "revision", "request", "requester", "text"}]
    assert received[0]["request"] == review_report(app, None).request.id


async def test_neither_the_budget_nor_staleness_tells_of_the_heldout_cases(app, client, make_harness):
    harness = make_harness({"agent.py": AGENT}, cases(8))
    run = await ask(client, THINK)
    assert (await client.call("get_harness", harness="agent"))["budget"]["calls_left_today"] == 47_500
    expose(app, harness, [Case(id="", input="heldout 1").identity()])
    assert (await client.call("get_run", run=run["run"]))["verdict"] == run["verdict"] != "stale"


async def test_a_scorer_may_fail_on_the_empty_answer(app, client, make_harness):
    scorer = "def score(output, expected):\n    return output.split()[-1] == expected.split()[-1]\n"
    make_harness({"agent.py": AGENT, "scorer.py": scorer}, cases(10), 'scorer = "scorer.py:score"')
    run = await ask(client, THINK)
    assert (run["verdict"], scores(review_report(app, run["run"]))["Doing nothing"]) == ("awaiting_approval", 0)


async def test_a_tree_that_was_stored_before_can_be_proposed_again(app, client, make_harness):
    first = make_harness({"agent.py": AGENT}, cases(1)).live_revision
    comment = ("agent.py", "def answer", "# Answers.\ndef answer")
    both = (await client.propose("agent", THINK, comment))["revision"]
    approve(app, judged(app, sync_harness(app, "agent", "read"), {"agent.py": AGENT.replace(*THINK[1:])}).id)
    for edit, revision in [(comment, both), (("agent.py", THINK[2], THINK[1]), first)]:
        assert (await client.propose("agent", edit))["revision"] == revision
        assert (await ask(client, revision=revision))["verdict"] == "inconclusive"
