"""What simpler things than the revision would score, for the approver to compare with."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from anyio import to_thread
from pydantic import JsonValue

from reharness.app import App
from reharness.core.case import Case
from reharness.core.evidence import Evidence, ScoreRow
from reharness.core.trace import Trace
from reharness.errors import RunInterrupted
from reharness.evaluation.baselines import baseline_tree
from reharness.evaluation.evaluator import Evaluator
from reharness.evaluation.paired import CasePair
from reharness.evaluation.runs.context import RunContext
from reharness.harnesses.revisions.trees import tree_of
from reharness.traces.recording import load_trace
from reharness_policies.promotion.gates import Pair, baseline_gate, verdict_from
from reharness_store.results import Result
from reharness_store.revisions import save_revision

MAX_SAMPLES = 5


def baseline_revision(run: RunContext, name: str) -> str:
    """Store a baseline as a revision of the live one, and return its id."""
    live = run.harness.live_revision
    tree = baseline_tree(name, tree_of(run.app, run.harness, live), run.harness.manifest)
    with run.app.store.write() as session:
        rationale = f"The baseline {name}."
        return save_revision(session, run.harness.name, tree, parent=live, author="baseline", rationale=rationale).id


async def add_baselines(
    run: RunContext, evaluator: Evaluator, evidence: Evidence, pairs: Sequence[CasePair], level: float
) -> None:
    """Add each baseline's score and gate. A revision that is refused already gets only those that cost no call."""
    cases = list({pair.after.case: pair.case for pair in pairs}.values())
    for name in run.harness.manifest.promotion.baselines:
        if verdict_from(evidence.gates)[0] != "refused":
            results = await evaluator.evaluate(await to_thread.run_sync(baseline_revision, run, name), cases)
            evidence.scores.append(ScoreRow.of(f"Baseline {name}", results, evidence.unit))
            by_case = {result.case: result for result in results}
            against = [Pair(pair.identity, by_case[pair.after.case], pair.after) for pair in pairs]
            evidence.gates.append(baseline_gate(name, against, level))
            if all(result.error for result in results):
                evidence.notes.append(f"The baseline {name} crashed on every case, so it shows nothing.")
    await _add_fixed_answers(run, evaluator, evidence, cases)
    if verdict_from(evidence.gates)[0] != "refused":
        await _add_resampled(run, evaluator, evidence, cases)


async def _add_fixed_answers(run: RunContext, evaluator: Evaluator, evidence: Evidence, cases: Sequence[Case]) -> None:
    """Add what an empty answer scores, and the commonest expected answer where a model does not do the scoring."""
    answers: dict[str, JsonValue] = {"Doing nothing": ""}
    commonest, count = Counter(json.dumps(case.expected) for case in cases).most_common(1)[0]
    if count > 1 and commonest != "null" and run.harness.manifest.scorer != "judge":
        answers["Always the commonest answer"] = json.loads(commonest)

    for name, answer in answers.items():
        attempts = [(case, Trace(input=case.input, output=answer, expected=case.expected)) for case in cases]
        try:
            scores = await evaluator.score_all(attempts)
        except RunInterrupted:
            continue
        baseline = ScoreRow(name=name, score=fmean(score or 0 for score in scores), errors=scores.count(None))
        evidence.scores.append(baseline)
        if baseline.score >= evidence.revision.score:
            evidence.notes.append(f"{name} scores as well as this revision. Check the cases and the scorer.")


async def _add_resampled(run: RunContext, evaluator: Evaluator, evidence: Evidence, cases: Sequence[Case]) -> None:
    """Add what the live revision scores when it may spend as much as a dearer revision does."""
    revision, live = evidence.revision, evidence.live
    samples = min(round(revision.cost / live.cost), MAX_SAMPLES) if live.cost else 1
    if samples < 2:
        return
    try:
        results = await evaluator.evaluate(run.harness.live_revision, cases, repeats=samples)
    except RunInterrupted as interruption:
        evidence.notes.append(f"The live revision was not resampled for the same cost. {interruption}")
        return
    by_case = defaultdict(list)
    for result in results:
        by_case[result.case].append(result)
    voted = await to_thread.run_sync(lambda: fmean(_vote(run.app, group) for group in by_case.values()))
    best = fmean(max(result.score for result in group) for group in by_case.values())
    for name, score in [(f"Live, vote of {samples}", voted), (f"Live, luckiest of {samples}", best)]:
        evidence.scores.append(ScoreRow(name=name, score=score, cost=live.cost * samples, seconds=live.seconds))
    if voted >= revision.score:
        evidence.notes.append(f"A vote of {samples} samples of the live revision scores as well as this revision.")


def _vote(app: App, samples: Sequence[Result]) -> float:
    """Return the score of the commonest answer. A tie is worth the mean of the tied."""
    if len({sample.score for sample in samples}) == 1:
        return samples[0].score
    scores = defaultdict(list)
    for sample in samples:
        if not sample.error:
            scores[json.dumps(load_trace(app, sample.trace).output, sort_keys=True).casefold()].append(sample.score)
    most = max(map(len, scores.values()))
    return fmean(fmean(group) for group in scores.values() if len(group) == most)
