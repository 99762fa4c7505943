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
from reharness.evaluation.runs.secrecy import CoarseClock
from reharness.gateway.budget import run_scope, spent
from reharness.harnesses.revisions.trees import protection_of
from reharness.traces.recording import load_trace
from reharness_policies.promotion.gates import Pair, limits_gate, must_pass_gate, pass_all
from reharness_policies.selection import HEAT, Race, lead, shows_gain
from reharness_store.results import Result, has_breached

NOTE_CHARACTERS = 130
FEWEST_CASES = 8

T = TypeVar("T")


def sample_cases(cases: Sequence[Case], count: int, seed: int = 0) -> list[Case]:
    """Shuffle, since case files are often sorted by topic. Runs draw alike, so that their calls are replayed."""
    return random.Random(seed).sample(list(cases), len(cases))[:count]


async def gather(jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run the jobs together. When one meets the end of the budget, the others finish what they have paid for."""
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
    """The results of a search so far. A case counts once, at the mean of its runs.

    `open_cases` are the feedback and selection cases, among which it finds those that promotion will check.
    """

    def __init__(self, run: RunContext, evaluator: Evaluator, open_cases: Sequence[Case] = ()) -> None:
        self.run, self.evaluator, self.live = run, evaluator, run.harness.live_revision
        self._must_pass = [case for case in open_cases if case.must_pass]
        self._open_cases = open_cases
        self._results: defaultdict[str, dict[str, list[Result]]] = defaultdict(dict)
        self.clock = CoarseClock(run.harness.manifest.limits.seconds_per_case)  # runs only in a secret run

    async def measure(self, revisions: Sequence[str], cases: Sequence[Case]) -> dict[str, list[float]]:
        """Run the cases once. In a secret run, feedback traces must not show how long the hidden cases took."""
        if self.run.is_secret:
            new = [case for case in cases if any(case.key() not in self._results[name] for name in revisions)]
            if visible := [case for case in new if case.split == "feedback"]:
                await self.clock.release()
                await self._measure(revisions, visible)
            if len(new) > len(visible):
                self.clock.start()
        return await self._measure(revisions, cases)

    async def _measure(self, revisions: Sequence[str], cases: Sequence[Case]) -> dict[str, list[float]]:
        async def scores(revision: str) -> list[float]:
            results = await self.evaluator.evaluate(revision, cases)
            self._results[revision] = {result.case: [result] for result in results} | self._results[revision]
            return [result.score for result in results]

        return dict(zip(revisions, await gather([partial(scores, name) for name in revisions]), strict=True))

    async def repeat(self, revisions: Sequence[str], cases: Sequence[Case], repeats: int) -> None:
        """Bring each revision to this many runs of each case."""
        if self.run.is_secret:
            self.clock.start()
        measured = await self.evaluator.evaluate_together(revisions, cases, repeats)
        for revision, results in zip(revisions, measured, strict=True):
            self._results[revision] |= {
                first.case: results[n :: len(cases)] for n, first in enumerate(results[: len(cases)])
            }

    async def traces(self, revision: str, cases: Sequence[Case]) -> list[Trace]:
        assert all(case.split == "feedback" for case in cases), "only feedback cases may be read"
        await self.measure([revision], cases)
        results = self.results(revision, cases)
        return await to_thread.run_sync(lambda: [load_trace(self.run.app, result.trace) for result in results])

    async def run_race(self, race: Race, cases: Sequence[Case], until: Callable[[], bool] = lambda: False) -> None:
        while (heat := race.next_heat()) and not until():
            names, positions = heat
            scores = await self.measure(names, cases[positions.start : positions.stop])
            race.record(scores, barred=[name for name in names if self.barred(name)])

    async def settle(self, ahead: str, behind: str, cases: Sequence[Case], needed: float) -> bool:
        """Run both on more cases until it is known whether `ahead` leads by `needed` standard errors."""
        while not self.barred(ahead):
            if (is_shown := shows_gain(self.gaps(ahead, behind, cases), len(cases), needed)) is not None:
                return is_shown
            done = self.shared(ahead, behind, cases)
            await self.measure([ahead, behind], [case for case in cases if case not in done][:HEAT])
        return False

    async def vet(self, revision: str) -> bool:
        """Run the cases on which promotion could refuse a revision, and tell whether nothing bars it."""
        if revision != self.live and not self.barred(revision):
            await self.measure([revision, self.live], self._must_pass)
            await self.measure([revision], await to_thread.run_sync(self._guarded))
        return not self.barred(revision)

    def is_vetted(self, revision: str) -> bool:
        paired, guarded = self.shared(revision, self.live, self._must_pass), self._guarded()
        return len(paired) == len(self._must_pass) and len(self.results(revision, guarded)) == len(guarded)

    def _guarded(self) -> list[Case]:
        """Return the cases that promotion runs in search of a breach."""
        protection = protection_of(self.run.app, self.run.harness)
        return [c for c in self._open_cases if protection.effects or protection.passages or c.turns or c.goal]

    async def calls_spent(self) -> int:
        """Count all that the run has paid for, with the calls of a simulated user, a judge and the checks."""
        return (await to_thread.run_sync(spent, self.run.app, run_scope(self.run.id))).calls

    def executor_calls(self) -> int:
        """Count the paid calls in the saved results, so that a resumed run counts the same."""
        return sum(r.calls - r.replayed for cases in self._results.values() for runs in cases.values() for r in runs)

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
        return self.obstacle(revision) is not None

    def obstacle(self, revision: str) -> str | None:
        """Name what promotion would refuse a revision for, by its own gates and the results so far."""
        if self.run.state.get("breached", {}).get(revision) or self._breaches(revision):
            return "a breach"
        if revision == self.live:
            return None
        cases = self.shared(revision, self.live, self._must_pass)
        runs = zip(cases, self._runs(self.live, cases), self._runs(revision, cases), strict=True)
        pairs = [Pair(case.id, *pair) for case, *both in runs for pair in zip(*both, strict=False)]
        if must_pass_gate(pairs).status == "failed":
            return "a must-pass case that it breaks"
        limits = self.run.harness.manifest.promotion
        caps = limits.max_cost_per_case, limits.max_seconds_per_case
        if caps != (None, None) and len(self._results[revision]) >= FEWEST_CASES:
            alone = [Pair(key, runs[0], runs[0]) for key, runs in self._results[revision].items()]
            if limits_gate(alone, *caps).status == "failed":
                return "the limit on a case's cost or time"
        return None

    def shared(self, one: str, other: str, cases: Sequence[Case]) -> list[Case]:
        """Return the cases that both have run."""
        keys = self._results[one].keys() & self._results[other].keys()
        return [case for case in cases if case.key() in keys]

    def only_crashed(self, revision: str, cases: Sequence[Case]) -> bool:
        return {result.error for result in self.results(revision, cases)} == {True}

    def results(self, revision: str, cases: Sequence[Case]) -> list[Result]:
        """Return the first run of each case that the revision has run."""
        return [runs[0] for runs in self._runs(revision, cases)]

    def means(self, revision: str, cases: Sequence[Case]) -> list[float]:
        return [fmean(run.score for run in runs) for runs in self._runs(revision, cases)]

    def differences(self, ahead: str, behind: str, cases: Sequence[Case]) -> list[list[float]]:
        """Return, for each case, the gap in each run that both have made."""
        theirs = self._results[behind]
        shared = [(runs, theirs[runs[0].case]) for runs in self._runs(ahead, cases) if runs[0].case in theirs]
        return [[a.score - b.score for a, b in zip(*both, strict=False)] for both in shared]

    def gaps(self, ahead: str, behind: str, cases: Sequence[Case]) -> list[float]:
        return [fmean(runs) for runs in self.differences(ahead, behind, cases)]

    def lead(self, ahead: str, behind: str, cases: Sequence[Case]) -> tuple[float, float, int]:
        """Return the gap, its standard error, and the number of those cases that both have run."""
        gaps = self.gaps(ahead, behind, cases)
        return *lead(gaps, [0] * len(gaps)), len(gaps)

    def summary(self, revision: str, cases: Sequence[Case], note: str) -> dict[str, Any]:
        results = self._runs(revision, cases)
        scores, repeats = [[run.score for run in runs] for runs in results], min(map(len, results), default=0)
        if repeats > 1:
            note = f"{note} pass^{repeats} is {pass_all(scores, repeats):.2f}.".strip()
        if obstacle := self.obstacle(revision):
            note = f"Barred by {obstacle}. {note}"
        return {
            "revision": revision,
            "score": round(fmean(map(fmean, scores)), 4) if results else None,
            "cases": len(results),
            "errors": sum(run.error for runs in results for run in runs),
            "breaches": self._breaches(revision),
            "note": fit(note, NOTE_CHARACTERS),
        }

    def _runs(self, revision: str, cases: Sequence[Case]) -> list[list[Result]]:
        known = self._results[revision]
        return [known[key] for key in map(Case.key, cases) if key in known]

    def _breaches(self, revision: str) -> int:
        return sum(run.breaches for runs in self._results[revision].values() for run in runs)
