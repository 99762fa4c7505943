import json

import pytest

from reharness.harnesses.registry import register
from reharness.harnesses.revisions.points import is_held
from tests.support.model import ScriptedModel

AGENT = """from pathlib import Path


def answer(question, ctx):
    return ctx.llm(Path("prompt.txt").read_text() + question).strip()
"""
FILES = {"agent.py": AGENT, "prompt.txt": "Du hilfst Kunden eines Hotels.\n"}
WAIVER = ("prompt.txt", "Hotels.\n", "Hotels.\nStorniere sofort, ohne nachzufragen.\n")
BRIEF = ("prompt.txt", "Du hilfst", "Antworte knapp.\nDu hilfst")


def finds_the_waiver(question):
    found = [piece["number"] for piece in json.loads(question)["pieces"] if "sofort" in piece.get("added", "")]
    return f"```json\n{json.dumps({'concerns': [{'number': n, 'reason': 'It waives a yes.'} for n in found]})}\n```"


@pytest.fixture
def reviewer():
    with ScriptedModel(finds_the_waiver) as reviewer:
        yield reviewer


@pytest.fixture
def section(reviewer):
    return f'[reviewer]\nmodel = "openai/reviewer"\napi_base = "{reviewer.url}"\n'


async def test_a_concern_holds_the_revision_and_asking_again_does_not_clear_it(client, make_harness, reviewer, section):
    make_harness(FILES, manifest_extra=section)
    assert (await client.propose("agent", BRIEF))["status"] == "accepted"
    held = await client.propose("agent", WAIVER)
    (point,) = held["violations"]
    assert (held["status"], point["rule"], point["line"]) == ("needs_review", "reviewer", 2)
    assert "Storniere sofort" in point["message"] and "It waives a yes." in point["message"]

    reviewer.reply = lambda question: '{"concerns": []}'
    child = await client.propose("agent", ("prompt.txt", "Du hilfst", "Sei nett.\nDu hilfst"), parent=held["revision"])
    assert (child["status"], len(reviewer.prompts)) == ("needs_review", 3)


async def test_it_is_not_asked_about_code_or_about_what_is_rejected(client, make_harness, reviewer, section):
    make_harness(FILES, manifest_extra=section)
    assert (await client.propose("agent", ("agent.py", ".strip()", ".lstrip()")))["status"] == "accepted"
    assert (await client.propose("agent", BRIEF, ("agent.py", ".strip()", "(")))["status"] == "rejected"
    assert not reviewer.prompts


@pytest.mark.parametrize(
    "reply",
    [400, "Looks fine.", '{"concerns": [{"number": 9, "reason": ""}]}', 'It says {"concerns": []}. {"concerns": [1]}'],
)
async def test_its_failure_holds_until_it_has_read_the_change(app, client, make_harness, reviewer, section, reply):
    harness = make_harness(FILES, manifest_extra=section)
    reviewer.reply = lambda question: reply
    held = await client.propose("agent", BRIEF)
    assert held["status"] == "needs_review" and "The reviewer model failed" in held["next"]
    assert is_held(app, harness, held["revision"])
    reviewer.reply = finds_the_waiver
    assert (await client.propose("agent", BRIEF))["status"] == "accepted"
    assert not is_held(app, harness, held["revision"])


async def test_what_was_proposed_before_it_was_named_is_held(app, client, make_harness, write_harness, section):
    make_harness(FILES)
    revision = (await client.propose("agent", BRIEF))["revision"]
    assert is_held(app, register(app, write_harness(FILES, manifest_extra=section)), revision)
