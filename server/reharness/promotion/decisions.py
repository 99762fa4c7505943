"""What only a person does: approve and reject."""

from collections.abc import Collection
from dataclasses import dataclass

from reharness.app import App
from reharness.core.case import SPLITS
from reharness.core.evidence import Evidence
from reharness.core.harness import Harness
from reharness.core.visible import visible
from reharness.errors import ReharnessError
from reharness.evaluation.request_status import awaited_merge, what_changed
from reharness.evaluation.runs.kinds import Promotion
from reharness.evaluation.runs.start import start_run
from reharness.harnesses.registry import folder_lock, stored_harness, sync_harness, visible_harnesses
from reharness.harnesses.revisions.checkout import finish_interrupted, record_decision
from reharness.harnesses.revisions.points import accept_points
from reharness.promotion.delivery import deliver, describe_approval
from reharness_store.promotions import (
    PromotionRow,
    last_approved,
    promotions_named,
    undecided_promotions,
)
from reharness_store.results import has_breached

MAX_NOTE = 2000


@dataclass(frozen=True)
class Obstacle:
    """Stops an approval, unless it is overridable and the approver gives a reason."""

    message: str
    overridable: bool = False


class DecidedMeanwhile(ReharnessError):
    """Someone decided on the request after the caller was shown it."""

    def __init__(self, request: PromotionRow) -> None:
        self.decision, self.decider = request.decision or "", request.decider
        reason = f": “{request.note}”" if request.note else "."
        deed = f"{self.decider} has {self.decision.replace('_', ' ')} this request"
        super().__init__(f"Nothing was done. Since you opened it, {deed}{reason}")


def harnesses_of(app: App) -> list[str]:
    """List the harnesses that the caller may decide on, and refuse a caller who is no approver."""
    if not app.caller.operator:
        raise ReharnessError("Only a person decides on a promotion, with `reharness review` or `reharness approve`.")
    return visible_harnesses(app)


def find_request(app: App, name: str | None) -> PromotionRow:
    """Find a request by its id, revision, run or harness. With no name, find the one that is open."""
    harnesses = harnesses_of(app)
    if not name or name in harnesses:
        lives = {one: despite_faults(app, one)[0] for one in ([name] if name else harnesses)}
        with app.store.read() as session:
            found = [row for one in lives for row in undecided_promotions(session, one, lives[one].live_revision)]
        current = [row for row in found if not what_changed(row, lives[row.harness])] or found
        found = [row for row in current if row.verdict == "awaiting_approval"] or current
    else:
        with app.store.read() as session:
            found = [row for row in promotions_named(session, visible(name)) if row.harness in harnesses]
        if len({(row.harness, row.revision) for row in found}) == 1:
            return found[0]
    if len(found) == 1:
        return found[0]
    if not found:
        missing = "No request is waiting" if not name or name in harnesses else f"There is no request `{name}`"
        raise ReharnessError(f"{missing}. `reharness review` lists them all.")
    choices = "".join(f"\n  {row.id}  {row.harness}, revision {row.revision[:8]}" for row in found[:20])
    raise ReharnessError(f"Name one of these requests:{choices}")


def despite_faults(app: App, name: str) -> tuple[Harness, str | None]:
    """Read a harness, or else give it as it was last read, with the fault. A typo must not hold up a rollback."""
    try:
        return sync_harness(app, name, "read"), None
    except ReharnessError as error:
        return stored_harness(app, name, "read"), str(error)


def obstacle_to(app: App, request: PromotionRow, harness: Harness) -> Obstacle | None:
    """Say what keeps the caller from simply approving, if anything does."""
    if request.decision == "approved":
        return Obstacle(f"{request.decider} has approved this request already.")
    if request.verdict == "refused":
        return Obstacle("This request was refused by a gate, which nobody can override.")
    with app.store.read() as session:
        if has_breached(session, request.harness, request.revision, SPLITS):
            return Obstacle("This revision has breached an effect contract, which nobody can override.")
        latest = last_approved(session, request.harness)
    if changed := what_changed(request, harness):
        return Obstacle(f"This request is stale: {changed} changed since. It has to be made again.")
    if latest and (merge := awaited_merge(app, latest, harness)):
        return Obstacle(f"The branch {merge.branch} was approved first. Merge it, or roll it back.")
    if request.verdict is None:
        return Obstacle("This request has no verdict yet: its run has not finished.")
    if app.caller.name in (request.requester, f"operator:{request.requester}"):
        return Obstacle("You made this request, so someone else has to approve it.")
    if request.decision:
        return Obstacle(f"{request.decider} has {request.decision.replace('_', ' ')} this request.", overridable=True)
    if request.verdict == "inconclusive":
        return Obstacle("The evidence is inconclusive.", overridable=True)
    return None


def measure_anyway(app: App, name: str) -> str:
    """Start the run that an override needs where too few cases kept the request from being measured."""
    request = find_request(app, name)
    harness = sync_harness(app, request.harness, "read")
    if (obstacle := obstacle_to(app, request, harness)) and not obstacle.overridable:
        raise ReharnessError(obstacle.message)
    run = start_run(app, harness, Promotion(request=request.id, anyway=True))
    with app.store.write() as session:
        session.get_one(PromotionRow, request.id).run = run
    return run


def approve(app: App, name: str, reason: str = "", points: Collection[str] = (), seen: str | None = None) -> str:
    """Write the revision to the owner's folder. Only with a reason does it go past an obstacle that allows that.

    `points` are the ids of those that the person has just accepted. No reason stands in for them.
    """
    note = clean_note(reason)
    request = find_request(app, name)
    with folder_lock(app, request.harness):
        harness = sync_harness(app, request.harness, "read")
        request = find_request(app, request.id)
        require_as_seen(request, seen)
        obstacle = obstacle_to(app, request, harness)
        if obstacle and not obstacle.overridable:
            raise ReharnessError(obstacle.message)
        if obstacle and not note:
            raise ReharnessError(f"{obstacle.message} To approve it all the same, give a reason for the override.")
        if not Evidence.model_validate(request.evidence).is_measured():
            raise ReharnessError("Its effect contracts have not been tested yet. Have it measured first.")
        accept_points(app, harness, request.revision, points)
        description = describe_approval(app, request, note, overridden=obstacle is not None)
        return deliver(app, harness, request, "approved", note, description)


def reject(app: App, name: str | None, reason: str = "", seen: str | None = None) -> str:
    """Turn down a request that nobody has decided yet."""
    note = clean_note(reason)
    request = find_request(app, name)
    with folder_lock(app, request.harness):
        finish_interrupted(app, request.harness)
        with app.store.write() as session:
            row = session.get_one(PromotionRow, request.id)
            require_as_seen(row, seen)
            if row.decision:
                raise ReharnessError(f"{row.decider} has {row.decision.replace('_', ' ')} this request already.")
            if row.verdict in (None, "refused"):
                raise ReharnessError("Only a request that is waiting or inconclusive can be rejected.")
            record_decision(session, row.id, "rejected", app.caller.name, note)
    return f"Rejected request {request.id} of {request.harness}."


def state_seen(request: PromotionRow) -> str:
    """Give a mark that changes with every decision. A decision carries the mark that its maker was shown."""
    return repr(request.decided) if request.decided else ""


def require_as_seen(request: PromotionRow, seen: str | None) -> None:
    if seen is not None and seen != state_seen(request):
        raise DecidedMeanwhile(request)


def clean_note(text: str) -> str:
    note = " ".join(text.split())
    if len(note) > MAX_NOTE:
        raise ReharnessError(f"The reason has {len(note)} characters. Keep it to {MAX_NOTE}.")
    return visible(note)
