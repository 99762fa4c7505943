import json
import re
import time
from dataclasses import replace

import pytest
from sqlalchemy import text
from starlette.testclient import TestClient

from reharness.app import App
from reharness.core.trace import Step, Trace
from reharness.diagnosis.listing import list_traces
from reharness.diagnosis.report import diagnose
from reharness.errors import ReharnessError
from reharness.traces.ingest import Stored, store_records
from reharness.traces.issues import Selection, dismiss_issue, rank_issues
from reharness.traces.packing import pack
from reharness.traces.recording import encode
from reharness.traces.spans import Span
from reharness.web.review.app import review_app
from reharness_policies.access import Caller
from tests.support.actions import agent, expect, record, talk, use, user
from tests.support.client import run_cli
from tests.support.old_stores import at_format
from tests.support.review import Tab
from tests.support.traces import ECHO, LOST, call, ingest, record_run, records_of

CANCEL, BROKEN = use("cancel_order", order="A1"), use("get_order", "Error: down")
EXTRA, DAY = "extra_action:cancel_order", 86_400


def wrongly_cancels(number):
    return record(user(f"Yes, {number}"), CANCEL, actions=[])


@pytest.fixture
def imported(app, harness):
    documents = [wrongly_cancels(number) for number in range(3)]
    documents += [record(user("Refund?"), agent("No."), actions=[expect("refund", password="hunter2abc")])]
    documents += [record(user(f"Fails {number}"), BROKEN) for number in range(2)]
    documents += [record(user("Passes"), BROKEN, reward=1), record(user("Fine"), agent("Good"), reward=1)]
    documents += [record(user("No score"), use("get_user", id="u_12345"), reward=None)]
    ingest(app, documents)


@pytest.mark.both_stores
async def test_a_harness_is_diagnosed_in_one_call(app, imported, client):
    record_run(app, [LOST])
    diagnosis = await client.call("diagnose", harness="agent")
    assert diagnosis["summary"].startswith("6 of 9 imported traces failed. 1 have no score")
    assert {c["cause"]: c["count"] for c in diagnosis["causes"]} == {
        "extra_action": 3,
        "tool_error": 2,
        "missing_action": 1,
    }
    assert [(i["name"], i["count"], i["passing_share"], i.get("unscored")) for i in diagnosis["issues"]] == [
        ("Calls cancel_order when it should not", 3, 0, None),
        ("Does not recover when get_order fails", 2, 0.5, None),
        ("Never calls refund when it should", 1, 0, None),
        ("Gives get_user a value that nothing supplied", 0, 0, 1),
    ]
    assert "hunter2abc" not in json.dumps(diagnosis)
    example = diagnosis["issues"][0]["examples"][0]
    assert diagnosis["issues"][0]["next_call"] == f"get_trace(trace={example['trace']}, step=1)"
    assert (await client.call("diagnose", trace=example["trace"]))["first_wrong_step"] == 1
    for query in (None, "yes"):
        assert len((await client.call("list_traces", harness="agent", cause=EXTRA, query=query))["traces"]) == 3


async def test_only_the_examples_count_as_seen(app, imported, client):
    shown = json.dumps(await client.call("diagnose", harness="agent"))
    with app.store.read() as session:
        rows = session.exec(text("SELECT id, seen FROM traces")).all()
    assert all((name in shown) == bool(seen) for name, seen in rows)


def test_a_revision_selects_its_runs_and_hidden_traces_count_nowhere(app, harness):
    record_run(app, [LOST, Trace(score=1)], revision=harness.live_revision)
    record_run(app, [LOST], revision=harness.live_revision, split="heldout")
    diagnosis = diagnose(app, harness="agent", revision="live")
    assert (diagnosis.summary[:7], [(c.cause, c.count) for c in diagnosis.causes]) == (
        "1 of 2 ",
        [("evidence_lost", 1)],
    )


def at(moment, fails):
    steps = [call("Hi", "Ok"), *([Step(kind="tool", name="get_order", error="down")] if fails else [])]
    return [
        Span(trace=f"t{moment}", id=str(n), start=moment, step=s, score=float(not fails)) for n, s in enumerate(steps)
    ]


@pytest.mark.both_stores
def test_a_trend_and_a_period(app, harness):
    start = 1_767_225_600  # 2026-01-01
    spans = [span for day in range(40) for span in at(start + day * DAY, fails=day >= 30)]
    store_records(app, "agent", spans, Stored())
    assert diagnose(app, harness="agent").issues[0].trend == "rising, 0.0% to 50.0%"
    assert diagnose(app, harness="agent", since="2026-02-05").summary.startswith("5 of 5")
    assert diagnose(app, harness="agent", until="2026-01-11").issues == []
    with pytest.raises(ReharnessError, match="no imported traces in that period"):
        diagnose(app, harness="agent", since="2030-01-01")


def test_a_dismissed_issue_comes_back_when_it_happens_again(app, harness):
    def statuses():
        return [issue.status for issue in diagnose(app, harness="agent").issues]

    store_records(app, "agent", at(1000, fails=True), Stored())
    dismiss_issue(app, "agent", "tool_error:get_order")
    store_records(app, "agent", at(2000, fails=True), Stored())  # it happened before, and arrived late
    assert (statuses(), diagnose(app, harness="agent").causes[0].count) == ([], 2)
    store_records(app, "agent", at(time.time() + 1, fails=True), Stored())
    assert statuses() == ["returned"]
    dismiss_issue(app, "agent", "tool_error:get_order", undo=True)
    assert statuses() == [None]
    with pytest.raises(ReharnessError, match="has no issue"):
        dismiss_issue(app, "agent", "loop")


@pytest.mark.both_stores
def test_traces_of_format_7_are_grouped(app, make_harness):
    row = "1, 'tr_old', 'agent', NULL, NULL, NULL, 'unknown', TRUE, FALSE, FALSE, FALSE, 1, 1, 0, 1, 0, 0, 'Hi', '', ''"
    with at_format(app, "0007") as session:
        session.exec(text(f"INSERT INTO traces VALUES ({row})"))
        body = encode(pack(talk(user("Hi"), BROKEN * 3)))
        session.exec(text("INSERT INTO trace_parts VALUES (1, '', :body)").bindparams(body=body))
        session.exec(text("INSERT INTO trace_search (rowid, content) VALUES (1, 'Hi')"))
    App.open().store.close()
    make_harness(ECHO)
    assert [(issue.key, issue.count) for issue in rank_issues(app, Selection("agent")).issues] == [
        ("loop:get_order", 1)
    ]
    assert [row.trace for row in list_traces(app, "agent", query="hi", cause="loop").traces] == ["tr_old"]


def test_importing_again_adds_the_expected_actions_that_an_earlier_version_left_out(app, harness):
    (whole,) = records_of(wrongly_cancels(1))
    store_records(
        app, "agent", [replace(whole, trace=whole.trace.model_copy(update={"expected_effects": None}))], Stored()
    )
    assert diagnose(app, harness="agent").causes[0].cause == "unknown"
    assert [bool(ingest(app, wrongly_cancels(1))) for _ in range(2)] == [True, False]
    assert [(issue.issue, issue.count) for issue in diagnose(app, harness="agent").issues] == [(EXTRA, 1)]


@pytest.mark.parametrize("name", ["password", "api_key", "cvv", "phone"])
async def test_a_difference_shows_nothing_that_the_trace_masks(app, harness, client, name):
    given, wanted = ("918", "737") if name == "cvv" else ("5559182736", "5557374646")
    wrong = record(user("Yes"), use("pay", to={name: given}), actions=[expect("pay", to={name: wanted})])
    said = record(user("Hi"), agent(f"Your {name}: {given}"), actions=[], outputs=["1" * len(given)])
    for trace in (ingest(app, wrong), ingest(app, said)):
        shown = [await client.call("diagnose", trace=trace), await client.call("get_trace", trace=trace, step=0)]
        assert not re.search(rf"\b({given}|{wanted})\b", json.dumps(shown))


def test_the_command_shows_the_same(app, imported):
    assert "3  Calls cancel_order when it should not" in run_cli("issues", "agent").stdout
    assert "Dismissed" in run_cli("dismiss", "agent", EXTRA).stdout
    printed = json.loads(run_cli("issues", "agent", "--json").stdout)["issues"]
    assert [(i["issue"], i["count"]) for i in printed] == [
        (i.issue, i.count) for i in diagnose(app, harness="agent").issues
    ]
    assert EXTRA not in str(printed)


def test_the_page_shows_the_same_and_dismisses(app, imported):
    ingest(app, [record(user(f"Yes {n}"), use("<b>add\u202e"), actions=[]) for n in range(4)])
    approvers = {"ana's": Caller("ana", operator=True), "cy's": Caller("cy", harnesses=frozenset({"x"}), operator=True)}
    with TestClient(review_app(app, approvers.get), base_url="http://127.0.0.1:8000") as web:
        assert "No harness is named" in Tab(web, "cy's", path="issues/agent").text
        tab = Tab(web, "ana's", path="issues/agent")
        assert "/issues/agent" in web.get(tab.home).text
        assert "Calls &lt;b&gt;add&lt;U+202E&gt; when it should not" in tab.reload().text
        assert tab.click("dismiss", csrf="").status_code == 403
        first = tab.text.partition('name="issue" value="')[2].partition('"')[0]
        assert "Dismissed until they happen again" in tab.click("dismiss", issue=first).text
        assert diagnose(app, harness="agent").issues[0].issue == EXTRA
        example = diagnose(app, harness="agent").issues[0].examples[0].trace
        assert "is not expected" in web.get(f"{tab.home}traces/{example}").text
