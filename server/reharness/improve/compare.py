"""The job behind `compare_revisions`."""

from anyio import to_thread

from reharness.errors import RunInterrupted
from reharness.evaluation.evaluator import open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.runs.kinds import Comparison
from reharness.improve.advice import FEWEST_CASES, recommend
from reharness.improve.scoreboard import Scoreboard, sample_cases
from reharness_policies.selection import Race


async def compare(run: RunContext[Comparison]) -> None:
    live = run.harness.live_revision
    entrants = list(dict.fromkeys([live, *run.parameters.revisions]))
    cases = sample_cases(await run.cases("selection"), run.parameters.cases)
    await run.publish(cases=len(cases), estimate=f"At most {len(entrants) * len(cases)} case runs.")
    async with open_evaluator(run) as evaluator:
        scoreboard = Scoreboard(run, evaluator)
        await scoreboard.recall_breaches(entrants)
        race = Race([name for name in entrants if not scoreboard.barred(name)], len(cases))

        def note(name: str, best: str | None) -> str:
            fate = "Best." if name == best else "" if scoreboard.barred(name) else "Dropped."
            if best and name in race.running and name != best:
                fate = "Not dropped. A tie goes to the one listed first."
            return f"Live. {fate}".strip() if name == live else fate

        async def conclude() -> None:
            best = race.leader
            if not best or not race.scores[best] or scoreboard.barred(best) or scoreboard.only_crashed(best, cases):
                best = None
            await run.publish(
                best=best,
                score=scoreboard.summary(best, cases, "")["score"] if best else None,
                candidates=[scoreboard.summary(name, cases, note(name, best)) for name in entrants],
                recommendation=await to_thread.run_sync(recommend, scoreboard, best, cases, {}),
            )

        try:
            while True:
                await scoreboard.run_race(race, cases)
                if (leader := race.leader) is None or leader == live:
                    break
                # The race may have dropped the live revision too early for advice to rest on.
                await scoreboard.measure([live, leader], cases[: max(len(race.scores[leader]), 2 * FEWEST_CASES)])
                if not scoreboard.barred(leader):
                    break
                race.record({}, barred=[leader])
        except RunInterrupted:
            await conclude()
            raise
        await conclude()
