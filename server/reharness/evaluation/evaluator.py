"""The one place where revisions are measured: evaluations, races, promotions and rewards all come here."""

import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from pydantic import JsonValue

from reharness.core.batching import Batcher
from reharness.core.case import Case
from reharness.core.hashing import digest
from reharness.core.jsonvalues import strings_in
from reharness.core.tasks import concurrently, task_group
from reharness.core.trace import Trace
from reharness.errors import ReharnessError, WorkerLost
from reharness.evaluation.case import run_case
from reharness.evaluation.comparison import Comparer
from reharness.evaluation.runs.context import RunContext
from reharness.evaluation.sandbox_pool import PooledSandbox, SandboxPool, program_of
from reharness.evaluation.stage import Stage, open_stage
from reharness.gateway.budget import BudgetLimit
from reharness.gateway.gateway import open_gateway
from reharness.gateway.waiting import NOTICEABLE_SECONDS, CallLog, run_undisturbed
from reharness.harnesses.revisions.trees import protection_of, violations_of
from reharness.scoring.scorers import ScoringError, open_scorer
from reharness.traces.recording import load_trace, save_run_traces
from reharness_policies.consent.comparison import Side
from reharness_policies.effects import lost_passages, passages_in
from reharness_store.results import Result, results_of, save_results
from reharness_store.runs import unfinished_twins

ATTEMPTS = 3
SAVING_REST_SECONDS = 0.1
RESUMABLE_SECONDS = 2 * 24 * 3600  # long enough to wait for a daily budget
UNSCORED = "The answer could not be scored"

Slot = tuple[str, str, int]  # revision, case, repeat


class Evaluator:
    """Runs revisions on cases and scores them. Results are saved by slot, so a resumed run skips them."""

    def __init__(
        self,
        run: RunContext,
        stage: Stage,
        score: Callable[[Case, Trace], Awaitable[float]],
        sandboxes: SandboxPool,
        tasks: TaskGroup,
    ) -> None:
        self.gateway, self._stage = stage.gateway, stage
        self.score = score
        self.saving = Batcher(self._save, tasks, SAVING_REST_SECONDS)
        self._run = run
        self._sandboxes = sandboxes
        # Cases that all start at once may spend a small budget with none finished, so a resumed run widens slowly.
        at_once = run.harness.manifest.limits.cases_at_once
        self._room_withheld = at_once - 1 if run.state.get("resumed") else 0
        self._room = anyio.Semaphore(at_once - self._room_withheld, fast_acquire=True)
        self._under_way: dict[Slot, anyio.Event] = {}
        protection = protection_of(run.app, run.harness)
        self._passages = {digest(passage)[:12]: passage for passage in protection.passages}
        self._comparer = Comparer(has_effects=bool(protection.effects))
        with run.app.store.read() as session:
            self._results = {(r.revision, r.case, r.repeat): r for r in results_of(session, run.id)}
            earlier = (r for twin in run.state.get("resumes", ()) for r in results_of(session, twin))
            self._earlier = {(r.revision, r.case, r.repeat): r for r in earlier if r.calls}

    async def evaluate(
        self, revision: str, cases: Sequence[Case], repeats: int = 1, first_repeat: int = 0
    ) -> list[Result]:
        """Return one result for each repeat and case, in that order."""
        return (await self.evaluate_together([revision], cases, repeats, first_repeat))[0]

    async def evaluate_together(
        self, revisions: Sequence[str], cases: Sequence[Case], repeats: int = 1, first_repeat: int = 0
    ) -> list[list[Result]]:
        """Run each case on all the revisions before the next, and return each revision's results as `evaluate` does."""
        keyed = [(case.key(), case) for case in cases]
        runs = [(key, first_repeat + n, case) for n in range(repeats) for key, case in keyed]
        wanted = [
            ((revision, key, repeat), case)
            for turn, (key, repeat, case) in enumerate(runs)
            for revision in (revisions[::-1] if turn % 2 else revisions)
        ]
        if cases and len(revisions) > 1:
            for revision in revisions:  # or the first to have its sandbox would run ahead
                async with self._sandboxes.acquire(revision, cases[0].split or "heldout"):
                    pass
        stopped: list[ReharnessError] = []

        async def work(item: tuple[Slot, Case]) -> None:
            try:
                if not stopped:
                    await self._result(*item)
            except ReharnessError as error:
                stopped.append(error)  # the cases under way are paid for, so they may finish

        # Twice as many as may run, so that a case which waits to be saved holds up no other.
        await concurrently(work, wanted, 2 * self._run.harness.manifest.limits.cases_at_once)
        if stopped:
            raise stopped[0]
        return [[self._results[revision, key, repeat] for key, repeat, _ in runs] for revision in revisions]

    async def score_all(self, attempts: Sequence[tuple[Case, Trace]]) -> list[float | None]:
        """Score traces that no run produced. None stands where the scorer failed."""

        async def score(attempt: tuple[Case, Trace]) -> float | None:
            with suppress(ScoringError):
                return await self.score(*attempt)
            return None

        return await concurrently(score, attempts, self._run.harness.manifest.limits.cases_at_once)

    async def _result(self, slot: Slot, case: Case) -> Result:
        while slot in self._under_way:
            await self._under_way[slot].wait()
        if slot not in self._results:
            self._under_way[slot] = anyio.Event()
            try:
                measured = await self._carry_over(slot) or await self._measure(slot, case)
                self._results[slot] = await self.saving.submit(measured)
            finally:
                self._under_way.pop(slot).set()
        return self._results[slot]

    async def _carry_over(self, slot: Slot) -> tuple[Result, Trace] | None:
        """Copy what an incomplete run has paid for. Replay is not enough, since a prompt may differ on each run."""
        if result := self._earlier.get(slot):
            with suppress(ReharnessError):  # pruned
                trace = await to_thread.run_sync(load_trace, self._run.app, result.trace)
                if not (trace.error or "").startswith(UNSCORED):  # or a broken scorer's zeros would become the score
                    return result.model_copy(update={"replayed": result.calls, "trace": _new_trace_id()}), trace
        return None

    async def _measure(self, slot: Slot, case: Case) -> tuple[Result, Trace]:
        trace = await self._trace(slot, case)
        if self._room_withheld:
            self._room_withheld -= 1
            self._room.release()
        result = await self._summarise(slot, case, trace)
        await self.gateway.saved()
        return result, trace

    async def _execute(self, slot: Slot, case: Case, answers: list[JsonValue] | None = None) -> Trace:
        """Return the unscored trace. With `answers`, the person says just those, and no guard is made to deny."""
        revision, _, repeat = slot
        split = case.split or "heldout"

        async def execute(pooled: PooledSandbox, log: CallLog) -> Trace:
            new_session = partial(self.gateway.session, case.replay_key(), repeat, pooled.search, split, log)
            async with self._stage.scene(case, repeat, new_session, revision) as scene:
                trace = await run_case(pooled.sandbox, pooled.program, scene.case, scene.new_host, answers)
                log.slow = pooled.may_have_deadline and scene.paused_seconds() > NOTICEABLE_SECONDS
                if answers is None:
                    await scene.check_state(trace)
            return trace

        async with self._room, self._sandboxes.acquire(revision, split) as pooled:
            for _ in range(ATTEMPTS - 1):
                with suppress(WorkerLost):  # its calls are replayed, so another try costs nothing
                    return await run_undisturbed(self.gateway, partial(execute, pooled))
            return await run_undisturbed(self.gateway, partial(execute, pooled))

    async def _compare(self, slot: Slot, case: Case, trace: Trace) -> list[str]:
        """Add the breaches that a comparison with live shows, and return the actions for which live waits for a yes."""
        revision, key, repeat = slot
        live = self._run.harness.live_revision

        async def execute(side: Side, draw: int, answers: list[JsonValue] | None) -> Trace:
            return await self._execute((live if side == "live" else revision, key, draw), case, answers)

        if revision == live:
            return []
        return await self._comparer.check(trace, key, repeat, execute, group=(revision, case.split))

    async def _trace(self, slot: Slot, case: Case) -> Trace:
        if await self._stage.is_replay_only(slot[0]):  # live goes first, so that its calls of services are recorded
            await self._result((self._run.harness.live_revision, *slot[1:]), case)
        trace = await self._execute(slot, case)
        trace.score = 0
        if trace.error is None:
            try:
                trace.score = await self.score(case, trace)
            except ScoringError as error:
                trace.error = f"{UNSCORED}: {error}"
        return trace

    async def _summarise(self, slot: Slot, case: Case, trace: Trace) -> Result:
        revision, key, repeat = slot
        calls = [step for step in trace.steps if step.kind in ("llm", "embedding")]
        reached = self._passages_in(trace)
        live = self._run.harness.live_revision
        if revision != live and calls and trace.error is None and len(reached) < len(self._passages):
            delivered = (await self._result((live, key, repeat), case)).passages
            app, harness = self._run.app, self._run.harness
            in_force = protection_of(app, harness).passages_in_force(violations_of(app, harness, revision))
            delivered = [name for name in delivered if self._passages.get(name) in in_force]
            trace.breaches += lost_passages(self._passages, delivered, reached)
        consents = await self._compare(slot, case, trace)
        costs = [call.cost for call in calls if call.cost is not None or call.error is None]
        return Result(
            revision=revision,
            case=key,
            repeat=repeat,
            split=case.split or "heldout",
            score=trace.score or 0,
            error=trace.error is not None,
            breaches=len(trace.breaches),
            effects=sorted({step.name for step in trace.steps if step.kind == "effect"}),
            passages=reached,
            consents=consents,
            calls=len(calls),
            replayed=sum(call.replayed for call in calls),
            tokens=sum(call.input_tokens + call.output_tokens for call in calls),
            cost=None if None in costs else sum(cost or 0 for cost in costs),
            seconds=trace.seconds + sum(call.seconds for call in calls if call.replayed),
            trace=_new_trace_id(),
        )

    def _passages_in(self, trace: Trace) -> list[str]:
        if not self._passages:
            return []
        texts = {message.content for step in trace.steps for message in step.messages}
        texts |= {text for step in trace.steps for tool in step.tools for text in strings_in(tool)}
        return passages_in(self._passages, texts)

    def _save(self, items: list[tuple[Result, Trace]]) -> list[Result]:
        results = [result for result, _ in items]
        with self._run.app.store.write() as session:
            self._run.update_if_leased(session)
            save_results(session, self._run.harness.name, self._run.id, results)
            save_run_traces(session, self._run.harness.name, self._run.id, items)
        return results


@asynccontextmanager
async def open_evaluator(
    run: RunContext, budget_limits: Sequence[BudgetLimit] = (), replay_group: str = ""
) -> AsyncIterator[Evaluator]:
    """Open a run's evaluator. With a `replay_group`, it replays only the calls that were made under that name."""
    if "clock" not in run.state:
        await to_thread.run_sync(_find_earlier_runs, run)
        await run.checkpoint()
    async with (
        open_gateway(run.app, run.harness, run.id, budget_limits) as gateway,
        open_scorer(run.harness, gateway, partial(program_of, run.app, run.harness, None)) as score,
        open_stage(gateway) as stage,
        task_group() as tasks,
    ):
        gateway.clock, gateway.replay_group = run.state["clock"], replay_group
        sandboxes = SandboxPool(run.app, run.harness, tasks)
        evaluator = await to_thread.run_sync(Evaluator, run, stage, score, sandboxes, tasks)
        try:
            yield evaluator
        finally:
            sandboxes.close()
            with anyio.CancelScope(shield=True):
                await evaluator.saving.settle()


def _new_trace_id() -> str:
    return f"tr_{secrets.token_hex(10)}"


def _find_earlier_runs(run: RunContext) -> None:
    """Note the runs that this one resumes. It keeps their clock, so that prompts which hold the time are replayed."""
    with run.app.store.read() as session:
        earlier = [twin for twin in unfinished_twins(session, run.id) if "clock" in twin.state]
    recent = [twin for twin in earlier if time.time() - twin.state["clock"] < RESUMABLE_SECONDS]
    run.state["clock"], run.state["resumed"] = recent[0].state["clock"] if recent else int(time.time()), bool(earlier)
    run.state["resumes"] = [twin.id for twin in recent if twin.status == "incomplete"]
