"""Finds the smallest diff that keeps a revision's gain, and what each remaining part is worth."""

import math
from collections import Counter
from collections.abc import Sequence

from anyio import to_thread

from reharness.core.case import Case
from reharness.core.text import fit
from reharness.harnesses.revisions.points import points_of
from reharness.harnesses.revisions.propose import propose_tree
from reharness.harnesses.revisions.trees import tree_of
from reharness.improve.parts import Part, added_lines, parts_of
from reharness.improve.scoreboard import Scoreboard
from reharness_policies.promotion.gates import amount, mean_cost, unit_of
from reharness_policies.rules import Tree
from reharness_policies.selection import HEAT

TRIAL = "A trial of "  # the start of its rationale
CLEAR_LOSS = 3  # cases, net. A part that is worth this much needs no more runs.
CLEAR_SAVING = 0.1  # of a case's cost
# Of the added lines. A smaller part may serve a kind of case that is too rare to be here, and spares a reader little.
SMALLEST_DROPPED = 0.05


class Trimmer:
    """Tries a revision without each of its parts, the largest first, and drops those that earn nothing.

    Every trial is held to the score of the untrimmed revision, so that small losses cannot add up.
    """

    def __init__(self, scoreboard: Scoreboard, revision: str, cases: Sequence[Case]) -> None:
        self._board, self._cases = scoreboard, cases
        self._app, self._harness = scoreboard.run.app, scoreboard.run.harness
        self._original = self.smallest = revision
        self._parts: list[Part] = []  # of the smallest
        self._findings: dict[tuple[str, bytes], str] = {}
        self._lines_saved = 0

    @property
    def worths(self) -> list[str]:
        """Write a sentence for each remaining part that was tried, with its lines as they are now."""
        tried = {(p.path, p.text): p for p in sorted(self._parts, key=lambda p: (p.path, p.lines.start))}
        return [f"{fit(str(part), 120)}: {found}" for key, part in tried.items() if (found := self._findings.get(key))]

    def summary(self) -> str:
        return f"{self._original[:8]} with {self._lines_saved} added lines fewer, which earned nothing."

    async def trim(self, trials: int, most_calls: float = math.inf) -> None:
        """Make the trials. One that would take the run past `most_calls` ends, and its part stays."""
        await self._board.measure([self._original], self._cases)
        self._parts = await to_thread.run_sync(self._parts_of, self.smallest)
        whole = added_lines(*await to_thread.run_sync(self._trees, self.smallest))
        for number in range(1, trials + 1):
            part = next((part for part in self._parts if (part.path, part.text) not in self._findings), None)
            if part is None or await self._board.calls_spent() >= most_calls:
                return
            await self._board.clock.release()  # a client sees the trial as soon as it is stored
            await self._board.run.publish(stage=f"Trying the winner without each part: trial {number}")
            trial = await to_thread.run_sync(self._store_without, part)
            if trial is None:
                self._findings[part.path, part.text] = "kept, since the edit policy judges the rest differently."
            elif worth := await self._worth(trial, most_calls):
                self._findings[part.path, part.text] = worth
            elif 0 < part.size < SMALLEST_DROPPED * whole:
                self._findings[part.path, part.text] = "it earns nothing here, but is small and may serve rarer cases."
            else:
                self.smallest, self._lines_saved = trial, self._lines_saved + part.size
                self._parts = await to_thread.run_sync(self._parts_of, trial)

    def _trees(self, revision: str) -> tuple[Tree, Tree]:
        return tree_of(self._app, self._harness, self._board.live), tree_of(self._app, self._harness, revision)

    def _parts_of(self, revision: str) -> list[Part]:
        live, tree = self._trees(revision)
        points = [point.violation for point in points_of(self._app, self._harness, revision)]
        return parts_of(live, tree, [(point.path, point.line or 0) for point in points])

    def _store_without(self, part: Part) -> str | None:
        """Propose the rest. Return None if it is rejected, or if it would gain or lose a point for review."""
        rationale = f"{TRIAL}{self.smallest[:8]} without {part}."
        trial = propose_tree(self._app, self._harness, rationale, part.rest, self.smallest).revision
        return trial if trial and self._points(trial) == self._points(self._original) else None

    def _points(self, revision: str) -> Counter[tuple[str, str]]:
        return Counter((p.violation.rule, p.violation.path) for p in points_of(self._app, self._harness, revision))

    async def _worth(self, trial: str, most_calls: float) -> str | None:
        """Say what is lost without a part, or return None if nothing is."""
        board = self._board
        await board.recall_breaches([trial])
        paid = await board.calls_spent()
        for end in range(HEAT, len(self._cases) + HEAT, HEAT):
            cases = self._cases[:end]
            await board.measure([trial], cases)
            if board.barred(trial) or sum(board.gaps(self.smallest, trial, cases)) >= CLEAR_LOSS:
                break
            if board.only_crashed(trial, cases):
                break
            foreseen = (await board.calls_spent() - paid) * len(self._cases) / len(cases)
            if foreseen and end < len(self._cases) and paid + foreseen > most_calls:
                return "kept unmeasured, since too many calls differ without it."
        if board.only_crashed(trial, cases):
            return "the rest does not run without it."
        gaps = board.gaps(self.smallest, trial, cases)
        loses = len(cases) < len(self._cases) or board.lead(self._original, trial, cases)[0] > 0
        if loses and not board.barred(trial):
            worse, better = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
            return f"without it, {worse} of {len(gaps)} cases get worse and {better} better."
        if not loses and (saving := self._saving(trial, cases)):
            return f"it saves {saving} a case."
        return None if await board.vet(trial) else f"without it, the revision is barred by {board.obstacle(trial)}."

    def _saving(self, trial: str, cases: Sequence[Case]) -> str | None:
        with_it, without = (self._board.results(name, cases) for name in (self.smallest, trial))
        unit = unit_of(with_it + without)
        cost = mean_cost(unit, without)
        saved = cost - mean_cost(unit, with_it)
        return amount(saved, unit) if saved > CLEAR_SAVING * cost else None
