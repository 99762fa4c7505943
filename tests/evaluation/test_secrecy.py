"""A client's revision sees hidden inputs, and must not be able to spell them out."""

import time

import pytest

from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.secrecy import release_time
from reharness.evaluation.runs.view import view_run
from reharness.improve.parsing import render_reply
from reharness_policies.access import Caller
from reharness_policies.edits import Edit
from reharness_store.revisions import recent_revisions
from reharness_store.runs import RunRow
from tests.support import one_call, promotions

CASES = one_call.cases(1) + one_call.cases(8, "selection", "code") + one_call.cases(8, "heldout", "pin")


async def revised(client, code):
    return (await client.propose("agent", ("agent.py", "    return", f"    {code}\n    return")))["revision"]


async def test_a_secret_changes_nothing_that_a_client_is_shown(app, client, make_harness):
    make_harness(one_call.FILES, CASES)
    shown = []
    for secret in (1, 2):
        revision = await revised(client, f"assert question[-1] >= '{secret}'; [ctx.llm('x') for _ in range({secret})]")
        run = await client.finish("run_evaluation", harness="agent", revision=revision, split="selection", repeats=2)
        race = await client.finish("compare_revisions", harness="agent", revisions=[revision], cases=8)
        assert view_run(app, run["run"]).errors == 2 * secret
        figures = [{key: one.get(key) for key in ("errors", "breaches", "usage", "done")} for one in (run, race)]
        shown.append([*figures, [candidate["errors"] for candidate in race["candidates"]]])
    assert shown[0] == shown[1]
    assert (shown[0][0]["errors"], shown[0][0]["usage"], shown[0][2]) == (4, None, [0, 2])
    assert {run["score"] for run in (await client.call("get_harness", harness="agent"))["runs"]} == {None}
    assert (await client.finish("run_evaluation", harness="agent", split="selection"))["usage"]["calls_without_replay"]


@pytest.mark.parametrize(
    ("tool", "arguments"), [("run_evaluation", {"split": "selection"}), ("request_promotion", {"rationale": "Better."})]
)
async def test_nothing_shows_before_the_release_time(app, client, make_harness, monkeypatch, tool, arguments):
    ended = []
    monkeypatch.setattr("reharness.evaluation.runs.secrecy.release_time", lambda *_: ended.append(1) or 3600)
    make_harness(one_call.FILES, CASES)
    first = await client.call(
        tool, harness="agent", revision=await revised(client, "pass"), wait_seconds=0, **arguments
    )
    deadline = time.monotonic() + 120
    while not ended and time.monotonic() < deadline:
        await client.call("get_run", run=first["run"], wait_seconds=0.05)
    last, exact = await client.call("get_run", run=first["run"], wait_seconds=0.05), view_run(app, first["run"])
    assert exact.verdict or exact.score
    assert last | {"cases": None} == first | {"cases": None}


async def test_the_score_of_a_comparison_that_live_wins_is_not_another_model_s(client, make_harness, model):
    model.reply = lambda prompt: f"fee {prompt.split()[-1]}" if model.requests[-1]["model"] == "bigger" else "unknown"
    bigger = f'[[executor.alternatives]]\nmodel = "openai/bigger"\napi_base = "{model.url}"'
    harness = make_harness({"agent.py": promotions.AGENT}, promotions.cases(8, "selection"), executor=bigger)
    revision = (await client.propose("agent", promotions.THINK))["revision"]
    run = await client.finish("compare_revisions", harness="agent", revisions=[revision], alternatives=True)
    assert (run["best"], run["score"], run["candidates"][-1]["score"]) == (harness.live_revision, 0, 1)


async def test_no_trial_or_feedback_trace_shows_when_the_race_ended(app, client, make_harness, model, monkeypatch):
    ended = []
    monkeypatch.setattr("reharness.evaluation.runs.secrecy.release_time", lambda *_: ended.append(1) or 3600)
    model.reply = promotions.reply
    make_harness({"agent.py": promotions.AGENT}, promotions.cases(2, "feedback", 20) + promotions.cases(8, "selection"))
    revision = (await client.propose("agent", promotions.THINK, ("agent.py", "question)", "question).strip()")))[
        "revision"
    ]
    run = await client.call("compare_revisions", harness="agent", revisions=[revision], trim=True, wait_seconds=0)
    deadline = time.monotonic() + 120
    while not ended and time.monotonic() < deadline:
        await client.call("get_run", run=run["run"], wait_seconds=0.05)
    assert {prompt.split()[1] for prompt in model.prompts} == {"selection"}
    with app.store.read() as session:
        assert len(recent_revisions(session, "agent", 9)) == 2


async def test_no_draft_shows_when_a_search_s_race_ended(app, client, make_harness, model, monkeypatch):
    ended, drafts = [], []
    monkeypatch.setattr("reharness.evaluation.runs.secrecy.release_time", lambda *_: ended.append(1) or 3600)

    def reply(prompt):
        if "SEARCH" not in prompt and "agent.py" not in prompt:
            return "ok" if prompt == "fixed question number 0" else "no"
        drafts.append(any("code" in asked for asked in model.prompts if "agent.py" not in asked))
        return render_reply("Try.", [Edit(path="agent.py", old="llm(", new="llm('fixed ' + ")])

    model.reply = reply
    proposer = f'[proposer]\nmodel = "openai/scripted"\napi_base = "{model.url}"'
    make_harness(one_call.FILES, one_call.cases(2) + CASES[1:], proposer)
    asked = {"harness": "agent", "parent": await revised(client, "pass")}
    assert "hidden_runs" in await client.error("improve_harness", **asked, rounds=40)
    run = await client.call("improve_harness", **asked, wait_seconds=0)
    while not ended and run["status"] == "running":
        run = await client.call("get_run", run=run["run"], wait_seconds=0.05)
    assert any("code" in prompt for prompt in model.prompts) and drafts and not any(drafts)


async def test_pass_k_is_rounded_down_to_a_quarter(app, client, make_harness, model):
    def reply(prompt):
        number = int(prompt.split()[-1])
        is_right = number < 11 if "Think" in prompt else number >= 2 and model.prompts.count(prompt) == 1
        return f"fee {number}" if is_right and number < 11 else "unknown"

    model.reply = reply
    make_harness({"agent.py": promotions.AGENT}, promotions.cases(12, "selection"))
    revision = (await client.propose("agent", promotions.THINK))["revision"]
    race = await client.finish("compare_revisions", harness="agent", revisions=[revision])
    assert view_run(app, race["run"]).candidates[1].note.endswith("is 0.92.")
    assert race["candidates"][1]["note"].endswith("is 0.75.")
    run = await client.finish("run_evaluation", harness="agent", revision=revision, split="selection", repeats=2)
    assert run["pass_k"] == 0.75


def test_a_case_s_whole_time_limit_spans_four_release_times():
    assert {release_time(tenths / 10, 120) for tenths in range(1, 1201)} == {4, 16, 64, 120}
    assert [release_time(seconds, 120) for seconds in (121, 3601)] == [240, 3720]
    assert release_time(9, 2) == 12


@pytest.mark.both_stores
async def test_runs_on_hidden_cases_are_limited_until_live_changes(app, client, make_harness):
    harness = make_harness(one_call.FILES, CASES, "[limits]\nhidden_runs = 2")
    one, two, three = [await revised(client, f"x = {n}") for n in range(3)]
    assert "2 revisions are left" in await client.error(
        "compare_revisions", harness="agent", revisions=[one, two, three]
    )
    for _ in range(2):  # a cancelled run counts, or cancelling would find out when it ends
        run = await client.call("run_evaluation", harness="agent", revision=one, split="selection", wait_seconds=0)
        await client.call("cancel_run", run=run["run"])
    assert "hidden_runs" in await client.error("run_evaluation", harness="agent", revision=one, split="selection")

    other = app.acting_as(Caller("other"))
    allowed = [(other, one, "feedback"), (other, None, "selection"), (app, two, "selection")]
    runs = [run_evaluation(caller, "agent", revision, split) for caller, revision, split in allowed]
    await client.call("request_promotion", harness="agent", revision=one, rationale="Better.", wait_seconds=0)
    (harness.folder / "agent.py").write_text(one_call.FILES["agent.py"] + "# newer\n")
    runs.append(run_evaluation(other, "agent", one, "selection"))
    with app.store.read() as session:
        assert all(session.get(RunRow, run) for run in runs)
