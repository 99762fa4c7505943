import json
import re
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reharness.core.trace import Trace
from reharness.diagnosis.listing import list_traces
from reharness.errors import ReharnessError
from reharness.traces.pruning import prune
from reharness.traces.recording import load_trace
from reharness_store.promotions import PromotionRow
from reharness_store.pruning import shrink
from reharness_store.replay import Answer, save_answers
from tests.support.client import run_cli
from tests.support.traces import ECHO, TRACE_ID, call, chat, exchange, ingest, otlp, record_run, records_of, span, tool

pytestmark = pytest.mark.usefixtures("harness")


def found(app, **filters):
    return [row.trace for row in list_traces(app, "agent", **filters).traces]


async def test_a_huge_trace_does_not_overflow_the_client(app, client):
    result = ('"Terms" apply, ' * 70 + "in full.\n") * 1000 + "Fares are non-refundable"
    steps = [span(n, chat('"quoted" ' * 20, "fine " * 30), parent=1) for n in range(3, 202)]
    trace = ingest(app, otlp(span(1, {}, end=300), span(2, tool("terms", result), parent=1), *steps))

    (row,) = (await client.call("list_traces", harness="agent", query="non-refundable"))["traces"]
    assert "non-refundable" in row["match"]
    numbers, offset = [], 0
    while offset is not None:
        outline = await client.call("get_trace", trace=trace, offset=offset)
        numbers, offset = numbers + [line["step"] for line in outline["steps"]], outline["next_offset"]
        assert offset is None or f"offset={offset}" in outline["left_out"]
    assert numbers == list(range(1, 201))

    first = await client.call("get_trace", trace=trace, step=1)
    assert f"of {len(result) + len('[result] ')}" in first["left_out"]
    second = await client.call("get_trace", trace=trace, step=1, offset=first["next_offset"])
    assert f"[result]\n{result}".startswith(first["text"] + second["text"])
    (match,) = (await client.call("get_trace", trace=trace, find="non-refundable"))["matches"]
    last = await client.call("get_trace", trace=trace, step=match["step"], offset=match["offset"])
    assert last["text"].endswith("non-refundable")
    assert "untrusted" in last["notice"]
    await client.call("diagnose", trace=trace)
    assert max(map(len, client.seen)) < 24_000


async def test_text_that_grows_as_it_is_escaped_still_fits(app, client):
    text = '"\\' * 5000
    _, (trace, *_) = record_run(app, [Trace(input=text, output=text, error=text, steps=[call(text, text)] * 30)] * 30)
    await client.call("list_traces", harness="agent", limit=50)
    await client.call("get_trace", trace=trace)
    await client.call("get_trace", trace=trace, step=1)
    assert max(map(len, client.seen)) < 24_000


@pytest.mark.both_stores
def test_filters(app, harness, make_harness):
    make_harness(ECHO, name="other")
    record_run(app, [Trace(input="late fee", score=1)], harness="other")
    both = [Trace(input="late fee", score=1), Trace(input="fee late", score=0)]
    run, (passed, failed) = record_run(app, both, revision=harness.live_revision)
    _, (newer,) = record_run(app, [Trace(input="Späte Gebühr", score=1)], revision="r2")
    imported = ingest(app, otlp(span(1, chat("late", "ok", **{"gen_ai.conversation.id": "chat-7"}))))
    ingest(app, otlp(span(1, {"http.route": "/health"}, trace="ab" * 16)))
    assert found(app) == [imported, newer, failed, passed]
    for query in (None, "LATE"):
        assert found(app, query=query, run=run) == [failed, passed]
        for name in (harness.live_revision, harness.live_revision[:8], "live"):
            assert found(app, query=query, revision=name) == [failed, passed]
        assert found(app, query=query, failed=True) == [failed]
        assert (
            found(app, query=query, conversation="chat-7") == found(app, query=query, until="2026-01-01") == [imported]
        )
        assert imported not in found(app, query=query, since="2026-01-01T00:00+02:00")
    assert found(app, query="fee late") == [failed, passed]
    assert found(app, query='"late fee"') == [passed]
    assert found(app, query="gebühr") == [newer]
    assert found(app, query=TRACE_ID) == [imported]
    with pytest.raises(ReharnessError, match="not an ISO time"):
        found(app, since="yesterday")
    with pytest.raises(ReharnessError, match="has no revision"):
        found(app, revision="0123456789")
    with pytest.raises(ReharnessError, match="There is no cause"):
        found(app, cause="lost")


@pytest.mark.parametrize("query", [None, "fee"])
def test_pages_hold_each_trace_once_while_more_arrive(app, query):
    _, ids = record_run(app, [Trace(input="fee " * 200, output='"' * 900)] * 70)
    paged, cursor = [], None
    while True:
        page = list_traces(app, "agent", query=query, limit=50, cursor=cursor)
        assert len(page.model_dump_json()) < 11_000
        paged += [row.trace for row in page.traces]
        record_run(app, [Trace(input="fee")])
        if not (cursor := page.next_cursor):
            break
    assert paged == ids[::-1]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(st.sampled_from(["OR", "NOT", '"', "'", "*", "(", ":", "\\", "&", "!", "\0", " ", "labels", "İ", "½"])))
def test_a_query_is_never_syntax(app, pieces):
    assert found(app, query="absent " + "".join(pieces)) == []


@pytest.mark.both_stores
def test_a_trace_comes_back_as_it_was_saved(app):
    messages = [{"role": role, "content": f"{n} " + "text " * 200} for n in range(50) for role in ("user", "assistant")]
    conversation = records_of(messages)[0].trace
    conversation.steps.insert(9, call("Something else", "fine"))
    odd = Trace(input="nul \0", output={"half": "\ud83d"}, steps=[call("\udc00", "x")])
    _, ids = record_run(app, [conversation, odd])
    assert load_trace(app, ids[0]) == conversation
    assert load_trace(app, ids[1]).input == "nul \0"
    assert found(app, query="nul") == [ids[1]]


async def test_no_route_shows_or_confirms_a_masked_value(app, client, model):
    card, email = "4111 1111 1111 1111", "nina@example.com"
    result = json.dumps({"note": f"Paid with\n{card}", "password": "hunter22"})
    asking = chat(f"I am {email}", f"Thanks {email}", **{"gen_ai.conversation.id": email})
    trace = ingest(app, otlp(span(1, tool("orders", result)), span(2, asking)))
    for guess in ("4111", "nina", "hunter22"):
        assert (await client.call("list_traces", harness="agent", query=guess))["traces"] == []
        assert (await client.call("get_trace", trace=trace, find=guess))["matches"] == []
    (evidence,) = (await client.call("diagnose", trace=trace, evidence=["1111 1111"]))["evidence"]
    assert evidence["appeared_in_step"] is None
    assert len((await client.call("list_traces", harness="agent", query="paid"))["traces"]) == 1
    for step in range(3):
        await client.call("get_trace", trace=trace, step=step)
    await client.call("get_trace", trace=trace)
    await client.call("replay_step", trace=trace, restore_evidence=True)
    assert "[card]" in model.prompts[0]
    assert not re.search("4111 |nina|hunter22", "".join(client.seen + model.prompts))


@pytest.mark.both_stores
def test_pruning_keeps_what_is_new_or_in_use(app, harness):
    traces = [Trace(input="fee " + "text " * 20_000)]
    _, (old, *_) = record_run(app, traces * 21)
    _, (running,) = record_run(app, traces, status="running")
    requests = [  # the first three were approved, or still can be
        {"live": harness.live_revision, "verdict": "awaiting_approval"},
        {"live": harness.live_revision, "verdict": "inconclusive"},
        {"live": "earlier", "verdict": "awaiting_approval", "decision": "approved"},
        {"live": "earlier", "verdict": "awaiting_approval"},
        {"live": harness.live_revision, "verdict": "refused"},
    ]
    _, held_out = record_run(app, traces * len(requests), split="heldout", kind="promotion")
    ingest(app, exchange("fee", "ok"))
    with app.store.write() as session:
        names = dict.fromkeys(["revision", "manifest_hash", "cases_hash", "goal", "requester", "rationale"], "x")
        for trace, request in zip(held_out, requests, strict=True):
            changed = [{"id": "c", "split": "heldout", "must_pass": False, "kind": "fixed", "traces": [None, trace]}]
            session.add(PromotionRow(id=trace, harness="agent", evidence={"changed": changed}, **request, **names))
        save_answers(session, {"key": Answer(b"{}", 0)})
    moment = time.time()
    _, (new,) = record_run(app, traces)

    pruned = prune(app, moment)
    shrink(app.store)
    assert (pruned.traces, pruned.in_use, pruned.answers) == (24, 4, 1)
    assert found(app) == found(app, query="fee") == [new, running]
    assert [load_trace(app, trace) for trace in held_out[:3]] == traces * 3
    with pytest.raises(ReharnessError, match="pruned"):
        load_trace(app, old)
    if app.store.is_sqlite:
        assert sum(file.stat().st_size for file in app.home.glob("reharness.db*")) < 1_500_000
    assert "Deleted 1 traces" in run_cli("prune", "--older-than", "0").stdout
