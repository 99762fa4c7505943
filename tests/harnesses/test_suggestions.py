"""A harness that was registered when a name alone was enough to be protected."""

import json

import pytest
from sqlalchemy import text

from reharness.app import App
from reharness.harnesses.registry import register, sync_harness, unregister
from reharness.harnesses.revisions.trees import protection_of
from tests.support.old_stores import at_format

pytestmark = pytest.mark.both_stores

AGENT = """def confirm_spelling(word):
    return word in ("cat", "dog")


def answer(question):
    return str(confirm_spelling(question))
"""


@pytest.fixture
def folder(app, write_harness):
    """The folder of a harness in a store that has just been upgraded."""
    folder = write_harness({"agent.py": AGENT})
    manifest = json.dumps(register(app, folder).manifest.model_dump(mode="json", exclude_defaults=True))
    with at_format(app, "0007") as session:
        columns = "name, folder, manifest, manifest_hash, cases_hash, live_revision, fingerprint"
        insert = text(f"INSERT INTO harnesses ({columns}) VALUES ('agent', :folder, :manifest, '', '', '', '')")
        session.exec(insert, params={"folder": str(folder), "manifest": manifest})
        columns = "harness, id, author, rationale, created, flags, files"
        session.exec(text(f"INSERT INTO revisions ({columns}) VALUES ('agent', '', 'owner', '', 0, '[]', '{{}}')"))
    App.open().store.close()
    return folder


def test_it_keeps_that_through_edits_and_a_new_name_until_it_is_removed(app, folder):
    assert sync_harness(app, "agent", "read").hold_suggestions
    manifest = folder / "harness.toml"
    manifest.write_text(manifest.read_text().replace('name = "agent"', 'name = "speller"'))
    assert register(app, folder).hold_suggestions
    for name in ("agent", "speller"):
        unregister(app, name)
    assert not register(app, folder).hold_suggestions


async def test_what_a_name_protected_is_held_and_intercepted_until_it_is_released(app, client, folder):
    async def outcome():
        proposal = await client.propose("agent", ("agent.py", '"dog"', '"dog", "owl"'))
        return proposal["status"], [
            guard.call for guard in protection_of(app, sync_harness(app, "agent", "read")).guards
        ]

    assert await outcome() == ("needs_review", ["agent:confirm_spelling"])
    manifest = folder / "harness.toml"
    manifest.write_text(manifest.read_text() + '[protect]\nrelease = ["agent:confirm_spelling"]\n')
    assert await outcome() == ("accepted", [])
