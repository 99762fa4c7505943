import json

import pytest

from reharness.harnesses.cases.marking import count_unmarked, write_splits
from reharness.harnesses.cases.splits import load_cases
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.folder import cases_in
from tests.support.promotions import AGENT

ROWS = [{"question": f"Fee für {n}?", "answer": n / 2, "owner": "Zoë"} for n in range(8)]
LINES = [f'"Fee; für\n{n}?";{n};Zoë' for n in range(8)]
FILES = {
    "cases.jsonl": "\n\n".join(map(json.dumps, [*ROWS[:6], ROWS[6] | {"Split": None}, ROWS[7] | {"split": "test"}])),
    "list.json": json.dumps(ROWS, indent=4),
    "wrapped.json": json.dumps({"title": "Fees", "cases": ROWS}),
    "excel.csv": "\ufeffFees\r\n\r\nQuestion;Answer;Owner\r\n" + "\r\n".join([*LINES[:4], ";;", *LINES[4:]]),
    "some.csv": "input;expected;owner;Split\n" + "\n".join([*LINES[:7], LINES[7] + ";train"]),
}


@pytest.mark.parametrize("name", FILES)
def test_the_file_gets_the_stores_splits_and_keeps_all_else(app, make_harness, name):
    harness = make_harness({"agent.py": AGENT, name: FILES[name]}, manifest_extra=f'cases = "{name}"')
    write_splits(app, harness)
    assert count_unmarked(harness) == 0
    for case in cases_in(harness.folder, harness.manifest):
        assert case in load_cases(app, harness, case.split)
    assert register(app, harness.folder) == harness
    text = (harness.folder / name).read_bytes().decode()
    assert text.count("Zoë") == 8
    for kept in ("\ufeff", "\r\n", "Fees", "test", "train"):
        assert (kept in text) == (kept in FILES[name])
