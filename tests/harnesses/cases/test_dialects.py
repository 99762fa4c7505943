import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.core.case import Case
from reharness.core.trace import Step, ToolCall
from reharness.errors import ReharnessError
from reharness.harnesses.cases.loading import read_cases, unused_parts
from reharness.scoring.answers import matches_pattern
from reharness.scoring.effects import wrong_actions
from tests.support.traces import ECHO


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")

    def save(content):
        path = folder / ("a.csv" if isinstance(content, str) else "a.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return save


def body(path, scorer="exact_match"):
    return [{k: v for k, v in case.body().items() if k != "id"} for case in read_cases(path, scorer)]


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def turn(asked, answer, *calls):
    return {
        "userContent": {"role": "user", "parts": [{"text": asked, "inline_data": None}]},
        "finalResponse": {"parts": [{"text": answer}]},
        "intermediateData": {"toolUses": list(calls)},
    }


PLAIN = {"input": "When?", "expected": "At 7."}
LAMP = {"name": "switch", "args": {"lamp": 2}}
CALLS = [{"call": "switch", "arguments": {"lamp": 2}}]
ADK = {"evalCases": [{"evalId": "a", "conversation": [turn("Lamp 2 off", "Done", LAMP), turn("Is it?", "Yes")]}]}
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Bye"}]
READ = {
    "ragas": (
        {"user_input": "When?", "response": "At 9.", "reference": "At 7.", "reference_contexts": ["Opens at 7."]},
        PLAIN | {"evidence": ["Opens at 7."]},
    ),
    "early ragas": ({"question": "When?", "answer": "At 9.", "ground_truth": "At 7."}, PLAIN),
    "ragas through pandas": (
        table(
            ["question", "answer", "contexts", "ground_truths"], ["When?", "At 9.", "['x']", "['At 7.', \"7 o'clock\"]"]
        ),
        PLAIN | {"expected": ["At 7.", "7 o'clock"]},
    ),
    "a list as NumPy prints it": ("input,expected\nWhen?,\"['a'\n 'b']\"", PLAIN | {"expected": ["a", "b"]}),
    "a ragas conversation": (
        {
            "user_input": [{"type": "human", "content": "Off"}, {"type": "ai", "content": "Ok"}],
            "reference_tool_calls": [LAMP],
        },
        {"input": "Off", "required_calls": CALLS},
    ),
    "langsmith": (
        {"inputs": {"q": "When?"}, "outputs": {"answer": "At 7."}, "metadata": {"dataset_split": ["base"]}},
        PLAIN | {"input": {"q": "When?"}},
    ),
    "langsmith's table": ("input_q,output_answer\nWhen?,At 7.", PLAIN | {"input": {"q": "When?"}}),
    "langsmith with a list": (
        {"inputs": "x", "outputs": {"ids": ["a", "b"]}},
        {"input": "x", "expected": {"ids": ["a", "b"]}},
    ),
    "openai evals": ({"input": CHAT[:1], "ideal": ["a", "b"]}, {"input": CHAT[:1], "expected": ["a", "b"]}),
    "openai's evals api": ({"item": {"question": "When?", "correct_answer": "At 7."}}, PLAIN),
    "inspect": (
        {"input": "Which?", "choices": ["leek", "plum"], "target": "B"},
        {"input": "Which?\n\nA) leek\nB) plum", "expected": "B"},
    ),
    "promptfoo": ("text,__expected,__description\nWhen?,equals: At 7.,x", PLAIN),
    "promptfoo with no type": ("text,__expected\nWhen?,Opens: 7", PLAIN | {"expected": "Opens: 7"}),
    "promptfoo's variables": (
        "name,query,__expected1,__expected2\nAna,When?,llm-rubric: Is polite,",
        {"input": {"name": "Ana", "query": "When?"}, "rubric": ["Is polite"]},
    ),
    "promptfoo's tests": (
        {"tests": [{"vars": {"q": "When?"}, "assert": [{"type": "equals", "value": "At 7."}]}]},
        PLAIN,
    ),
    "adk": (ADK, {"input": "Lamp 2 off", "turns": ["Is it?"], "expected": "Yes", "required_calls": CALLS}),
    "early adk": (
        {
            "query": "When?",
            "reference": "At 7.",
            "expected_tool_use": [{"tool_name": "switch", "tool_input": {"lamp": 2}}],
        },
        PLAIN | {"required_calls": CALLS},
    ),
    "an adk scenario": (
        {
            "eval_id": "a",
            "conversation_scenario": {"starting_prompt": "Hi", "conversation_plan": "Book a seat"},
            "rubrics": [{"rubric_content": {"text_property": "A seat is booked"}}],
        },
        {"input": "Hi", "goal": "Book a seat", "rubric": ["A seat is booked"]},
    ),
    "deepeval": (
        {
            "scenario": "Wants a refund",
            "userDescription": "In a hurry",
            "expected_outcome": "Refunded",
            "turns": json.dumps(CHAT),
        },
        {"input": "Hi", "turns": ["Bye"], "goal": "Wants a refund\nIn a hurry", "rubric": ["Refunded"]},
    ),
    "langfuse": (
        {
            "data": [
                {"input": "Old?", "status": "ARCHIVED"},
                {"input": "When?", "expectedOutput": "At 7.", "status": "ACTIVE"},
            ]
        },
        PLAIN,
    ),
    "our own field wins": (PLAIN | {"reference": "page 4", "outputs": "x", "scenario": "y"}, PLAIN),
}


@pytest.mark.parametrize("name", READ)
def test_another_tools_case_keeps_its_meaning(save, name):
    content, case = READ[name]
    assert body(save(content)) == [case]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ({"question": "q", "answer": "a", "reference": "b"}, "both 'answer' and 'reference'"),
        ({"question": "q", "answer": "a", "contexts": ["c"]}, "what Ragas's system said"),
        ("question,answer,ground_truth\nq,a,b\nq2,a,", "row 3: The case has nothing to check"),
        ({"user_input": "q", "reference": "a", "rubrics": {"score1_description": "Bad"}}, "`rubrics`"),
        ({"input": "q", "choices": ["a", "b"], "target": 1}, "from 0 or from 1"),
        ({"input": "q", "choices": ["a", "b"], "target": ["A", "B"]}, "needs them all"),
        ({"input": "q", "choices": {"text": ["a"]}, "target": "A"}, "`choices`"),
        ({"input": "q", "target": "a", "files": {"a.txt": "x"}}, "`files`"),
        ({"input": "q", "label": "a"}, "not read: 'label'"),
        ("q,__expected\nx,javascript: output.length > 3", "`__expected` asserts `javascript`"),
        ("q,__expected\nx,similar(0.8): Hello", "asserts `similar`"),
        ("q,__expected\nx,is-json", "asserts `is-json`"),
        ("q,__expected\nx,contains: algorithm", 'Set scorer = "regex"'),
        ("q,__prefix,__expected\nx,Be brief,y", "`__prefix`"),
        ("q,__expected\nfile://q.txt,y", "names a file"),
        ("q,__expected\nx,{{q}}", "template"),
        ({"defaultTest": {"assert": [1]}, "tests": []}, "`defaultTest`"),
        ({"eval_id": "a", "conversation": [turn("q", "a")], "session_input": {"state": {"a": 1}}}, "`state`"),
    ],
)
def test_a_key_whose_meaning_would_be_lost_is_named(save, content, named):
    with pytest.raises(ReharnessError, match=named):
        read_cases(save(content), "exact_match")


@pytest.mark.parametrize(
    ("assertions", "passes", "fails"),
    [
        (["1+1"], "1+1\n", "1+1=2"),
        (["contains: gorith"], "An\nalgorithm", "GORITH"),
        (["icontains-any: tea, milk"], "MILK", "water"),
        (["contains-all: tea, milk"], "milk and tea", "tea"),
        (["starts-with: Dear", "not-icontains: sorry"], "Dear Ana", "Dear Ana,\nSorry"),
        (["regex: a|\\d$"], "x 7", "7 x"),
    ],
)
def test_promptfoos_assertions_hold_as_one_pattern(save, assertions, passes, fails):
    (case,) = read_cases(save(table(["q", "__expected1", "__expected2"], ["x", *assertions])), "regex")
    assert (matches_pattern(passes, case.expected), matches_pattern(fails, case.expected)) == (True, False)


def test_an_empty_variable_keeps_the_inputs_shape(save):
    assert body(save("name,q,__expected\nAna,a,b\n,c,d"))[1]["input"] == {"name": "", "q": "c"}


def test_a_judge_checks_each_turn_of_an_adk_conversation(save):
    assert body(save(ADK), "judge")[0]["rubric"] == ["The reply to 'Lamp 2 off' agrees with: Done"]
    assert "earlier turns" in unused_parts(save(ADK), "exact_match")[0]


def test_what_is_not_used_is_named(save):
    rows = [{"question": "q", "answer": "a", "context": "c", "tag": None}, {"input": "q", "status": "ARCHIVED"}]
    assert unused_parts(save(rows), "exact_match") == ["1 archived items", "context"]


def test_a_test_split_of_langsmith_stays_hidden(save):
    example = {"inputs": "q", "outputs": {"a": "b"}, "metadata": {"dataset_split": ["base", "test"]}}
    assert read_cases(save(example), "exact_match")[0].split == "heldout"


def test_each_required_call_needs_a_call_of_its_own():
    asked = Step(kind="llm", tool_calls=[ToolCall(name="switch", arguments='{"lamp": 2, "to": "off"}')])
    done = Step(kind="effect", name="home:switch", input={"lamp": 2})
    once, twice = (Case(id="a", input="x", required_calls=CALLS * times) for times in (1, 2))
    assert [wrong_actions(once, steps) for steps in ([asked], [done], [asked, done])] == [None] * 3
    assert "requires switch" in wrong_actions(once, [Step(kind="llm", tool_calls=[ToolCall(name="switch")])])
    assert "requires switch" in wrong_actions(twice, [asked, done])


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@settings(derandomize=True, max_examples=250, deadline=None, database=None)
@given(
    st.sampled_from([content for content, _ in READ.values() if isinstance(content, dict)]),
    st.integers(0, 99),
    st.sampled_from([None, 3, "", "x", "['", [], [None], ["x"], {}, {"a": 1}, True]),
)
def test_a_part_of_any_type_is_read_or_refused(save, content, number, value):
    found = list(places(content := json.loads(json.dumps(content))))
    holder, key = found[number % len(found)]
    holder[key] = value
    with suppress(ReharnessError):
        assert len(read_cases(save(content), "exact_match")) <= 2


def test_add_names_the_notes_and_writes_splits_past_an_archived_item(write_harness):
    rows = [{"input": "Old?", "status": "ARCHIVED"}, {"input": "When?", "expectedOutput": "At 7.", "source": "FAQ"}]
    folder = write_harness(ECHO, rows)
    said = CliRunner().invoke(cli, ["add", str(folder), "--write-splits"]).output
    assert "1 archived items; source" in said
    assert ["split" in line for line in (folder / "cases.jsonl").read_text().splitlines()] == [False, True]
