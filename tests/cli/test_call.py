import json

from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.errors import ReharnessError
from reharness.promotion.decisions import approve
from reharness.tools.catalog import TOOLS
from tests.support.promotions import AGENT, cases, reply


def run(*arguments):
    return CliRunner().invoke(cli, list(arguments))


def test_a_shell_goes_the_whole_way_of_a_client(app, model, make_harness, tmp_path):
    model.reply = reply
    harness = make_harness({"agent.py": AGENT}, cases(12))
    assert [line.split()[0] for line in run("call").stdout.splitlines()] == list(TOOLS)
    assert "rationale (string, required)" in run("call", "propose_revision", "--describe").stdout

    edits = tmp_path / "edits.json"
    edits.write_text(json.dumps([{"path": "agent.py", "old": "Guess", "new": "Think"}]))
    proposal = run("call", "propose_revision", "harness=agent", "rationale=42", "--file", f"edits={edits}")
    revision = json.loads(proposal.stdout)["revision"]
    asked = run("call", "request_promotion", "harness=agent", f"revision={revision}", "rationale=It thinks = good.")
    assert (asked.exit_code, json.loads(asked.stdout)["verdict"]) == (0, "awaiting_approval")
    approve(app, "agent")
    assert "Think" in (harness.folder / "agent.py").read_text()

    edits = '[{"path": "harness.toml", "old": "Reply", "new": "Pass"}]'
    assert run("call", "propose_revision", "harness=agent", "rationale=Cheat.", f"edits={edits}").exit_code == 1
    assert run("call", "get_harness", "agent").exit_code == 2
    assert isinstance(run("call", "approve").exception, ReharnessError)


def test_evaluate_prints_json_and_fails_under_a_threshold(model, make_harness):
    model.reply = reply
    harness = make_harness({"agent.py": AGENT}, cases(4, "feedback"))
    enough = run("evaluate", "agent", "--json", "--fail-under", "0.25")
    assert (enough.exit_code, json.loads(enough.stdout)["score"]) == (0, 0.25)
    assert "0.25 is under 0.3" in str(run("evaluate", "agent", "--fail-under", "0.3").exception)
    (harness.folder / "agent.py").write_text(AGENT.replace("PROMPT +", "MISSING +"))
    assert "Every case crashed" in str(run("evaluate", "agent").exception)
