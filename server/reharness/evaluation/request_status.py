"""Where a request stands now. Staleness is never stored: it follows from the harness as it is."""

from reharness.app import App
from reharness.core.harness import Harness
from reharness.errors import ReharnessError
from reharness.harnesses.registry import sync_harness
from reharness_policies.access import Caller
from reharness_store.promotions import PromotionRow

DECIDED = {
    "approved": ("approved", "A person approved it."),
    "rejected": ("rejected", "A person rejected it."),
    "rolled_back": ("rejected", "A person approved it, and it was later rolled back."),
}


def what_changed(request: PromotionRow, harness: Harness) -> str | None:
    then_and_now = {
        "the live revision": (request.live, harness.live_revision),
        "the manifest or the scorer": (request.manifest_hash, harness.manifest_hash),
        "the cases": (request.cases_hash, harness.cases_hash),
    }
    return " and ".join(name for name, (then, now) in then_and_now.items() if then != now) or None


def request_status(app: App, request_id: str) -> tuple[str, str] | None:
    """The verdict and its reason, in words that the requester may read, once there is one."""
    with app.store.read() as session:
        request = session.get_one(PromotionRow, request_id)
    if request.verdict is None:
        return None
    try:
        harness = sync_harness(app.acting_as(Caller(app.caller.name)), request.harness, "read")
    except ReharnessError:
        harness = None
    return verdict_under(request, harness)


def verdict_under(request: PromotionRow, harness: Harness | None) -> tuple[str, str]:
    if request.decision:
        return DECIDED[request.decision]
    changed = what_changed(request, harness) if harness else "the harness folder"
    if changed and request.verdict != "refused":
        return "stale", f"Since the request, {changed} changed. Ask again against the harness as it is now."
    return request.verdict or "unfinished", request.reason or ""
