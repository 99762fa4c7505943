import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reharness.core.case import Case
from reharness.core.training_settings import load_settings
from reharness.errors import ReharnessError
from reharness.harnesses.cases.quoting import HiddenQuestions
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.propose import propose_revision
from reharness.improve.parsing import parse_reply
from reharness.training.examples import read_examples
from reharness.training.export import Filter, export_history
from reharness.training.measuring import measure
from reharness.training.replies import reply_for
from reharness.training.rewards import reward_replies
from reharness_policies.edits import Edit, apply_edits
from tests.support.client import run_cli

FIX = ("agent.py", "question[:3]", "question")


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def fixed(app, harness, rationale="Send it all.", feedback=True, cases=4):
    edit = Edit(path="agent.py", old=FIX[1], new=FIX[2])
    revision = propose_revision(app, harness.name, rationale, [edit]).revision
    measure(app, harness, [harness.live_revision, revision], "selection", cases, 0)
    if feedback:
        measure(app, harness, [harness.live_revision], "feedback", 2, 0)
    return revision


async def test_a_clients_revisions_become_examples_and_pairs(app, echo, client, tmp_path):
    echo()
    await client.finish("run_evaluation", harness="agent")
    await client.finish("run_evaluation", harness="agent", split="selection")
    good, bad = [await client.propose("agent", edit) for edit in (FIX, ("agent.py", ":3", ":5"))]
    await client.propose("agent", ("agent.py", ":3", ":7"))
    for proposal in (good, bad):
        await client.finish("run_evaluation", harness="agent", revision=proposal["revision"], split="selection")
    await client.finish("request_promotion", harness="agent", revision=good["revision"], rationale="Better.")

    done = run_cli("export", "--out", tmp_path / "data")
    assert "Wrote 1 SFT examples and 1 preference pairs" in done.stdout, done.stderr
    assert "Left out 1: it shares too few measured cases" in done.stdout
    (example,), (pair,) = rows(tmp_path / "data/sft.jsonl"), rows(tmp_path / "data/preferences.jsonl")
    assert read_examples(tmp_path / "data") == [example]
    assert [turn["role"] for turn in example["prompt"] + example["completion"]] == ["system", "user", "assistant"]
    assert "the feedback question number 0" in example["prompt"][1]["content"]
    (edit,) = parse_reply(example["completion"][0]["content"], ["agent.py"]).edits
    assert edit.new == "    return ctx.llm(question)"
    assert (pair["prompt"], pair["chosen"]) == (example["prompt"], example["completion"])
    assert "question[:5]" in pair["rejected"][0]["content"]
    assert not any(split in json.dumps([example, pair]) for split in ("selection", "heldout"))

    again = run_cli("export", "--out", tmp_path / "data")
    assert again.returncode == 1
    assert "Name a new folder" in again.stderr


@pytest.mark.both_stores
def test_source_and_rationale_are_masked(app, echo, tmp_path):
    harness = echo(source="# Ask owner@example.com.\ndef answer(question, ctx):\n    return ctx.llm(question[:3])\n")
    fixed(app, harness, "As customer@example.com found.")
    export_history(app, tmp_path / "data")
    text = (tmp_path / "data/sft.jsonl").read_text()
    assert text.count("[email]") == 2
    assert "@example.com" not in text


def test_a_hidden_case_that_a_rationale_quotes_is_not_exported(app, echo, tmp_path):
    fixed(app, echo(), "It fixes The Heldout Question Number 1.")
    done = export_history(app, tmp_path / "data")
    assert ["quotes a hidden case" in reason for reason in done.left_out] == [True]
    assert not (tmp_path / "data").exists()


def test_export_knows_a_hidden_case_by_any_of_its_turns():
    case = Case(
        id="1", input="Where is my parcel from Ghent?", turns=["It was sent on the third of May."], split="heldout"
    )
    hidden = HiddenQuestions([case], every_text=True)
    assert all(hidden.cases_in(f"See: {text.upper()}".encode()) for text in (case.input, *case.turns))
    assert not hidden.cases_in(b"Where is my parcel?")


def test_a_lead_on_a_few_cases_teaches_nothing(app, echo, tmp_path):
    fixed(app, echo(), cases=2)
    assert export_history(app, tmp_path / "data").left_out == {"it shares too few measured cases with its parent": 1}


def test_a_parent_without_feedback_is_reported(app, echo, tmp_path):
    fixed(app, echo(), feedback=False)
    (reason,) = export_history(app, tmp_path / "data").left_out
    assert "reharness evaluate" in reason


@pytest.mark.both_stores
def test_scores_under_another_manifest_are_not_compared(app, echo, tmp_path):
    harness = echo()
    measure(app, harness, [harness.live_revision], "feedback", 2, 0)
    manifest = harness.folder / "harness.toml"
    manifest.write_text(manifest.read_text().replace("openai/scripted", "openai/stronger"))
    revision = propose_revision(app, "agent", "Why.", [Edit(path="agent.py", old=FIX[1], new=FIX[2])]).revision
    measure(app, sync_harness(app, "agent", "evaluate"), [revision], "feedback", 2, 0)
    assert export_history(app, tmp_path / "data").left_out == {"it shares too few measured cases with its parent": 1}


def test_a_learners_own_revisions_are_exported_only_on_request(app, echo, tmp_path):
    harness = echo()
    measure(app, harness, [harness.live_revision], "feedback", 2, 0)
    reward_replies(app, "agent", ["NO CHANGE", "Why.\n<<<<<<< SEARCH\n[:3]\n=======\n\n>>>>>>> REPLACE"])
    assert export_history(app, tmp_path / "none").sft == []
    assert len(export_history(app, tmp_path / "own", wanted=Filter(author="training")).sft) == 1


LINES = st.lists(st.sampled_from(["a = 1", "b = 2", "    c", "", "a = 1 + 1", "é"]), max_size=12)


@given(LINES, LINES, st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_a_reply_gives_back_exactly_the_revision(before, after, ending, adds_file):
    parent, child = ({"a.py": ending.join(["import x", *lines, ""]).encode()} for lines in (before, after))
    child |= {"new.txt": b"Be brief.\n"} if adds_file else {}
    if child != parent:
        reply = parse_reply(reply_for(parent, child, "Why.", ["a.py"]), ["a.py"])
        assert (reply.rationale, apply_edits(parent, reply.edits)) == ("Why.", child)


@pytest.mark.parametrize("child", [{}, {"a.py": b"\xff"}, {"a.py": b"x\n=======\n"}])
def test_a_change_that_no_reply_can_make_gives_none(child):
    assert reply_for({"a.py": b"x\n"}, child, "Why.", ["a.py"]) is None


def test_the_presets_hold_the_papers_settings():
    gym, qa = load_settings("paper-gym"), load_settings("paper-qa", model="mine", parents=None)
    assert (gym.lora["r"], gym.sft["learning_rate"], gym.grpo["num_generations"]) == (32, 1e-4, 8)
    assert (qa.model, qa.reward, qa.feedback_cases, qa.scoring_cases, qa.grpo["beta"]) == ("mine", "qa", 6, 64, 1e-3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b'model = "m"\nrewrd = "qa"', "rewrd"), (b"model = ", "line 1|end of document"), (b"\xff\xfe", "utf-8")],
)
def test_a_bad_configuration_names_its_fault(tmp_path, content, cause):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(ReharnessError, match=cause):
        load_settings(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(("content", "cause"), [("\n", "no examples"), ('{"prompt": []}', "example 1"), ("{", "JSON")])
def test_bad_examples_name_their_fault(tmp_path, content, cause):
    (tmp_path / "sft.jsonl").write_text(content)
    with pytest.raises(ReharnessError, match=cause):
        read_examples(tmp_path)
