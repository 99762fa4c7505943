"""A run as its caller sees it."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

import anyio
from anyio import to_thread
from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.arguments import RunId
from reharness.errors import ReharnessError
from reharness.evaluation.request_status import request_status
from reharness.gateway.budget import run_scope, spent
from reharness_store import audit
from reharness_store.database import find
from reharness_store.results import Totals, totals_of
from reharness_store.runs import RunRow, status_of

PROGRESS_SECONDS = 0.5


class Candidate(BaseModel):
    revision: str
    score: float | None = None
    cases: int = 0
    errors: int = 0
    breaches: int = 0
    note: str | None = None


class RunUsage(BaseModel):
    calls_paid: int
    cost_paid: float | None = Field(description="USD. Null when a price is unknown.")
    calls_replayed: int
    calls_without_replay: int
    cost_without_replay: float | None
    seconds_per_case: float | None = Field(description="As it would be without replay.")


class Changes(BaseModel):
    run: str
    fixed: int
    broken: int


class RunView(BaseModel):
    run: str
    harness: str
    kind: str
    status: Literal["running", "finished", "incomplete", "cancelled", "failed"]
    revision: str | None = None
    split: str | None = None
    cases: int | None = None
    done: int | None = Field(default=None, description="Case runs finished, repeats included.")
    total: int | None = Field(default=None, description="Case runs planned, where that is known.")
    errors: int | None = Field(default=None, description="Crashes and time-outs. Each scores 0.")
    breaches: int | None = Field(default=None, description="Any breach bars the revision from promotion.")
    score: float | None = None
    idle_score: float | None = Field(default=None, description="What doing nothing scores, if above 0.")
    against_live: Changes | None = Field(default=None, description="Cases that differ from live's last feedback run.")
    usage: RunUsage | None = None
    best: str | None = None
    candidates: list[Candidate] | None = None
    rounds: int | None = None
    estimate: str | None = None
    recommendation: str | None = None
    verdict: Literal["awaiting_approval", "inconclusive", "refused", "approved", "rejected", "stale"] | None = None
    reason: str | None = None
    message: str | None = None


def get_run(app: App, run: RunId) -> str:
    """Wait for a run and return its state. Call it again while `status` is `running`; it costs nothing.

    A run survives a restart of the server. `incomplete` means a spent budget or a provider outage, not a low score.
    """
    if find_run(app, run).caller["name"] != app.caller.name:
        app.require("read")
    return run


def cancel_run(app: App, run: RunId) -> str:
    """Stop a run. The calls that it has paid for are kept, and a later run replays them."""
    app.require("request" if find_run(app, run).kind == "promotion" else "evaluate")
    with app.store.write() as session:
        row = session.get_one(RunRow, run)
        if row.status == "running":
            row.status = "cancelled"
            audit.record(session, app.caller.name, "run_cancelled", row.harness, run=run)
    return run


def find_run(app: App, run: str) -> RunRow:
    with app.store.read() as session:
        row = find(session, RunRow, run)
    if row is None or not app.caller.sees(row.harness):
        raise ReharnessError(f"No run {run!r:.80}. `get_harness` lists a harness's latest runs.")
    return row


def view_run(app: App, run: str) -> RunView:
    row = find_run(app, run)
    fields: dict[str, Any] = {key: row.parameters.get(key) for key in ("revision", "split")}
    if row.kind == "promotion":
        # No figure and no progress: even a count of calls would tell about held-out cases.
        fields["verdict"], fields["reason"] = request_status(app, row.parameters["request"]) or (None, None)
    else:
        with app.store.read() as session:
            totals = totals_of(session, run, fields["revision"] if row.kind == "evaluation" else None)
        fields |= {"done": totals.done, "errors": totals.errors, "breaches": totals.breaches}
        fields["usage"] = _usage(app, run, totals)
        fields |= row.report
    fields["message"] = row.message or _next_step(row, fields)
    if row.message and row.caller["operator"] and not app.caller.operator:  # it may quote the scorer
        fields["message"] = "The operator started this run, and only they are told why it stopped."
    return RunView(run=row.id, harness=row.harness, kind=row.kind, status=row.status, **fields)


def _usage(app: App, run: str, totals: Totals) -> RunUsage:
    paid = spent(app, run_scope(run))
    return RunUsage(
        calls_paid=paid.calls,
        cost_paid=paid.cost,
        calls_replayed=totals.replayed,
        calls_without_replay=totals.calls,
        cost_without_replay=totals.cost and round(totals.cost, 9),
        seconds_per_case=round(totals.seconds / totals.done, 3) if totals.done else None,
    )


def _next_step(row: RunRow, fields: dict[str, Any]) -> str | None:
    if row.status == "running":
        unseen = "A request shows no progress, since that would tell about held-out cases. " * (row.kind == "promotion")
        return f"{unseen}Call `get_run` with this run to go on waiting."
    if row.kind != "evaluation" or row.status != "finished":
        return None
    if fields["breaches"]:
        return "The revision broke an effect contract, so it cannot be promoted, whatever its score."
    if fields["split"] == "feedback" and fields["score"] < 1:
        return "Call `diagnose` with this run to see why cases failed."
    if fields["revision"] != row.setup["live_revision"]:
        return "Call `compare_revisions` to set it against the live revision on the selection split."
    return "To raise this score, call `propose_revision`." if fields["score"] < 1 else "Harder cases need `add_case`."


async def wait_for(app: App, run: str, seconds: float, report: Callable[[RunView], Awaitable[None]] | None) -> None:
    """Return when the run has ended, in whichever process, or after `seconds`."""

    def is_running() -> bool:
        with app.store.read() as session:
            return status_of(session, run) == "running"

    pause, next_report = 0.01, anyio.current_time() + PROGRESS_SECONDS
    with anyio.move_on_after(seconds):
        while await to_thread.run_sync(is_running):
            if report and anyio.current_time() >= next_report:
                await report(await to_thread.run_sync(view_run, app, run))
                next_report = anyio.current_time() + PROGRESS_SECONDS
            await anyio.sleep(pause)
            pause = min(pause * 1.2, 0.2)
