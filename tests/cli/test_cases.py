import json

import pytest
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.harnesses.cases.loading import read_cases
from reharness.harnesses.cases.splits import load_cases
from tests.support.conversations import section
from tests.support.traces import ingest

FILES = {"agent.py": "def answer(text):\n    return text\n", "desk.py": "def cancel(code):\n    pass\n"}
CANCELLED = [{"call": "desk:cancel", "arguments": {"code": "K0"}}]


def transcript(number, result="ok", reward=1):
    call = {"id": "1", "function": {"name": "cancel", "arguments": json.dumps({"code": f"K{number}"})}}
    messages = [
        {"role": "user", "content": f"Drop trip K{number}"},
        {"role": "assistant", "content": "Are you sure?"},
        {"role": "user", "content": "Yes"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": result},
        {"role": "assistant", "content": "Done."},
    ]
    return {"messages": messages, "reward": reward}


@pytest.fixture
def desk(make_harness, model):
    return make_harness(
        FILES, (), section("user", model) + section("judge", model) + '[[effects]]\ncall = "desk:cancel"'
    )


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).output


def exported():
    return {case["input"]: case for case in map(json.loads, run("cases", "agent", "--json").splitlines())}


def test_cases_about_behaviour_are_made_in_bulk_listed_and_exported(app, desk, tmp_path):
    ids = [ingest(app, each) for each in (transcript(0), transcript(1, "Error: gone"), transcript(2, reward=0))]
    ingest(app, transcript(3, reward=0))
    (tmp_path / "a.csv").write_text(f'Trace;Forbidden effects;Goal\n{ids[2]};"[{{""call"": ""cancel""}}]";Keep K2.\n')
    options = ["--recorded-effects", "--simulate-user", "--answers", tmp_path / "a.csv"]
    assert "Left out 1" in run("cases-from-traces", "--harness", "agent", *options)

    cases = exported()
    assert (cases["Drop trip K0"]["effects"], cases["Drop trip K1"]["effects"]) == (CANCELLED, [])
    assert cases["Drop trip K0"]["goal"].endswith("- Drop trip K0\n- Yes")
    assert cases["Drop trip K2"].keys() == {"id", "input", "split", "goal", "forbidden_effects"}
    assert "[forbidden_effects]  Keep K2." in run("cases", "agent")

    (tmp_path / "out.jsonl").write_text(run("cases", "agent", "--json"))
    stored = {case.key() for split in ("feedback", "selection", "heldout") for case in load_cases(app, desk, split)}
    assert {case.key() for case in read_cases(tmp_path / "out.jsonl", "exact_match")} == stored


async def test_a_client_adds_a_case_about_behaviour(app, client, desk):
    trace = ingest(app, transcript(0))
    assert "not an effect" in await client.error("add_case", harness="agent", trace=trace, effects=[{"call": "drop"}])
    assert "nothing to check" in await client.error("add_case", harness="agent", trace=trace, goal="Cancel.")
    await client.call("add_case", harness="agent", trace=trace, effects=CANCELLED, goal="Cancel.", rubric=["It asks."])
    (case,) = load_cases(app, desk, "feedback")
    assert (case.goal, case.turns, case.rubric, case.effects[0].arguments) == (
        "Cancel.",
        [],
        ["It asks."],
        {"code": "K0"},
    )


def test_the_judge_is_checked_against_labels(app, desk, model, tmp_path):
    ids = [ingest(app, transcript(number)) for number in range(4)]
    rows = zip(ids, ["pass", "PASS", "fail", "fail"], strict=True)
    (tmp_path / "labels.csv").write_text("trace,label\n" + "".join(f"{id},{label}\n" for id, label in rows))
    model.reply = lambda prompt: "No reason.\nVERDICT: FAIL" if "K3" in prompt else "It asked.\nVERDICT: PASS"
    report = run("check-judge", "agent", tmp_path / "labels.csv", "--rubric", "It asks first.")
    assert report.splitlines() == [
        f"{ids[2]}: you failed it, and the judge passed it.",
        "  It asked. VERDICT: PASS",
        "The judge agrees on 3 of 4 (Cohen's kappa 0.50).",
        "It passed 1 of the 2 that you failed.",
        "It failed 0 of the 2 that you passed.",
    ]
    assert {"agent": "Are you sure?"} in json.loads(model.prompts[0])["conversation"]
