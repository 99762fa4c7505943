from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from anyio import to_thread

from reharness.errors import ReharnessError
from reharness.evaluation.evaluator import open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import Evaluation
from reharness.evaluation.runs.models import Changes
from reharness.scoring.scorers import idle_score
from reharness_store.results import Result, results_of
from reharness_store.runs import last_feedback_run


async def evaluate(run: RunContext[Evaluation]) -> None:
    revision, split, repeats = run.parameters.revision, run.parameters.split, run.parameters.repeats
    cases = await run.cases(split)
    if not cases:
        raise ReharnessError("The split has no usable cases. The operator adds fresh ones to the case file.")
    await run.publish(cases=len(cases), total=len(cases) * repeats, idle_score=idle_score(cases) or None)
    async with open_evaluator(run) as evaluator:
        results = await evaluator.evaluate(revision, cases, repeats)
    compares = split == "feedback" and revision != run.harness.live_revision
    changes = await to_thread.run_sync(_against_live, run, results) if compares else None
    if repeats > 1:
        await run.publish(pass_k=round(fmean(mean >= 1 for mean in _by_case(results).values()), 4))
    await run.publish(score=round(fmean(r.score for r in results), 4), against_live=changes and changes.model_dump())


def _against_live(run: RunContext, results: Sequence[Result]) -> Changes | None:
    """Count the cases fixed and broken since live's last feedback run, which costs no call."""
    harness = run.harness
    with run.app.store.read() as session:
        live_run = last_feedback_run(session, harness.name, harness.live_revision, harness.manifest_hash)
        if live_run is None:
            return None
        before = _by_case(results_of(session, live_run))
    gains = [score - before[case] for case, score in _by_case(results).items() if case in before]
    return Changes(run=live_run, fixed=sum(gain > 0 for gain in gains), broken=sum(gain < 0 for gain in gains))


def _by_case(results: Sequence[Result]) -> dict[str, float]:
    scores = defaultdict(list)
    for result in results:
        scores[result.case].append(result.score)
    return {case: fmean(repeats) for case, repeats in scores.items()}
