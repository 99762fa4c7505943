"""A program in its sandbox, with a second sandbox for the code that it gives to `ctx.python`."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from pydantic import JsonValue

from reharness.core.tasks import background, keep_open
from reharness.core.trace import Step
from reharness.sandbox.backends import Backend
from reharness.sandbox.contract import Acted, CallRefused, Host, Job, Outcome, Program, Reply
from reharness.sandbox.forkserver import WarmProcess, start_warm
from reharness.sandbox.view import INSIDE, view_of

SNIPPET_SECONDS = 30


class NoHost:
    """For code that gets no model."""

    async def http(self, method: str, path: str, body: bytes) -> Reply:
        raise CallRefused("This code has no model.")

    async def llm(self, messages: list[JsonValue], options: dict[str, JsonValue]) -> str:
        raise CallRefused("This code has no model.")

    async def search(self, query: str, k: int) -> list[str]:
        raise CallRefused("This code has no documents.")

    async def next_turn(self, said: JsonValue) -> list[JsonValue]:
        return []

    async def act(self, name: str, arguments: dict[str, JsonValue]) -> Acted | None:
        return None

    def record(self, step: Step) -> None:
        pass

    def paused_seconds(self) -> float:
        return 0


class Confined:
    """Runs a program's cases in its sandbox on this machine."""

    def __init__(self, program: Program, backend: Backend, warm: WarmProcess, tasks: TaskGroup) -> None:
        self._program, self._backend, self._warm, self._tasks = program, backend, warm, tasks
        self.root = warm.root  # the reaper removes it, and no case can read it
        self._snippets: Confined | None = None
        self._opening = anyio.Lock()

    async def run(self, job: Job, host: Host) -> Outcome:
        return await self._warm.run(job, host, self._python)

    async def _python(self, code: str) -> str:
        """Run code that a model wrote, with neither the case's files nor its connection to the gateway."""
        async with self._opening:
            if not self._snippets:
                opening = confine(snippet_program(self._program), self._backend)
                self._snippets = await self._tasks.start(keep_open, opening)
        assert self._snippets
        return await self._snippets.run_snippet(code)

    async def run_snippet(self, code: str) -> str:
        async def no_python(code: str) -> str:
            raise CallRefused("This code has no ctx.")

        outcome = await self._warm.run(Job(code), NoHost(), no_python)
        return outcome.error or str(outcome.output)


def snippet_program(parent: Program) -> Program:
    """Build the program for `ctx.python`.

    It gets half of the case's time, so that a harness outlives an endless loop.
    """
    seconds = min(SNIPPET_SECONDS, parent.limits.seconds_per_case / 2)
    limits = parent.limits.model_copy(update={"seconds_per_case": seconds})
    tree = {"_snippet.py": (INSIDE / "snippet.py").read_bytes()}
    return Program(tree, "_snippet:run", limits, parent.python, hidden=parent.hidden, folder=parent.folder)


@asynccontextmanager
async def confine(program: Program, backend: Backend) -> AsyncIterator[Confined]:
    view = await to_thread.run_sync(view_of, program)
    async with AsyncExitStack() as stack:
        warm = await stack.enter_async_context(start_warm(program, view, backend, None))
        if warm.libraries is not None:
            await stack.aclose()
            warm = await stack.enter_async_context(start_warm(program, view, backend, warm.libraries))
        yield Confined(program, backend, warm, await stack.enter_async_context(background()))
