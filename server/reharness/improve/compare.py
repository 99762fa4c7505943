"""The job behind `compare_revisions`."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from anyio import to_thread

from reharness.core.case import Case
from reharness.core.manifest import Model
from reharness.errors import RunInterrupted
from reharness.evaluation.alternatives import measure_alternatives
from reharness.evaluation.evaluator import open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import Comparison
from reharness.harnesses.revisions.trees import builds_on_live
from reharness.improve.advice import CLEAR_LEAD, recommend
from reharness.improve.scoreboard import FEWEST_CASES, Scoreboard, sample_cases
from reharness.improve.trimming import Trimmer
from reharness_policies.promotion.gates import amount, mean_cost, unit_of
from reharness_policies.promotion.repeats import movement_left
from reharness_policies.selection import Race
from reharness_store.results import Result

MOST_REPEATS = 4

Row = dict[str, Any]


async def compare(run: RunContext[Comparison]) -> None:
    """Race the revisions and the live one, repeat the close finishers, trim the winner, and advise."""
    live = run.harness.live_revision
    entrants = list(dict.fromkeys([live, *run.parameters.revisions]))
    feedback, selection = await run.cases("feedback"), await run.cases("selection")
    cases = sample_cases(selection, run.parameters.cases)
    # With feedback cases too, so that the fix of one is not taken for a part that earns nothing.
    trimmed_on = [*sample_cases(feedback, run.parameters.cases), *cases]
    estimate = f"At most {len(entrants) * len(cases)} case runs, or {MOST_REPEATS} times that in a close finish."
    if trials := run.parameters.trials:
        estimate += f" Trimming adds at most {(trials + 1) * len(trimmed_on)}."
    await run.publish(cases=len(cases), estimate=estimate)
    async with open_evaluator(run) as evaluator:
        scoreboard = Scoreboard(run, evaluator, [*feedback, *selection])
        trimmer: Trimmer | None = None
        await scoreboard.recall_breaches(entrants)
        race = Race([name for name in entrants if not scoreboard.barred(name)], len(cases))

        def note(name: str, best: str | None) -> str:
            fate = "Best." if name == best else "" if scoreboard.barred(name) else "Dropped."
            if best and name in race.running and name != best:
                tied = sum(race.scores[name]) == sum(race.scores[best])
                fate = "Not dropped. A tie goes to the one listed first." if tied else "Not dropped."
            return f"Live. {fate}".strip() if name == live else fate

        async def conclude(others: Sequence[tuple[Model, list[Result]]] = ()) -> None:
            best = race.leader
            if not best or not race.scores[best] or scoreboard.barred(best) or scoreboard.only_crashed(best, cases):
                best = None
            rows = [scoreboard.summary(name, cases, note(name, best)) for name in entrants]
            best = trimmer.smallest if trimmer else best
            if trimmer and best not in entrants:
                rows.append(scoreboard.summary(trimmer.smallest, cases, trimmer.summary()))
            await run.publish(
                best=best,
                stage=None,
                parts=trimmer and trimmer.worths,
                score=scoreboard.summary(best, cases, "")["score"] if best else None,
                candidates=_beside_alternatives(scoreboard, rows, others, cases) if others else rows,
                recommendation=await to_thread.run_sync(recommend, scoreboard, best, cases, {}),
            )

        try:
            leader = await _find_winner(scoreboard, race, cases)
            if trials and leader and leader != live and builds_on_live(run.app, run.harness, leader):
                trimmer = Trimmer(scoreboard, leader, trimmed_on)
                await trimmer.trim(trials)
            others = []
            if run.parameters.alternatives:
                await scoreboard.measure([live, race.leader or live], cases)
                others = await measure_alternatives(run, cases)
        except RunInterrupted:
            await conclude()
            raise
        await conclude(others)


def _beside_alternatives(
    scoreboard: Scoreboard, rows: list[Row], others: Sequence[tuple[Model, list[Result]]], cases: Sequence[Case]
) -> list[Row]:
    """Add a row for live on each other model, and to every row its cost."""
    live, results = scoreboard.run.harness.live_revision, [scoreboard.results(row["revision"], cases) for row in rows]
    for model, found in others:
        score, errors = round(fmean(one.score for one in found), 4), sum(one.error for one in found)
        figures = {"score": score, "cases": len(found), "errors": errors, "breaches": sum(r.breaches for r in found)}
        rows = [*rows, {"revision": live, "note": f"Live on {model.model}.", **figures}]
        results.append(found)
    unit = unit_of([one for found in results for one in found])
    for row, found in zip(rows, results, strict=True):
        if found and row["revision"] == live:
            row["note"] += f" {amount(mean_cost(unit, found), unit)} a case."
        elif found:  # to one digit, since a revision can spell out hidden inputs in what it spends
            row["note"] += f" About {amount(float(f'{mean_cost(unit, found):.0e}'), unit)} a case."
    return rows


async def _find_winner(scoreboard: Scoreboard, race: Race, cases: Sequence[Case]) -> str | None:
    """Race until the leader is one that promotion would not refuse."""
    while True:
        await scoreboard.run_race(race, cases)
        if (leader := race.leader) is None or leader == scoreboard.live:
            return leader
        # The race may have dropped the live revision too early for advice to rest on.
        await scoreboard.measure([scoreboard.live, leader], cases[: max(len(race.scores[leader]), 2 * FEWEST_CASES)])
        if await scoreboard.vet(leader):
            await _repeat_finalists(scoreboard, race, cases)
            if (leader := race.leader) is None or leader == scoreboard.live or await scoreboard.vet(leader):
                return leader
        race.record({}, barred=[leader])


async def _repeat_finalists(scoreboard: Scoreboard, race: Race, cases: Sequence[Case]) -> None:
    """Run the cases again for as long as that could change the winner, or whether its lead over live is clear."""
    live = scoreboard.run.harness.live_revision
    finalists = [name for name, scores in race.scores.items() if len(scores) == len(cases) or name == live]

    def is_open(leader: str, rival: str, done: int) -> bool:
        gap, error, shared = scoreboard.lead(leader, rival, cases)
        if shared < FEWEST_CASES or scoreboard.barred(rival):
            return False
        deciding = CLEAR_LEAD * error if rival == live else 0
        return abs(gap - deciding) < movement_left(scoreboard.differences(leader, rival, cases), done, MOST_REPEATS)

    for done in range(1, MOST_REPEATS):
        if (leader := race.leader) is None or leader == live:
            return
        if not (rivals := [name for name in finalists if is_open(leader, name, done)]):
            return
        finalists = [name for name in race.scores if name in (live, leader, *rivals)]
        await scoreboard.repeat(finalists, cases, done + 1)
        race.restate({name: scoreboard.means(name, cases) for name in finalists if not scoreboard.barred(name)})
