"""The server's side: a Sandbox whose cases run on the nodes of a Ray cluster."""

import logging
import os
import secrets
import threading
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from typing import Any

import anyio
from anyio import to_thread

from reharness.core.tasks import background
from reharness.errors import ReharnessError, RunInterrupted, WorkerLost
from reharness.sandbox.contract import CallRefused, Host, Job, Outcome, Program
from reharness.sandbox.ray.runner import Runner

SILENCE_SECONDS = 90

_connecting = threading.Lock()


class ClusterSandbox:
    """Runs each case on the least busy node's actor, and answers its calls from here."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._load: Counter[Any] = Counter()  # cases under way on each living actor
        self._starting = anyio.Lock()

    async def run(self, job: Job, host: Host) -> Outcome:
        async with self._starting:
            if not self._load:
                self._load.update(dict.fromkeys(await to_thread.run_sync(_start_actors, self._program), 0))
        actor, case = min(self._load, key=self._load.__getitem__), secrets.token_hex(8)
        self._load[actor] += 1
        try:
            await _result(actor.start.remote(case, job))
            return await _follow(actor, case, host)
        except WorkerLost:
            del self._load[actor]
            raise
        finally:
            if actor in self._load:
                self._load[actor] -= 1
                actor.forget.remote(case)

    async def close(self) -> None:
        """Close each actor's sandbox. Ray ends an actor once nothing refers to it."""
        with anyio.move_on_after(5, shield=True):
            for closing in [actor.close.remote() for actor in self._load]:
                with suppress(WorkerLost):
                    await _result(closing)
        self._load.clear()


async def _follow(actor: Any, case: str, host: Host) -> Outcome:
    async def serve(number: int, name: str, arguments: tuple[Any, ...]) -> None:
        try:
            value = await getattr(host, name)(*arguments)
        except CallRefused as refusal:
            value = CallRefused(str(refusal))
        actor.answer.remote(case, number, value, host.paused_seconds())

    seen = 0
    ending: Any = None
    async with background() as requests:
        while ending is None:
            events = await _result(actor.events.remote(case, seen))
            for number, (name, content) in enumerate(events, seen):
                if name == "end":
                    ending = content
                elif name == "record":
                    host.record(content)
                else:
                    requests.start_soon(serve, number, name, content)
            seen += len(events)
    if isinstance(ending, Outcome):
        return ending
    raise ending


async def _result(reference: Any) -> Any:
    from ray.exceptions import RayError

    try:
        with anyio.fail_after(SILENCE_SECONDS):
            return await reference
    except (TimeoutError, RayError) as error:
        raise WorkerLost(
            f"No Ray worker answers ({type(error).__name__}). Check `ray status`, and that each node has Reharness "
            "installed, then run it again."
        ) from error


@asynccontextmanager
async def open_cluster_sandbox(program: Program) -> AsyncIterator[ClusterSandbox]:
    sandbox = ClusterSandbox(program)
    try:
        yield sandbox
    finally:
        await sandbox.close()


def _start_actors(program: Program) -> list[Any]:
    """Start an actor on each node that offers CPUs."""
    if not find_spec("ray"):
        raise ReharnessError('`backend = "ray"` needs the extra `ray`. Install reharness with it on every node.')
    # Under `uv run`, Ray would send the working directory, case files and all, to every node.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    import ray
    from ray.exceptions import AuthenticationError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    with _connecting:
        if not ray.is_initialized():
            try:
                ray.init(os.environ.get("RAY_ADDRESS", "auto"), log_to_driver=False, logging_level=logging.ERROR)
            except AuthenticationError:
                raise RunInterrupted(
                    "The Ray cluster refused this machine. Put what `ray get-auth-token` prints on the head node in "
                    "~/.ray/auth_token here. For a cluster without tokens, set RAY_AUTH_MODE=disabled."
                ) from None
            except ConnectionError:
                raise RunInterrupted("No Ray cluster was found. Run `ray start --head`, or set RAY_ADDRESS.") from None
    nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]
    if not nodes:
        raise RunInterrupted("No node of the Ray cluster offers a CPU. Check `ray status`, then run it again.")
    actor = ray.remote(Runner)
    places = [NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes]
    options = {"num_cpus": 0, "max_concurrency": 100_000}
    runners = [actor.options(scheduling_strategy=place, **options).remote(program) for place in places]
    for runner in runners:
        runner.serve.remote()
    return runners
