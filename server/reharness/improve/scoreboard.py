"""What one run has measured, by revision and case."""

import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Any, TypeVar

import anyio
from anyio import to_thread

from reharness.core.case import Case
from reharness.core.text import fit
from reharness.core.trace import Trace
from reharness.errors import ReharnessError, sole_error
from reharness.evaluation.evaluator import Evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.traces.recording import load_trace
from reharness_policies.selection import Race, lead
from reharness_store.results import Result, has_breached

NOTE_CHARACTERS = 130

T = TypeVar("T")


def sample_cases(cases: Sequence[Case], count: int, seed: int = 0) -> list[Case]:
    """Shuffled, since case files are often sorted by topic. Runs draw alike, so that their calls are replayed."""
    return random.Random(seed).sample(list(cases), len(cases))[:count]


async def gather(jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    """When one job meets the end of the budget, the others still finish what they have paid for."""
    values: dict[int, T] = {}
    errors: list[ReharnessError] = []

    async def work(index: int) -> None:
        try:
            values[index] = await jobs[index]()
        except ReharnessError as error:
            errors.append(error)

    with sole_error():
        async with anyio.create_task_group() as tasks:
            for index in range(len(jobs)):
                tasks.start_soon(work, index)
    if errors:
        raise errors[0]
    return [values[index] for index in range(len(jobs))]


class Scoreboard:
    def __init__(self, run: RunContext, evaluator: Evaluator) -> None:
        self.run, self.evaluator = run, evaluator
        self._results: defaultdict[str, dict[str, Result]] = defaultdict(dict)

    async def measure(self, revisions: Sequence[str], cases: Sequence[Case]) -> dict[str, list[float]]:
        async def scores(revision: str) -> list[float]:
            results = await self.evaluator.evaluate(revision, cases)
            self._results[revision] |= {result.case: result for result in results}
            return [result.score for result in results]

        return dict(zip(revisions, await gather([partial(scores, name) for name in revisions]), strict=True))

    async def traces(self, revision: str, cases: Sequence[Case]) -> list[Trace]:
        assert all(case.split == "feedback" for case in cases), "only feedback cases may be read"
        await self.measure([revision], cases)
        results = self.results(revision, cases)
        return await to_thread.run_sync(lambda: [load_trace(self.run.app, result.trace) for result in results])

    async def run_race(self, race: Race, cases: Sequence[Case]) -> None:
        while heat := race.next_heat():
            names, positions = heat
            scores = await self.measure(names, cases[positions.start : positions.stop])
            race.record(scores, barred=[name for name in names if self.barred(name)])

    async def recall_breaches(self, revisions: Sequence[str]) -> None:
        """Look once at what earlier runs found. A resumed run must meet its own breaches in their first order."""
        known = self.run.state.setdefault("breached", {})

        def look() -> dict[str, bool]:
            with self.run.app.store.read() as session:
                harness, splits = self.run.harness.name, ("feedback", "selection")
                return {name: has_breached(session, harness, name, splits) for name in revisions if name not in known}

        known.update(await to_thread.run_sync(look))
        await self.run.checkpoint()

    def barred(self, revision: str) -> bool:
        earlier: bool = self.run.state.get("breached", {}).get(revision, False)
        return earlier or any(result.breaches for result in self._results[revision].values())

    def only_crashed(self, revision: str, cases: Sequence[Case]) -> bool:
        return {result.error for result in self.results(revision, cases)} == {True}

    def results(self, revision: str, cases: Sequence[Case]) -> list[Result]:
        known = self._results[revision]
        return [known[key] for key in map(Case.key, cases) if key in known]

    def lead(self, ahead: str, behind: str, cases: Sequence[Case]) -> tuple[float, float, int]:
        """The gap, its standard error, and the number of those cases that both have run."""
        theirs = self._results[behind]
        shared = [result for result in self.results(ahead, cases) if result.case in theirs]
        return *lead([r.score for r in shared], [theirs[r.case].score for r in shared]), len(shared)

    def summary(self, revision: str, cases: Sequence[Case], note: str) -> dict[str, Any]:
        results = self.results(revision, cases)
        return {
            "revision": revision,
            "score": round(fmean(result.score for result in results), 4) if results else None,
            "cases": len(results),
            "errors": sum(result.error for result in results),
            "breaches": sum(result.breaches for result in self._results[revision].values()),
            "note": fit(("Barred by a breach. " if self.barred(revision) else "") + note, NOTE_CHARACTERS),
        }
