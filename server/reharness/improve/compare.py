"""The job behind `compare_revisions`."""

from anyio import to_thread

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

        def note(name: str, best: str | None) -> str:
            fate = "Best." if name == best else "" if board.barred(name) else "Dropped."
            if best and name in race.running and name != best:
                fate = "Not dropped. A tie goes to the one listed first."
            return f"Live. {fate}".strip() if name == live else fate

        async def conclude() -> None:
            best = race.leader
            if not best or not race.scores[best] or board.barred(best) or board.only_crashed(best, cases):
                best = None
            await run.publish(
                best=best,
                score=board.summary(best, cases, "")["score"] if best else None,
                candidates=[board.summary(name, cases, note(name, best)) for name in entrants],
                recommendation=await to_thread.run_sync(recommend, board, best, cases, {}),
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
