"""Carries what an unfinished request has measured over to the run that resumes it."""

import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from anyio import to_thread

from reharness.errors import RunInterrupted
from reharness.evaluation.evaluator import RESUMABLE_SECONDS, Evaluator, open_evaluator
from reharness.evaluation.runs.context import RunContext
from reharness.gateway.budget import BudgetSpent
from reharness_store.promotions import PromotionRow
from reharness_store.results import delete_results, move_results, results_of
from reharness_store.runs import unfinished_twins
from reharness_store.traces import entries_by_id


@asynccontextmanager
async def open_request_evaluator(
    run: RunContext, request: PromotionRow, paired: Collection[str]
) -> AsyncIterator[Evaluator]:
    """Open an evaluator that holds the request's results so far, and replays no call from outside the request.

    `paired` has the keys of the cases on which the two sides are compared.
    """
    group = await to_thread.run_sync(_take_over, run, request, paired)
    try:
        async with open_evaluator(run, replay_group=group) as evaluator:
            yield evaluator
    except BudgetSpent:
        run.state["paused_group"] = group
        await run.checkpoint()
        raise
    except RunInterrupted as interruption:
        raise RunInterrupted(f"{interruption} Only the cases that were under way will start afresh.") from None


def _take_over(run: RunContext, request: PromotionRow, paired: Collection[str]) -> str:
    """Move the earlier runs' results to this one, and return the group of calls that it may replay.

    After an outage, a crash or a cancellation the model may be another, so a case that only one side has finished is
    run afresh on both. A spent budget keeps every call, since a case may need more than one run's budget.
    """
    with run.app.store.write() as session:
        run.update_if_leased(session)
        twins = unfinished_twins(session, run.id)
        move_results(session, [twin.id for twin in twins if "clock" in twin.state], run.id)
        results = results_of(session, run.id)
        traces = entries_by_id(session, [result.trace for result in results])
        delete_results(session, run.id, [r for r in results if r.trace not in traces and not r.breaches])  # pruned
        last = twins[0].state if twins and "clock" not in run.state else {}
        if "paused_group" in last and time.time() - last["clock"] < RESUMABLE_SECONDS:
            return str(last["paused_group"])
        sides = (request.live, request.revision)
        results = [r for r in results_of(session, run.id) if r.case in paired and r.revision in sides]
        finished = Counter((result.case, result.repeat) for result in results)
        delete_results(session, run.id, [r for r in results if finished[r.case, r.repeat] == 1 and not r.breaches])
    return secrets.token_hex(8)
