"""The job behind `improve_harness`.

After a restart it runs again from the top. Its drafts and results are saved, so it retraces its steps for nothing.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from anyio import to_thread

from reharness.core.trace import Trace
from reharness.errors import ReharnessError
from reharness.evaluation.evaluator import open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import SCORING_CASES, Improvement
from reharness.gateway.budget import BudgetLimit
from reharness.improve.advice import recommend
from reharness.improve.estimate import estimate
from reharness.improve.feedback import REMEMBERED, Feedback
from reharness.improve.proposer import Draft, brief, carry_over, draft, needs_cache_mark
from reharness.improve.rules import RULES, Rule
from reharness.improve.scoreboard import Scoreboard, gather, sample_cases
from reharness.improve.trimming import TRIAL, Trimmer
from reharness.promotion.baselines import baseline_revision
from reharness_store.revisions import recent_revisions

LISTED = 24
TRIMMED_ON = 32  # selection cases, at least
TRIMMING_SHARE, FEWEST_TRIMMING_CALLS = 0.2, 32  # of the calls that the search has paid


async def improve(run: RunContext[Improvement]) -> None:
    plan, kind = run.parameters, RULES[run.parameters.rule]
    feedback, selection = await run.cases("feedback"), await run.cases("selection")
    if not feedback or not (selection or plan.rule == "strictly_better"):
        raise ReharnessError("A split has no usable cases. The operator adds fresh ones to the case file.")
    if "earlier" not in run.state:
        sizes = min(len(feedback), kind.feedback_cases), min(len(selection), SCORING_CASES)
        await run.publish(estimate=await to_thread.run_sync(estimate, run.app, run.harness, plan, *sizes))
        run.state["earlier"] = await to_thread.run_sync(_earlier_edits, run)
        await run.checkpoint()
    if plan.estimate_only:
        return
    names = run.harness.manifest.promotion.baselines
    baselines = {name: await to_thread.run_sync(baseline_revision, run, name) for name in names}
    async with open_evaluator(run, [BudgetLimit(f"search:{run.id}", plan.max_calls, plan.max_cost)]) as evaluator:
        search = Search(kind(Scoreboard(run, evaluator, [*feedback, *selection]), feedback, selection), plan, baselines)
        try:
            ending = await search.rounds()
            await search.finish()
        except ReharnessError:
            await search.conclude(None)
            raise
        await search.conclude(ending)


class Search:
    """Revises a harness in rounds under one selection rule, then trims the winner and says what to do with it."""

    def __init__(self, rule: Rule, plan: Improvement, baselines: dict[str, str]) -> None:
        self.rule, self.plan, self.baselines = rule, plan, baselines
        self.scoreboard, self.run = rule.scoreboard, rule.scoreboard.run
        self.feedback = Feedback(self.scoreboard, rule.feedback, self.run.state["earlier"])
        self.winners = [plan.parent]
        self.notes = {revision: f"The fixed baseline {name:.80}." for name, revision in baselines.items()}
        self.notes |= {plan.parent: "The start.", self.scoreboard.live: "Live."}
        self.parents: dict[str, str] = {}
        self.refusals: list[str] = []
        self.trimmer: Trimmer | None = None

    @property
    def parent(self) -> str:
        """Return the latest winner that nothing has come to bar since."""
        return next((name for name in reversed(self.winners) if not self.scoreboard.barred(name)), self.plan.parent)

    async def rounds(self) -> str:
        """Make the rounds, and return why they ended."""
        await self.scoreboard.recall_breaches([self.plan.parent, self.scoreboard.live])
        flat, runners_up = 0, list[Draft]()
        for number in range(self.plan.rounds):
            parent, traces = await self._read(number)
            if ending := self.rule.ending_before(traces.values()):
                return ending
            drafts = await self._draft(number, parent, traces, skip=flat * self.plan.candidates)
            carried = [await carry_over(self.run, made, parent) for made in runners_up]
            fresh = self._sift(number, parent, [*drafts, *(made for made in carried if made.revision)])
            await self._select(number, parent, fresh)
            runners_up = [made for name, made in fresh.items() if self._is_runner_up(name, parent)]
            await self.run.publish(rounds=number + 1, **self._standings())  # a cancelled run ends with these
            flat = flat + 1 if self.parent == parent else 0
            if ending := self.rule.ending_after(flat, len(drafts), sum(made.revision == parent for made in drafts)):
                return ending
        return "It used all its rounds."

    async def _announce(self, number: int, work: str) -> None:
        await self.run.publish(stage=f"Round {number + 1} of {self.plan.rounds}: {work}")

    async def _read(self, number: int) -> tuple[str, dict[str, Trace]]:
        await self._announce(number, "running feedback cases")
        while True:
            parent = self.parent
            traces = await self.rule.read(parent, number, self.feedback.shown)
            if parent == self.parent:  # or a feedback case has barred it
                return parent, traces

    async def _draft(self, number: int, parent: str, traces: Mapping[str, Trace], skip: int) -> list[Draft]:
        await self.scoreboard.clock.release()  # a client sees a draft as soon as it is stored
        await self._announce(number, "asking the proposer")
        run, rule, model = self.run, self.rule, self.run.harness.manifest.proposer
        assert model is not None
        tried = self.feedback.take_tried()
        with_samples = rule.shows_samples and parent == self.plan.parent  # a kept edit has drawn on them
        reports = await to_thread.run_sync(
            self.feedback.reports, traces, rule.failures_shown, self.plan.candidates, skip, with_samples
        )
        terms = await to_thread.run_sync(rule.terms, parent)
        write = partial(brief, run.app, run.harness, parent, terms=terms, mark_cache=needs_cache_mark(model))
        prompts = [partial(write, report, tried, aim) for report, aim in reports]
        ask = partial(draft, run, self.scoreboard.evaluator.gateway, model, parent, allow_flags=rule.allows_flags)
        return await gather([partial(ask, f"{number}.{slot}", prompt) for slot, prompt in enumerate(prompts)])

    def _sift(self, number: int, parent: str, drafts: Sequence[Draft]) -> dict[str, Draft]:
        """Return the distinct new revisions."""
        fresh: dict[str, Draft] = {}
        for made in drafts:
            if made.revision is None:
                self.refusals.append(made.note)
                self.feedback.add_refusal(made)
            elif made.revision != parent:
                fresh.setdefault(made.revision, made)
                self.notes.setdefault(made.revision, f"Round {number + 1}: {made.note}")
                self.parents.setdefault(made.revision, parent)
        return fresh

    async def _select(self, number: int, parent: str, fresh: Mapping[str, Draft]) -> None:
        board = self.scoreboard
        await board.recall_breaches(list(fresh))
        if candidates := [name for name in fresh if not board.barred(name)]:
            await self._announce(number, "measuring the candidates")
            self.winners.append(await self.rule.select(parent, candidates, number))
        for name, made in fresh.items():
            gap, _, shared = board.lead(name, parent, self.rule.pool)
            crashes = sum(result.error for result in board.results(name, self.rule.pool))
            figure = f": {gap:+.2f} on {shared} cases" * bool(shared) + f", {crashes} crashes" * bool(crashes)
            fate = f"{'kept' if name == self.parent else 'dropped'}{figure}"
            obstacle = board.obstacle(name)
            await self.feedback.add_outcome(made, name, parent, f"barred by {obstacle}" if obstacle else fate)

    def _is_runner_up(self, name: str, parent: str) -> bool:
        """Tell whether it beat its parent but lost. It was aimed at something else, so it may add to the winner."""
        if not self.rule.builds_on_runners_up or self.parent in (parent, name) or self.scoreboard.barred(name):
            return False
        return self.scoreboard.lead(name, parent, self.rule.pool)[0] > 0

    async def finish(self) -> None:
        """Set the winner against the live revision and the baselines, and trim it."""
        board, pool = self.scoreboard, self.rule.pool
        await self.run.publish(stage="Measuring the winner against the live revision")
        winner = None
        while winner != self.parent:  # what bars it here brings back the winner before it
            winner = self.parent
            await self.rule.meet_live(winner)
            await board.vet(winner)
        cases = sample_cases(pool, SCORING_CASES)
        if self.baselines:
            await board.measure(list(dict.fromkeys([winner, *self.baselines.values()])), cases)
        if self.plan.trials and self._best() == winner and board.lead(winner, board.live, pool)[0] > 0:
            await board.measure([winner], cases[:TRIMMED_ON])
            self.trimmer = Trimmer(board, winner, board.shared(winner, winner, [*self.rule.feedback, *cases]))
            paid = await board.calls_spent()
            most_calls = paid + max(TRIMMING_SHARE * paid, FEWEST_TRIMMING_CALLS)
            await self.trimmer.trim(self.plan.trials, self.run.state.setdefault("most_calls", most_calls))

    def _best(self) -> str:
        board, live = self.scoreboard, self.scoreboard.live
        best = self.trimmer.smallest if self.trimmer else self.parent
        is_worse = board.barred(best) or board.lead(best, live, self.rule.pool)[0] < 0
        return live if is_worse and not board.barred(live) else best

    def _standings(self) -> dict[str, Any]:
        board, best = self.scoreboard, self._best()
        notes = self.notes | ({best: self.trimmer.summary()} if self.trimmer and best != self.parent else {})
        listed = list(dict.fromkeys([best, board.live, *self.baselines.values(), *reversed(notes)]))[:LISTED]
        candidates = [
            board.summary(name, self.rule.pool, notes.get(name, "")) | {"versus": self._versus(name, best)}
            for name in listed
        ]
        if board.barred(best):
            return {"best": None, "score": None, "candidates": candidates}
        return {"best": best, "score": candidates[0]["score"], "candidates": candidates}

    def _versus(self, name: str, best: str) -> str | None:
        """Compare the best and the baselines with the live revision, and any other with its parent, on shared cases."""
        live = self.scoreboard.live
        rival = live if name == best else self.parents.get(name, live)
        for cases in (self.rule.pool, self.rule.feedback) if name != live else ():
            gap, _, shared = self.scoreboard.lead(name, rival, cases)
            if shared:
                return f"{gap:+.2f} against {'live' if rival == live else rival[:8]} on {shared} {cases[0].split} cases"
        return None

    async def conclude(self, ending: str | None) -> None:
        """Publish the result. Without an `ending`, the search was cut short."""
        standings = self._standings()
        best = standings["best"]
        sentences = [
            await to_thread.run_sync(recommend, self.scoreboard, best, self.rule.pool, self.baselines),
            ending or f"It was stopped early. To go on, call again with parent `{best or self.parent}`.",
        ]
        if self.refusals:
            sentences.append(f"{len(self.refusals)} proposals gave no valid edit. The last: {self.refusals[-1]:.300}")
        if len(self.notes) > LISTED:
            sentences.append(f"{len(self.notes) - LISTED} earlier candidates are not listed: see `get_harness`.")
        parts = self.trimmer.worths if self.trimmer and best == self.trimmer.smallest else None
        await self.run.publish(**standings, parts=parts, stage=None, recommendation=" ".join(sentences))


def _earlier_edits(run: RunContext) -> list[str]:
    with run.app.store.read() as session:
        rows = recent_revisions(session, run.harness.name, LISTED)
    edits = [row for row in rows if row.parent and not row.rationale.startswith(TRIAL)][: REMEMBERED // 2]
    return [f"{row.rationale:.200} (before this run)" for row in reversed(edits)]
