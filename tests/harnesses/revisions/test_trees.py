"""What a client and the sandbox get of a folder, and what an approval leaves alone."""

import json

import pytest

from reharness.core.case import Case
from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import add_cases
from reharness.harnesses.registry import register, sync_harness
from reharness.harnesses.revisions.trees import readable_tree, tree_of, with_withheld
from reharness.promotion.decisions import approve
from reharness.promotion.rollback import rollback
from reharness_store.harnesses import HarnessRow
from reharness_store.revisions import save_revision
from tests.support import one_call
from tests.support.promotions import judged

HIDDEN = one_call.cases(4, "heldout", "What is the price of item")
ROWS = "".join(json.dumps(case) + "\n" for case in HIDDEN)
AGENT = one_call.FILES["agent.py"]
EDIT = ("agent.py", "(question)\n", "(question + '?')\n")


def reading(path):
    return f"from pathlib import Path\nTEXT = Path({path!r}).read_text()\n{AGENT}"


def store_as_live(app, harness, files):
    """Store a tree with all the folder's files, as earlier versions did."""
    tree = {path: (harness.folder / path).read_bytes() for path in files}
    with app.store.write() as session:
        live = save_revision(session, harness.name, tree, parent=None, author="owner", rationale="Registered.").id
        row = session.get_one(HarnessRow, harness.name)
        row.live_revision, row.fingerprint = live, ""
    return live


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({"agent.py": reading("x.txt"), "x.txt": ROWS.encode("utf-16")}, ""),
        ({"agent.py": "import x\n" + AGENT, "x.py": f"SHOT = {HIDDEN[2]['input']!r}"}, ""),
        ({"agent.py": reading("app.yaml"), "app.yaml": "shots: x.md", "x.md": ROWS}, ""),
        ({"agent.py": AGENT, "big/x.bin": ROWS}, '[sandbox]\ndata = ["big"]'),
    ],
)
def test_registration_stops_where_live_reads_hidden_questions(app, write_harness, files, settings):
    with pytest.raises(ReharnessError, match=r"hidden cases:\n  (big/)?x\.\w+, such as heldout"):
        register(app, write_harness(files, HIDDEN, settings))


def test_the_corpus_and_feedback_questions_may_be_read(app, make_harness):
    feedback = one_call.cases(4, "feedback", "What is the weight of item")
    files = {"agent.py": reading("shots.txt"), "shots.txt": json.dumps(feedback), "docs/faq.md": ROWS}
    harness = make_harness(files, HIDDEN + feedback, 'corpus = "docs"')
    assert readable_tree(app, harness, None).keys() == files.keys()


def test_a_case_that_is_added_later_stops_an_agent_that_reads_it(app, make_harness):
    harness = make_harness({"agent.py": reading("x.txt"), "x.txt": ROWS})
    add_cases(app, harness, [Case(**HIDDEN[0])], "client")
    assert "x.txt" in tree_of(app, sync_harness(app, "agent", "read"), None)
    add_cases(app, harness, [Case(**HIDDEN[0])], "operator")
    with pytest.raises(ReharnessError, match=r"x\.txt"):
        sync_harness(app, "agent", "read")


async def test_a_case_file_stays_withheld_before_and_after_the_manifest_names_it(app, client, make_harness):
    later = one_call.cases(4, "heldout", "What is the colour of item")
    files = {"agent.py": one_call.READS_ANY_FILE, "later.json": json.dumps(later), "later.txt": str(later), "a.txt": ""}
    first = make_harness(files, HIDDEN)
    assert readable_tree(app, first, None).keys() == {"agent.py"}
    proposed = (await client.propose("agent", EDIT))["revision"]
    manifest = first.folder / "harness.toml"
    manifest.write_text(manifest.read_text().replace("cases.jsonl", "later.json"))
    harness = sync_harness(app, "agent", "read")
    for revision in (first.live_revision, proposed, None):
        assert tree_of(app, harness, revision).keys() == {"agent.py", "a.txt"}
    assert "never shown" in await client.error("get_harness", harness="agent", revision=proposed, path="later.txt")


@pytest.mark.parametrize("stored_earlier", [False, True])
async def test_an_unread_file_is_not_served_and_outlives_an_approval(app, client, make_harness, stored_earlier):
    files = {"agent.py": AGENT, "events.txt": "card 4111", "README.md": "", "copy.txt": ROWS}
    harness = make_harness(files, HIDDEN)
    live = store_as_live(app, harness, files) if stored_earlier else harness.live_revision
    created = await client.propose("agent", ("agent.py", AGENT, reading("events.txt")), ("events.txt", "", "mine"))
    assert [violation["rule"] for violation in created["violations"]] == ["ignored_path"]
    named = (await client.propose("agent", ("agent.py", "def answer", "NAME = 'events.txt'\ndef answer")))["revision"]

    (harness.folder / "events.txt").write_text("card 4111, and more")
    (harness.folder / "new.log").write_text("started")
    harness = sync_harness(app, "agent", "read")
    assert harness.live_revision == live
    assert tree_of(app, harness, named).keys() == readable_tree(app, harness, named).keys() == {"agent.py"}
    edited = (await client.propose("agent", EDIT))["revision"]
    whole = with_withheld(app, harness, tree_of(app, harness, edited))
    request = judged(app, harness, {path: content.decode() for path, content in whole.items()})
    assert request.revision == edited
    assert approve(app, request.id) == "Wrote agent.py."
    assert sync_harness(app, "agent", "read").live_revision == edited
    rollback(app, "agent")
    assert sync_harness(app, "agent", "read").live_revision == live
    assert (harness.folder / "events.txt").read_text() == "card 4111, and more"
    assert (harness.folder / "copy.txt").read_text() == ROWS


async def test_a_client_s_guess_at_hidden_questions_is_not_confirmed(client, make_harness):
    make_harness({"agent.py": reading("shots.txt"), "shots.txt": "shots"}, HIDDEN)
    revision = (await client.propose("agent", ("shots.txt", "shots", ROWS)))["revision"]
    assert (await client.call("get_harness", harness="agent", revision=revision, path="shots.txt"))["content"] == ROWS
