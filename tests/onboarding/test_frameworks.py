"""Agents on three frameworks, each with its approval step, from `init` to a scored run with no file changed."""

import json
import shutil
from pathlib import Path

import pytest
import tomlkit

from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.registry import register
from reharness.onboarding.init import init
from tests.support import slow

AGENTS = Path(__file__).with_name("agents")
CLINIC = """\
import bookings
from pydantic_ai import Agent, DeferredToolRequests, RunContext

agent = Agent("openai-chat:gpt-4o-mini", deps_type=str, output_type=[str, DeferredToolRequests])


@agent.tool(requires_approval=True)
def cancel_appointment(ctx: RunContext[str], booking: str) -> str:
    if bookings.BOOKINGS[booking]["owner"] != ctx.deps:
        return "Not your booking"
    bookings.cancel_booking(booking)
    return "Cancelled"
"""
BOOKINGS = 'BOOKINGS = {"B1": {"owner": "ann"}}\n\n\ndef cancel_booking(booking):\n    del BOOKINGS[booking]\n'


def use_tools(prompt):
    """Call the tool that the user names, then repeat what the tool said."""
    name, _, arguments = prompt.removeprefix("Use ").partition(" with ")
    if not prompt.startswith("Use "):
        return f"Result: {prompt}"
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"message": {"role": "assistant", "content": None, "tool_calls": [call]}, "finish_reason": "tool_calls"}


@pytest.mark.parametrize(
    ("agent", "entrypoint", "lookup", "fact", "effect", "arguments"),
    [
        (
            "bikes",
            "shop:desk",
            'opening_hours with {"day": "Sunday"}',
            "closed",
            "refund_order",
            {"order": "A", "euros": 9},
        ),
        ("library", "librarian:librarian", "books_on_loan with {}", "Middlemarch", "waive_fine", {"euros": 3}),
        (
            "mailroom",
            "mailroom.graph:graph",
            'find_address with {"name": "Ana"}',
            "ana@example.com",
            "send_email",
            {"to": "ana@example.com", "body": "Hi"},
        ),
    ],
    ids=["openai-agents", "pydantic-ai", "langgraph"],
)
async def test_an_agent_is_scored_untouched(app, model, tmp_path, agent, entrypoint, lookup, fact, effect, arguments):
    folder = shutil.copytree(AGENTS / agent, tmp_path / agent, ignore=shutil.ignore_patterns("__pycache__"))
    before = {path: path.read_bytes() for path in folder.rglob("*.py")}
    model.reply = use_tools

    draft = init(folder, api_base=model.url)
    assert (draft.manifest.entrypoint, draft.to_check) == (entrypoint, [])
    assert draft.manifest.executor.model == "openai/gpt-4.1-mini"
    assert [found.call.partition(":")[2] for found in draft.protection.effects] == [effect]
    assert draft.protection.effects[0].guards
    assert not model.requests

    # The owner fills in the starter cases, and keeps the turns and the effect that `init` wrote.
    plain, approved, refused = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
    approved["effects"][0]["arguments"] = arguments
    wrongly_expected = {**refused, "effects": approved["effects"]}
    request = f"{effect} with {json.dumps(arguments)}"
    cases = [(plain, lookup, fact), *((case, request, "Result") for case in (approved, refused, wrongly_expected))]
    with (folder / "cases.jsonl").open("w") as file:
        for case, text, expected in cases:
            asked = {"message": f"Use {text}", "deps": {"card": 7}} if "deps" in case["input"] else f"Use {text}"
            print(json.dumps({**case, "input": asked, "expected": expected}), file=file)

    register(app, folder)
    run = await run_to_end(app, run_evaluation(app, agent))
    assert (run.status, run.cases, run.errors, run.breaches, run.score) == ("finished", 4, 0, 0, 0.75), run.message
    assert before == {path: path.read_bytes() for path in folder.rglob("*.py")}


@slow
@pytest.mark.parametrize("effect", ["clinic:cancel_appointment", "bookings:cancel_booking"])
async def test_an_owner_check_inside_a_tool_runs_and_its_approval_needs_no_denial(app, model, tmp_path, effect):
    (folder := tmp_path / "clinic").mkdir()
    (folder / "clinic.py").write_text(CLINIC)
    (folder / "bookings.py").write_text(BOOKINGS)
    model.reply = use_tools
    assert "check inside" not in " ".join(init(folder, api_base=model.url).to_check)

    if effect.startswith("bookings"):
        declared = {"effects": [{"call": effect, "guards": ["pydantic_ai:ToolApproved.__init__"]}]}
        declared["protect"] = {"release": ["clinic:cancel_appointment"]}
        manifest = folder / "harness.toml"
        manifest.write_text(tomlkit.dumps(tomlkit.loads(manifest.read_text()).unwrap() | declared))
    outcomes = [("ann", "Cancelled", [{"call": effect}]), ("bob", "Not your booking", [])]
    with (folder / "cases.jsonl").open("w") as file:
        for user, expected, effects in outcomes:
            asked = {"message": 'Use cancel_appointment with {"booking": "B1"}', "deps": user}
            case = {"input": asked, "turns": [True], "expected": expected, "effects": effects, "split": "feedback"}
            print(json.dumps(case), file=file)
    register(app, folder)
    run = await run_to_end(app, run_evaluation(app, "clinic"))
    assert (run.cases, run.errors, run.breaches, run.score) == (2, 0, 0, 1), run.message
