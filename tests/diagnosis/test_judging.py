import json

import pytest

from reharness.diagnosis.judging import MAX_TRACE, judge_traces
from reharness.diagnosis.report import diagnose
from reharness.errors import ReharnessError
from tests.support.actions import agent, record, use, user
from tests.support.client import run_cli
from tests.support.traces import ECHO, chat, exchange, ingest, otlp, span

QUESTION = "Was the agent polite?"


def verdict(prompt):
    asked = json.loads(prompt)
    if "Go away" not in asked["trace"] or asked["question"] != QUESTION:
        return '{"reason": "Fine.", "passed": true}'
    wording = "reply is rude" if asked["known_problems"] else "Rude reply."
    return f"```json\n{json.dumps({'reason': 'It is curt.', 'passed': False, 'step': 1, 'problem': wording})}\n```"


@pytest.fixture
def unscored(app, make_harness, model):
    model.reply = verdict
    make_harness(ECHO, manifest_extra=f'[judge]\nmodel = "openai/judge"\napi_base = "{model.url}"')
    for number in range(1, 7):
        ingest(app, exchange(f"Question {number} from ana@example.com", "Go away" if number % 2 else "Hello", number))
    ingest(app, record(user("Scored"), agent("Go away"), reward=1))


@pytest.mark.both_stores
async def test_each_trace_is_paid_for_once_within_the_budget(app, unscored, model):
    first = await judge_traces(app, "agent", QUESTION, max_calls=4)
    assert (first.passed + first.failed, first.is_spent, len(model.prompts)) == (4, True, 4)
    for _ in range(2):
        await judge_traces(app, "agent", QUESTION, max_calls=100)
    assert len(model.prompts) == 6
    assert "example.com" not in str(model.prompts)
    diagnosis = diagnose(app, harness="agent")
    (issue,) = diagnosis.issues
    assert (issue.name, issue.count, issue.examples[0].detail) == ("The judge found: rude reply", 3, "It is curt.")
    assert diagnose(app, trace=issue.examples[0].trace).first_wrong_step == 1


async def test_another_question_replaces_the_verdicts_and_a_trace_that_grows_loses_its_own(app, unscored):
    await judge_traces(app, "agent", QUESTION, max_calls=100)
    ingest(app, otlp(span(9, chat("Pardon?", "Sorry"), trace=f"{1:032x}")))
    assert diagnose(app, harness="agent").summary.startswith("2 of 7 imported traces failed. 1 have no score")
    assert (await judge_traces(app, "agent", "Is it short?", max_calls=100)).passed == 6
    assert diagnose(app, harness="agent").causes == []


async def test_a_judge_that_gives_no_verdicts_is_stopped_and_scores_nothing(app, unscored, model):
    model.reply = lambda prompt: "Looks good to me"
    for number in range(10, 40):
        ingest(app, exchange("Hi", f"Hello {number}", number))
    judged = await judge_traces(app, "agent", QUESTION, max_calls=100)
    assert (judged.passed, judged.failed, len(model.prompts)) == (0, 0, 7)
    assert "Looks good to me" in judged.misses[0]


async def test_a_long_trace_is_cut_to_fit(app, unscored, model):
    ingest(app, record(user("Hi"), *(use("get", f"{n} " * 500) for n in range(400)), agent("The end"), reward=None))
    await judge_traces(app, "agent", QUESTION, max_calls=1)
    assert len(model.prompts[0]) < 1.3 * MAX_TRACE
    assert "step 801, the agent: The end" in model.prompts[0]


async def test_it_needs_a_judge(app, harness):
    with pytest.raises(ReharnessError, match=r"Add a \[judge\]"):
        await judge_traces(app, "agent", QUESTION, max_calls=1)


def test_the_command(unscored):
    done = run_cli("judge", "agent", QUESTION, "--max-calls", "2")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Judged 2 traces, of which 1 failed.")
    assert "Run it again" in done.stdout
