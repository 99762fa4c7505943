"""The job behind `improve_harness`.

After a restart it runs again from the top. Its drafts and results are saved, so it retraces its steps for nothing.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from anyio import to_thread

from reharness.core.case import Case
from reharness.core.trace import Trace
from reharness.errors import ReharnessError
from reharness.evaluation.evaluator import open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import Improvement
from reharness.gateway.budget import BudgetLimit
from reharness.harnesses.revisions.trees import protection_of
from reharness.improve.advice import recommend
from reharness.improve.estimate import estimate
from reharness.improve.proposer import Draft, aims, brief, carry_over, draft
from reharness.improve.report import FAILURES, report_of
from reharness.improve.request import SCORING_CASES
from reharness.improve.scoreboard import Scoreboard, gather, sample_cases
from reharness.promotion.baselines import baseline_revision
from reharness_policies.selection import Race, best_candidate, strictly_better
from reharness_store.revisions import recent_revisions

FEEDBACK_CASES = {"race": 16, "strictly_better": 25, "best_candidate": 6}
PLATEAU = 3  # rounds in a row that the parent wins
FUNDED_PLATEAU = 8  # where the caller has said how much the search is worth
REMEMBERED = 16  # earlier attempts that the proposer is told of
LISTED = 24


async def improve(run: RunContext[Improvement]) -> None:
    plan = run.parameters
    feedback, selection = await run.cases("feedback"), await run.cases("selection")
    read = sample_cases(feedback, FEEDBACK_CASES[plan.rule])
    pool = read if plan.rule == "strictly_better" else selection
    if not feedback or not pool:
        raise ReharnessError("A split has no usable cases. The operator adds fresh ones to the case file.")
    if "earlier" not in run.state:
        sizes = len(read), min(len(pool), SCORING_CASES)
        await run.publish(estimate=await to_thread.run_sync(estimate, run.app, run.harness, plan, *sizes))
        run.state["earlier"] = await to_thread.run_sync(_earlier_attempts, run)
        await run.checkpoint()
    if plan.estimate_only:
        return
    names = run.harness.manifest.promotion.baselines
    baselines = {name: await to_thread.run_sync(baseline_revision, run, name) for name in names}
    async with open_evaluator(run, [BudgetLimit(f"search:{run.id}", plan.max_calls, plan.max_cost)]) as evaluator:
        search = Search(Scoreboard(run, evaluator), plan, feedback, pool, baselines)
        try:
            ending = await search.rounds()
            await search.final()
        except ReharnessError:
            await search.conclude(None)
            raise
        await search.conclude(ending)


class Search:
    def __init__(
        self,
        scoreboard: Scoreboard,
        plan: Improvement,
        feedback: Sequence[Case],
        pool: Sequence[Case],
        baselines: dict[str, str],
    ) -> None:
        self.scoreboard, self.run, self.plan = scoreboard, scoreboard.run, plan
        self.feedback, self.pool = feedback, pool
        self.winners = [plan.parent]
        self.baselines = baselines
        self.notes = {revision: f"The fixed baseline {name:.80}." for name, revision in baselines.items()}
        self.notes |= {plan.parent: "The start.", self.run.harness.live_revision: "Live."}
        self.tried: list[str] = list(self.run.state["earlier"])
        self.failed: list[str] = []
        self.race: Race | None = None

    @property
    def parent(self) -> str:
        """The latest winner in which no breach has come to light since."""
        return next((name for name in reversed(self.winners) if not self.scoreboard.barred(name)), self.plan.parent)

    async def rounds(self) -> str:
        """Returns why they ended."""
        await self.scoreboard.recall_breaches([self.plan.parent, self.run.harness.live_revision])
        plateau = FUNDED_PLATEAU if self.plan.max_calls or self.plan.max_cost else PLATEAU
        flat, promising = 0, list[Draft]()
        for number in range(self.plan.rounds):
            parent, traces = self.parent, await self._read_feedback(number)
            while parent != self.parent:  # a feedback case showed a breach
                parent, traces = self.parent, await self._read_feedback(number)
            if self.plan.rule == "race" and all(trace.score == 1 for trace in traces):
                return "No feedback case fails, so there is nothing more to learn from."
            cases = sample_cases(self.pool, SCORING_CASES, number)
            drafts = await self._draft(number, parent, traces, skip=flat * self.plan.candidates)
            carried = [await carry_over(self.run, made, parent) for made in promising]
            fresh = self._sift(number, parent, [*drafts, *(made for made in carried if made.revision)])
            await self.scoreboard.recall_breaches(list(fresh))
            if fresh:
                await self._select(parent, [name for name in fresh if not self.scoreboard.barred(name)], cases)
            self.tried += [f"{made.note} ({self._outcome(name, parent, cases)})" for name, made in fresh.items()]
            promising = [made for name, made in fresh.items() if self._is_runner_up(name, parent, cases)]
            await self.run.publish(rounds=number + 1, **self._standings())  # a cancelled run ends with these
            flat = flat + 1 if self.parent == parent else 0
            if self.plan.rule == "race" and flat == plateau:
                return f"It reached a plateau: {plateau} rounds in a row found nothing better."
        return "It used all its rounds."

    async def _read_feedback(self, number: int) -> list[Trace]:
        size = FEEDBACK_CASES[self.plan.rule]
        if self.plan.rule != "race":
            cases = self.pool if self.plan.rule == "strictly_better" else sample_cases(self.feedback, size, number)
            return await self.scoreboard.traces(self.parent, cases)
        # Only as many cases as it takes to fill a report.
        parent, cases, traces = self.parent, sample_cases(self.feedback, len(self.feedback), number), list[Trace]()
        while (wanted := FAILURES - sum(trace.score != 1 for trace in traces)) > 0 and len(traces) < len(cases):
            if len(traces) >= SCORING_CASES and wanted < FAILURES:
                break
            traces += await self.scoreboard.traces(parent, cases[len(traces) : len(traces) + max(wanted, 4)])
        return traces

    async def _draft(self, number: int, parent: str, traces: Sequence[Trace], skip: int) -> list[Draft]:
        run, tried, model = self.run, self.tried[-REMEMBERED:], self.run.harness.manifest.proposer
        assert model is not None

        def prompt(cause: str, aim: str) -> list[dict[str, str]]:
            return brief(run.app, run.harness, parent, report_of(traces, first=cause), tried, aim)

        report = await to_thread.run_sync(partial(report_of, traces, failures=0))
        ask = partial(draft, run, self.scoreboard.evaluator.gateway, model, parent)
        targets = enumerate(aims(report.causes, self.plan.candidates, skip))
        return await gather([partial(ask, f"{number}.{slot}", partial(prompt, *aim)) for slot, aim in targets])

    def _sift(self, number: int, parent: str, drafts: Sequence[Draft]) -> dict[str, Draft]:
        """The distinct new revisions."""
        fresh: dict[str, Draft] = {}
        for made in drafts:
            if made.revision is None:
                self.failed.append(made.note)
                self.tried.append(f"An edit that was refused: {made.note:.200}")
            elif made.revision != parent:
                fresh.setdefault(made.revision, made)
                self.notes.setdefault(made.revision, f"Round {number + 1}: {made.note}")
        return fresh

    async def _select(self, parent: str, fresh: list[str], cases: Sequence[Case]) -> None:
        scoreboard = self.scoreboard
        entrants = [parent, *fresh] if self.plan.rule != "best_candidate" and not scoreboard.barred(parent) else fresh
        if self.plan.rule == "race":
            self.race = Race(entrants, len(cases))
            await scoreboard.run_race(self.race, cases)
            leader, self.race = self.race.leader, None
            winner = leader if leader and not scoreboard.only_crashed(leader, cases) else parent
        else:
            scores = {
                name: row
                for name, row in (await scoreboard.measure(entrants, cases)).items()
                if not scoreboard.barred(name) and (name == parent or not scoreboard.only_crashed(name, cases))
            }
            winner = (best_candidate if self.plan.rule == "best_candidate" else strictly_better)(parent, scores)
        self.winners.append(winner)
        if winner != parent and (await to_thread.run_sync(protection_of, self.run.app, self.run.harness)).effects:
            # The selection cases may reach no effect at all.
            await scoreboard.measure(
                [winner], [case for case in self.feedback if case.guards or case.effects is not None]
            )

    def _is_runner_up(self, name: str, parent: str, cases: Sequence[Case]) -> bool:
        """It beat its parent but lost the race. It was aimed at something else, so it may add to the winner."""
        if self.plan.rule != "race" or self.parent in (parent, name) or self.scoreboard.barred(name):
            return False
        return self.scoreboard.lead(name, parent, cases)[0] > 0

    def _outcome(self, name: str, parent: str, cases: Sequence[Case]) -> str:
        if self.scoreboard.barred(name):
            return "barred: it breached a guard"
        gap, _, shared = self.scoreboard.lead(name, parent, cases)
        results = self.scoreboard.results(name, cases)
        figure = f"{gap:+.2f} on {shared}" if shared else f"{sum(r.score for r in results):g} of {len(results)}"
        return f"{'kept' if name == self.parent else 'dropped'}: {figure} cases, {sum(r.error for r in results)} errors"

    async def final(self) -> None:
        """The winner meets the live revision and the baselines, all on the same cases."""
        met = None
        while met != self.parent:  # a breach found here brings back the winner before it
            met = self.parent
            finalists = list(dict.fromkeys([met, self.run.harness.live_revision, *self.baselines.values()]))
            if len(finalists) > 1:
                await self.scoreboard.measure(finalists, sample_cases(self.pool, SCORING_CASES))

    def _standings(self) -> dict[str, Any]:
        scoreboard, pool, live = self.scoreboard, self.pool, self.run.harness.live_revision
        best = self.parent
        if self.race and (leader := self.race.leader) and not scoreboard.barred(leader):  # of a race that was cut short
            gap, error, _ = scoreboard.lead(leader, best, pool)
            best = leader if gap > error else best
        if not scoreboard.barred(live) and scoreboard.lead(best, live, pool)[0] < 0:
            best = live
        listed = list(dict.fromkeys([best, live, *self.baselines.values(), *reversed(self.notes)]))[:LISTED]
        candidates = [scoreboard.summary(name, pool, self.notes.get(name, "")) for name in listed]
        if scoreboard.barred(best):
            return {"best": None, "score": None, "candidates": candidates}
        return {"best": best, "score": candidates[0]["score"], "candidates": candidates}

    async def conclude(self, ending: str | None) -> None:
        """Without an `ending`, the search was cut short."""
        standings = self._standings()
        ending = (
            ending or f"It was stopped early. To go on, call again with parent `{standings['best'] or self.parent}`."
        )
        parts = [
            await to_thread.run_sync(recommend, self.scoreboard, standings["best"], self.pool, self.baselines),
            ending,
        ]
        if self.failed:
            parts.append(f"{len(self.failed)} proposals gave no valid edit. The last: {self.failed[-1]:.300}")
        if len(self.notes) > LISTED:
            parts.append(f"{len(self.notes) - LISTED} earlier candidates are not listed: see `get_harness`.")
        await self.run.publish(**standings, recommendation=" ".join(parts))


def _earlier_attempts(run: RunContext) -> list[str]:
    with run.app.store.read() as session:
        rows = recent_revisions(session, run.harness.name, REMEMBERED // 2)
    return [f"{row.rationale:.200} (before this run)" for row in reversed(rows) if row.parent]
