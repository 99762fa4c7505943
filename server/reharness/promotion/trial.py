"""Measures a requested revision and puts it through the gates. What can refuse it cheaply comes first."""

import asyncio
from collections.abc import Mapping

from reharness.cases.model import SPLITS, Case
from reharness.evaluation.bench import Bench, open_bench
from reharness.promotion.evidence import ChangedCase, Contender, Evidence
from reharness.promotion.yardsticks import baseline_revision, fixed_answers, resampled
from reharness.revision.trees import find_revision, protection_of
from reharness.runs.running import Running
from reharness_policies.promotion import gates
from reharness_policies.promotion.gates import Gate, Pair, verdict_from
from reharness_store.promotions import PromotionRow
from reharness_store.results import Result

MAX_CHANGED_CASES = 200  # of each kind

Results = dict[str, Result]  # by the case's key


async def hold_trial(run: Running, request: PromotionRow, level: float, earlier: list[Gate]) -> Evidence:
    protection = await asyncio.to_thread(protection_of, run.app, run.harness)
    effects = [effect.call for effect in protection.effects]
    splits = {split: {case.key(): case for case in await run.cases(split)} for split in SPLITS}
    heldout = splits["heldout"]
    others = splits["feedback"] | splits["selection"]
    # Outside the held-out split, a case is run only where a gate would read its result.
    paired = {key: case for key, case in others.items() if case.must_pass or protection.passages}
    before: Results = {}
    after: Results = {}

    def safety() -> list[Gate]:
        cases = {key: case for key, case in (others | heldout).items() if key in before}
        must_pass = {key: case for key, case in cases.items() if case.must_pass}
        return [
            gates.effects_gate(list(after.values()), effects, _pairs(cases, before, after)),
            gates.must_pass_gate(_pairs(must_pass, before, after)),
        ]

    evidence = Evidence()
    async with open_bench(run) as bench:
        after |= await _measure(bench, request.revision, others if effects else paired)
        before |= await _measure(bench, request.live, paired)
        broke_early = any(r.breaches for r in after.values()) or safety()[1].status == "failed"
        if not broke_early:
            after |= await _measure(bench, request.revision, heldout)
            before |= await _measure(bench, request.live, heldout)
        evidence.gates = [*earlier, *safety()]
        if heldout and not broke_early:
            await asyncio.to_thread(_compare, run, request, evidence, _pairs(heldout, before, after), level)
            live, revised = [before[key] for key in heldout], [after[key] for key in heldout]
            evidence.unit = gates.unit_of(live + revised)
            evidence.contenders = [
                Contender.of("This revision", revised, evidence.unit),
                Contender.of("Live", live, evidence.unit),
            ]
            await _add_yardsticks(run, bench, evidence, heldout, after, level)
    evidence.changed = _changed(others | heldout, before, after)
    return evidence


def _compare(run: Running, request: PromotionRow, evidence: Evidence, pairs: list[Pair], level: float) -> None:
    settings = run.harness.manifest.promotion
    evidence.gain = gates.gain_of(pairs, level)
    if request.goal == "cheaper":
        evidence.gates += [gates.gain_gate(pairs, level, settings.margin), gates.saving_gate(pairs, level)]
    else:
        evidence.gates.append(gates.gain_gate(pairs, level))
    if flags := find_revision(run.app, run.harness, request.revision).flags:
        places = [f"{flag['path']}:{flag['line']}: {flag['message']}" for flag in flags]
        evidence.gates.append(gates.copied_gate(places, gain_shown=evidence.gain.low > 0))
    evidence.gates.append(gates.limits_gate(pairs, settings.max_cost_per_case, settings.max_seconds_per_case))


async def _add_yardsticks(
    run: Running, bench: Bench, evidence: Evidence, heldout: Mapping[str, Case], after: Results, level: float
) -> None:
    """These cost model calls, so a revision that is refused already gets only the free ones."""
    for name in run.harness.manifest.promotion.baselines:
        if verdict_from(evidence.gates)[0] != "refused":
            revision = await asyncio.to_thread(baseline_revision, run, name)
            results = await _measure(bench, revision, heldout)
            baseline = Contender.of(f"Baseline {name}", list(results.values()), evidence.unit)
            evidence.contenders.append(baseline)
            evidence.gates.append(gates.baseline_gate(name, _pairs(heldout, results, after), level))
            if baseline.errors == len(results):
                evidence.notes.append(f"The baseline {name} crashed on every case, so it is no yardstick.")
    cases = list(heldout.values())
    await fixed_answers(run, bench, evidence, cases)
    if verdict_from(evidence.gates)[0] != "refused":
        await resampled(run, bench, evidence, cases)


async def _measure(bench: Bench, revision: str, cases: Mapping[str, Case]) -> Results:
    return {result.case: result for result in await bench.measure(revision, list(cases.values()))} if cases else {}


def _pairs(cases: Mapping[str, Case], before: Results, after: Results) -> list[Pair]:
    return [Pair(case.identity(), before[key], after[key]) for key, case in cases.items()]


def _changed(cases: Mapping[str, Case], before: Results, after: Results) -> list[ChangedCase]:
    breached: list[ChangedCase] = []
    broken: list[ChangedCase] = []
    fixed: list[ChangedCase] = []
    for key, new in after.items():
        case, old = cases[key], before.get(key)
        if new.breaches or (old and old.score != new.score and (case.must_pass or new.split == "heldout")):
            kind = breached if new.breaches else broken if old and new.score < old.score else fixed
            kind.append(
                ChangedCase(
                    id=case.id,
                    split=new.split,
                    must_pass=case.must_pass,
                    breached=bool(new.breaches),
                    before=old.score if old else None,
                    after=new.score,
                    traces=(old.trace if old else None, new.trace),
                )
            )
    broken.sort(key=lambda case: not case.must_pass)
    return [case for kind in (breached, broken, fixed) for case in kind[:MAX_CHANGED_CASES]]
