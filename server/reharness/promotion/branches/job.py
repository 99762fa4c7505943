"""The run behind `reharness compare`: both sides once, then again on the cases that differ if that could be a loss."""

from reharness.errors import RunInterrupted
from reharness.evaluation.alternatives import measure_alternatives
from reharness.evaluation.evaluator import open_evaluator
from reharness.evaluation.paired import run_pairs
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import BranchComparison
from reharness.gateway.budget import BudgetLimit, BudgetSpent
from reharness_policies.promotion.regression import RETESTS, cases_to_retest


async def compare_branch(run: RunContext[BranchComparison]) -> None:
    asked, base = run.parameters, run.harness.live_revision
    limits = [BudgetLimit(f"replay:{run.id}", calls=0)] if asked.replay_only else []
    try:
        async with open_evaluator(run, limits) as evaluator:
            pairs = await run_pairs(evaluator, base, asked.revision, asked.cases)
            doubtful = cases_to_retest(pairs)
            doubtful |= {p.identity for p in pairs if p.case.must_pass and p.after.score < p.before.score}
            if again := [case for case in asked.cases if case.identity() in doubtful]:
                await run.publish(total=2 * (len(asked.cases) + RETESTS * len(again)))
                await run_pairs(evaluator, base, asked.revision, again, RETESTS, first_repeat=1)
        if asked.alternatives:
            await measure_alternatives(run, asked.cases, limits)
    except BudgetSpent as spent:
        advice = "Both sides are measured in one go, so raise it under [limits] on the base."
        raise RunInterrupted(f"The comparison does not fit in {spent.budget_limit.name}. {advice}") from None
