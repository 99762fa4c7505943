"""Measures a requested revision and puts it through the gates. What can refuse it cheaply comes first."""

from collections.abc import Mapping

from anyio import to_thread

from reharness.core.case import SPLITS, Case
from reharness.core.evidence import Change, ChangedCase, Evidence, ScoreRow
from reharness.evaluation.evaluator import Evaluator, open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.harnesses.cases.splits import load_retired
from reharness.harnesses.revisions.trees import find_revision, protection_of
from reharness.promotion.baselines import baseline_revision, fixed_answers, resampled
from reharness_policies.promotion import gates
from reharness_policies.promotion.gates import Gate, Pair, verdict_from
from reharness_store.promotions import PromotionRow
from reharness_store.results import Result

MAX_CHANGED_CASES = 200  # of each kind

Results = dict[str, Result]  # by the case's key


async def evaluate_candidate(run: RunContext, request: PromotionRow, level: float, earlier: list[Gate]) -> Evidence:
    protection = await to_thread.run_sync(protection_of, run.app, run.harness)
    effects = [effect.call for effect in protection.effects]
    splits = {split: {case.key(): case for case in await run.cases(split)} for split in SPLITS}
    heldout = splits["heldout"]
    others = splits["feedback"] | splits["selection"]
    # A client must not get past a must-pass case by guessing its question.
    retired = await to_thread.run_sync(load_retired, run.app, run.harness)
    others |= {case.key(): case for case in retired if case.must_pass}
    # Outside the held-out split, a case is run only where a gate would read its result.
    must_pass = {key: case for key, case in others.items() if case.must_pass}
    evidence = Evidence()
    async with open_evaluator(run) as evaluator:
        after = await _measure(evaluator, request.revision, others if effects or protection.passages else must_pass)
        before = await _measure(evaluator, request.live, must_pass)
        broke_early = any(r.breaches for r in after.values()) or any(after[k].score < before[k].score for k in before)
        if not broke_early:
            after |= await _measure(evaluator, request.revision, heldout)
            before |= await _measure(evaluator, request.live, heldout)
            must_pass |= {key: case for key, case in heldout.items() if case.must_pass}
        evidence.gates = [
            *earlier,
            gates.effects_gate(list(after.values()), effects),
            gates.must_pass_gate(_pairs(must_pass, before, after)),
        ]
        if heldout and not broke_early:
            await to_thread.run_sync(_compare, run, request, evidence, _pairs(heldout, before, after), level)
            live, revised = [before[key] for key in heldout], [after[key] for key in heldout]
            evidence.unit = gates.unit_of(live + revised)
            evidence.scores = [
                ScoreRow.of("This revision", revised, evidence.unit),
                ScoreRow.of("Live", live, evidence.unit),
            ]
            await _add_baselines(run, evaluator, evidence, heldout, after, level)
    evidence.changed = _changed(others | heldout, before, after)
    return evidence


def _compare(run: RunContext, request: PromotionRow, evidence: Evidence, pairs: list[Pair], level: float) -> None:
    settings = run.harness.manifest.promotion
    evidence.gain = gates.gain_of(pairs, level)
    if request.goal == "cheaper":
        evidence.gates += [gates.gain_gate(pairs, level, settings.margin), gates.saving_gate(pairs, level)]
    else:
        evidence.gates.append(gates.gain_gate(pairs, level))
    if flags := find_revision(run.app, run.harness, request.revision).flags:
        evidence.gates.append(gates.copied_gate(len(flags), gain_shown=evidence.gain.low > 0))
    evidence.gates.append(gates.limits_gate(pairs, settings.max_cost_per_case, settings.max_seconds_per_case))


async def _add_baselines(
    run: RunContext, evaluator: Evaluator, evidence: Evidence, heldout: Mapping[str, Case], after: Results, level: float
) -> None:
    """These cost model calls, so a revision that is refused already gets only the free ones."""
    for name in run.harness.manifest.promotion.baselines:
        if verdict_from(evidence.gates)[0] != "refused":
            revision = await to_thread.run_sync(baseline_revision, run, name)
            results = await _measure(evaluator, revision, heldout)
            baseline = ScoreRow.of(f"Baseline {name}", list(results.values()), evidence.unit)
            evidence.scores.append(baseline)
            evidence.gates.append(gates.baseline_gate(name, _pairs(heldout, results, after), level))
            if baseline.errors == len(results):
                evidence.notes.append(f"The baseline {name} crashed on every case, so it shows nothing.")
    cases = list(heldout.values())
    await fixed_answers(run, evaluator, evidence, cases)
    if verdict_from(evidence.gates)[0] != "refused":
        await resampled(run, evaluator, evidence, cases)


async def _measure(evaluator: Evaluator, revision: str, cases: Mapping[str, Case]) -> Results:
    return {result.case: result for result in await evaluator.evaluate(revision, list(cases.values()))} if cases else {}


def _pairs(cases: Mapping[str, Case], before: Results, after: Results) -> list[Pair]:
    return [Pair(case.identity(), before[key], after[key]) for key, case in cases.items()]


def _changed(cases: Mapping[str, Case], before: Results, after: Results) -> list[ChangedCase]:
    changed: dict[str, list[ChangedCase]] = {"breached": [], "broken": [], "fixed": []}
    for key in sorted(after, key=lambda key: not cases[key].must_pass):
        case, old, new = cases[key], before.get(key), after[key]
        if new.breaches or (old and old.score != new.score):
            kind: Change = "breached" if new.breaches else "broken" if old and new.score < old.score else "fixed"
            traces = (old.trace if old else None, new.trace)
            one = ChangedCase(id=case.id, split=new.split, must_pass=case.must_pass, kind=kind, traces=traces)
            changed[kind].append(one)
    return [one for group in changed.values() for one in group[:MAX_CHANGED_CASES]]
