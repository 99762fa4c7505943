"""A revision that is held for review, from its proposal to a person's acceptance."""

import re
import sys

import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.errors import ReharnessError
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.points import accept_points, is_held, points_of
from reharness.improve.parsing import render_reply
from reharness.promotion.decisions import approve, find_request
from reharness.training.history import History
from reharness.training.rewards import reward_replies
from reharness.web.review.app import review_app
from reharness_policies.access import Caller
from reharness_policies.edits import Edit
from reharness_store.audit import recent_entries
from tests.support.promotions import AGENT, THINK, cases, judged, reply

HELPERS = {
    "agent.py": f"import clock\nimport disk\n{AGENT}",
    "clock.py": "def now():\n    return None\n",
    "disk.py": "def free():\n    return None\n",
}
DATE = "import subprocess\ndef now():\n    return subprocess.run(['date'])\n"
HELD = {"clock.py": DATE, "disk.py": "import os\ndef free():\n    return os.system('df')\n"}


@pytest.fixture
def harness(make_harness, model):
    model.reply = reply
    return make_harness(HELPERS, cases(16) + cases(2, "selection", 16))


@pytest.fixture
def terminal(monkeypatch):
    """Run a command in this process, as if a person typed `answers`."""
    monkeypatch.setattr("typer.testing._NamedTextIOWrapper.isatty", lambda stream: stream is sys.stdin)
    return lambda *arguments, answers="": CliRunner().invoke(cli, arguments, answers)


def accepted(app):
    with app.store.read() as session:
        return [entry for entry in recent_entries(session, 100) if entry.action == "point_accepted"]


async def test_a_held_revision_is_measured_and_its_points_carry_to_its_children(app, client, harness):
    held = await client.propose("agent", ("clock.py", HELPERS["clock.py"], DATE))
    child = await client.propose("agent", THINK, parent=held["revision"])
    assert (held["status"], child["status"]) == ("needs_review", "needs_review")
    assert child["violations"] == held["violations"] and "a person must accept" in child["next"]
    accept_points(app, harness, held["revision"], [point.id for point in points_of(app, harness, held["revision"])])
    assert not is_held(app, harness, held["revision"]) and is_held(app, harness, child["revision"])

    run = await client.finish("request_promotion", harness="agent", revision=child["revision"], rationale="Thinks.")
    assert run["verdict"] == "awaiting_approval"
    with pytest.raises(ReharnessError, match=r"Not accepted yet: clock\.py"):
        approve(app, "agent", "An override.")
    undone = await client.propose("agent", ("clock.py", DATE, HELPERS["clock.py"]), parent=child["revision"])
    assert undone["status"] == "accepted" and not is_held(app, harness, undone["revision"])


async def test_a_rejection_wins_over_a_point_and_comes_first(client, harness):
    proposal = await client.propose("agent", ("clock.py", HELPERS["clock.py"], DATE), ("disk.py", "None", "("))
    assert (proposal["status"], proposal["violations"][0]["status"]) == ("rejected", "rejected")
    assert not proposal.get("revision")


def test_the_terminal_asks_about_each_point_and_no_option_answers(app, harness, terminal):
    request = judged(app, harness, HELD, verdict="inconclusive")
    count = len(points_of(app, harness, request.revision))
    command = ("approve", request.id, "--override", "Needed.")
    assert "no option accepts" in str(terminal(*command, "--yes", answers="y\n" * 9).exception)
    assert terminal(*command, answers="y\n" * (count - 1) + "n\n").exit_code == 1
    assert count > 1 and not accepted(app) and find_request(app, request.id).decision is None

    assert f"Point {count} of {count}" in terminal(*command, answers="y\n" * (count + 1)).output
    assert [(e.actor, e.details["revision"]) for e in accepted(app)] == [(app.caller.name, request.revision)] * count
    assert sync_harness(app, "agent", "read").live_revision == request.revision


def test_points_can_be_accepted_ahead_of_an_approval_but_never_from_a_pipe(app, harness, terminal, monkeypatch):
    request = judged(app, harness, HELD)
    with monkeypatch.context() as piped:
        piped.setattr("typer.testing._NamedTextIOWrapper.isatty", lambda stream: False)
        assert terminal("accept", "agent", request.revision, answers="y\n" * 9).exit_code == 1
    assert is_held(app, harness, request.revision)
    assert "subprocess.run" in terminal("accept", "agent", request.revision[:8], answers="y\n" * 9).output
    assert not is_held(app, harness, request.revision)
    assert f"Accepted by {app.caller.name}" in terminal("approve", request.id, "--yes").output
    assert find_request(app, request.id).decision == "approved"


def test_the_page_needs_every_point_ticked(app, harness):
    request = judged(app, harness, HELD)
    page = review_app(app, {"ben's": Caller("ben", operator=True)}.get)
    with TestClient(page, base_url="http://127.0.0.1:8000") as web:
        home = web.post("/", data={"credential": "ben's"}).url
        url = f"{home}requests/{request.id}"
        text = web.get(url).text
        form = {"action": "approve", "csrf": re.findall(r'name="csrf" value="([^"]+)"', text)[0]}
        boxes = re.findall(r'name="(point-\w+)"', text)
        assert web.post(url, data=form | dict.fromkeys(boxes[1:], "on")).status_code == 409
        assert not accepted(app)
        assert "Approved by ben" in web.post(url, data=form | dict.fromkeys(boxes, "on")).text
    assert [entry.actor for entry in accepted(app)] == ["ben"] * len(boxes)


def test_a_client_cannot_accept_a_point(app, harness):
    revision = judged(app, harness, HELD).revision
    ids = [point.id for point in points_of(app, harness, revision)]
    with pytest.raises(ReharnessError, match="Only a person"):
        accept_points(app.acting_as(Caller("client")), harness, revision, ids)


def test_training_counts_a_held_revision_as_rejected(app, harness):
    edit = Edit(path="clock.py", old="    return None", new="    import os\n    return os.system('date')")
    assert reward_replies(app, "agent", [render_reply("Tell the time.", [edit])]) == [0]
    history = History(app, harness)
    assert [history.is_sound(revision) for revision in history.revisions] == [True, False]
