"""Asking for a promotion. Whoever asks learns the verdict and a fixed reason, and nothing else."""

from typing import Annotated, Any

from pydantic import Field

from reharness.app import App
from reharness.core.arguments import HarnessName, Rationale, RunId
from reharness.core.hashing import digest
from reharness.core.visible import visible
from reharness.errors import ReharnessError
from reharness.evaluation.runs.kinds import Promotion
from reharness.evaluation.runs.start import start_run
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.trees import find_revision, require_live_base
from reharness.promotion.fixes import keys_of_named
from reharness_policies.promotion.gates import Goal
from reharness_store import audit
from reharness_store.promotions import PromotionRow


def request_promotion(
    app: App,
    harness: HarnessName,
    revision: Annotated[
        str, Field(min_length=1, max_length=64, description="An accepted revision from `propose_revision`.")
    ],
    rationale: Rationale,
    goal: Annotated[
        Goal,
        Field(description="`better` scores higher. `cheaper` costs less for about the same. `fix` fixes `cases`."),
    ] = "better",
    cases: Annotated[
        list[str] | None,
        Field(max_length=50, description="For `fix`: ids of feedback cases, the operator's or from production traces."),
    ] = None,
) -> RunId:
    """Ask a person to make a revision live. This does not promote it.

    The revision and the live one are run on held-out cases that you cannot see. You learn only the `verdict`
    (`awaiting_approval`, `inconclusive` or `refused`; later `approved`, `rejected` or `stale`) and a fixed reason.
    Each request costs model calls and part of an error budget, which makes every later request harder to pass, even
    if you cancel. So choose one finalist with `compare_revisions` first. Asking again for the same revision is free:
    it returns the verdict, or resumes. Follow it with `get_run`, and tell the user when it awaits approval.
    """
    if (goal == "fix") != bool(cases):
        raise ReharnessError('`cases` goes with `goal="fix"`: name the feedback cases that fail on live.')
    current = sync_harness(app, harness, "request")
    candidate = find_revision(app, current, revision).id
    if candidate == current.live_revision:
        raise ReharnessError(f"Revision {candidate} is live already. Call `propose_revision` to make another.")
    require_live_base(app, current, candidate)
    subject: dict[str, Any] = {
        "harness": current.name,
        "revision": candidate,
        "live": current.live_revision,
        "manifest_hash": current.manifest_hash,
        "cases_hash": current.cases_hash,
        "goal": goal,
    }
    if cases:
        with app.store.read() as session:
            subject["named"] = keys_of_named(session, current.name, cases)
    request = digest(subject)[:12]
    shown = visible(rationale.replace("\r\n", "\n"))
    with app.store.write() as session:
        row = session.get(PromotionRow, request)
        if row is None:
            session.add(PromotionRow(id=request, requester=app.caller.name, rationale=shown, **subject))
            audit.record(session, app.caller.name, "promotion_requested", harness, request=request, revision=candidate)
        elif row.verdict and row.run:
            return RunId(row.run)
    return start_run(app, current, Promotion(request=request))
