"""Warm sandboxes, one for each revision that a run is measuring."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup, TaskStatus

from reharness.app import App
from reharness.cluster.sandbox import open_cluster_sandbox
from reharness.corpus import open_search
from reharness.harness import Harness
from reharness.revision.trees import protection_of, tree_of
from reharness.sandbox.contract import Program, Sandbox
from reharness.sandbox.launch import open_sandbox

KEPT_WARM = 10  # a race of eight candidates and their parent returns to each many times


@dataclass
class Station:
    program: Program
    sandbox: Sandbox
    search: Callable[[str, int], Awaitable[list[str]]]
    users: int = 0
    closed: anyio.Event = field(default_factory=anyio.Event)


def program_of(app: App, harness: Harness, revision: str | None) -> Program:
    manifest, protection = harness.manifest, protection_of(app, harness)
    settings = manifest.sandbox
    return Program(
        tree=tree_of(app, harness, revision),
        entrypoint=manifest.entrypoint,
        folder=harness.folder,
        limits=manifest.limits,
        python=harness.folder / settings.python if settings.python else None,
        data={path: harness.folder / path for path in settings.data},
        hidden=(app.home, *(harness.folder / path for path in manifest.reserved())),
        env=settings.env,
        guards=protection.guards,
        effects=protection.effects,
        tools=tuple(settings.tools),
    )


class Workshop:
    def __init__(self, app: App, harness: Harness, tasks: TaskGroup) -> None:
        self._app, self._harness, self._tasks = app, harness, tasks
        self._stations: dict[tuple[str, str], Station] = {}
        self._opening = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def station(self, revision: str, split: str) -> AsyncIterator[Station]:
        """Splits never share one: a revision's import could carry a hidden input over into a readable trace."""
        key = revision, split
        if key not in self._stations:
            async with self._opening:
                if key not in self._stations:
                    idle = [other for other, station in self._stations.items() if not station.users]
                    if idle and len(self._stations) >= KEPT_WARM:
                        self._stations.pop(idle[0]).closed.set()
                    self._stations[key] = await self._tasks.start(self._keep_warm, revision)
        station = self._stations[key] = self._stations.pop(key)  # the least recently used comes first
        station.users += 1
        try:
            yield station
        finally:
            station.users -= 1

    def close(self) -> None:
        for station in self._stations.values():
            station.closed.set()

    async def _keep_warm(self, revision: str, task_status: TaskStatus[Station]) -> None:
        # A task of its own, because a sandbox must be closed by the task that opened it.
        program = await to_thread.run_sync(program_of, self._app, self._harness, revision)
        on_cluster = self._harness.manifest.backend == "ray"
        async with open_cluster_sandbox(program) if on_cluster else open_sandbox(program) as sandbox:
            station = Station(program, sandbox, open_search(program.tree, self._harness.manifest))
            task_status.started(station)
            await station.closed.wait()
