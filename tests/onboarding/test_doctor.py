import pytest
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.gateway.shell_settings import save_shell_settings

CASE = {"id": "first", "input": "Hi", "expected": "ok", "split": "feedback"}
SOUND = "def answer(question, ctx):\n    return ctx.llm(question)\n"


def doctor(*arguments):
    result = CliRunner().invoke(cli, ["doctor", *arguments], catch_exceptions=False)
    return result.exit_code, result.output


def test_a_sound_harness_passes_and_no_hidden_case_is_run(make_harness, model):
    make_harness({"agent.py": SOUND}, [{"input": "hidden", "expected": "x", "split": "heldout"}, CASE])
    status, report = doctor()
    assert status == 0
    assert "ok     agent: case first: Scored 1 after 1 model call. It answered: ok" in report
    assert "note   agent: verdicts: A promotion can detect no gain" in report
    assert "hidden" not in model.prompts


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("import not_installed", "Set `python` under [sandbox]"),
        ("import os; os.environ['SHOP_REGION']", "[sandbox.env]"),
        ("input('Sure?')", "`turns`"),
        ("open('index/vectors.bin')", "[sandbox] `data`"),
        ("raise ValueError('\\x1b[2J')", "<U+001B>[2J"),
    ],
)
def test_a_crash_comes_with_its_remedy(make_harness, line, remedy):
    make_harness({"agent.py": f"def answer(question):\n    {line}\n"}, [CASE])
    status, report = doctor("agent")
    assert status == 1
    assert remedy in report
    assert "agent.py:2" in report


def test_a_refused_key_is_not_blamed_on_the_agent(make_harness, model):
    make_harness({"agent.py": SOUND}, [CASE])
    model.reply = lambda prompt: 401
    status, report = doctor()
    assert status == 1
    assert "reharness key set openai" in report
    assert "It says: Scripted 401" in report
    assert "case first" not in report
    assert model.requests[0].keys() == {"model", "messages"}  # a limit on tokens would cut a model's reasoning


def test_an_address_that_a_desktop_client_would_miss_is_a_fault(app, monkeypatch):
    save_shell_settings(app.home)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    status, report = doctor()
    assert (status, "would not use this shell's OPENAI_BASE_URL" in report) == (1, True)


def test_one_broken_harness_does_not_hide_the_next(make_harness):
    broken = make_harness({"agent.py": SOUND}, [CASE], name="a")
    cases = [CASE, {"input": "No", "effects": []}, {"input": "Pay", "expected": "x", "effects": [{"call": "refnd"}]}]
    make_harness({"agent.py": SOUND}, cases, name="b")
    (broken.folder / "cases.jsonl").write_text('{"input": "Hi"}')
    status, report = doctor()
    assert status == 1
    assert "a: cases.jsonl, line 1: The case has nothing to check" in report
    assert "A case expects 'refnd', which is not an effect" in report
    assert "An agent that does nothing scores 0.33" in report
    assert "b: case first: Scored 1" in report


def test_a_misspelt_baseline_is_found_before_a_promotion_meets_it(make_harness):
    manifest = make_harness({"agent.py": SOUND}, [CASE]).folder / "harness.toml"
    manifest.write_text(manifest.read_text() + '\n[promotion]\nbaselines = ["one_call", "onecall"]\n')
    status, report = doctor()
    assert (status, report.count("fault")) == (1, 1)
    assert "The baseline 'onecall' is not" in report
