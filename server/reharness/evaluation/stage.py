"""What stands around an agent while a case runs: its models, the simulated user, the world and the services."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext

from anyio import to_thread
from anyio.abc import TaskGroup
from pydantic import JsonValue

from reharness.core.case import Case
from reharness.core.tasks import background
from reharness.core.trace import Step, Trace
from reharness.evaluation.services import ServiceCalls
from reharness.evaluation.user import SimulatedUser
from reharness.evaluation.world import World, WorldProcess, acted_of, open_world
from reharness.gateway.gateway import Gateway
from reharness.gateway.services import RealService
from reharness.gateway.session import CaseSession, Waits
from reharness.harnesses.revisions.points import is_held
from reharness.sandbox.contract import SERVICES, Acted, Reply
from reharness.scoring.differences import names_call
from reharness.scoring.effects import last_name


class Stage:
    """The operator's side of a run. No revision can read or change it."""

    def __init__(self, gateway: Gateway, world: World | None, tasks: TaskGroup) -> None:
        self.gateway, self.world, self.manifest = gateway, world, gateway.harness.manifest
        self.services = {
            name: RealService(gateway, name, settings, tasks) for name, settings in self.manifest.services.items()
        }

    @asynccontextmanager
    async def scene(
        self, case: Case, repeat: int, new_session: Callable[[], CaseSession], revision: str = "live"
    ) -> AsyncIterator["Scene"]:
        """Set the stage for one case of a revision. The worlds that it starts end with it."""
        self.manifest.require_parts_for(case)
        if self.world:
            self.world.require_parts_for(case)
        async with background() if self.world else nullcontext() as tasks:
            scene = Scene(self, case, repeat, new_session, tasks)
            scene.replay_only = await self.is_replay_only(revision)
            if case.input is None and (user := scene.new_user()):
                scene.case = case.model_copy(update={"input": await user.opening()})
            yield scene

    async def is_replay_only(self, revision: str) -> bool:
        """Tell whether the revision is held for review, where that keeps it from a real service."""
        harness = self.gateway.harness
        if revision == harness.live_revision or not any(service.allow for service in self.manifest.services.values()):
            return False
        return await to_thread.run_sync(is_held, self.gateway.app, harness, revision)


class Scene:
    """One case on the stage. `case` has the user's opening as its input, where it had none."""

    def __init__(
        self, stage: Stage, case: Case, repeat: int, new_session: Callable[[], CaseSession], tasks: TaskGroup | None
    ) -> None:
        self.stage, self.case = stage, case
        self.replay_only = True  # whether real services are out of reach
        self._original, self._repeat, self._new_session, self._tasks = case, repeat, new_session, tasks
        self._first: CaseHost | None = None

    def new_host(self) -> "CaseHost":
        """Start the case over, with a fresh user and a fresh world."""
        world, tasks = self.stage.world, self._tasks
        process = WorldProcess(world, self.case.initial_state, tasks) if world and tasks else None
        session, stage, scope = self._new_session(), self.stage, self._original.replay_key()
        services = ServiceCalls(stage.manifest, stage.services, process, session.record, scope, self.replay_only)
        host = CaseHost(self, session, self.new_user(), process, services)
        self._first = self._first or host
        return host

    def new_user(self) -> SimulatedUser | None:
        settings, case = self.stage.manifest.user, self._original
        if settings is None or case.goal is None:
            return None
        return SimulatedUser(self.stage.gateway, settings, case.goal, f"{case.replay_key()} {self._repeat}")

    def paused_seconds(self) -> float:
        """Return how long the first host's case waited for its models, the user, the world and the services."""
        return self._first.paused_seconds() if self._first else 0

    async def check_state(self, trace: Trace) -> None:
        """Note in the trace how the first host's world differs from what the case expects."""
        world, process = self.stage.world, self._first and self._first.world
        if world and process and trace.error is None and self.case.checks_state():
            trace.wrong_state = await world.wrong_state(self._original, process)


class CaseHost:
    """All that one execution of a case can reach. Its clock stops while the user, world or a service works."""

    def __init__(
        self,
        scene: Scene,
        session: CaseSession,
        user: SimulatedUser | None,
        world: WorldProcess | None,
        services: ServiceCalls,
    ) -> None:
        self.steps, self.repeat, self.run_started = session.steps, session.repeat, session.run_started
        self.world = world
        self._scene, self._session, self._user, self._services = scene, session, user, services
        self._waits = Waits()

    async def http(self, method: str, path: str, body: bytes) -> Reply:
        if path.startswith(SERVICES):
            with self._waits:
                return await self._services.answer(method, path, body)
        return await self._session.http(method, path, body)

    async def llm(self, messages: list[JsonValue], options: dict[str, JsonValue]) -> str:
        return await self._session.llm(messages, options)

    async def search(self, query: str, k: int) -> list[str]:
        return await self._session.search(query, k)

    async def next_turn(self, said: JsonValue) -> list[JsonValue]:
        if not self._user or self._is_handed_over():
            return []
        turns = [step for step in self.steps if step.kind == "user"]
        spoken = [self._scene.case.input, *(turn.output for turn in turns)]
        heard = [*(turn.input for turn in turns), said]
        with self._waits:
            return await self._user.reply(list(zip(spoken, heard, strict=True)))

    async def act(self, name: str, arguments: dict[str, JsonValue]) -> Acted | None:
        offered = self._scene.stage.world
        if not (offered and self.world) or (tool := last_name(name)) not in offered.tools:
            return None
        with self._waits:
            return acted_of(await self.world.call(tool, arguments))

    def record(self, step: Step) -> None:
        self._session.record(step)

    def paused_seconds(self) -> float:
        return self._session.paused_seconds() + self._waits.total()

    def model_seconds(self) -> float:
        return self._session.model_seconds()

    def _is_handed_over(self) -> bool:
        settings = self._scene.stage.manifest.user
        done = [step.name for step in self.steps if step.kind in ("effect", "tool") and step.error is None]
        return settings is not None and any(names_call(last, name) for last in settings.leaves_after for name in done)


@asynccontextmanager
async def open_stage(gateway: Gateway) -> AsyncIterator[Stage]:
    async with open_world(gateway.app, gateway.harness) as world, background() as tasks:
        yield Stage(gateway, world, tasks)
