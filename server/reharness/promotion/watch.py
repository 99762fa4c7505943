"""Watches production after an approval. It reports a regression once, and never rolls anything back."""

import logging
import math
import time
from contextlib import suppress
from typing import Literal

import anyio
from anyio import to_thread
from pydantic import BaseModel

from reharness.app import App
from reharness.core.arguments import HarnessName
from reharness.core.evidence import Evidence
from reharness.core.harness import Harness
from reharness.evaluation.request_status import awaited_merge
from reharness.promotion.decisions import despite_faults
from reharness.promotion.watch_measures import Measure, measures_of, regressions_in
from reharness.promotion.webhook import announce_regression
from reharness.traces.ingest import catch_up
from reharness_store import audit
from reharness_store.database import StoreError
from reharness_store.decisions import history_of
from reharness_store.harnesses import harness_names
from reharness_store.production import HourTally, alarm_of, hour_tallies, live_changes
from reharness_store.promotions import PromotionRow, last_approved

MONTH = 30 * 86400  # of traffic on each side of a release
THIN_BASELINE = 200  # traces
LOOK_SECONDS = 300

log = logging.getLogger(__name__)


class Watch(BaseModel):
    status: Literal["no_release", "watching", "regressed"]
    request: str | None = None
    traces_before: int = 0
    traces_after: int = 0
    measures: list[Measure] = []
    next: str


def watch_release(app: App, harness: HarnessName) -> Watch:
    """Compare production traces before and after the latest approval: failures, each issue, cost and latency.

    Look as often as you like. On `regressed`, tell the user: only a person rolls back.
    """
    opened = despite_faults(app, harness)[0]
    with app.store.read() as session:
        request = last_approved(session, opened.name)
    if request is None:
        return Watch(status="no_release", next="No approval is in force, so there is nothing to watch.")
    return watch_request(app, opened, request)


def watch_request(app: App, harness: Harness, request: PromotionRow) -> Watch:
    """Look at a request's latest release, and raise the alarm if this is the first look to show a regression."""
    if not (release := _release(app, harness, request)):
        return Watch(status="no_release", request=request.id, next="The approval has not been merged.")
    since, revisions = release
    catch_up(app, harness.name)
    before, after = _traffic(app, request, since, revisions)
    measures = measures_of(before, after, *_expected_ratios(request))
    worse = [one.name for one in regressions_in(measures)]
    with app.store.read() as session:
        alarm = alarm_of(session, request, since)
    if worse and not alarm and request.decision == "approved":
        _raise_alarm(app, harness, request, since, worse)
    counts = [sum(one.traces for one in side) for side in (before, after)]
    if worse or alarm:
        named = ", ".join(worse or (alarm.details["worse"] if alarm else []))
        advice = f"Worse since the release: {named}."
        advice += f" A person undoes it with `reharness rollback {harness.name}`." * (request.decision == "approved")
    elif measures[0].interval is None:
        advice = "There are too few traces to compare failures. Send or import production traces from before and after."
    else:
        advice = "No regression is shown."
    return Watch(
        status="regressed" if worse or alarm else "watching",
        request=request.id,
        traces_before=counts[0],
        traces_after=counts[1],
        measures=measures,
        next=advice,
    )


def watch_if_recent(app: App, harness: str) -> Watch | None:
    """Look at a harness if it has had an approval whose month of traffic may still be coming in."""
    with app.store.read() as session:
        request = last_approved(session, harness)
        latest = history_of(session, request)[-1:] if request else []
    return watch_release(app, harness) if latest and time.time() < latest[0].time + MONTH else None


async def keep_watching(app: App) -> None:
    """Look at every harness now and then, so that a regression calls the webhook though nobody asks."""

    def look() -> None:
        with app.store.read() as session:
            names = harness_names(session)
        for name in names:
            try:
                watch_if_recent(app, name)
            except Exception:
                log.exception("The watch of %s failed. It will be tried again.", name)

    while True:
        await anyio.sleep(LOOK_SECONDS)
        with suppress(StoreError):
            await to_thread.run_sync(look)


def _release(app: App, harness: Harness, request: PromotionRow) -> tuple[float, set[str]] | None:
    """Find when the latest approval took effect, and the revisions that it made live."""
    awaited_merge(app, request, harness)  # records a merge that nobody has seen yet
    with app.store.read() as session:
        history = history_of(session, request)
        approvals = [number for number, entry in enumerate(history) if entry.action == "promotion_approved"]
        if not approvals:
            return None
        approval, *later = history[approvals[-1] :]
        # A merge brings along whatever else the branch's base has gained.
        revisions = {request.revision, *(entry.details["live"] for entry in later[:1] if "live" in entry.details)}
        changes = live_changes(session, harness.name, approval.time)
        times = [moment for moment, revision in changes if revision in revisions and moment >= approval.time]
    return (min(times), revisions) if times else None


def _traffic(
    app: App, request: PromotionRow, since: float, revisions: set[str]
) -> tuple[list[HourTally], list[HourTally]]:
    name, start, end = request.harness, since - MONTH, since + MONTH
    with app.store.read() as session:
        changes = list(live_changes(session, name, start))
        earlier = [revision for moment, revision in changes if moment < since and revision not in revisions]
        replaced = min((moment for moment, revision in changes if moment > since), default=math.inf)
        after = hour_tallies(session, name, revisions, (since, end), (since, replaced))
        # Traces of no revision are older than the registration, or were stored by an earlier version.
        held_since = min((moment for moment, revision in changes if revision in earlier[:1]), default=start)
        untied = (held_since if len(set(earlier)) > 1 else start, since)
        before = hour_tallies(session, name, {request.live, *earlier[:1]}, (start, end), untied)
        if sum(one.traces for one in before) < THIN_BASELINE:
            before = hour_tallies(session, name, {request.live, *earlier}, (start, end), (start, since))
    return before, after


def _expected_ratios(request: PromotionRow) -> tuple[float, float]:
    evidence = Evidence.model_validate(request.evidence)
    if not evidence.scores:
        return 1, 1
    revised, live = evidence.revision, evidence.live
    return revised.cost / live.cost if live.cost else 1, revised.seconds / live.seconds if live.seconds else 1


def _raise_alarm(app: App, harness: Harness, request: PromotionRow, since: float, worse: list[str]) -> None:
    with app.store.write() as session:
        if alarm_of(session, request, since):  # another process was first
            return
        audit.record(session, "reharness", "regression_detected", harness.name, request=request.id, worse=worse)
    anyio.run(announce_regression, app, harness, request)
