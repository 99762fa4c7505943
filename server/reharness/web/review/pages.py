"""What each page shows."""

from typing import Any

from reharness.app import App
from reharness.core.evidence import Evidence
from reharness.core.trace import Trace
from reharness.errors import ReharnessError
from reharness.evaluation.request_status import verdict_under
from reharness.harnesses.registry import sync_harness
from reharness.promotion.decisions import find_request, harnesses_of
from reharness.promotion.review_report import review_report
from reharness.traces.recording import load_trace
from reharness.web.review.lineage import lineage_chart
from reharness_store.promotions import last_approved, recent_promotions, undecided_promotions
from reharness_store.runs import RunRow

HISTORY = 30


def overview(app: App) -> dict[str, Any]:
    waiting: list[dict[str, Any]] = []
    earlier: list[dict[str, Any]] = []
    faults = {}
    for name in harnesses_of(app):
        try:
            harness = sync_harness(app, name, "read")
        except ReharnessError as error:
            faults[name] = str(error)
            continue
        with app.store.read() as session:
            rows = undecided_promotions(session, name, harness.live_revision) + recent_promotions(
                session, name, HISTORY
            )
        for row in {row.id: row for row in rows}.values():
            verdict = verdict_under(row, harness)[0]
            entry = {"row": row, "verdict": verdict, "gain": Evidence.model_validate(row.evidence).gain}
            (waiting if verdict in ("awaiting_approval", "inconclusive") else earlier).append(entry)
    return {"waiting": waiting, "earlier": earlier, "faults": faults}


def request(app: App, name: str) -> dict[str, Any]:
    report = review_report(app, name)
    row = report.request
    with app.store.read() as session:
        latest = last_approved(session, row.harness)
        run = session.get(RunRow, row.run) if row.run else None
    return {
        "dossier": report,
        "run": run,
        "is_latest_approval": latest is not None and latest.id == row.id,
        "chart": lineage_chart(app, row),
    }


def case(app: App, name: str, number: int) -> dict[str, Any]:
    row = find_request(app, name)
    changed = Evidence.model_validate(row.evidence).changed
    if number >= len(changed):
        raise ReharnessError("This request has no such case.")
    traces = [_trace(app, trace) for trace in changed[number].traces]
    return {"row": row, "case": changed[number], "number": number, "count": len(changed), "traces": traces}


def _trace(app: App, trace: str | None) -> Trace | None:
    try:
        return load_trace(app, trace) if trace else None
    except ReharnessError:
        return None  # pruned
