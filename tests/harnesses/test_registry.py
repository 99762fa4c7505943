import subprocess
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.app import App
from reharness.core.case import SPLITS, Case
from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import expose, load_cases, load_retired, store_file_cases
from reharness.harnesses.registry import register, sync_harness, unregister
from reharness.harnesses.revisions.trees import find_revision, tree_of
from reharness_store.cases import active_cases, count_cases
from tests.support import one_call


def test_what_is_private_is_no_part_of_a_revision(app, write_harness, tmp_path):
    cases = one_call.cases(8)
    private = [
        ".env",
        "app/.ENV.local",
        "server.pem",
        "env/pyvenv.cfg",
        "env/lib/a.py",
        "out.txt",
        "app/cache/a",
        "big",
    ]
    files = {
        "agent.py": one_call.READS_ANY_FILE,
        **dict.fromkeys(private, "x"),
        ".gitignore": "*.txt\n!keep.txt\n",
        "app/.gitignore": "cache/\n",
        "keep.txt": "x",
        "faq.md": "".join(f"## {case['input']}\n" for case in cases),
    }
    folder = write_harness(files, cases, '[sandbox]\ndata = ["./big"]')
    (folder / "link.md").symlink_to(folder / ".env")
    (folder / "by-the-repository.md").write_text("x")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".git/info/exclude").write_text("by-the-repository.md\n")
    tree = tree_of(app, register(app, folder), None)
    assert sorted(tree) == ["agent.py", "faq.md", "keep.txt"]


def test_a_key_in_the_source_stops_registration_unquoted(app, write_harness):
    key = "sk-" + "a1B2" * 10
    folder = write_harness(
        {
            "agent.py": "import settings\n" + one_call.FILES["agent.py"],
            "settings.py": f"NAME = 'task-{'a1' * 20}'\nKEY = '{key}'\n",
        }
    )
    with pytest.raises(ReharnessError, match=r"settings\.py, line 2") as refusal:
        register(app, folder)
    assert key not in str(refusal.value)


def test_the_owners_edit_becomes_the_live_revision(app, make_harness):
    before = make_harness(one_call.FILES, one_call.cases(2))
    assert sync_harness(app, "agent", "read") == before
    (before.folder / "agent.py").write_text(one_call.FILES["agent.py"] + "# edited\n")
    after = sync_harness(app, "agent", "read")
    assert find_revision(app, after, None).parent == before.live_revision
    assert (after.cases_hash, after.manifest_hash) == (before.cases_hash, before.manifest_hash)


def test_a_name_belongs_to_one_folder(app, make_harness, tmp_path):
    folder = make_harness(one_call.FILES).folder
    moved = folder.rename(tmp_path / "moved")
    assert register(app, moved).folder == moved
    with pytest.raises(ReharnessError, match="already the harness in"):
        make_harness(one_call.FILES)


async def test_a_fault_in_the_case_file_is_not_quoted_to_a_client(client, make_harness):
    harness = make_harness(one_call.FILES, one_call.cases(2))
    (harness.folder / "cases.jsonl").write_text('{"id": "hidden words", "input": "x", "split": "heldout"}\n')
    assert "reharness doctor" in (await client.call("list_harnesses"))["harnesses"][0]["problem"]
    assert "reharness doctor" in await client.error("run_evaluation", harness="agent")
    assert "hidden words" not in "".join(client.seen)


def test_unsplit_cases_are_shared_out_and_stay_put(app, make_harness):
    def splits(count):
        harness = make_harness(one_call.FILES, [{"input": f"q{n}", "expected": "ok"} for n in reversed(range(count))])
        return {case.input: split for split in SPLITS for case in load_cases(app, harness, split)}

    first, grown = splits(20), splits(40)
    assert [list(first.values()).count(split) for split in SPLITS] == [4, 4, 12]
    assert first.items() <= grown.items()


@pytest.mark.both_stores
def test_a_hidden_twin_of_what_a_client_saw_is_retired_silently(app, make_harness):
    harness = make_harness(one_call.FILES, one_call.cases(3, "heldout"))
    expose(app, harness, [Case(id="", input="QUESTION  number 1").identity()])
    again = register(app, harness.folder)
    assert [case.id for case in load_cases(app, again, "heldout")] == ["heldout0", "heldout2"]
    assert again.cases_hash == harness.cases_hash
    with app.store.read() as session:
        assert count_cases(session, "agent")["heldout"] == 3


@pytest.mark.both_stores
async def test_a_client_s_cases_neither_retire_nor_place_the_owner_s(app, client, make_harness):
    def splits(name, prefix):
        cases = [{"input": f"{prefix}{n}", "expected": "ok"} for n in range(8)]
        harness = make_harness(one_call.FILES, cases, name=name)
        return [len(load_cases(app, harness, split)) for split in SPLITS[1:]]

    before = splits("agent", "now")
    make_harness(one_call.FILES, name="other")
    for name, question in product(("agent", "other"), (f"{when}{n}" for when in ("now", "later") for n in range(8))):
        await client.call("add_case", harness=name, input=question, expected="guess")
    assert splits("agent", "now") == splits("third", "later") == before


def test_a_hidden_message_is_recognised_without_its_fields_and_turns(app, make_harness):
    shared = "A long preamble that every case starts with."
    inputs = [{"system": shared, "message": f"Where is order {n}?"} for n in range(3)]
    cases = [
        {"id": str(n), "input": x, "turns": ["yes"], "expected": "ok", "split": "heldout"} for n, x in enumerate(inputs)
    ]
    harness = make_harness(one_call.FILES, cases)
    expose(app, harness, [Case(id="", input=text).identity() for text in (shared, "where is order 1?")])
    assert [case.id for case in load_cases(app, harness, "heldout")] == ["0", "2"]


@pytest.mark.both_stores
def test_another_name_and_folder_do_not_deal_the_cases_out_afresh(app, make_harness):
    def splits(count, name):
        harness = make_harness(one_call.FILES, [{"input": f"q{n}", "expected": "ok"} for n in range(count)], name=name)
        return {case.input: split for split in SPLITS for case in load_cases(app, harness, split)}

    splits(12, "agent")
    before = splits(40, "agent")
    seen = next(question for question, split in before.items() if split == "heldout")
    expose(app, sync_harness(app, "agent", "read"), [Case(id="", input=seen).identity()])
    unregister(app, "agent")
    assert splits(40, "other") == before | {seen: "feedback"}


@pytest.mark.both_stores
def test_a_question_is_not_held_out_once_any_harness_has_used_it(app, make_harness):
    def named(name, *splits):
        cases = [{"id": str(n), "input": f"q{n}", "expected": name, "split": split} for n, split in enumerate(splits)]
        return make_harness(one_call.FILES, cases, name=name)

    one = named("one", "feedback", "selection", "heldout", "heldout", "feedback")
    other = named("other", "heldout", "heldout", "heldout", "feedback", "selection")
    assert [[case.id for case in load_retired(app, harness)] for harness in (one, other)] == [["3"], ["0", "1"]]
    assert [[case.id for case in load_cases(app, other, split)] for split in SPLITS] == [["3"], ["4"], ["2"]]


def test_duplicates_of_a_held_out_case_are_not_each_compared_with_all(app, make_harness):
    make_harness(
        one_call.FILES, [{"id": str(n), "input": "Open?", "expected": "9", "split": "heldout"} for n in range(500)]
    )
    thousands_of_steps = []
    with app.store.read() as session:
        if app.store.is_sqlite:
            session.connection().connection.set_progress_handler(lambda: thousands_of_steps.append(1), 1000)
        assert len(active_cases(session, "agent", "heldout")) == 500
    assert len(thousands_of_steps) < 200


def test_a_question_never_becomes_less_exposed():
    app = App.open()
    files = st.lists(st.tuples(st.sampled_from("abcAB"), st.sampled_from("xy"), st.sampled_from([*SPLITS, None])))

    @settings(max_examples=40)
    @given(st.lists(files, max_size=4))
    def check(versions):
        exposure = {}
        with app.store.read() as session:  # never committed
            session.connection().exec_driver_sql("BEGIN")
            for version in versions:
                cases = [Case(id=q + answer, input=q, expected=answer, split=split) for q, answer, split in version]
                store_file_cases(session, "h", cases)
                now = {(row.identity, n) for n, split in enumerate(SPLITS) for row in active_cases(session, "h", split)}
                assert sorted(identity for identity, _ in now) == sorted({case.identity() for case in cases})
                assert all(level <= exposure.get(identity, 2) for identity, level in now)
                exposure |= dict(now)

    check()
    app.store.close()


async def test_a_corrected_case_replaces_the_clients_earlier_one(app, client, make_harness):
    harness = make_harness(one_call.FILES)
    for expected, active in [("typo", "typo"), ("right", "right"), ("typo", "typo")]:
        await client.call("add_case", harness="agent", input="What is due?", expected=expected)
        assert [case.expected for case in load_cases(app, harness, "feedback")] == [active]
