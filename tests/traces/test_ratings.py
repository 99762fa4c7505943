import json

import pytest

from reharness.diagnosis.listing import list_traces
from reharness.errors import ReharnessError
from reharness.traces.importing import import_file
from reharness.traces.ingest import Stored
from reharness.traces.ratings import PassRule
from tests.support.client import run_cli

pytestmark = pytest.mark.usefixtures("harness")
CALL = {"id": "o", "traceId": "t", "type": "GENERATION", "input": "Hi", "output": "Hello"}
RUN = {"id": "t", "run_type": "llm", "inputs": {"prompt": "Hi"}, "outputs": {"text": "Hello"}}


def score(value, **more):
    return {"id": "s", "traceId": "t", "name": "Quality", "value": value, "dataType": "NUMERIC"} | more


def scores_after(app, path, document, *rules):
    path.write_text(json.dumps(document))
    stored = Stored()
    import_file(app, "agent", path, stored, [PassRule.parse(rule) for rule in rules])
    return [row.score for row in list_traces(app, "agent").traces], stored.problems


@pytest.mark.parametrize(
    ("document", "rule", "expected"),
    [
        ({"trace": {"id": "t", "scores": [score(0.9)]}, "observations": [CALL]}, "quality >= 0.8", 1),
        ([score(0.9), CALL], "quality<0.5", 0),
        ([CALL, score(0.9), score(0.1, id="other")], "quality>0.5", 0),
        ([CALL, score(0, dataType="CATEGORICAL", stringValue="Good")], "quality=good", 1),
        ([CALL, score(0, dataType="BOOLEAN", stringValue="False")], "quality=true", 0),
        ([CALL, score(True, traceId=None, dataType="BOOLEAN", subject={"kind": "trace", "id": "t"})], "quality=1", 1),
        ([CALL, score(0, traceId=None, sessionId="chat")], "quality=1", None),
        ([CALL, score(0)], "toxicity<1", None),
        (RUN | {"feedback_stats": {"quality": {"n": 2, "avg": 0.5, "values": {}}}}, "quality>=1", 0),
        (RUN | {"feedback_stats": {"quality": {"n": 1, "avg": None, "values": {"good": 1}}}}, "quality=good", 1),
    ],
)
def test_a_score_counts_as_its_rule_says(app, tmp_path, document, rule, expected):
    assert scores_after(app, tmp_path / "a.json", document, rule) == ([expected], [])


@pytest.mark.both_stores
def test_importing_again_applies_a_new_rule_or_value(app, tmp_path):
    steps = [(0.7, []), (0.7, ["quality>0.8"]), (0.7, ["quality>0.6"]), (0.7, []), (0.1, ["quality>0.6"])]
    seen = [scores_after(app, tmp_path / "a.json", [CALL, score(value)], *rules)[0] for value, rules in steps]
    assert seen == [[None], [0], [1], [1], [0]]


def test_a_label_is_not_compared_with_a_number(app, tmp_path):
    scores, (problem,) = scores_after(app, tmp_path / "a.json", [CALL, score("good")], "quality>0.5")
    assert (scores, "cannot be compared" in problem) == ([None], True)


@pytest.mark.parametrize("rule", ["quality", "quality>high", "quality>=0,8", "=1", "quality!=1", "quality=>1"])
def test_a_rule_that_says_nothing_clear_is_refused(rule):
    with pytest.raises(ReharnessError, match="is not a rule"):
        PassRule.parse(rule)


def test_an_import_names_the_scores_that_it_did_not_use(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps([CALL, score(1)]))
    said = run_cli("import", str(path), "--harness", "agent", "--passes", "qality>0").stdout
    assert "Scores that were not used: 'Quality'" in said
    assert "No score is named 'qality'" in said
