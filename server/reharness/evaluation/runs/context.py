from copy import deepcopy
from typing import Any, Generic, TypedDict, cast

from anyio import CapacityLimiter, to_thread
from sqlmodel import Session
from typing_extensions import TypeVar

from reharness.app import App
from reharness.core.case import Case, Split
from reharness.core.harness import Harness
from reharness.evaluation.runs.kinds import KINDS, Parameters
from reharness.evaluation.runs.start import CALLER
from reharness.harnesses.cases.splits import case_of
from reharness_store.cases import active_cases, all_cases
from reharness_store.runs import RunRow, update_if_held

P = TypeVar("P", bound=Parameters, default=Parameters, covariant=True)


class RunState(TypedDict, total=False):
    """What a job keeps across restarts."""

    cases: dict[str, list[str]]  # each split's case keys
    breached: dict[str, bool]  # whether each revision breached in an earlier run
    drafts: dict[str, dict[str, Any]]  # the proposer's replies
    proposer: tuple[int, int]  # the calls and tokens paid for
    earlier: list[str]  # what earlier searches tried
    most_calls: float  # the paid calls at which trimming stops
    row: dict[str, float]  # the single-step table's result
    announced: bool
    clock: int  # the Unix time at which the agents' clocks start
    resumed: bool  # whether an earlier run of the same request stopped short
    resumes: list[str]  # those of them whose results it takes over
    paused_group: str  # the replay group of a promotion that a spent budget stopped


class LeaseLost(Exception):
    """The run was cancelled, or another process has taken it over."""


class RunContext(Generic[P]):
    """A run that this process holds. After a restart its job starts again, with the same `state`."""

    def __init__(self, app: App, row: RunRow, holder: str) -> None:
        self.id = row.id
        self.app = app.acting_as(CALLER.validate_python(row.caller))
        self.harness = Harness.model_validate(row.setup)
        self.parameters = cast(P, KINDS[row.kind].model_validate(row.parameters))
        self.state = cast(RunState, row.state)
        self._report = row.report
        self._holder = holder
        self._thread = CapacityLimiter(1)  # a lease must not lapse while the shared threads are busy

    @property
    def is_secret(self) -> bool:
        """Tell whether the run tries a client's revision on hidden cases."""
        return not self.app.caller.operator and self.parameters.hidden_looks(self.harness.live_revision) > 0

    def update_if_leased(self, session: Session, **values: Any) -> None:
        """Update the run's row, and fail the transaction unless the run is still ours."""
        if not update_if_held(session, self.id, self._holder, lease_holder=self._holder, **values):
            raise LeaseLost

    async def save(self, **values: Any) -> None:
        def write() -> None:
            with self.app.store.write() as session:
                self.update_if_leased(session, **values)

        await to_thread.run_sync(write, limiter=self._thread)

    async def checkpoint(self) -> None:
        await self.save(state=deepcopy(self.state))

    async def publish(self, **fields: Any) -> None:
        self._report = self._report | fields
        await self.save(report=self._report)

    async def cases(self, split: Split) -> list[Case]:
        """Return the split as it was when this run first asked, whatever has been added or removed since."""
        pinned = self.state.setdefault("cases", {})

        def load() -> list[Case]:
            with self.app.store.read() as session:
                if split in pinned:
                    by_key = {row.key: row for row in all_cases(session, self.harness.name)}
                    rows = [by_key[key] for key in pinned[split]]
                else:
                    rows = active_cases(session, self.harness.name, split)
                    pinned[split] = [row.key for row in rows]
            # A client may have added an exact copy of the owner's case.
            return list({case.key(): case for case in map(case_of, rows)}.values())

        cases = await to_thread.run_sync(load)
        await self.checkpoint()
        return cases
