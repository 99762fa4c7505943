"""Measures two revisions side by side, so that whatever happens to the model happens to both."""

from collections.abc import Sequence
from dataclasses import dataclass

from anyio import to_thread

from reharness.core.case import Case
from reharness.evaluation.evaluator import Evaluator
from reharness_policies.promotion.gates import Pair
from reharness_policies.promotion.repeats import repeats_wanted
from reharness_store.results import Result


@dataclass(frozen=True)
class CasePair(Pair):
    before: Result
    after: Result
    case: Case


async def run_pairs(
    evaluator: Evaluator, base: str, revision: str, cases: Sequence[Case], repeats: int = 1, first_repeat: int = 0
) -> list[CasePair]:
    """Run both revisions on the cases, interleaved, a fixed number of times."""
    before, after = await evaluator.evaluate_together([base, revision], cases, repeats, first_repeat)
    named = [(case.identity(), case) for case in cases] * repeats
    return [CasePair(name, old, new, case) for (name, case), old, new in zip(named, before, after, strict=True)]


async def measure_pairs(
    evaluator: Evaluator, base: str, revision: str, cases: Sequence[Case], level: float, margin: float = 0
) -> list[CasePair]:
    """Run both revisions, and repeat while that could change whether `gain_gate` passes at this level and margin.

    To settle whether there is a loss, give the revisions in the other order. Open the evaluator with a `replay_group`,
    or a side that was run before is replayed as the model answered then.
    """
    pairs: list[CasePair] = []
    done = 0
    while cases and (wanted := await to_thread.run_sync(repeats_wanted, pairs, done, level, margin)) > done:
        pairs += await run_pairs(evaluator, base, revision, cases, wanted - done, done)
        done = wanted
    return pairs
