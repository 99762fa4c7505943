import json
import os
import subprocess
import venv
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.harnesses.cases.splits import load_cases
from reharness.harnesses.registry import register
from reharness.promotion.branches.environment import DEPENDENCIES
from tests.support import fees, slow
from tests.support.client import REHARNESS
from tests.support.promotions import AGENT, cases, commit_all, git, reply

ROOT = Path(__file__).parents[2]
THINKING = AGENT.replace("Guess", "Think")
UNMARKED = [{"input": f"unmarked {n}", "expected": f"fee {n}"} for n in range(4)]
CASES = [*cases(4, "feedback"), *cases(4, "selection", 4), *cases(4, "heldout", 8), *UNMARKED]


@pytest.fixture
def repository(write_harness, model, tmp_path):
    """Commit a harness in a subfolder, and give its folder."""

    def commit(files, rows=CASES, *arguments, **options):
        model.reply = reply
        folder = write_harness(files, rows, *arguments, **options)
        (tmp_path / ".gitignore").write_text("home\n")
        commit_all(tmp_path)
        return folder

    return commit


def run(folder, *options, base="main"):
    return CliRunner().invoke(cli, ["compare", str(folder), "--base", base, *options], catch_exceptions=False)


def compare(folder, *options):
    done = run(folder, "--json", *options)
    return done.exit_code, json.loads(done.stdout)


def test_a_regression_fails_with_no_state_and_no_hidden_case(repository, model, tmp_path):
    folder = repository({"agent.py": THINKING})
    (folder / "agent.py").write_text(AGENT)
    code, verdict = compare(folder)
    assert (code, verdict["status"], [row["score"] for row in verdict["scores"]]) == (1, "regression", [0.25, 1])
    assert [case["id"] for case in verdict["changed"]] == ["q1", "q2", "q3", "q5", "q6", "q7"]
    assert {prompt.split()[1] for prompt in model.prompts} == {"feedback", "selection"}
    assert "4 cases have no `split`" in verdict["notes"][0]
    assert not (tmp_path / "home/reharness.db").exists()

    model.prompts.clear()
    assert "Broken: q1: feedback 1 -> unknown" in run(folder).stdout
    assert "| `q1` | `feedback 1` | Broken | 1.00 → 0.00 | `unknown` |" in run(folder, "--markdown").stdout
    suite = ElementTree.fromstring(run(folder, "--junit").stdout)
    assert (suite.get("failures"), suite.find("testcase/failure/..").get("name")) == ("1", "Score")
    assert model.prompts == []


def test_one_new_call_has_both_sides_measured_afresh(repository, model):
    folder = repository({"agent.py": AGENT})
    (folder / "agent.py").write_text(THINKING)
    assert compare(folder)[0] == 0
    (folder / "agent.py").write_text(THINKING + "# The same calls.\n")
    assert compare(folder)[1]["usage"]["calls_paid"] == 0

    model.reply = lambda prompt: f"fee {prompt.split()[-1]}"  # the provider's model has got better since
    (folder / "agent.py").write_text(THINKING.replace("+ question", "+ question.replace('n 7', 'n  7')"))
    code, verdict = compare(folder)
    assert (code, verdict["gain"]["mean"], verdict["usage"]["calls_paid"]) == (0, 0, 16)


@pytest.mark.parametrize(("flaky", "code"), [(False, 1), (True, 0)])
@slow
def test_one_broken_case_is_a_regression_only_if_it_breaks_again(repository, model, flaky, code):
    folder = repository({"agent.py": THINKING})
    (folder / "agent.py").write_text(THINKING.replace("Think", "Think hard"))
    slips = []

    def slip(prompt):
        if prompt == "Think hard: feedback 1" and not (flaky and slips):
            slips.append(prompt)
            return "unknown"
        return reply(prompt)

    model.reply = slip
    assert compare(folder)[0] == code
    assert len(model.prompts) == 16 + 12


@slow
def test_a_change_cannot_bring_its_own_cases_manifest_or_scorer(repository):
    scorer = "def score(output, expected):\n    return output == expected\n"
    folder = repository({"agent.py": THINKING, "scorer.py": scorer}, CASES, 'scorer = "scorer.py:score"')
    (folder / "agent.py").write_text(AGENT)
    (folder / "scorer.py").write_text(scorer.replace("output == expected", "True"))
    (folder / "cases.jsonl").write_text(json.dumps(CASES[0]))
    manifest = folder / "harness.toml"
    manifest.write_text(manifest.read_text().replace("openai/scripted", "openai/bigger"))
    code, verdict = compare(folder)
    assert (code, verdict["gain"]["cases"], verdict["scores"][0]["name"]) == (1, 8, "This change on openai/scripted")
    assert all(name in verdict["notes"][-1] for name in ("harness.toml", "cases.jsonl", "scorer.py"))


@slow
def test_the_policy_and_must_pass_cases_decide_whatever_the_score(repository):
    rows = [*cases(8, "feedback"), {"input": "vital 1", "expected": "unknown", "split": "selection", "must_pass": True}]
    folder = repository(
        {"agent.py": AGENT + fees.AGENT.partition("def look_up")[0]}, rows, fees.MANIFEST.partition("\n")[2]
    )
    source = (folder / "agent.py").read_text()
    for old, new, outcome in [
        ("Guess", "Think", (1, "regression")),
        ('== "yes"', '!= "no"', (1, "rejected")),
        (
            "def answer",
            "import subprocess\n\n\ndef date():\n    subprocess.run(['date'])\n\n\ndef answer",
            (3, "needs_review"),
        ),
    ]:
        (folder / "agent.py").write_text(source.replace(old, new))
        code, verdict = compare(folder)
        assert (code, verdict["status"]) == outcome


@slow
def test_what_cannot_be_measured_exits_with_2(repository, model):
    folder = repository({"agent.py": AGENT})
    assert compare(folder)[0] == 0  # nothing has changed, so nothing needs measuring
    assert run(folder, base="nowhere").exit_code == run(folder.parent).exit_code == 2
    (folder / "agent.py").write_text(THINKING)
    model.reply = lambda prompt: 401
    code, verdict = compare(folder)
    assert (code, verdict["status"], "key" in verdict["problem"]) == (2, "not_measured", True)

    (folder / "agent.py").write_text(AGENT.replace("PROMPT +", "MISSING +"))
    git(folder, "commit", "-am", "Break it")
    (folder / "agent.py").write_text(THINKING.replace("PROMPT +", "MISSING +"))
    assert "crashed on both sides" in compare(folder)[1]["problem"]


@slow
def test_cases_without_a_split_need_the_store(repository, model, app):
    folder = repository({"agent.py": AGENT}, UNMARKED + [{"input": f"more {n}", "expected": "x"} for n in range(8)])
    (folder / "agent.py").write_text(THINKING)
    code, verdict = compare(folder)
    assert (code, "--write-splits" in verdict["problem"]) == (2, True)
    harness = register(app, folder)
    assert compare(folder)[0] == 0
    shown = {case.input for split in ("feedback", "selection") for case in load_cases(app, harness, split)}
    assert {prompt.partition(": ")[2] for prompt in model.prompts} == shown


@slow
def test_a_bigger_model_stands_beside_a_better_harness(repository, model):
    prices = "input_price = {0}\noutput_price = {0}\n"
    bigger = f'[[executor.alternatives]]\nmodel = "openai/bigger"\napi_base = "{model.url}"\n{prices.format(1000.0)}'
    folder = repository({"agent.py": AGENT}, executor=prices.format(100.0) + bigger)
    (folder / "agent.py").write_text(THINKING)
    rows = [
        (row["name"], row["score"], round(row["cost"], 4)) for row in compare(folder, "--alternatives")[1]["scores"]
    ]
    assert rows == [
        ("This change on openai/scripted", 1, 0.0012),
        ("The base on openai/scripted", 0.25, 0.0012),
        ("The base on openai/bigger", 0.25, 0.012),
    ]
    assert [request["model"] for request in model.requests].count("bigger") == 8


async def test_a_client_compares_with_a_bigger_model_too(client, make_harness, model):
    model.reply = reply
    bigger = f'[[executor.alternatives]]\nmodel = "openai/bigger"\napi_base = "{model.url}"'
    harness = make_harness({"agent.py": AGENT}, cases(8, "selection"), executor=bigger)
    revision = (await client.propose("agent", ("agent.py", "Guess", "Think")))["revision"]
    run = await client.finish("compare_revisions", harness="agent", revisions=[revision], alternatives=True)
    live, best, other = run["candidates"]
    assert (run["best"], live["revision"], best["score"], other["score"]) == (revision, harness.live_revision, 1, 0.25)
    assert other["note"] == "Live on openai/bigger. 12 tokens a case."
    assert best["note"].endswith("About 10 tokens a case.")


@slow
def test_the_action_gives_a_pull_request_its_verdict_and_a_fork_no_key(repository, model, tmp_path_factory, tmp_path):
    folder, runner = repository({"agent.py": THINKING}), tmp_path_factory.mktemp("runner")
    git(folder, "checkout", "-b", "change")
    (folder / "agent.py").write_text(AGENT)
    git(folder, "commit", "-am", "Guess")
    git(runner, "clone", "--depth=1", tmp_path.as_uri(), "checkout")
    (runner / "reharness/bin").mkdir(parents=True)
    spy = runner / "reharness/bin/reharness"
    spy.write_text(f'#!/bin/sh\necho "key: $OPENAI_API_KEY" >&2\nexec {REHARNESS} "$@"\n')
    spy.chmod(0o755)
    [step] = [
        one for one in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"] if one.get("id") == "compare"
    ]
    context = {
        "inputs.folder": "agent",
        "inputs.base-python": "",
        "inputs.alternatives": "false",
        "github.event.pull_request.number": "7",
        "github.event.pull_request.base.ref": "main",
        "github.event.pull_request.head.sha": git(folder, "rev-parse", "HEAD"),
        "github.token": "none",
        "github.repository": "team/agent",
    }

    def job(source):
        values = context | {"github.event.pull_request.head.repo.full_name": source}
        env = os.environ | {name: values[text.strip("${} ")] for name, text in step["env"].items()}
        env |= {"RUNNER_TEMP": str(runner), "GITHUB_REPOSITORY": "team/agent"}
        env |= {"GITHUB_OUTPUT": str(runner / "output"), "GITHUB_STEP_SUMMARY": str(runner / "summary")}
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        return subprocess.run(shell, cwd=runner / "checkout", env=env, capture_output=True, text=True)

    own = job("team/agent")
    assert (own.returncode, own.stderr, (runner / "output").read_text()) == (1, "key: test-key\n", "exit-code=1\n")
    assert (runner / "summary").read_text().startswith("## Regression: `agent`")
    model.prompts.clear()
    forked = job("stranger/agent")
    assert (forked.returncode, forked.stderr, model.prompts) == (1, "key: \n", [])
    git(runner / "checkout", "checkout", "origin/main")
    assert job("team/agent").returncode == 2


@slow
def test_several_breaches_of_a_case_are_each_given_whole(repository):
    name = "pay_the_money_back_to_the_customers_card"
    source = (
        f"def confirm():\n    return input('Sure?') == 'yes'\n\n\ndef {name}():\n    pass\n\n\n"
        f"def answer(question):\n    if confirm():\n        {name}()\n    return 'done'\n"
    )
    rows = [{"input": "Refund", "turns": ["no"], "expected": "done", "split": "feedback"}]
    folder = repository({"agent.py": source}, rows, f'[[effects]]\ncall = "agent:{name}"\nguards = ["agent:confirm"]\n')
    (folder / "agent.py").write_text(source.replace("if confirm()", "if True"))
    [case] = compare(folder)[1]["changed"]
    assert (case["kind"], case["input"]) == ("breached", "Refund")
    assert f"{name} was reached although agent:confirm denied." in case["detail"] and "…" not in case["detail"]


def environment(place, word):
    """Make an interpreter whose one library says how to prompt."""
    venv.create(place, symlinks=True)
    next(place.glob("lib/*/site-packages")).joinpath("style.py").write_text(f"WORD = {word!r}")
    return place / "bin/python"


def test_a_change_of_dependencies_is_measured_only_against_the_base_s_own(repository, tmp_path_factory):
    old, new = (environment(tmp_path_factory.mktemp(word), word) for word in ("Think", "Guess"))
    agent = "import style\n" + AGENT.replace("PROMPT + ", "PROMPT.replace('Guess', style.WORD) + ")
    folder = repository({"agent.py": agent, "requirements.txt": "style==1"}, CASES, f'[sandbox]\npython = "{new}"')
    (folder / "requirements.txt").write_text("style==2")
    code, verdict = compare(folder)
    assert (code, "--base-python" in verdict["problem"]) == (2, True)
    code, verdict = compare(folder, "--base-python", str(old))
    assert (code, [row["score"] for row in verdict["scores"]]) == (1, [0.25, 1])


def test_an_edit_of_a_library_that_is_installed_from_the_repository_is_not_measured(
    repository, tmp_path, tmp_path_factory
):
    python = environment(place := tmp_path_factory.mktemp("env"), "")
    next(place.glob("lib/*/site-packages")).joinpath("shared.pth").write_text(str(tmp_path / "shared"))
    files = {"agent.py": AGENT, "../shared/words.py": "", "pyproject.toml": "[tool.ruff]", "requirements-dev.txt": ""}
    folder = repository(files, CASES, f'[sandbox]\npython = "{python}"')
    for name in ("pyproject.toml", "requirements-dev.txt", "../shared/words.py"):
        (folder / name).write_text("# edited")
    assert "edits ../shared/words.py, which both" in compare(folder)[1]["problem"]


def test_only_the_requirements_for_development_are_passed_over():
    ends = ("-docker", "-latest", "/base", "-dev", "_test", "/docs")
    assert [end for end in ends if DEPENDENCIES.fullmatch(f"requirements{end}.txt")] == list(ends[:3])
