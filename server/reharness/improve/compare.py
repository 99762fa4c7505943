"""The job behind `compare_revisions`."""

from reharness.errors import RunInterrupted
from reharness.evaluation.bench import open_bench
from reharness.improve.advice import FEWEST_CASES, recommend
from reharness.improve.board import Board, drawn
from reharness.runs.running import Running
from reharness_policies.selection import Race


async def compare(run: Running) -> None:
    live = run.harness.live_revision
    entrants = list(dict.fromkeys([live, *run.parameters["revisions"]]))
    cases = drawn(await run.cases("selection"), run.parameters["cases"])
    await run.publish(cases=len(cases), estimate=f"At most {len(entrants) * len(cases)} case runs.")
    async with open_bench(run) as bench:
        board = Board(run, bench)
        await board.recall_breaches(entrants)
        race = Race([name for name in entrants if not board.barred(name)], len(cases))

        def note(name: str) -> str:
            fate = "Best." if name == race.leader else "" if board.barred(name) else "Dropped."
            if name in race.running and name != race.leader:
                fate = "Not dropped. A tie goes to the one listed first."
            return f"Live. {fate}".strip() if name == live else fate

        async def conclude() -> None:
            best = race.leader if race.leader and race.scores[race.leader] and not board.barred(race.leader) else None
            await run.publish(
                best=best,
                score=board.summary(best, cases, "")["score"] if best else None,
                candidates=[board.summary(name, cases, note(name)) for name in entrants],
                recommendation=recommend(board, best, cases, {}),
            )

        try:
            while True:
                await board.run_race(race, cases)
                if (leader := race.leader) is None or leader == live:
                    break
                # The race may have dropped the live revision too early for advice to rest on.
                await board.measure([live, leader], cases[: max(len(race.scores[leader]), 2 * FEWEST_CASES)])
                if not board.barred(leader):
                    break
                race.record({}, barred=[leader])
        except RunInterrupted:
            await conclude()
            raise
        await conclude()
