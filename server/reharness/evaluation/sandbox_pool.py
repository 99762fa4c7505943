"""Warm sandboxes, one for each revision that a run is measuring."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup, TaskStatus

from reharness.app import App
from reharness.core.harness import Harness
from reharness.evaluation.deadlines import may_have_deadline
from reharness.harnesses.corpus import open_search
from reharness.harnesses.revisions.trees import protection_of, tree_of
from reharness.sandbox.contract import Program, Sandbox
from reharness.sandbox.launch import open_sandbox
from reharness.sandbox.ray.sandbox import open_cluster_sandbox
from reharness.sandbox.settings import provider_environment

KEPT_WARM = 10  # a race of eight candidates and their parent returns to each many times


@dataclass
class PooledSandbox:
    program: Program
    sandbox: Sandbox
    search: Callable[[str, int], Awaitable[list[str]]]
    may_have_deadline: bool
    users: int = 0
    closed: anyio.Event = field(default_factory=anyio.Event)


def program_of(app: App, harness: Harness, revision: str | None) -> Program:
    manifest, protection = harness.manifest, protection_of(app, harness)
    settings, tree = manifest.sandbox, tree_of(app, harness, revision)
    live_python = harness.live_python if revision in (None, harness.live_revision) else None
    return Program(
        tree=tree,
        entrypoint=manifest.entrypoint,
        folder=harness.folder,
        limits=manifest.limits,
        python=live_python or (harness.folder / settings.python if settings.python else None),
        data={path: harness.folder / path for path in settings.data},
        hidden=(app.home, *(harness.folder / path for path in manifest.reserved())),
        env=provider_environment(manifest.executor, tree) | settings.env,
        guards=protection.guards,
        effects=protection.effects,
        tools=tuple(settings.tools),
        has_world=manifest.world is not None,
        services={name: service.http or service.mcp or "" for name, service in manifest.services.items()},
    )


class SandboxPool:
    """Opens a sandbox for each revision and split on first use, and closes the least recently used."""

    def __init__(self, app: App, harness: Harness, tasks: TaskGroup) -> None:
        self._app, self._harness, self._tasks = app, harness, tasks
        self._pooled: dict[tuple[str, str], PooledSandbox] = {}
        self._opening = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def acquire(self, revision: str, split: str) -> AsyncIterator[PooledSandbox]:
        """Lend a revision's sandbox.

        Splits never share one: an import could carry a hidden input into a readable trace.
        """
        key = revision, split
        if key not in self._pooled:
            async with self._opening:
                if key not in self._pooled:
                    idle = [other for other, pooled in self._pooled.items() if not pooled.users]
                    if idle and len(self._pooled) >= KEPT_WARM:
                        self._pooled.pop(idle[0]).closed.set()
                    self._pooled[key] = await self._tasks.start(self._keep_warm, revision)
        pooled = self._pooled[key] = self._pooled.pop(key)  # the least recently used comes first
        pooled.users += 1
        try:
            yield pooled
        finally:
            pooled.users -= 1

    def close(self) -> None:
        for pooled in self._pooled.values():
            pooled.closed.set()

    async def _keep_warm(self, revision: str, task_status: TaskStatus[PooledSandbox]) -> None:
        # A task of its own, because a sandbox must be closed by the task that opened it.
        program = await to_thread.run_sync(program_of, self._app, self._harness, revision)
        on_cluster = self._harness.manifest.backend == "ray"
        async with open_cluster_sandbox(program) if on_cluster else open_sandbox(program) as sandbox:
            search = open_search(program.tree, self._harness.manifest)
            pooled = PooledSandbox(program, sandbox, search, await to_thread.run_sync(may_have_deadline, program.tree))
            task_status.started(pooled)
            await pooled.closed.wait()
