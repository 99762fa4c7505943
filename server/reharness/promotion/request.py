"""Asking for a promotion. Whoever asks learns the verdict and a fixed reason, and nothing else."""

import asyncio
from typing import Annotated, Any

from pydantic import Field

from reharness.app import App
from reharness.arguments import HarnessName, Rationale
from reharness.cases.model import SPLITS
from reharness.errors import ReharnessError
from reharness.hashing import digest
from reharness.promotion.evidence import Evidence
from reharness.promotion.standing import standing_of
from reharness.promotion.text import visible
from reharness.promotion.webhook import announce
from reharness.registry import open_harness
from reharness.revision.trees import builds_on_live, find_revision, protection_of, tree_of
from reharness.runs.running import Running
from reharness.runs.start import start_run
from reharness_policies.promotion.budget import could_pass, next_level, usual_cases_needed
from reharness_policies.promotion.gates import Gate, Goal, Kind, policy_gate, size_gate, verdict_from
from reharness_store import audit
from reharness_store.promotions import PromotionRow, looks_at
from reharness_store.results import has_breached
from reharness_store.runs import RunRow

PASSED = "It passed every gate. A person decides next, with `reharness review` or `reharness approve`."
REASONS: dict[Kind, str] = {
    "policy": "It breaks the edit policy against the live revision. Call `propose_revision` again from the live one.",
    "effects": "It breached an effect contract or lost a protected passage. Propose a revision that keeps them.",
    "must_pass": "It breaks a must-pass case. Propose a revision that keeps them all.",
    "size": "There are too few held-out cases for any result to pass. A gain of 10 points needs about "
    "{needed}. Ask the operator to add cases, or to override this verdict.",
    "gain": "The held-out cases do not show what was claimed. Find a larger gain on `selection` before asking again.",
    "saving": "The held-out cases do not show that it is cheaper.",
    "copied": "It copies answers from feedback cases and shows no gain on others. Propose a general fix.",
    "limits": "It is not shown to stay within the operator's limits on cost or latency.",
    "baseline": "It does not match one of the operator's fixed baseline flows.",
}


def request_promotion(
    app: App,
    harness: HarnessName,
    revision: Annotated[
        str, Field(min_length=1, max_length=64, description="An accepted revision from `propose_revision`.")
    ],
    rationale: Rationale,
    goal: Annotated[
        Goal, Field(description="`better`: it scores higher. `cheaper`: it costs less and scores about the same.")
    ] = "better",
) -> str:
    """Ask a person to make a revision live. This does not promote it.

    The revision and the live one are run on held-out cases that you cannot see. You learn only the `verdict`
    (`awaiting_approval`, `inconclusive` or `refused`; later `approved`, `rejected` or `stale`) and a fixed reason.
    Each request costs model calls and part of an error budget, which makes every later request harder to pass, even
    if you cancel. So choose one finalist with `compare_revisions` first. Asking again for the same revision is free:
    it returns the verdict, or resumes. Follow it with `get_run`, and tell the user when it awaits approval.
    """
    current = open_harness(app, harness, "request")
    candidate = find_revision(app, current, revision).id
    if candidate == current.live_revision:
        raise ReharnessError(f"Revision {candidate} is live already. Call `propose_revision` to make another.")
    if not builds_on_live(app, current, candidate):
        raise ReharnessError(
            f"The harness is now at `{current.live_revision}`, which `{candidate}` does not build on. "
            "Call `propose_revision` again from the live revision."
        )
    subject: dict[str, Any] = {
        "harness": current.name,
        "revision": candidate,
        "live": current.live_revision,
        "manifest_hash": current.manifest_hash,
        "cases_hash": current.cases_hash,
        "goal": goal,
    }
    request = digest(subject)[:12]
    shown = visible(rationale.replace("\r\n", "\n"))
    with app.store.write() as session:
        row = session.get(PromotionRow, request)
        if row is None:
            session.add(PromotionRow(id=request, requester=app.caller.name, rationale=shown, **subject))
            audit.record(session, app.caller.name, "promotion_requested", harness, request=request, revision=candidate)
        elif row.verdict and row.run:
            return row.run
    return start_run(app, current, "promotion", {"request": request})


def verdict_of(app: App, run_id: str) -> tuple[str, str] | None:
    """The verdict of a promotion's run and its reason, once there is one."""
    with app.store.read() as session:
        run = session.get(RunRow, run_id)
        row = session.get(PromotionRow, run.parameters["request"]) if run and run.kind == "promotion" else None
    return standing_of(app, row) if row and row.verdict else None


async def judge_request(run: Running) -> None:
    """The job of a promotion's run. With the parameter `anyway`, too few cases do not keep it from measuring."""
    from reharness.promotion.trial import hold_trial

    anyway = bool(run.parameters.get("anyway"))
    request = await asyncio.to_thread(_take_up, run)
    if _is_open(request, anyway):
        identities = {case.identity() for case in await run.cases("heldout")}
        gates = await asyncio.to_thread(_free_checks, run, request)
        level = None
        if verdict_from(gates)[0] != "refused":
            level, enough = await asyncio.to_thread(_spend, run, identities, anyway)
            if not enough:
                gates.append(size_gate(len(identities), level))
        if level is not None and (enough or anyway):
            evidence = await hold_trial(run, request, level, gates)
        else:
            evidence = Evidence(gates=gates)
        request = await asyncio.to_thread(_conclude, run, evidence, level)
    if request.verdict == "awaiting_approval" and request.run == run.id and not run.state.get("announced"):
        await announce(run.app, run.harness, request)
        run.state["announced"] = True
        await run.checkpoint()


def _is_open(request: PromotionRow, anyway: bool) -> bool:
    unmeasured = request.verdict == "inconclusive" and not Evidence.model_validate(request.evidence).is_measured()
    return request.verdict is None or (anyway and unmeasured)


def _take_up(run: Running) -> PromotionRow:
    with run.app.store.write() as session:
        request = session.get_one(PromotionRow, run.parameters["request"])
        if _is_open(request, bool(run.parameters.get("anyway"))):
            request.run = run.id
        return request


def _free_checks(run: Running, request: PromotionRow) -> list[Gate]:
    from reharness.promotion.yardsticks import baseline_revision
    from reharness_policies.edits import judge

    for name in run.harness.manifest.promotion.baselines:
        baseline_revision(run, name)  # a mistake in the manifest should cost nothing
    tree = tree_of(run.app, run.harness, request.revision)
    gates = [policy_gate(judge(protection_of(run.app, run.harness), tree))]
    with run.app.store.read() as session:
        if has_breached(session, request.harness, request.revision, SPLITS):
            gates.append(Gate("effects", "failed", "Effect contracts", "Breached in an earlier run."))
    return gates


def _spend(run: Running, identities: set[str], anyway: bool) -> tuple[float, bool]:
    """The request's level, and whether there are cases enough. It is paid once, before any case is run."""
    with run.app.store.write() as session:
        request = session.get_one(PromotionRow, run.parameters["request"])
        rows = looks_at(session, identities)
        level = request.level or next_level([row.looks for row in rows])
        enough = could_pass(len(identities), level)
        if request.level is None and (enough or anyway):
            request.level = level
            for row in rows:
                row.looks += 1
            session.add_all(rows)
        return level, enough


def _conclude(run: Running, evidence: Evidence, level: float | None) -> PromotionRow:
    verdict, obstacle = verdict_from(evidence.gates)
    reason = REASONS[obstacle.kind].format(needed=level and usual_cases_needed(level)) if obstacle else PASSED
    with run.app.store.write() as session:
        request = session.get_one(PromotionRow, run.parameters["request"])
        if _is_open(request, bool(run.parameters.get("anyway"))):
            request.verdict, request.reason, request.evidence = verdict, reason, evidence.model_dump(mode="json")
            audit.record(session, "reharness", "promotion_judged", request.harness, request=request.id, verdict=verdict)
        return request
