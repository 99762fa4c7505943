"""The server's side: a Sandbox whose cases run on the nodes of a Ray cluster."""

import asyncio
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

from reharness.cluster.runner import Runner
from reharness.errors import ReharnessError, RunInterrupted, WorkerLost, sole_error
from reharness.sandbox.contract import CallRefused, Host, Job, Outcome, Program

SILENCE_SECONDS = 90

_connecting = threading.Lock()


class ClusterSandbox:
    def __init__(self, actors: list[Any]) -> None:
        self._actors = actors
        self._load = Counter(dict.fromkeys(range(len(actors)), 0))

    async def run(self, job: Job, host: Host) -> Outcome:
        place, case = min(self._load, key=self._load.__getitem__), secrets.token_hex(8)
        actor = self._actors[place]
        self._load[place] += 1
        try:
            await _result(actor.start.remote(case, job))
            with sole_error():
                return await _follow(actor, case, host)
        finally:
            self._load[place] -= 1
            actor.forget.remote(case)


async def _follow(actor: Any, case: str, host: Host) -> Outcome:
    async def serve(number: int, name: str, arguments: tuple[Any, ...]) -> None:
        try:
            value = await getattr(host, name)(*arguments)
        except CallRefused as refusal:
            value = CallRefused(str(refusal))
        actor.answer.remote(case, number, value, host.paused_seconds())

    seen, ending = 0, None
    async with anyio.create_task_group() as requests:
        while ending is None:
            events = await _result(actor.events.remote(case, seen))
            if events is None:
                raise WorkerLost("Ray workers keep dying. Check the cluster with `ray status`, then run it again.")
            for number, (name, content) in enumerate(events, seen):
                if name == "end":
                    ending = content
                elif name == "record":
                    host.record(content)
                else:
                    requests.start_soon(serve, number, name, content)
            seen += len(events)
        requests.cancel_scope.cancel()
    if isinstance(ending, Outcome):
        return ending
    raise ending


async def _result(reference: Any) -> Any:
    from ray.exceptions import RayError

    try:
        return await asyncio.wait_for(reference, SILENCE_SECONDS)
    except (TimeoutError, RayError) as error:
        raise RunInterrupted(
            f"No Ray worker answers ({type(error).__name__}). Check `ray status`, and that each node has Reharness "
            "installed, then run it again."
        ) from error


@asynccontextmanager
async def open_cluster_sandbox(program: Program) -> AsyncIterator[ClusterSandbox]:
    actors = await to_thread.run_sync(_start_actors, program)
    try:
        yield ClusterSandbox(actors)
    finally:
        import ray

        with anyio.move_on_after(5, shield=True), suppress(RunInterrupted):
            await asyncio.gather(*(_result(actor.close.remote()) for actor in actors))
        for actor in actors:
            ray.kill(actor)


def _start_actors(program: Program) -> list[Any]:
    """One for each node that offers CPUs. Ray restarts a lost one on a node that is still up."""
    if not find_spec("ray"):
        raise ReharnessError('`backend = "ray"` needs the extra `ray`. Install reharness with it on every node.')
    # Under `uv run`, Ray would send the working directory, case files and all, to every node.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    import ray

    with _connecting:
        if not ray.is_initialized():
            try:
                ray.init(os.environ.get("RAY_ADDRESS", "auto"), log_to_driver=False, logging_level=logging.ERROR)
            except ConnectionError:
                raise RunInterrupted("No Ray cluster was found. Run `ray start --head`, or set RAY_ADDRESS.") from None
    nodes = sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes())
    options = {"num_cpus": 0.01, "scheduling_strategy": "SPREAD", "max_restarts": -1, "max_task_retries": -1}
    actor, shared = ray.remote(Runner).options(max_concurrency=100_000, **options), ray.put(program)
    return [actor.remote(shared) for _ in range(max(1, nodes))]
