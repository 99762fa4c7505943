"""The `list_harnesses` operation."""

from pydantic import BaseModel

from reharness.app import App
from reharness.core.paging import PAGE_OF_ROWS, Offset, fitting, next_offset
from reharness.errors import ReharnessError
from reharness.harnesses.registry import stored_harness, sync_harness, visible_harnesses
from reharness_store.cases import count_cases


class HarnessSummary(BaseModel):
    name: str
    task: str
    live_revision: str
    executor: str
    cases: dict[str, int]
    problem: str | None = None


class HarnessList(BaseModel):
    harnesses: list[HarnessSummary]
    next_offset: int | None = None
    message: str | None = None


def list_harnesses(app: App, offset: Offset = 0) -> HarnessList:
    """List the agents that can be improved, each with its live revision and its number of cases. Start here.

    Next: `run_evaluation` to see how one does, or `list_traces` to read what it has answered.
    """
    names = visible_harnesses(app)
    page = fitting((_summary(app, name) for name in names[offset:]), PAGE_OF_ROWS)
    advice = None if names else "No harness is registered. The operator runs `reharness add FOLDER` in a terminal."
    return HarnessList(harnesses=page, next_offset=next_offset(offset + len(page), len(names)), message=advice)


def _summary(app: App, name: str) -> HarnessSummary:
    try:
        harness, problem = sync_harness(app, name, "read"), None
    except ReharnessError as error:
        harness, problem = stored_harness(app, name, "read"), str(error)
    with app.store.read() as session:
        cases = count_cases(session, name)
    return HarnessSummary(
        name=name,
        task=harness.manifest.task[:300],
        live_revision=harness.live_revision,
        executor=harness.manifest.executor.model,
        cases=cases,
        problem=problem,
    )
