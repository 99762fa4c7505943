"""Scores both sides' outputs against other cases' answers. A gain that survives that is no gain."""

import math
import random
from collections.abc import Sequence
from itertools import islice

from anyio import to_thread

from reharness.core.case import Case
from reharness.core.text import text_of
from reharness.core.trace import Trace
from reharness.evaluation.evaluator import Evaluator
from reharness.evaluation.paired import CasePair
from reharness.evaluation.runs.context import RunContext
from reharness.traces.recording import load_trace
from reharness_policies.promotion.gates import Pair
from reharness_store.results import Result

# In all, shared out among the cases, of which each gets at least one. A judge's are paid for.
DRAWS, JUDGED_DRAWS = 400, 50
MOST_FOR_A_CASE = 8


async def rescore(run: RunContext, evaluator: Evaluator, pairs: Sequence[CasePair], pool: Sequence[Case]) -> list[Pair]:
    """Return some of the pairs, each scored against the answer of a case of `pool` that differs from its own."""
    judged = run.harness.manifest.scorer == "judge"
    drawn = await to_thread.run_sync(_draw, pairs, pool, JUDGED_DRAWS if judged else DRAWS)
    if not judged:  # two answers that the scorer takes for one, such as 5 and 5.0, do not differ
        alike = await evaluator.score_all([(other, Trace(output=pair.case.expected)) for pair, other in drawn])
        drawn = [draw for draw, score in zip(drawn, alike, strict=True) if score != 1]

    def attempts() -> list[tuple[Case, Trace]]:
        traces = {one.trace: _outcome(run, one) for pair, _ in drawn for one in (pair.before, pair.after)}
        return [(other, traces[one.trace].model_copy()) for pair, other in drawn for one in (pair.before, pair.after)]

    scores = iter(await evaluator.score_all(await to_thread.run_sync(attempts)))

    def rescored(result: Result) -> Result:
        return result.model_copy(update={"score": next(scores) or 0})

    return [Pair(pair.identity, rescored(pair.before), rescored(pair.after)) for pair, _ in drawn]


def _draw(pairs: Sequence[CasePair], pool: Sequence[Case], draws: int) -> list[tuple[CasePair, Case]]:
    """Choose runs and other cases at random, so that a revision cannot behave for just those that are rescored."""
    runs: dict[str, list[CasePair]] = {}
    for pair in pairs:
        if pair.case.expected is not None:
            runs.setdefault(pair.identity, []).append(pair)
    others = [(_answers(case), case) for case in pool if case.expected is not None]
    chance = random.Random(pairs[0].after.trace)  # secret, and the same when the request is resumed
    chance.shuffle(others)
    each, drawn = min(MOST_FOR_A_CASE, math.ceil(draws / max(1, len(runs)))), []
    for own_runs in runs.values():
        own, start = _answers(own_runs[0].case), chance.randrange(len(others))
        nearby = (others[(start + step) % len(others)] for step in range(min(len(others), DRAWS)))
        for other in islice((case for answers, case in nearby if answers.isdisjoint(own)), each):
            asked = {"id", "input", "turns", "expected"}
            drawn.append((chance.choice(own_runs), Case(**other.model_dump(include=asked))))
    return drawn


def _answers(case: Case) -> set[str]:
    accepted = case.expected if isinstance(case.expected, list) and case.expected else [case.expected]
    return {" ".join(text_of(answer).casefold().split()) for answer in accepted}


def _outcome(run: RunContext, result: Result) -> Trace:
    trace = load_trace(run.app, result.trace)
    return Trace(output=trace.output, error=trace.error, steps=[step for step in trace.steps if step.kind == "user"])
