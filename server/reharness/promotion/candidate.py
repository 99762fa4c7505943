"""Measures a requested revision beside the live one and puts it through the gates. Cheap refusals come first."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from anyio import to_thread

from reharness.core.case import SPLITS, Case
from reharness.core.evidence import Change, ChangedCase, Evidence, ScoreRow
from reharness.core.text import clip, storable, text_of
from reharness.evaluation.paired import CasePair, measure_pairs, run_pairs
from reharness.evaluation.runs.context import RunContext
from reharness.harnesses.cases.splits import load_retired
from reharness.harnesses.revisions.trees import find_revision, protection_of, tree_of
from reharness.promotion.baselines import add_baselines
from reharness.promotion.rescoring import rescore
from reharness.promotion.resuming import open_request_evaluator
from reharness_policies.edits.copied import copied_answers
from reharness_policies.promotion import gates
from reharness_policies.promotion.effects_gate import effects_gate
from reharness_policies.promotion.gates import FIX_REPEATS, Gate, verdict_from
from reharness_store.promotions import PromotionRow
from reharness_store.results import Result

MAX_CHANGED_CASES = 200  # of each kind


async def evaluate_candidate(run: RunContext, request: PromotionRow, level: float, earlier: list[Gate]) -> Evidence:
    protection = await to_thread.run_sync(protection_of, run.app, run.harness)
    splits = {split: {case.key(): case for case in await run.cases(split)} for split in SPLITS}
    others = splits["feedback"] | splits["selection"]
    # A client must not get past a must-pass case by guessing its question.
    retired = await to_thread.run_sync(load_retired, run.app, run.harness)
    others |= {case.key(): case for case in retired if case.must_pass}
    unseen = list(splits["heldout"].values())
    named = [others[key] for key in request.named]
    must_pass = [case for key, case in others.items() if case.must_pass and key not in request.named]
    # Outside the held-out split, a case is run only where a gate would read its result.
    guarded = [case for key, case in others.items() if not case.must_pass and key not in request.named]
    guarded = [case for case in guarded if protection.effects or protection.passages or case.turns or case.goal]
    sides, evidence = (request.live, request.revision), Evidence()
    paired = {case.key() for case in (*unseen, *named, *must_pass)}

    async with open_request_evaluator(run, request, paired) as evaluator:
        alone = await evaluator.evaluate(request.revision, guarded)
        fixes = await run_pairs(evaluator, *sides, named, FIX_REPEATS)
        pairs = fixes + await run_pairs(evaluator, *sides, must_pass)
        claims = []
        if named:
            claims = await to_thread.run_sync(_copied_gates, run, request, named)
            claims.append(gates.fix_gate(fixes, await rescore(run, evaluator, fixes, [*others.values(), *unseen])))

        def findings() -> list[Gate]:
            breaches = effects_gate([*alone, *(pair.after for pair in pairs)], protection.effects)
            return [*earlier, breaches, gates.must_pass_gate([pair for pair in pairs if pair.case.must_pass]), *claims]

        heldout = []
        if verdict_from(findings())[0] != "refused":
            heldout = await measure_pairs(evaluator, *sides, unseen, level, margin_of(run, request))
            pairs += heldout
        evidence.gates = findings()
        if heldout:
            await to_thread.run_sync(_compare, run, request, evidence, heldout, level)
            is_refused = verdict_from(evidence.gates)[0] == "refused"
            if not is_refused and (rescored := await rescore(run, evaluator, heldout, unseen)):
                evidence.gates.append(gates.rescored_gate(heldout, rescored, level, margin_of(run, request)))
            await add_baselines(run, evaluator, evidence, heldout, level)
    evidence.changed = _changed(pairs, list(zip(guarded, alone, strict=True)))
    return evidence


def margin_of(run: RunContext, request: PromotionRow) -> float:
    """Return the held-out loss that the request has to exclude."""
    settings = run.harness.manifest.promotion
    return {"better": 0, "cheaper": settings.margin, "fix": settings.fix_margin}[request.goal]


def _copied_gates(run: RunContext, request: PromotionRow, named: list[Case]) -> list[Gate]:
    # Looked for again, since a case may have been added after the revision was proposed.
    trees = [tree_of(run.app, run.harness, revision) for revision in (request.live, request.revision)]
    flags = copied_answers(trees[0], trees[1], [(case.input, case.expected) for case in named])
    count = len(flags or find_revision(run.app, run.harness, request.revision).flags)
    return [gates.copied_gate(count, gain_shown=False)] if count else []


def _compare(run: RunContext, request: PromotionRow, evidence: Evidence, pairs: list[CasePair], level: float) -> None:
    settings = run.harness.manifest.promotion
    evidence.gain = gates.gain_of(pairs, level)
    evidence.gates.append(gates.gain_gate(pairs, level, margin_of(run, request)))
    if request.goal == "cheaper":
        evidence.gates.append(gates.saving_gate(pairs, level))
    if flags := find_revision(run.app, run.harness, request.revision).flags:
        evidence.gates.append(gates.copied_gate(len(flags), gain_shown=evidence.gain.low > 0))
    evidence.gates.append(gates.limits_gate(pairs, settings.max_cost_per_case, settings.max_seconds_per_case))
    live, revised = [pair.before for pair in pairs], [pair.after for pair in pairs]
    evidence.unit = gates.unit_of(live + revised)
    evidence.scores = [ScoreRow.of("This revision", revised, evidence.unit), ScoreRow.of("Live", live, evidence.unit)]


def _changed(pairs: Sequence[CasePair], alone: Sequence[tuple[Case, Result]]) -> list[ChangedCase]:
    """List the cases that breached or whose mean score moved, each with the traces of the run that shows it best."""

    def entry(case: Case, kind: Change, old: Result | None, new: Result) -> ChangedCase:
        traces, asked = (old.trace if old else None, new.trace), clip(text_of(case.input or case.goal), 100)
        return ChangedCase(
            id=case.id, input=storable(asked), split=new.split, must_pass=case.must_pass, kind=kind, traces=traces
        )

    def difference(pair: CasePair) -> float:
        return pair.after.score - pair.before.score

    found = [entry(case, "breached", None, result) for case, result in alone if result.breaches]
    by_case = defaultdict(list)
    for one in pairs:
        by_case[one.after.case].append(one)
    for runs in by_case.values():
        mean = round(fmean(map(difference, runs)), 12)
        if pair := next((pair for pair in runs if pair.after.breaches), None):
            found.append(entry(pair.case, "breached", pair.before, pair.after))
        elif mean:
            pair = (max if mean > 0 else min)(runs, key=difference)
            found.append(entry(pair.case, "fixed" if mean > 0 else "broken", pair.before, pair.after))
    found.sort(key=lambda case: not case.must_pass)
    kinds = ([case for case in found if case.kind == kind] for kind in ("breached", "broken", "fixed"))
    return [case for group in kinds for case in group[:MAX_CHANGED_CASES]]
