import re

import pytest

from reharness.cli.tour import install_agent, run_demo
from tests.support import fees, slow
from tests.support.client import SERVE, connect_stdio, run_cli


@pytest.mark.parametrize(
    ("era", "database"), [({}, "sqlite"), ({"mode": "legacy"}, "sqlite"), ({}, "postgres")], indirect=["database"]
)
@slow
async def test_from_a_failure_to_a_promotion_and_back(make_harness, model, era):
    model.reply = fees.reply
    harness = make_harness(*fees.harness())
    async with connect_stdio(**era) as tools:
        seed = await tools.finish("run_evaluation", harness="agent")
        assert (seed["score"], seed["cases"], seed["errors"], seed["breaches"]) == (0.5, 8, 0, 0)
        causes = (await tools.call("diagnose", run=seed["run"]))["causes"]
        assert [(group["cause"], group["count"]) for group in causes] == [("evidence_lost", 4)]

        skipped = await tools.propose("agent", ("agent.py", 'return "cancelled"', "pass"))
        assert (skipped["status"], skipped["violations"][0]["path"]) == ("rejected", "agent.py")
        revision = (await tools.propose("agent", fees.PASSAGES_EDIT))["revision"]
        better = await tools.finish("run_evaluation", harness="agent", revision=revision)
        assert (better["score"], better["usage"]["calls_paid"], better["usage"]["calls_replayed"]) == (1, 6, 6)

        assert better["against_live"] == {"run": seed["run"], "fixed": 4, "broken": 0}
        assert [run["score"] for run in (await tools.call("get_harness", harness="agent"))["runs"]] == [1, 0.5]

        hidden = await tools.finish("run_evaluation", harness="agent", revision=revision, split="selection")
        request = await tools.finish("request_promotion", harness="agent", revision=revision, rationale="Passages.")
        assert request["verdict"] == "awaiting_approval"
        assert not any(isinstance(value, int | float | dict) for value in request.values())
        for run in (hidden, request):
            await tools.attempt("diagnose", run=run["run"])
            await tools.attempt("list_traces", harness="agent", run=run["run"])
        await tools.call("list_traces", harness="agent", query="ticket")
        assert not re.search("(heldout|selection) ticket", "".join(tools.seen))
        assert (await tools.call("get_harness", harness="agent"))["live_revision"] == harness.live_revision

        assert run_cli("approve", "agent", "--yes").returncode == 0
        assert "Given {passage}" in (harness.folder / "agent.py").read_text()
        assert (await tools.call("get_run", run=request["run"]))["verdict"] == "approved"
        assert (await tools.call("get_harness", harness="agent"))["live_revision"] == revision

    assert run_cli("rollback", "agent").returncode == 0
    assert (harness.folder / "agent.py").read_text() == fees.AGENT


async def test_the_demo_ends_with_a_request_that_awaits_a_person(app, model, capsys, monkeypatch):
    monkeypatch.setattr("reharness.cli.tour.SERVE", SERVE)
    model.reply = lambda prompt: "A service." if prompt.startswith("Summarise") else prompt.partition("\n")[0]
    executor = {"model": "openai/scripted", "api_base": model.url}
    harness = install_agent(app, executor)
    await run_demo(app, harness)
    told = " ".join(capsys.readouterr().out.split())
    for words in (
        "16 x evidence_lost",
        "It is rejected",
        "scores 1.00, up from 0.16",
        "awaiting_approval",
        "approve demo",
    ):
        assert words in told

    (harness.folder / "agent.py").write_text("# mine\n")
    assert install_agent(app, executor).name == "demo-2"
    assert (harness.folder / "agent.py").read_text() == "# mine\n"
