import itertools
import json
import time

import anyio
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

from reharness.harnesses.registry import sync_harness
from reharness.promotion import watch
from reharness.promotion.decisions import approve
from reharness.promotion.rollback import rollback
from reharness.promotion.watch import watch_release
from reharness.traces.importing import import_file
from reharness.traces.ingest import Stored
from reharness.web.review.app import review_app
from reharness_policies.access import Caller
from reharness_store.traces import imported_entries
from tests.support import slow
from tests.support.client import connect, run_cli
from tests.support.http import serving
from tests.support.promotions import AGENT, commit_all, git, judged
from tests.support.review import Tab

BETTER = {"agent.py": AGENT.replace("Guess", "Think")}
IDS = itertools.count(1)


def attributes(**values):
    return [{"key": key.replace("_", "."), "value": {"stringValue": str(value)}} for key, value in values.items()]


def traffic(path, count, errors=0, start=None, seconds=1, cost=0.01, revision=None, labels=()):
    """Write an OTLP export of single model calls. The first ones fail with an error, and the last ones get `labels`."""
    spans, begin = [], time.time() if start is None else start
    for number, label in enumerate([None] * (count - len(labels)) + list(labels)):
        span = {
            "traceId": f"{next(IDS):032x}",
            "spanId": "1" * 16,
            "startTimeUnixNano": int(begin * 1e9) + 1000,
            "endTimeUnixNano": int((begin + seconds + number % 3 / 10) * 1e9),
            "attributes": attributes(llm_cost_total=cost, openinference_span_kind="llm", input_value="Hi"),
            "status": {"code": 2, "message": "Boom"} if number < errors else {},
        }
        if label:
            verdict = {"key": "gen_ai.evaluation.score.label", "value": {"stringValue": label}}
            span["events"] = [{"name": "gen_ai.evaluation.result", "attributes": [verdict]}]
        spans.append(span)
    resource = {"attributes": attributes(reharness_revision=revision) if revision else []}
    path.write_text(json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}))
    return path


@pytest.fixture
def send(app, tmp_path):
    def send(*arguments, **options):
        import_file(app, "agent", traffic(tmp_path / "traffic.json", *arguments, **options), stored := Stored())
        assert stored.problems == []

    return send


@pytest.fixture
def webhook():
    received = []

    async def receive(request):
        received.append(await request.json())
        return Response()

    with serving(Starlette(routes=[Route("/", receive, methods=["POST"])])) as url:
        yield url, received


def changes(app):
    return {one.name: one.change for one in watch_release(app, "agent").measures}


def test_a_trace_belongs_to_the_revision_that_it_names_or_that_was_live(app, make_harness, send):
    send_times = [time.time()]
    harness = make_harness({"agent.py": AGENT})
    request = judged(app, harness, BETTER)
    for step in (lambda: None, lambda: approve(app, request.id), lambda: rollback(app, "agent")):
        step()
        send_times.append(time.time())
    for start in send_times:
        send(1, start=start)
    send(1, revision=request.revision[:8])
    send(1, revision="0123456789")
    with app.store.read() as session:
        tied = [entry.revision for entry in sorted(imported_entries(session, "agent"), key=lambda entry: entry.number)]
    assert tied == [None, request.live, request.revision, request.live, request.revision, "0123456789"]


@pytest.mark.both_stores
def test_a_regression_calls_the_webhook_once_and_offers_the_rollback(app, make_harness, send, webhook, tmp_path):
    url, received = webhook
    harness = make_harness({"agent.py": AGENT}, manifest_extra=f'[promotion]\nwebhook = "{url}"')
    send(100, errors=5, start=time.time() - 86400)
    assert watch_release(app, "agent").status == "no_release"
    request = judged(app, harness, BETTER)
    approve(app, request.id)
    send(40, errors=3)
    send(40, errors=2, revision=request.live)  # from a machine that still runs the old code
    calm = watch_release(app, "agent")
    assert (calm.status, calm.traces_before, calm.traces_after, received) == ("watching", 140, 40, [])

    imported = run_cli("import", traffic(tmp_path / "more.json", 40, errors=29), "--harness", "agent")
    assert "reharness rollback agent" in imported.stdout
    failures = watch_release(app, "agent").measures[0]
    assert (failures.before, failures.after, failures.change) == (0.05, 0.4, "worse")
    assert 0 < failures.interval[0] < 0.35 < failures.interval[1]
    assert [(message["event"], message["request"]) for message in received] == [("regression", request.id)]
    assert "Think" in (harness.folder / "agent.py").read_text()

    page = review_app(app, {"ben's": Caller("ben", operator=True)}.get)
    with TestClient(page, base_url="http://127.0.0.1") as web:
        tab = Tab(web, "ben's", request)
        assert "agent has regressed" in web.get(tab.home).text
        assert "<td>5.0%</td><td>40.0%</td>" in tab.text
        assert "Rolled back by ben" in tab.click("rollback").text
    assert len(received) == 1


@slow
async def test_the_server_looks_by_itself_and_a_client_can_ask(app, make_harness, send, webhook, monkeypatch):
    url, received = webhook
    harness = make_harness({"agent.py": AGENT}, manifest_extra=f'[promotion]\nwebhook = "{url}"')
    send(30)
    approve(app, judged(app, harness, BETTER).id)
    send(30, seconds=3, cost=0.005)
    monkeypatch.setattr(watch, "LOOK_SECONDS", 0.05)
    async with connect(app) as client:
        with anyio.fail_after(60):
            while not received:
                await anyio.sleep(0.02)
        seen = await client.call("watch_release", harness="agent")
    found = {one["name"]: one["change"] for one in seen["measures"]}
    assert (seen["status"], found) == ("regressed", {"Failure rate": "unclear", "Cost": "better", "Latency": "worse"})
    shown = run_cli("watch", "agent")
    assert (shown.returncode, "1.10 s" in shown.stdout, "3.10 s" in shown.stdout, len(received)) == (1, True, True, 1)


def test_scoring_more_of_the_traffic_is_no_regression(app, make_harness, send):
    harness, labels = make_harness({"agent.py": AGENT}), ["pass", "fail"]
    send(200, labels=labels * 10)
    approve(app, judged(app, harness, BETTER).id)
    send(100, labels=labels * 50)
    assert "worse" not in changes(app).values()
    send(60, errors=60)
    assert changes(app)["Errors in unscored traces"] == "worse"


def test_the_watch_of_a_branch_starts_at_its_merge(app, make_harness, send):
    harness = make_harness({"agent.py": AGENT}, manifest_extra="[promotion]\nbranch = true")
    commit_all(harness.folder)
    request = judged(app, harness, BETTER)
    approve(app, request.id)
    send(3)
    assert watch_release(app, "agent").status == "no_release"
    (harness.folder / "helper.py").write_text("")
    git(harness.folder, "merge", f"reharness/promote-{request.id}")
    sync_harness(app, "agent", "read")
    send(2)
    seen = watch_release(app, "agent")
    assert (seen.traces_before, seen.traces_after) == (3, 2)
