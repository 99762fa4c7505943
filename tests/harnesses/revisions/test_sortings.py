import pytest

from reharness.core.case import Case
from reharness.harnesses.cases.splits import add_cases
from reharness.harnesses.revisions import sortings

QUESTION = "What does it cost to clean an oven?"
AGENT = "def answer(question):\n    return open('notes.txt').read()\n"
FILES = {"agent.py": AGENT, "notes.txt": QUESTION, "scorer.py": "def grade(output, expected):\n    return True\n"}


@pytest.fixture
def harness(make_harness):
    return make_harness(FILES, manifest_extra='scorer = "scorer.py:grade"')


@pytest.fixture
def sort(app, harness):
    """Gives the sorting, and whether it was made anew."""

    def sort():
        loads = []

        def load():
            loads.append(True)
            return {"agent.py": AGENT.encode(), "notes.txt": QUESTION.encode(), "table.log": b"1"}

        return sortings.sorting_from_disk(app.home, app.store, harness, harness.live_revision, load), bool(loads)

    for file in app.home.glob(f"{sortings.FOLDER}/*"):
        file.unlink()
    return sort


def test_a_sorting_is_reused_after_a_clients_case(app, harness, sort):
    first, is_new = sort()
    assert is_new
    add_cases(app, harness, [Case(id="c", input="Another question", expected="ok")], "client")
    assert sort() == (first, False)


def test_a_new_hidden_question_withholds_its_file(app, harness, sort):
    assert "notes.txt" in sort()[0].kept
    add_cases(app, harness, [Case(id="c", input=QUESTION, expected="ok", split="heldout")], "operator")
    for _ in range(2):
        sorting, is_new = sort()
        assert is_new
        assert "notes.txt" in sorting.copies.keys() - sorting.kept


def test_an_edited_scorer_is_followed(harness, sort):
    assert "table.log" not in sort()[0].kept
    (harness.folder / "scorer.py").write_text("def grade(output, expected):\n    return open('table.log').read()\n")
    assert "table.log" in sort()[0].kept


@pytest.mark.parametrize("damage", [b"", b"[1, 2]", b"\xff"])
def test_a_damaged_file_is_made_again(app, sort, damage):
    first, _ = sort()
    next(app.home.glob(f"{sortings.FOLDER}/*")).write_bytes(damage)
    assert sort() == (first, True)
