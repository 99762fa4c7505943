import pytest

from reharness.diagnosis.adding import add_case
from reharness.harnesses.cases.splits import load_cases
from tests.support.traces import ECHO

ROME = '{"city": "Rome"}'


@pytest.mark.parametrize(("usual", "stored"), [({"city": "Oslo"}, {"city": "Rome"}), ("Oslo", ROME)])
def test_json_text_becomes_an_object_only_where_the_other_cases_have_objects(app, make_harness, usual, stored):
    harness = make_harness(ECHO, [{"input": usual, "expected": usual, "split": "heldout"}])
    add_case(app, "agent", input=ROME, expected=ROME)
    assert [(case.input, case.expected) for case in load_cases(app, harness, "feedback")] == [(stored, stored)]
