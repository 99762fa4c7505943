"""Where a request stands now. Staleness is never stored: it follows from the harness as it is."""

import re
from dataclasses import dataclass

from reharness.app import App
from reharness.core.harness import Harness
from reharness.errors import ReharnessError
from reharness.harnesses.registry import folder_lock, sync_harness
from reharness.harnesses.revisions.checkout import changed_files, holds
from reharness.harnesses.revisions.commits import is_merged, on_home_branch
from reharness_policies.access import Caller
from reharness_store import audit
from reharness_store.decisions import history_of
from reharness_store.promotions import PromotionRow

DECIDED = {
    "approved": "A person approved it.",
    "rejected": "A person rejected it.",
    "rolled_back": "A person approved it, and it was later rolled back.",
}


@dataclass(frozen=True)
class Merge:
    """The branch of an approval or a rollback, which takes effect once it is merged."""

    branch: str
    pull_request: str | None

    def advice(self) -> str:
        if self.pull_request:
            return f"Merge {self.pull_request} and pull it for this to take effect."
        return f"Merge branch {self.branch} for this to take effect."


@dataclass(frozen=True)
class Status:
    """A request's verdict, or a person's decision on it, in words that the requester may read."""

    state: str
    reason: str
    merge: Merge | None = None  # what the decision still waits for

    @property
    def label(self) -> str:
        if self.merge:
            return "awaiting merge" if self.state == "approved" else "rollback awaiting merge"
        return self.state.replace("_", " ")

    @property
    def verdict(self) -> str:
        """Give the state as a client sees it."""
        if self.state == "approved" and self.merge and self.merge.pull_request:
            return "awaiting_merge"
        return "rejected" if self.state == "rolled_back" else self.state


def what_changed(request: PromotionRow, harness: Harness) -> str | None:
    then_and_now = {
        "the live revision": (request.live, harness.live_revision),
        "the manifest or the scorer": (request.manifest_hash, harness.manifest_hash),
        "the cases": (request.cases_hash, harness.cases_hash),
    }
    return " and ".join(name for name, (then, now) in then_and_now.items() if then != now) or None


def request_status(app: App, request_id: str) -> tuple[str, str] | None:
    """Give a client the verdict and its reason, once there is one."""
    with app.store.read() as session:
        request = session.get_one(PromotionRow, request_id)
    if request.verdict is None:
        return None
    try:
        harness = sync_harness(app.acting_as(Caller(app.caller.name)), request.harness, "read")
    except ReharnessError:
        harness = None
    with app.store.read() as session:  # reading the folder may have completed an interrupted decision
        request = session.get_one(PromotionRow, request_id)
    status = status_under(app, request, harness)
    return status.verdict, status.reason


def status_under(app: App, request: PromotionRow, harness: Harness | None) -> Status:
    """Say where a request stands, given its harness as it is now, or None for a folder that cannot be read."""
    if request.decision:
        if merge := awaited_merge(app, request, harness):
            done = "approved it" if request.decision == "approved" else "asked to roll it back"
            return Status(request.decision, f"A person {done}. {merge.advice()}", merge)
        return Status(request.decision, DECIDED[request.decision])
    changed = what_changed(request, harness) if harness else "the harness folder"
    if changed and request.verdict != "refused":
        return Status("stale", f"Since the request, {changed} changed. Ask again against the harness as it is now.")
    return Status(request.verdict or "unfinished", request.reason or "")


def awaited_merge(app: App, request: PromotionRow, harness: Harness | None) -> Merge | None:
    """Name the branch that the latest decision waits for. A merge that is found here is recorded, once."""
    with folder_lock(app, request.harness):
        with app.store.read() as session:
            history = history_of(session, request)
        details = history[-1].details if history else {}
        if not (named := re.match(r"Committed to the branch (\S+)\.", details.get("written", ""))):
            return None
        if not harness or not _has_arrived(app, request, harness, named[1], details.get("branch")):
            return Merge(named[1], details.get("pull_request"))
        with app.store.write() as session:
            facts = {"request": request.id, "merged": named[1], "live": harness.live_revision}
            audit.record(session, "owner", "promotion_merged", harness.name, **facts)
    return None


def _has_arrived(app: App, request: PromotionRow, harness: Harness, branch: str, home: str | None) -> bool:
    if not harness.folder.is_dir() or not on_home_branch(harness.folder, home):
        return False  # someone is only trying it out
    live, revised = changed_files(app, harness.name, request.live, request.revision)
    wanted, replaced = (revised, live) if request.decision == "approved" else (live, revised)
    return holds(harness.folder, wanted, replaced) or is_merged(harness.folder, branch)
