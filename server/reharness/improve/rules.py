"""The selection rules: which cases a round reads, how it picks its winner, and when the search stops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence

from anyio import to_thread

from reharness.core.case import Case
from reharness.core.trace import Trace
from reharness.evaluation.runs.kinds import SCORING_CASES, SelectionRule
from reharness.harnesses.revisions.points import points_of
from reharness.harnesses.revisions.trees import find_revision, tree_of
from reharness.improve.advice import CLEAR_LEAD
from reharness.improve.parsing import NO_CHANGE
from reharness.improve.parts import added_lines
from reharness.improve.report import FAILURES
from reharness.improve.scoreboard import Scoreboard, sample_cases
from reharness.traces.causes import has_failed
from reharness_policies.selection import (
    HEAT,
    READABLE_LINES,
    Race,
    Scores,
    best_candidate,
    lead_needed,
    shows_gain,
    strictly_better,
)

PATIENCE = 6  # proposals in a row, over at least two rounds, of which none was kept
SCREENED_PASSES = 6
CHEAP_CALLS = 8  # within these, a round reads more feedback cases than it needs
TERMS = (
    "An edit is kept if it beats these files on other cases. Be bold: make the one edit that gets the most new cases "
    "right, and rewrite a file if that helps. Cover each kind of case that you see or can foresee, and do in code what "
    "the executor does badly. Parts that earn nothing are trimmed afterwards. A person reads the diff, so write plain "
    "code, in up to {most} added lines over all edits, of which {used} are used. More need a far wider lead. Executor "
    "calls are the main cost: make few in a case. A call that is the same as before is free. "
    f"Reply {NO_CHANGE} once no edit is likely to fix one case in twenty. Some expected answers may be wrong."
)
CONSENT = (
    " An edit is barred if, in any case, it acts without a yes where these files wait for one, shows less of an action "
    "when it asks, or calls the executor without a protected passage."
)


class Rule(ABC):
    """How a search spends its cases. `pool` holds those that it scores on."""

    failures_shown = FAILURES
    feedback_cases: int  # in a usual round
    builds_on_runners_up = shows_samples = False
    allows_flags = (
        False  # for copied answers. As at promotion, a gain on cases that the proposer never saw excuses them.
    )

    def __init__(self, scoreboard: Scoreboard, feedback: Sequence[Case], selection: Sequence[Case]) -> None:
        self.scoreboard, self.feedback, self.pool = scoreboard, feedback, selection

    @abstractmethod
    async def read(self, parent: str, number: int, shown: Collection[str]) -> dict[str, Trace]:
        """Run the parent on the feedback cases of a round, and return its traces by case."""

    @abstractmethod
    async def select(self, parent: str, candidates: Sequence[str], number: int) -> str:
        """Measure the candidates of a round, and return the next parent."""

    def terms(self, parent: str) -> str:
        """Tell the proposer how its edit is judged."""
        return ""

    def ending_before(self, traces: Collection[Trace]) -> str | None:
        """Say why no round should be made from these traces."""
        return None

    def ending_after(self, flat_rounds: int, proposals: int, declined: int) -> str | None:
        """Say why no round should follow one with this many proposals, of which some declared no change."""
        return None

    async def meet_live(self, winner: str) -> None:
        """Run the winner and the live revision on enough cases for advice to rest on."""
        finalists = list(dict.fromkeys([winner, self.scoreboard.live]))
        await self.scoreboard.measure(finalists, sample_cases(self.pool, SCORING_CASES))

    async def _traces(self, parent: str, cases: Sequence[Case]) -> dict[str, Trace]:
        return dict(zip(map(Case.key, cases), await self.scoreboard.traces(parent, cases), strict=True))

    async def _measure_all(
        self, choose: Callable[[str, Scores], str], parent: str, entrants: Sequence[str], cases: Sequence[Case]
    ) -> str:
        """Run every entrant on every case, and choose among those that nothing bars."""
        board = self.scoreboard
        scores = await board.measure(entrants, cases)
        scores = {name: row for name, row in scores.items() if name == parent or not board.only_crashed(name, cases)}
        while True:
            winner = choose(parent, {name: row for name, row in scores.items() if not board.barred(name)})
            if winner == parent or await board.vet(winner):
                return winner


class StrictlyBetter(Rule):
    """The paper's rule for Reasoning Gym: the same feedback cases are read and scored on in every round."""

    feedback_cases = 25

    def __init__(self, scoreboard: Scoreboard, feedback: Sequence[Case], selection: Sequence[Case]) -> None:
        super().__init__(scoreboard, feedback, sample_cases(feedback, self.feedback_cases))

    async def read(self, parent: str, number: int, shown: Collection[str]) -> dict[str, Trace]:
        return await self._traces(parent, self.pool)

    async def select(self, parent: str, candidates: Sequence[str], number: int) -> str:
        return await self._measure_all(strictly_better, parent, [parent, *candidates], self.pool)


class BestCandidate(Rule):
    """The paper's rule for QA: each round draws its cases, and goes on from its best candidate even if it is worse."""

    feedback_cases = 6

    async def read(self, parent: str, number: int, shown: Collection[str]) -> dict[str, Trace]:
        return await self._traces(parent, sample_cases(self.feedback, self.feedback_cases, number))

    async def select(self, parent: str, candidates: Sequence[str], number: int) -> str:
        cases = sample_cases(self.pool, SCORING_CASES, number)
        return await self._measure_all(best_candidate, parent, candidates, cases)


class Racing(Rule):
    """Screens candidates on feedback cases, races the rest, and keeps one only on evidence that fits its size.

    Every round takes the cases in the same order, so that a parent runs none twice.
    """

    failures_shown = 4
    feedback_cases = 16
    builds_on_runners_up = shows_samples = allows_flags = True

    def __init__(self, scoreboard: Scoreboard, feedback: Sequence[Case], selection: Sequence[Case]) -> None:
        super().__init__(scoreboard, sample_cases(feedback, len(feedback)), selection)
        self._cases = sample_cases(selection, SCORING_CASES)
        self._traces_read: dict[str, Trace] = {}

    def terms(self, parent: str) -> str:
        manifest = self.scoreboard.run.harness.manifest
        terms = TERMS.format(most=READABLE_LINES, used=self._added_lines(self.scoreboard.live, parent))
        return terms + CONSENT * bool(manifest.effects or manifest.protect.passages)

    async def read(self, parent: str, number: int, shown: Collection[str]) -> dict[str, Trace]:
        """Read the cases of the last round, and then more until enough failures are new to the proposer."""
        cheap = self.scoreboard.executor_calls() + CHEAP_CALLS
        traces = await self._traces(parent, self.feedback[: len(self._traces_read)])
        while len(traces) < len(self.feedback):
            failed = [key for key, trace in traces.items() if has_failed(trace)]
            wanted = max(FAILURES - len(failed), self.failures_shown - sum(key not in shown for key in failed))
            if (wanted <= 0 and self.scoreboard.executor_calls() >= cheap) or (failed and len(traces) >= SCORING_CASES):
                break
            traces |= await self._traces(parent, self.feedback[len(traces) :][: max(wanted, HEAT)])
        self._traces_read = traces
        return traces

    async def select(self, parent: str, candidates: Sequence[str], number: int) -> str:
        board, cases = self.scoreboard, self._cases
        challengers = await self._screen(parent, candidates)
        must_replace = board.barred(parent)
        if not challengers:
            return parent
        race = Race(challengers if must_replace else [parent, *challengers], len(cases))

        def is_decided() -> bool:
            if len(set(race.running) - {parent}) < 2:
                return True  # `settle` ends a duel sooner
            gaps = board.gaps(race.leader or parent, parent, cases)
            enough = 2 * len(race.scores[race.leader or challengers[0]]) >= len(cases)
            return enough and shows_gain(gaps, len(cases), CLEAR_LEAD) is not None

        await board.run_race(race, cases, until=is_decided)
        ahead = [n for n in challengers if must_replace or n in race.running or board.lead(n, parent, cases)[0] > 0]
        for name in sorted(ahead, key=lambda name: (name != race.leader, -board.lead(name, parent, cases)[0])):
            needed = await to_thread.run_sync(self._lead_needed, name, parent)
            if (must_replace or await board.settle(name, parent, cases, needed)) and await board.vet(name):
                return name
        return parent

    async def _screen(self, parent: str, candidates: Sequence[str]) -> list[str]:
        """Keep the candidates that fix a feedback case and break no more than they fix."""
        board, read = self.scoreboard, self.feedback[: len(self._traces_read)]
        failed = [case for case in read if has_failed(self._traces_read[case.key()])]
        cases = failed[-FAILURES:] + [case for case in read if case not in failed][-SCREENED_PASSES:]
        await board.measure(candidates, cases)

        def helps(name: str) -> bool:
            gaps = board.gaps(name, parent, cases)
            return not board.only_crashed(name, cases) if board.barred(parent) else max(gaps) > 0 <= round(sum(gaps), 9)

        return [name for name in candidates if not board.barred(name) and helps(name)]

    def _added_lines(self, before: str, after: str) -> int:
        app, harness = self.scoreboard.run.app, self.scoreboard.run.harness
        return added_lines(tree_of(app, harness, before), tree_of(app, harness, after))

    def _lead_needed(self, revision: str, parent: str) -> float:
        app, harness, live = self.scoreboard.run.app, self.scoreboard.run.harness, self.scoreboard.live
        excess = self._added_lines(live, revision) - max(self._added_lines(live, parent), READABLE_LINES)
        points = len(points_of(app, harness, revision)) - len(points_of(app, harness, parent))
        flags, earlier = (len(find_revision(app, harness, name).flags) for name in (revision, parent))
        return lead_needed(self._added_lines(parent, revision), max(points, 0) + (flags > earlier), max(excess, 0))

    def ending_before(self, traces: Collection[Trace]) -> str | None:
        return None if any(map(has_failed, traces)) else "No feedback case fails, so there is nothing to learn from."

    def ending_after(self, flat_rounds: int, proposals: int, declined: int) -> str | None:
        if flat_rounds and declined == proposals:
            return "The proposer had no change left to try."
        if flat_rounds >= 2 and flat_rounds * proposals >= PATIENCE:
            return f"It reached a plateau: {flat_rounds} rounds in a row found nothing better."
        return None

    async def meet_live(self, winner: str) -> None:
        if winner != self.scoreboard.live:
            await self.scoreboard.settle(winner, self.scoreboard.live, self._cases, CLEAR_LEAD)


RULES: dict[SelectionRule, type[Rule]] = {
    "race": Racing,
    "strictly_better": StrictlyBetter,
    "best_candidate": BestCandidate,
}
