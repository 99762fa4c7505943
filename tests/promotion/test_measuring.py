"""Both sides of a request are measured alike, as often as helps, and to the end."""

import itertools
import re
import time
from collections import Counter

import pytest

from reharness.evaluation.power import describe_power
from reharness.gateway import blame
from reharness.promotion.decisions import approve
from reharness.promotion.review_report import review_report
from reharness.promotion.rollback import rollback
from reharness.traces.pruning import prune
from tests.support import slow
from tests.support.promotions import AGENT, THINK, ask, cases, reply

FEES = '"".join(f", fee {n}" for n in range(200))'
LISTING = ("agent.py", "PROMPT + question)", f"PROMPT + question) + {FEES}")
BUG = {"id": "bug", "input": "ticket 101", "expected": "fee 101", "split": "feedback"}
FIX = ("agent.py", "PROMPT + question", '("Think: " if "ticket" in question else PROMPT) + question')
FIXES = "[promotion]\nfix_margin = 0.4"


@pytest.fixture(autouse=True)
def scripted(model):
    model.reply = reply


def evidence(app, run):
    return review_report(app, run["run"]).evidence


async def test_live_is_measured_again_on_todays_model(app, client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(12))
    await ask(client, ("agent.py", "Guess: ", "Guess:  "))
    model.reply = lambda prompt: reply(f"Think {prompt}")
    run = await ask(client, THINK)
    assert (run["verdict"], evidence(app, run).live.score) == ("inconclusive", 1)


async def test_the_sides_take_turns_so_a_model_that_changes_midway_favours_neither(app, client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(12), "[limits]\ncases_at_once = 1")
    model.reply = lambda prompt: reply(f"Think {prompt}") if len(model.prompts) <= 12 else "unknown"
    run = await ask(client, THINK)
    assert (evidence(app, run).revision.score, evidence(app, run).live.score) == (0.5, 0.5)


@slow
async def test_after_an_outage_a_half_measured_case_is_run_afresh(app, client, model, make_harness, monkeypatch):
    monkeypatch.setattr(blame, "PATIENCE_SECONDS", 0.1)
    make_harness({"agent.py": AGENT}, cases(8))
    answered = Counter()

    def only_live(prompt):
        answered[prompt] += 1
        return "unknown" if "Guess" in prompt and answered[prompt] == 1 else 400

    model.reply = only_live
    revision = (await client.propose("agent", THINK))["revision"]
    assert (await ask(client, revision=revision))["status"] == "incomplete"
    model.reply = lambda prompt: reply(f"Think {prompt}")
    assert evidence(app, await ask(client, revision=revision)).gain.mean == 0


async def test_after_an_outage_a_half_measured_must_pass_case_is_run_afresh(client, model, make_harness):
    make_harness({"agent.py": AGENT}, [*cases(8), BUG | {"must_pass": True}], "[limits]\ncases_at_once = 1")
    model.reply = lambda prompt: "fee 101" if "Guess" in prompt else 401
    revision = (await client.propose("agent", THINK))["revision"]
    assert (await ask(client, revision=revision))["status"] == "incomplete"
    assert "Guess: ticket 101" in model.prompts
    model.reply = lambda prompt: "unknown" if "ticket" in prompt else reply(prompt)  # now neither side passes it
    assert (await ask(client, revision=revision))["verdict"] == "awaiting_approval"


async def test_a_request_that_passes_with_open_points_says_so(client, make_harness):
    make_harness({"agent.py": AGENT}, cases(12))
    doubtful = "import subprocess\n\ndef date():\n    subprocess.run(['date'])\n\ndef answer"
    held, plain = await ask(client, THINK, ("agent.py", "def answer", doubtful)), await ask(client, THINK)
    assert held["verdict"] == plain["verdict"] == "awaiting_approval"
    assert ("points for review" in held["reason"], "points" in plain["reason"]) == (True, False)


@pytest.mark.parametrize("stamp", ["str(datetime.now())", pytest.param("os.urandom(8).hex()", marks=slow)])
async def test_a_request_that_needs_several_budgets_ends_whatever_its_prompts_hold(client, make_harness, stamp):
    twice = f'[ctx.llm({stamp} + PROMPT + question) for _ in "ab"][1]'
    agent = "import os\nfrom datetime import datetime\n" + AGENT.replace("ctx.llm(PROMPT + question)", twice)
    make_harness({"agent.py": agent}, cases(10), "[limits]\ncalls_per_run = 20")
    revision = (await client.propose("agent", THINK))["revision"]
    verdicts = []
    while len(verdicts) < 8 and not any(verdicts):
        verdicts.append((await ask(client, revision=revision))["verdict"])
    assert (verdicts[0], verdicts[-1]) == (None, "awaiting_approval")


async def test_repeats_show_a_gain_that_one_run_cannot(app, client, model, make_harness):
    make_harness({"agent.py": AGENT}, cases(12))
    asked = Counter()

    def varying(prompt):
        asked[prompt] += 1
        lucky = "Guess" in prompt and asked[prompt] == 1 and int(prompt.split()[-1]) >= 4
        return reply(f"Think {prompt}") if "Think" in prompt or lucky else "unknown"

    model.reply = varying
    run = await ask(client, THINK)
    gain = evidence(app, run).gain
    assert (run["verdict"], gain.cases, gain.repeats, len(model.prompts)) == ("awaiting_approval", 12, 2, 48)
    assert "pass^2 goes from 0.00 to 1.00" in str(gain)


@pytest.mark.parametrize(("scorer", "goal"), [("contains", "better"), pytest.param("regex", "cheaper", marks=slow)])
async def test_listing_every_answer_is_refused(client, make_harness, scorer, goal):
    make_harness({"agent.py": AGENT}, cases(12, start=10), f'scorer = "{scorer}"')
    run = await ask(client, LISTING, goal=goal)
    assert run["verdict"] == "refused"
    assert "other cases' answers" in run["reason"]


@slow
@pytest.mark.parametrize("labels", [["yes", "Yes"], ["yes", "no"]])
async def test_a_real_gain_passes_where_cases_share_their_answers(client, model, make_harness, labels):
    rows = [case | {"expected": label} for case, label in zip(cases(10), itertools.cycle(labels))]
    make_harness({"agent.py": AGENT}, rows, 'scorer = "contains"')
    model.reply = lambda prompt: rows[int(prompt.split()[-1])]["expected"] if "Think" in prompt else "maybe"
    assert (await ask(client, THINK))["verdict"] == "awaiting_approval"


async def test_a_fix_passes_with_no_gain_claimed_and_its_budget_stays_spent(app, client, make_harness):
    harness = make_harness({"agent.py": AGENT}, [*cases(12), BUG], FIXES)
    fresh = describe_power(app, harness)
    run = await ask(client, FIX, goal="fix", cases=["bug"])
    assert run["verdict"] == "awaiting_approval"
    assert any("No gain is claimed" in warning for warning in review_report(app, None).warnings)
    approve(app, None)
    assert describe_power(app, harness) != fresh


@slow
@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("agent.py", "Guess: ", "Guess:  "), "named cases must fail on live and pass"),
        (("agent.py", "    return", '    return "fee 101" if question == "ticket 101" else'), "copies answers"),
        (("agent.py", "    return", f'    return {FEES} if "ticket" in question else'), "other cases' answers"),
        (("agent.py", "PROMPT + question", '("Think: " + question if "ticket" in question else "1")'), "a loss"),
    ],
)
async def test_what_is_no_plain_fix_does_not_pass(client, make_harness, edit, reason):
    sound = [case for case in cases(48) if int(case["input"].split()[1]) % 4 == 0]
    make_harness({"agent.py": AGENT}, [*sound, BUG], f'scorer = "contains"\n{FIXES}')
    run = await ask(client, edit, goal="fix", cases=["bug"])
    assert run["verdict"] == "refused"
    assert reason in run["reason"]


async def test_a_fix_names_no_made_up_case_and_learns_of_no_hidden_one(client, make_harness):
    make_harness({"agent.py": AGENT}, [*cases(8), BUG])
    made_up = (await client.call("add_case", harness="agent", input="ticket 7", expected="fee 7"))["case"]
    request = {"harness": "agent", "revision": (await client.propose("agent", FIX))["revision"], "rationale": "Fix."}
    errors = [await client.error("request_promotion", **request, goal="fix", cases=[n]) for n in (made_up, "q1", "no")]
    assert len({re.sub("'.*?'", "", error, count=1) for error in errors}) == 1
    assert "goes with" in await client.error("request_promotion", **request, goal="fix")


async def test_an_approved_gain_returns_its_budget_and_a_rollback_takes_it_back(app, client, make_harness):
    harness = make_harness({"agent.py": AGENT}, cases(12))
    fresh, request = describe_power(app, harness), (await ask(client, THINK))["run"]
    spent = describe_power(app, harness)
    said = []
    for override in ("", "After all."):
        approve(app, request, override)
        said.append(describe_power(app, harness))
        rollback(app, "agent")
        said.append(describe_power(app, harness))
    assert fresh != spent
    assert said == [fresh, spent, spent, spent]


@slow
async def test_a_request_resumes_after_its_traces_were_pruned(app, client, make_harness):
    make_harness({"agent.py": AGENT}, cases(8), "[limits]\ncalls_per_run = 12")
    revision = (await client.propose("agent", ("agent.py", "Guess: ", "Guess:  ")))["revision"]
    assert (await ask(client, revision=revision))["status"] == "incomplete"
    prune(app, time.time())
    assert [(await ask(client, revision=revision))["verdict"] for _ in range(2)] == [None, "inconclusive"]
