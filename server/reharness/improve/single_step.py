"""The paper's single-step table: how good is one proposal from the seed?"""

from functools import partial
from statistics import fmean

from anyio import to_thread
from pydantic import BaseModel

from reharness.app import App
from reharness.core.arguments import RunId
from reharness.core.harness import Harness
from reharness.core.manifest import Model
from reharness.evaluation.evaluator import open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import SingleStep
from reharness.evaluation.runs.operations import find_run
from reharness.evaluation.runs.start import start_run
from reharness.harnesses.cases.splits import require_cases
from reharness.improve.proposer import ATTEMPTS, brief, draft
from reharness.improve.report import report_of
from reharness.improve.scoreboard import Scoreboard, gather, sample_cases
from reharness.promotion.baselines import baseline_revision

FEEDBACK_CASES, SCORING_CASES = 25, 75


class Row(BaseModel):
    seed: float
    fixed_loop: float
    mean: float  # a failed proposal counts as 0
    best: float
    failed: float  # the share that gave no valid edit, had a breach or scored 0


def start_single_step(app: App, harness: Harness, proposer: Model, proposals: int, attempts: int = ATTEMPTS) -> RunId:
    require_cases(app, harness, "feedback", "selection")
    return start_run(app, harness, SingleStep(proposer=proposer, proposals=proposals, attempts=attempts))


def row_of(app: App, run: str) -> Row:
    return Row.model_validate(find_run(app, run).state["row"])


async def single_step(run: RunContext[SingleStep]) -> None:
    seed, model = run.harness.live_revision, run.parameters.proposer
    feedback = sample_cases(await run.cases("feedback"), FEEDBACK_CASES)
    cases = sample_cases(await run.cases("selection"), SCORING_CASES)
    loop = await to_thread.run_sync(baseline_revision, run, "python_loop")
    async with open_evaluator(run) as evaluator:
        scoreboard = Scoreboard(run, evaluator)
        report = await to_thread.run_sync(report_of, await scoreboard.traces(seed, feedback))
        prompt = partial(brief, run.app, run.harness, seed, report)
        slots = map(str, range(run.parameters.proposals))
        ask = partial(draft, run, evaluator.gateway, model, seed, prompt=prompt, attempts=run.parameters.attempts)
        drafts = await gather([partial(ask, slot) for slot in slots])
        revisions = list(dict.fromkeys([seed, loop, *(made.revision for made in drafts if made.revision)]))
        means = {name: fmean(row) for name, row in (await scoreboard.measure(revisions, cases)).items()}
    scores = [means[made.revision] if made.revision and not scoreboard.barred(made.revision) else 0 for made in drafts]
    failed = scores.count(0) / len(scores)
    row = Row(seed=means[seed], fixed_loop=means[loop], mean=fmean(scores), best=max(scores), failed=failed)
    run.state["row"] = row.model_dump()
    await run.checkpoint()
