import pytest

from reharness.errors import ReharnessError
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.registry import sync_harness
from tests.support.conversations import section, traces_of

WORLD = """\
import json, os, pathlib

orders = json.loads(pathlib.Path(__file__).with_name("orders.json").read_text())

class Shipped(ValueError):
    pass

def setup(state):
    orders.update(state)

def state():
    return {"orders": orders}

async def status(order):
    return orders[order]

def cancel(order):
    if order == "crash":
        os._exit(1)
    if orders[order] != "open":
        raise Shipped(f"{order} is {orders[order]}")
    orders[order] = "cancelled"
    return "ok"
"""
AGENT = """\
import shop

def answer(text):
    said = []
    for word in text.split()[1:]:
        try:
            said.append(shop.status(word[1:]) if word[0] == "?" else shop.cancel(word))
        except ValueError as error:
            said.append(f"refused: {error}")
    return ", ".join(said)
"""
FILES = {
    "agent.py": AGENT,
    "shop.py": "def status(order):\n    raise OSError\n\ndef cancel(order):\n    raise OSError\n",
    "backend/world.py": WORLD,
    "backend/orders.json": '{"A": "open", "B": "open", "C": "shipped"}',
}
SETTINGS = """
[world]
module = "backend/world.py"
files = ["backend"]
[sandbox]
tools = ["shop:status"]
[[effects]]
call = "shop:cancel"
"""


def cancel(*orders):
    return [{"call": "cancel", "arguments": {"order": order}} for order in orders]


def cases(*rows):
    return [{"input": f"{n:02} {words}", "split": "feedback", **fields} for n, (words, fields) in enumerate(rows)]


async def evaluate(app):
    return await run_to_end(app, run_evaluation(app, "agent"))


async def test_tools_run_against_a_fresh_world_and_are_scored_on_state_and_actions(app, make_harness):
    rows = [
        (1, "?A A ?A", {"expected": "open, ok, cancelled"}),
        (1, "B A", {"reference_calls": cancel("A", "B")}),
        (0, "A B", {"reference_calls": cancel("A")}),
        (0, "", {"reference_calls": cancel("A")}),
        (1, "C", {"reference_calls": [], "effects": [], "expected": "refused: C is shipped"}),
        (0, "C", {"forbidden_effects": cancel("C")}),
        (1, "A A", {"effects": cancel("A"), "forbidden_effects": cancel("B")}),
        (1, "A B", {"final_state": {"orders": {"A": "cancelled"}}}),
        (0, "B", {"final_state": {"orders": {"A": "cancelled"}}}),
        (1, "C", {"initial_state": {"C": "open"}, "reference_calls": cancel("C"), "expected": "ok"}),
    ]
    make_harness(FILES, cases(*(row[1:] for row in rows)), SETTINGS)
    run = await evaluate(app)
    traces = traces_of(app, run)
    assert (run.errors, [trace.score for trace in traces]) == (0, [row[0] for row in rows])
    assert '/orders/B is "cancelled", and should be unchanged' in traces[2].wrong_effects
    assert [(step.kind, step.error) for step in traces[4].steps] == [("effect", "C is shipped")]


async def test_the_user_leaves_after_a_hand_over(app, make_harness, model):
    settings = section("user", model, 'leaves_after = ["cancel"]') + SETTINGS
    make_harness(FILES, cases(("C", {"goal": "Cancel.", "reference_calls": cancel("A")})), settings)
    model.reply = lambda prompt: "then A"
    assert ((await evaluate(app)).score, len(model.requests)) == (1, 1)


async def test_no_revision_reads_or_edits_the_world(app, client, make_harness, tmp_path):
    agent = f"""\
import os
def answer(text):
    try:
        return open({str(tmp_path / "agent/backend/orders.json")!r}).read()
    except OSError:
        return os.path.exists("backend")
"""
    make_harness({**FILES, "agent.py": agent}, cases(("", {"expected": False})), SETTINGS)
    assert (await evaluate(app)).score == 1
    assert "shipped" not in str(await client.call("get_harness", harness="agent"))
    assert (await client.propose("agent", ("backend/new.py", "", "x = 1\n")))["status"] == "rejected"


def test_an_edit_of_the_world_makes_evidence_stale(app, make_harness):
    before = make_harness(FILES, manifest_extra=SETTINGS)
    (before.folder / "backend/orders.json").write_text("{}")
    after = sync_harness(app, "agent", "read")
    assert (after.live_revision == before.live_revision, after.manifest_hash == before.manifest_hash) == (True, False)


@pytest.mark.parametrize(
    ("world", "row", "message"),
    [
        ("import missing", ("A", {"effects": []}), "No module named"),
        (WORLD, ("crash", {"effects": []}), "so there is no score"),
        (WORLD, ("", {"reference_calls": cancel("C")}), "It refused cancel"),
        (WORLD.replace("def state", "def other"), ("", {"reference_calls": []}), "needs a function state()"),
        (
            "import time\n" + WORLD.replace('= "cancelled"', "= int(time.time())"),
            ("", {"reference_calls": cancel("A")}),
            "another state each time",
        ),
    ],
    ids=["import", "crash", "wrong reference", "no state", "time stamp"],
)
async def test_a_broken_world_is_not_a_bad_revision(app, make_harness, world, row, message):
    make_harness({**FILES, "backend/world.py": world}, cases(row), SETTINGS)
    run = await evaluate(app)
    assert run.score is None
    assert message in run.message


def test_a_case_about_state_needs_a_world(make_harness):
    with pytest.raises(ReharnessError, match=r"needs a \[world\]"):
        make_harness(FILES, cases(("", {"reference_calls": []})))
