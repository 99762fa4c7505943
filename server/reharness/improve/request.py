"""The operations that start a search."""

from typing import Annotated

from pydantic import Field

from reharness.app import App
from reharness.core.arguments import HarnessName, RevisionOrLive, RunId
from reharness.errors import ReharnessError
from reharness.evaluation.alternatives import require_alternatives
from reharness.evaluation.runs.kinds import SCORING_CASES, Comparison, Improvement, SelectionRule
from reharness.evaluation.runs.start import start_run
from reharness.harnesses.cases.splits import require_cases
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.trees import builds_on_live, find_revision

MOST_TRIALS = 8  # of a winner without one of its parts


def compare_revisions(
    app: App,
    harness: HarnessName,
    revisions: Annotated[list[str], Field(min_length=1, max_length=16, description="From `propose_revision`.")],
    cases: Annotated[int, Field(ge=8, le=2000, description="The most cases for any one revision.")] = SCORING_CASES,
    alternatives: Annotated[bool, Field(description="Add live on the operator's other models, with costs.")] = False,
    trim: Annotated[bool, Field(description="Drop the winner's parts that earn nothing.")] = False,
) -> RunId:
    """Race revisions against each other and the live one on selection cases, and name the `best`.

    Those that fall behind are dropped early, so this costs about 40% of evaluating each, and less with replay.
    Close finishers are repeated. It returns totals only. A dropped revision's score covers fewer cases.
    What promotion would refuse never wins. Next: follow `recommendation`.
    """
    if trim:
        app.require("propose")
    opened = sync_harness(app, harness, "evaluate")
    require_cases(app, opened, "selection")
    entrants = [find_revision(app, opened, revision).id for revision in revisions]
    if alternatives:
        require_alternatives(opened)
    asked = Comparison(revisions=entrants, cases=cases, alternatives=alternatives, trials=MOST_TRIALS * trim)
    return start_run(app, opened, asked)


def improve_harness(
    app: App,
    harness: HarnessName,
    rounds: Annotated[int, Field(ge=1, le=50)] = 10,
    candidates: Annotated[int, Field(ge=1, le=16, description="Revisions asked for in each round.")] = 1,
    max_calls: Annotated[int | None, Field(ge=1, description="Of executor, proposer and judge together.")] = None,
    max_cost: Annotated[float | None, Field(gt=0, allow_inf_nan=False, description="USD, for the same.")] = None,
    rule: Annotated[SelectionRule, Field(description="`race` is cheapest. The others are the paper's.")] = "race",
    parent: RevisionOrLive = None,
    estimate_only: Annotated[bool, Field(description="Return `estimate` and spend nothing.")] = False,
) -> RunId:
    """Have the operator's proposer model revise the harness in rounds: diagnose, propose, measure, select.

    It can spend thousands of calls, so try `estimate_only` first. The operator's caps hold whatever you ask for.
    It stops at a plateau or at the end of the budget, keeps its revisions, and never promotes.
    Without a proposer, write edits yourself: `propose_revision`, then `compare_revisions`.
    Next: `get_run` while it is running, then follow `recommendation`.
    """
    app.require("propose")
    opened = sync_harness(app, harness, "evaluate")
    if opened.manifest.proposer is None:
        raise ReharnessError(
            f"`{harness}` has no proposer. The operator names a model under [proposer] in harness.toml. "
            "Meanwhile, write edits with `propose_revision` and race them with `compare_revisions`."
        )
    require_cases(app, opened, "feedback", *(() if rule == "strictly_better" else ("selection",)))
    start = find_revision(app, opened, parent).id
    if not builds_on_live(app, opened, start):
        raise ReharnessError(f"`{start}` does not build on the live revision. Call again without `parent`.")
    plan = Improvement(
        parent=start,
        rule=rule,
        rounds=rounds,
        candidates=candidates,
        max_calls=max_calls,
        max_cost=max_cost,
        estimate_only=estimate_only,
        trials=MOST_TRIALS if rule == "race" else 0,
    )
    return start_run(app, opened, plan)
