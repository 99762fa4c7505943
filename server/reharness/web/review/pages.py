"""What each page shows."""

from typing import Any

from reharness.app import App
from reharness.core.evidence import Evidence
from reharness.core.harness import Harness
from reharness.core.trace import Trace
from reharness.core.visible import visible
from reharness.errors import ReharnessError
from reharness.evaluation.request_status import status_under
from reharness.harnesses.cases.splits import case_of
from reharness.promotion.decisions import despite_faults, find_request, harnesses_of
from reharness.promotion.review_report import review_report
from reharness.promotion.rollback import next_to_roll_back
from reharness.promotion.watch import watch_if_recent, watch_request
from reharness.traces.recording import load_trace
from reharness.web.review.lineage import lineage_chart
from reharness_store.decisions import search_promotions
from reharness_store.promotions import PromotionRow, undecided_promotions
from reharness_store.runs import RunRow
from reharness_store.traces import case_behind, entries_by_id

PAGE_SIZE = 30


def overview(app: App, search: str, page: int) -> dict[str, Any]:
    """List what waits for a person, each harness's approval in force, and one page of all requests."""
    read = {name: despite_faults(app, name) for name in harnesses_of(app)}
    harnesses = {name: harness for name, (harness, _) in read.items()}
    with app.store.read() as session:
        undecided = [row for name in read for row in undecided_promotions(session, name, harnesses[name].live_revision)]
        found = search_promotions(session, harnesses, visible(search), page * PAGE_SIZE, PAGE_SIZE + 1)
    latest = _entries(app, harnesses, [row for one in harnesses.values() if (row := next_to_roll_back(app, one))])
    open_ones = _entries(app, harnesses, undecided)
    waiting = [entry for entry in open_ones if entry["status"].state in ("awaiting_approval", "inconclusive")]
    waiting += [entry for entry in latest if entry["status"].merge]
    live = [entry for entry in latest if not entry["status"].merge]
    watches = {name: watch_if_recent(app, name) for name in harnesses}
    shown = set() if search else {entry["row"].id for entry in waiting + live}
    return {
        "waiting": waiting,
        "live": live,
        "others": _entries(app, harnesses, [row for row in found[:PAGE_SIZE] if row.id not in shown]),
        "faults": {name: fault for name, (_, fault) in read.items() if fault},
        "harnesses": list(harnesses),
        "regressed": {name: one.request for name, one in watches.items() if one and one.status == "regressed"},
        "search": search,
        "page": page,
        "has_more": len(found) > PAGE_SIZE,
    }


def _entries(app: App, harnesses: dict[str, Harness], rows: list[PromotionRow]) -> list[dict[str, Any]]:
    return [
        {
            "row": row,
            "status": status_under(app, row, harnesses[row.harness]),
            "gain": Evidence.model_validate(row.evidence).gain,
        }
        for row in rows
    ]


def request(app: App, name: str) -> dict[str, Any]:
    report = review_report(app, name)
    row = report.request
    with app.store.read() as session:
        run = session.get(RunRow, row.run) if row.run else None
    released = row.decision in ("approved", "rolled_back")
    watch = watch_request(app, despite_faults(app, row.harness)[0], row) if released else None
    return {
        "report": report,
        "run": run,
        "watch": watch if watch and watch.measures else None,
        "chart": lineage_chart(app, row),
    }


def case(app: App, name: str, number: int) -> dict[str, Any]:
    row = find_request(app, name)
    changed = Evidence.model_validate(row.evidence).changed
    if number >= len(changed):
        raise ReharnessError("This request has no such case.")
    traces = [_trace(app, trace) for trace in changed[number].traces]
    with app.store.read() as session:
        entries = entries_by_id(session, [changed[number].traces[1]]).values()
        stored = next((case_behind(session, entry) for entry in entries), None)
    return {
        "row": row,
        "case": changed[number],
        "number": number,
        "count": len(changed),
        "traces": traces,
        "effects": case_of(stored).effects if stored else None,
    }


def _trace(app: App, trace: str | None) -> Trace | None:
    try:
        return load_trace(app, trace) if trace else None
    except ReharnessError:
        return None  # pruned
