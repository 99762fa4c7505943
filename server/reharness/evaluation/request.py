from typing import Annotated, Literal

from pydantic import Field

from reharness.app import App
from reharness.core.arguments import HarnessName, RevisionOrLive, RunId
from reharness.evaluation.runs.kinds import Evaluation
from reharness.evaluation.runs.start import start_run
from reharness.harnesses.cases.splits import load_cases, require_cases
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.trees import find_revision


def run_evaluation(
    app: App,
    harness: HarnessName,
    revision: RevisionOrLive = None,
    split: Annotated[
        Literal["feedback", "selection"],
        Field(description="`feedback` gives traces, `selection` totals only. Held-out cases serve promotion alone."),
    ] = "feedback",
    repeats: Annotated[int, Field(ge=1, le=32, description="Independent runs of each case.")] = 1,
) -> RunId:
    """Run a revision on one split in the sandbox, and score it. Effects such as refunds never happen.

    It spends model calls within the operator's budget; calls that the revision did not change are replayed for free.
    A crash or a time-out scores 0. Next: `get_run` while it is running, then `diagnose`.
    """
    opened = sync_harness(app, harness, "evaluate")
    require_cases(app, opened, split)
    parameters = Evaluation(revision=find_revision(app, opened, revision).id, split=split, repeats=repeats)
    return start_run(app, opened, parameters, total=repeats * len(load_cases(app, opened, split)))
