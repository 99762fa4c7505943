"""Training measures revisions in ordinary runs, so the sandbox, the budgets and replay all apply."""

from collections.abc import Sequence
from typing import Literal

import anyio

from reharness.app import App
from reharness.core.harness import Harness
from reharness.errors import ReharnessError, RunInterrupted
from reharness.evaluation.evaluator import open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import Training
from reharness.evaluation.runs.start import start_run
from reharness.evaluation.runs.worker import run_to_end
from reharness.improve.scoreboard import Scoreboard, sample_cases
from reharness_store.results import Result, results_of


def measure(
    app: App, harness: Harness, revisions: Sequence[str], split: Literal["feedback", "selection"], count: int, seed: int
) -> dict[str, list[Result]]:
    """Run each revision on the same drawn cases. Raise unless all were run: an outage is no score."""
    parameters = Training(revisions=sorted(set(revisions)), split=split, count=count, seed=seed)
    run = anyio.run(run_to_end, app, start_run(app, harness, parameters))
    if run.status != "finished":
        error = RunInterrupted if run.status == "incomplete" else ReharnessError
        raise error(f"The run {run.run} of `{harness.name}` is {run.status}. {run.message or ''}".strip())
    with app.store.read() as session:
        results = sorted(results_of(session, run.run), key=lambda result: result.case)
    return {revision: [result for result in results if result.revision == revision] for revision in revisions}


async def job(run: RunContext[Training]) -> None:
    split = run.parameters.split
    cases = sample_cases(await run.cases(split), run.parameters.count, run.parameters.seed)
    if not cases:
        raise ReharnessError(f"It has no usable {split} cases. Add some to its case file.")
    async with open_evaluator(run) as evaluator:
        await Scoreboard(run, evaluator).measure(run.parameters.revisions, cases)
