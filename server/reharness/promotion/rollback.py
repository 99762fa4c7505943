"""Undoes an approval. It is recorded only where it happens: on the branch that the revision went to."""

from reharness.app import App
from reharness.core.harness import Harness
from reharness.errors import ReharnessError
from reharness.evaluation.request_status import awaited_merge
from reharness.harnesses.registry import folder_lock, stored_harness
from reharness.harnesses.revisions.checkout import changed_files, holds, record_decision
from reharness.harnesses.revisions.commits import (
    branch_elsewhere_with,
    has_branch,
    is_tracked,
    on_home_branch,
    require_branch,
    require_committed,
)
from reharness.promotion.decisions import clean_note, despite_faults, find_request, harnesses_of, require_as_seen
from reharness.promotion.delivery import deliver, describe_rollback
from reharness.promotion.pull_requests import withdraw_pull_request
from reharness_store.decisions import history_of, rolled_back_since
from reharness_store.promotions import PromotionRow, last_approved


def next_to_roll_back(app: App, harness: Harness) -> PromotionRow | None:
    """Find the latest approval, unless a revision that was rolled back since is in the folder all the same."""
    with app.store.read() as session:
        approved = last_approved(session, harness.name)
        undone = rolled_back_since(session, harness.name, (approved and approved.decided) or 0)
    restored: set[str] = set()  # by a later rollback, which may happen to bring back what an earlier one removed
    for request in undone:
        live, revised = changed_files(app, harness.name, request.live, request.revision)
        if restored.isdisjoint(live) and holds(harness.folder, revised, live):
            return request
        if holds(harness.folder, live, revised):
            restored.update(live)
    return approved


def rollback(app: App, name: str | None, reason: str = "", only: str | None = None, seen: str | None = None) -> str:
    """Undo the harness's latest approval, provided that is request `only`. Edits to other files stay."""
    note = clean_note(reason)
    harnesses = harnesses_of(app)
    if name is None and len(harnesses) != 1:
        raise ReharnessError(f"Name the harness to roll back. Registered: {', '.join(harnesses) or 'none'}.")
    name = stored_harness(app, name or harnesses[0], "read").name
    with folder_lock(app, name):
        harness = despite_faults(app, name)[0]
        if only:
            require_as_seen(find_request(app, only), seen)
        request = next_to_roll_back(app, harness)
        if request is None:
            raise ReharnessError(f"{harness.name} has no approval to roll back.")
        if not harness.folder.is_dir():
            raise ReharnessError(f"{harness.folder} is gone. Run `reharness add` on its new place first.")
        if only and request.id != only:
            raise ReharnessError(f"The latest approval is request {request.id}. Only that one can be rolled back.")
        return _undo(app, harness, request, note)


def _undo(app: App, harness: Harness, request: PromotionRow, note: str) -> str:
    folder, merge = harness.folder, awaited_merge(app, request, harness)
    if merge and request.decision == "rolled_back" and has_branch(folder, merge.branch):
        raise ReharnessError(f"Request {request.id} is being rolled back already. {merge.advice()}")
    live, revised = changed_files(app, harness.name, request.live, request.revision)
    absent = holds(folder, live, revised)
    if is_tracked(folder):
        _require_right_branch(app, harness, request, absent)
        require_committed(folder, live)  # or the next checkout would bring the revision back
    if not absent:
        outcome = deliver(app, harness, request, "rolled_back", note, describe_rollback(app, request, note))
        return f"Rolled back request {request.id}. {outcome}"
    outcome = f"Revision {request.revision} is not in the folder, so nothing was written."
    if merge and merge.pull_request:
        withdraw_pull_request(folder, merge.pull_request)
        outcome += f" Closed {merge.pull_request}."
    with app.store.write() as session:
        record_decision(session, request.id, "rolled_back", app.caller.name, note, written=outcome)
    return outcome + (f" Delete the branch {merge.branch}." if merge else "")


def _require_right_branch(app: App, harness: Harness, request: PromotionRow, absent: bool) -> None:
    folder = harness.folder
    here = require_branch(folder)
    with app.store.read() as session:
        approvals = [entry for entry in history_of(session, request) if entry.action == "promotion_approved"]
    home = approvals[-1].details.get("branch") if approvals else None
    strayed = request.decision == "approved" and home != here and home and has_branch(folder, home)
    if strayed and (absent or not on_home_branch(folder, home)):
        advice = f"was approved on the branch {home}, and this folder is on {here}. Switch to {home}"
    elif absent and (other := branch_elsewhere_with(folder, f"Reharness-Request: {request.id}")):
        advice = f"is on {other}, and this folder's branch {here} lacks it. Switch to that branch, or pull it"
    else:
        return
    raise ReharnessError(f"Nothing was rolled back: request {request.id} {advice}, then try again.")
