import json
import re
import runpy
from importlib.util import find_spec

import pytest

from reharness.errors import ReharnessError
from reharness.evaluation.baselines import baseline_tree
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.trees import tree_of
from reharness.onboarding.templates import write_template
from reharness.onboarding.templates.gym import SETS, write_gym_harness
from reharness.onboarding.templates.qa import write_qa_harness
from reharness.onboarding.templates.questions import read_questions
from reharness_store.revisions import save_revision
from tests.support import needs

FACT, OTHER = "The Tern flows into Lake Ild.", "Oats are a crop."
COMMON = {"question": "Where does the Tern end?", "answer": "Lake Ild"}
PARAGRAPHS = [
    {"title": "Tern", "paragraph_text": FACT, "is_supporting": True},
    {"title": "Oats", "paragraph_text": OTHER, "is_supporting": False},
]
ROWS = {
    "hotpotqa": {
        "_id": "a",
        **COMMON,
        "context": [["Tern", [FACT]], ["Oats", [OTHER]]],
        "supporting_facts": [["Tern", 0]],
    },
    "columns": {
        "id": "a",
        **COMMON,
        "context": {"title": ["Tern", "Oats"], "sentences": [[FACT], [OTHER]]},
        "supporting_facts": {"title": ["Tern", "Tern"], "sent_id": [0, 902]},
    },
    "musique": {"id": "a", **COMMON, "answer_aliases": ["Ild"], "answerable": True, "paragraphs": PARAGRAPHS},
    "ircot": {
        "question_id": "a",
        "question_text": COMMON["question"],
        "answers_objects": [{"spans": ["Lake Ild"]}],
        "contexts": PARAGRAPHS,
    },
    "chunks": {
        "id": "a",
        **COMMON,
        "chunks": [{"title": t, "chunk": f"Title: {t}\n0. {text}"} for t, text in [("Tern", FACT), ("Oats", OTHER)]],
        "supporting_facts": [{"title": "Tern", "chunk": FACT}],
    },
}


@pytest.mark.parametrize("form", ROWS)
@pytest.mark.parametrize(
    "save", [lambda row: json.dumps([row], indent=1), lambda row: f"\ufeff{json.dumps(row)}\r\n\r\n"]
)
def test_every_form_gives_the_same_question(tmp_path, form, save):
    (tmp_path / "data").write_text(save(ROWS[form]))
    [question] = read_questions(tmp_path / "data")
    assert question.case.expected == ["Lake Ild", "Ild"][: 1 + (form == "musique")]
    assert (question.case.input, question.case.evidence) == (COMMON["question"], [FACT])
    assert question.paragraphs == [("Tern", FACT), ("Oats", OTHER)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{}\nquestion,answer", "line 2: this is not valid JSON"),
        ('{"question": "Why?"}', "question 1: not a HotpotQA"),
        ('{"question": "Why?", "context": []}', "test files have no answers"),
        (json.dumps(ROWS["columns"] | {"answer": None}), "test files have no answers"),
        (json.dumps(ROWS["musique"] | {"answer": ""}), "test files have no answers"),
        (json.dumps(ROWS["musique"] | {"answer_aliases": "Ild"}), "lists of texts"),
        (json.dumps(ROWS["hotpotqa"] | {"context": [["Tern", FACT]]}), "lists of texts"),
        ('{"context": 3}', "question 1: a field"),
        ("[" * 100_000, "nested too deeply"),
        ("", "0 distinct questions"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_named_and_nothing_is_written(tmp_path, text, cause):
    (tmp_path / "data").write_text(text)
    with pytest.raises(ReharnessError, match=cause):
        write_template("qa", tmp_path / "qa", tmp_path / "data", "openai/m")
    assert not (tmp_path / "qa").exists()


async def test_the_qa_seed_runs_and_is_never_overwritten(app, model, tmp_path):
    rows = [{**COMMON, "question": f"Where does the Tern end? ({n})", "paragraphs": PARAGRAPHS} for n in range(1, 6)]
    (tmp_path / "data").write_text(json.dumps(rows))
    write_qa_harness(tmp_path / "my qa", tmp_path / "data", "openai/scripted", api_base=model.url)
    model.reply = lambda prompt: "lake ild" if prompt.startswith("Answer") else "A river."
    run = await run_to_end(app, run_evaluation(app, register(app, tmp_path / "my qa").name))
    assert (run.score, len(model.prompts)) == (1, 3)
    assert FACT in model.prompts[0] and FACT not in model.prompts[-1]
    with pytest.raises(ReharnessError, match="already has"):
        write_qa_harness(tmp_path / "my qa", tmp_path / "data", "openai/scripted")


async def test_the_python_loop_solves_a_gym_family_by_its_own_scorer(app, model, tmp_path):
    needs(find_spec("reasoning_gym"), "reasoning-gym")
    write_gym_harness(tmp_path / "gcd", "gcd", "openai/scripted", sizes=(2, 1, 1), api_base=model.url)
    harness = register(app, tmp_path / "gcd")

    def reply(prompt):
        if prompt.startswith("Output:"):
            return f"So.\n**Answer:** {prompt.split()[1]}"
        return f"```python\nimport math\nprint(math.gcd({re.search(r'numbers: ([0-9, ]+)', prompt)[1]}))\n```"

    model.reply = reply
    with app.store.write() as session:
        tree = baseline_tree("python_loop", tree_of(app, harness, None), harness.manifest)
        loop = save_revision(session, "gcd", tree, parent=None, author="test", rationale="").id
    assert (await run_to_end(app, run_evaluation(app, "gcd", loop))).score == 1
    assert len(model.prompts) == 4


def test_all_26_families_accept_their_answers_and_none_runs_an_answer_as_code(tmp_path):
    needs(find_spec("reasoning_gym"), "reasoning-gym")
    write_gym_harness(tmp_path, "all26", "openai/m", sizes=(1, 0, 0), seed=2**63)
    assert (len(SETS["unseen21"]), len(list(tmp_path.iterdir()))) == (21, 26)
    for folder in tmp_path.iterdir():
        score, case = runpy.run_path(folder / "scorer.py")["score"], json.loads((folder / "cases.jsonl").read_text())
        expected = case["expected"]
        right = expected if isinstance(expected, str) else expected["answer"] or expected["metadata"]["example_answer"]
        assert score(right, expected, case) > 0.3, folder.name
        assert score("entry['metadata']['solutions'][0]", expected, case) < 0.3, folder.name
    with pytest.raises(ReharnessError, match="sudoku"):
        write_gym_harness(tmp_path / "new", "soduku", "openai/m")


def test_no_two_gym_harnesses_share_their_hidden_cases(tmp_path):
    needs(find_spec("reasoning_gym"), "reasoning-gym")
    for name in "ab":
        write_template("gym", tmp_path / name, None, "openai/m", "leg_counting")
    first, second = (json.loads((tmp_path / name / "cases.jsonl").read_text().splitlines()[-1]) for name in "ab")
    assert first["input"] != second["input"] and first["expected"].isdigit()
