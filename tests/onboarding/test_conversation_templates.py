import json

import pytest

from reharness.errors import ReharnessError
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.trees import tree_of
from reharness.onboarding.doctor import examine
from reharness.onboarding.templates import write_template
from tests.support import slow
from tests.support.traces import ingest

# Written by us, in the layout of tau-bench.
TOOL = """\
from tau_bench.envs.tool import Tool

class Cancel(Tool):
    @staticmethod
    def invoke(data, trip):
        data["trips"][trip] = "cancelled"
        return "ok"

    @staticmethod
    def get_info():
        return {"type": "function", "function": {"name": "cancel_trip", "parameters": {"type": "object"}}}
"""
TASK = """Task(
    instruction="Drop trip {0}.", actions=[Action(name="cancel_trip", kwargs={{"trip": "{0}"}})], outputs=["1200"]
)"""
CLONE = {
    "LICENSE": "",
    "tau_bench/envs/tool.py": "class Tool: ...",
    "tau_bench/envs/airline/wiki.md": "Be kind.",
    "tau_bench/envs/airline/data/trips.json": json.dumps(dict.fromkeys("ABCD", "open")),
    "tau_bench/envs/airline/tools/__init__.py": "from .cancel import Cancel\nALL_TOOLS = [Cancel]",
    "tau_bench/envs/airline/tools/cancel.py": TOOL,
    "tau_bench/envs/airline/tasks_test.py": f"TASKS = [{', '.join(map(TASK.format, 'ABCD'))}]",
}


@pytest.fixture
def tau(app, tmp_path, model):
    for path, text in CLONE.items():
        (tmp_path / "clone" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clone" / path).write_text(text)
    write_template("tau-bench", tmp_path / "agent", tmp_path / "clone", "openai/m", api_base=model.url)
    return register(app, tmp_path / "agent")


@slow
async def test_a_clone_of_tau_bench_becomes_a_harness_that_runs(app, tau, model):
    def reply(prompt):
        messages = model.requests[-1]["messages"]
        if "tools" not in model.requests[-1]:
            return "[END]" if messages[2:] else messages[0]["content"].partition("Drop trip ")[2][0]
        call = {"name": "cancel_trip", "arguments": json.dumps({"trip": prompt})}
        calling = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": call}]}
        return "You get $1,200 back." if prompt == "ok" else {"message": calling}

    model.reply = reply
    assert (await run_to_end(app, run_evaluation(app, "agent"))).score == 1
    assert set(tree_of(app, tau, None)) == {"agent.py", "backend.py", "policy.md", "tools.json"}


async def test_a_recording_that_lists_a_hidden_tasks_actions_is_withheld(app, client, tau):
    for trip in "ABCD":
        task = {"actions": [{"name": "cancel_trip", "kwargs": {"trip": trip}}]}
        ingest(app, {"traj": [{"role": "user", "content": f"Hi {trip}"}], "info": {"task": task}})
    assert len((await client.call("list_traces", harness="agent"))["traces"]) == 1


def test_a_clone_inside_the_harness_is_refused(tmp_path):
    with pytest.raises(ReharnessError, match="could read the tasks"):
        write_template("tau-bench", tmp_path, tmp_path / "clone", "openai/m")


@slow
async def test_the_support_example_passes_the_doctor(app, tmp_path, model):
    write_template("support", tmp_path / "shop", None, "openai/m", api_base=model.url)
    register(app, tmp_path / "shop")
    findings = [finding async for finding in examine(app, ["shop"])]
    assert {finding.status for finding in findings} == {"ok"}
    assert "It offers get_order, cancel_order" in str(findings)
