"""Measures the live harness on the operator's other models, to set a bigger model against a better harness."""

from collections.abc import Sequence
from copy import copy

from anyio import to_thread

from reharness.app import App
from reharness.core.case import Case
from reharness.core.harness import Harness
from reharness.core.hashing import digest
from reharness.core.manifest import Model
from reharness.errors import ReharnessError
from reharness.evaluation.runs.context import RunContext
from reharness.gateway.budget import BudgetLimit
from reharness.harnesses.revisions.trees import tree_of
from reharness_store.results import Result
from reharness_store.revisions import save_revision

MARKER = "_reharness_alternative.py"


def require_alternatives(harness: Harness) -> None:
    if not harness.manifest.executor.alternatives:
        raise ReharnessError("No other model is listed. The operator adds `alternatives` under [executor].")


def alternative_revisions(app: App, harness: Harness) -> dict[str, Model]:
    """Store live once for each alternative, under an id of its own, so that its results never count as live's."""
    live, revisions = tree_of(app, harness, None), {}
    with app.store.write() as session:
        for model in harness.manifest.executor.alternatives:
            tree = {**live, MARKER: f"# {digest(model.model_dump(mode='json'))}\n".encode()}
            about = {"parent": harness.live_revision, "author": "baseline", "rationale": f"Live on {model.model}."}
            revisions[save_revision(session, harness.name, tree, **about).id] = model
    return revisions


async def measure_alternatives(
    run: RunContext, cases: Sequence[Case], budget_limits: Sequence[BudgetLimit] = ()
) -> list[tuple[Model, list[Result]]]:
    """Run live on each alternative in place of the executor. Routes, the judge and the budgets stay as they are."""
    from reharness.evaluation.evaluator import open_evaluator  # the server starts without it

    manifest, measured = run.harness.manifest, []
    for revision, model in (await to_thread.run_sync(alternative_revisions, run.app, run.harness)).items():
        swapped = manifest.model_copy(update={"executor": manifest.executor.model_copy(update=dict(model))})
        other = copy(run)
        other.harness = run.harness.model_copy(update={"manifest": swapped, "live_revision": revision})
        async with open_evaluator(other, budget_limits) as evaluator:
            measured.append((model, await evaluator.evaluate(revision, cases)))
    return measured
