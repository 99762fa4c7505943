"""The run behind a request: the free checks, paying from the error budget, measuring and the verdict."""

from anyio import to_thread

from reharness.core.case import SPLITS
from reharness.core.evidence import Evidence
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import Promotion
from reharness.harnesses.revisions.points import is_held
from reharness.harnesses.revisions.trees import violations_of
from reharness.promotion.baselines import baseline_revision
from reharness.promotion.candidate import evaluate_candidate, margin_of
from reharness.promotion.webhook import announce
from reharness_policies.promotion.budget import cases_to_exclude, could_pass, next_level, usual_cases_needed
from reharness_policies.promotion.gates import Gate, Kind, policy_gate, size_gate, verdict_from
from reharness_store import audit
from reharness_store.promotions import PromotionRow, add_looks, look_counts
from reharness_store.results import has_breached

PASSED = "It passed every gate. A person decides next, with `reharness review` or `reharness approve`."
PASSED_BUT_HELD = (
    "It passed every gate, but has points for review. It goes live only once a person has accepted each point and "
    "approved it, with `reharness review`."
)
NO_WORSE = (
    "The held-out cases do not exclude a loss of {points:g} points. That takes {needed} of them where none changes, "
    "and more where some do."
)
REASONS: dict[Kind, str] = {
    "policy": "It breaks the edit policy against the live revision. Call `propose_revision` again from the live one.",
    "effects": "It breached an effect contract or lost a protected passage. Propose a revision that keeps them.",
    "must_pass": "It breaks a must-pass case. Propose a revision that keeps them all.",
    "fix": "The named cases must fail on live and pass on every run of the revision. Check with `run_evaluation`.",
    "size": "There are too few held-out cases for any result to pass. A gain of 10 points needs about "
    "{needed}. Ask the operator to add cases, or to override this verdict.",
    "gain": "The held-out cases do not show what was claimed. Find a larger gain on `selection` before asking again.",
    "rescored": "Its outputs also score against other cases' answers, as a list of guesses does. Give one answer.",
    "saving": "The held-out cases do not show that it is cheaper.",
    "copied": "It copies answers from feedback cases and shows no gain on others. Propose a general fix.",
    "limits": "It is not shown to stay within the operator's limits on cost or latency.",
    "baseline": "It does not match one of the operator's fixed baseline flows.",
}


async def judge_request(run: RunContext[Promotion]) -> None:
    """Take a request to its verdict. With `anyway`, too few cases do not keep it from measuring."""
    anyway = run.parameters.anyway
    request = await to_thread.run_sync(_take_up, run)
    if _is_open(request, anyway):
        identities = {case.identity() for case in await run.cases("heldout")}
        gates = await to_thread.run_sync(_free_checks, run, request)
        level = None
        if verdict_from(gates)[0] != "refused":
            level, enough = await to_thread.run_sync(_spend, run, identities, anyway)
            if not enough:
                gates.append(size_gate(len(identities), level))
        if level is not None and (enough or anyway):
            evidence = await evaluate_candidate(run, request, level, gates)
        else:
            evidence = Evidence(gates=gates)
        request = await to_thread.run_sync(_conclude, run, request, evidence, level)
    if request.verdict == "awaiting_approval" and request.run == run.id and not run.state.get("announced"):
        await announce(run.app, run.harness, request)
        run.state["announced"] = True
        await run.checkpoint()


def _is_open(request: PromotionRow, anyway: bool) -> bool:
    unmeasured = request.verdict == "inconclusive" and not Evidence.model_validate(request.evidence).is_measured()
    return request.verdict is None or (anyway and unmeasured)


def _take_up(run: RunContext[Promotion]) -> PromotionRow:
    with run.app.store.write() as session:
        request = session.get_one(PromotionRow, run.parameters.request)
        if _is_open(request, run.parameters.anyway):
            request.run = run.id
        return request


def _free_checks(run: RunContext[Promotion], request: PromotionRow) -> list[Gate]:
    for name in run.harness.manifest.promotion.baselines:
        baseline_revision(run, name)  # a mistake in the manifest should cost nothing
    gates = [policy_gate(violations_of(run.app, run.harness, request.revision))]
    with run.app.store.read() as session:
        if has_breached(session, request.harness, request.revision, SPLITS):
            gates.append(Gate("effects", "failed", "Effect contracts", "Breached in an earlier run."))
    return gates


def _spend(run: RunContext[Promotion], identities: set[str], anyway: bool) -> tuple[float, bool]:
    """Pay for the request once, before any case is run. Return its level, and whether the cases are enough."""
    with run.app.store.write() as session:
        request = session.get_one(PromotionRow, run.parameters.request)
        level = request.level or next_level(look_counts(session, identities))
        enough = could_pass(len(identities), level)
        if request.level is None and (enough or anyway):
            request.level, request.questions = level, sorted(identities)
            add_looks(session, identities, 1)
        return level, enough


def _conclude(
    run: RunContext[Promotion], request: PromotionRow, evidence: Evidence, level: float | None
) -> PromotionRow:
    verdict, obstacle = verdict_from(evidence.gates)
    if obstacle:
        reason = REASONS[obstacle.kind].format(needed=level and usual_cases_needed(level))
    else:
        reason = PASSED_BUT_HELD if is_held(run.app, run.harness, request.revision) else PASSED
    if level and obstacle and obstacle.kind in ("size", "gain") and (margin := margin_of(run, request)):
        reason = NO_WORSE.format(points=margin * 100, needed=cases_to_exclude(margin, level))
    with run.app.store.write() as session:
        request = session.get_one(PromotionRow, run.parameters.request)
        if _is_open(request, run.parameters.anyway):
            request.verdict, request.reason, request.evidence = verdict, reason, evidence.model_dump(mode="json")
            audit.record(session, "reharness", "promotion_judged", request.harness, request=request.id, verdict=verdict)
        return request
