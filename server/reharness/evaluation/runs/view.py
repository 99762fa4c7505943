"""Builds a caller's view of a run, with the next step to take."""

from typing import Any

from reharness.app import App
from reharness.evaluation.request_status import request_status
from reharness.evaluation.runs.models import RunUsage, RunView
from reharness.evaluation.runs.operations import find_run
from reharness.evaluation.runs.secrecy import blurred, looks_of
from reharness.gateway.budget import run_scope, spent
from reharness_store.results import Totals, totals_of
from reharness_store.runs import RunRow


def view_run(app: App, run: str) -> RunView:
    row = find_run(app, run)
    fields: dict[str, Any] = {key: row.parameters.get(key) for key in ("revision", "split")}
    if row.kind == "promotion":
        fields["verdict"], fields["reason"] = request_status(app, row.parameters["request"]) or (None, None)
    else:
        with app.store.read() as session:
            totals = totals_of(session, run, fields["revision"] if row.kind == "evaluation" else None)
        fields |= {"done": totals.done, "errors": totals.errors, "breaches": totals.breaches}
        fields["usage"] = _usage(app, row, totals)
        fields |= row.report
    if is_secret := not app.caller.operator and looks_of(row) > 0:
        fields = blurred(row, fields)
    fields["message"] = row.message or _next_step(row, fields, is_secret)
    if row.message and row.caller["operator"] and not app.caller.operator:  # it may quote the scorer
        fields["message"] = "The operator started this run, and only they are told why it stopped."
    return RunView(run=row.id, harness=row.harness, kind=row.kind, status=row.status, **fields)


def _usage(app: App, row: RunRow, totals: Totals) -> RunUsage:
    paid = spent(app, run_scope(row.id))
    return RunUsage(
        calls_paid=paid.calls,
        cost_paid=paid.cost,
        calls_replayed=totals.replayed,
        calls_without_replay=totals.calls,
        cost_without_replay=totals.cost and round(totals.cost, 9),
        seconds_per_case=round(totals.seconds / totals.done, 3) if totals.done else None,
        by_role=_by_role(paid.calls, totals, *row.state["proposer"]) if "proposer" in row.state else None,
    )


def _by_role(paid: int, totals: Totals, proposer_calls: int, proposer_tokens: int) -> list[str]:
    executor_calls = totals.calls - totals.replayed
    lines = [
        f"Proposer: {proposer_calls:,} calls, {proposer_tokens:,} tokens.",
        f"Executor: {executor_calls:,} calls and {totals.replayed:,} replayed, {totals.tokens:,} tokens in all.",
    ]
    if (others := paid - proposer_calls - executor_calls) > 0:
        lines.append(f"Judge, simulated user, checks and unfinished cases: {others:,} calls.")
    return lines


def _next_step(row: RunRow, fields: dict[str, Any], is_secret: bool) -> str | None:
    if row.status == "running":
        unseen = "It shows no progress, since that would tell about hidden cases. " * is_secret
        return f"{unseen}Call `get_run` with this run to go on waiting."
    if row.kind != "evaluation" or row.status != "finished":
        return None
    if fields["breaches"]:
        return "The revision broke an effect contract, so it cannot be promoted, whatever its score."
    if fields["split"] == "feedback" and fields["score"] < 1:
        return "Call `diagnose` with this run to see why cases failed."
    if fields["revision"] != row.setup["live_revision"]:
        rounded = "On hidden cases, `errors` is rounded up to a quarter of them. " * (
            is_secret and fields["errors"] > 0
        )
        return f"{rounded}Call `compare_revisions` to set it against the live revision on the selection split."
    return "To raise this score, call `propose_revision`." if fields["score"] < 1 else "Harder cases need `add_case`."
