"""One loaded copy of each model. Calls that wait together are generated together."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import anyio
from anyio import to_thread

from reharness.gateway.local.engine import Engine, Generation, Sampling
from reharness.gateway.local.models import load_engine

MAX_BATCH = 32
MAX_PADDING = 1.15  # a batch's longest prompt against its shortest

Result = TypeVar("Result")

_encoder = ThreadPoolExecutor(1, "local-encoder")  # a tokenizer need not be safe in threads


@dataclass(eq=False)
class _Job:
    prompt: list[int]
    sampling: Sampling
    done: Future[tuple[Generation, float]] = field(default_factory=Future)


class Queue:
    """Batches the calls to one model. It belongs to the process, so that every run shares the loaded copy."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._threads = ThreadPoolExecutor(engine.workers, "local-model")
        self._waiting: list[_Job] = []
        self._lock = threading.Lock()

    async def encode(self, messages: list[dict[str, str]]) -> list[int]:
        return await _result_of(_encoder.submit(self.engine.encode, messages))

    async def generate(self, prompt: list[int], sampling: Sampling, count: int) -> list[tuple[Generation, float]]:
        """Return `count` texts, each with its share of the seconds that its batch took."""
        jobs = [_Job(prompt, sampling) for _ in range(count)]
        with self._lock:
            self._waiting += jobs
        for _ in jobs:
            self._threads.submit(self._work)
        try:
            return [await _result_of(job.done) for job in jobs]
        finally:
            for job in jobs:
                job.done.cancel()

    def _work(self) -> None:
        batch = [job for job in self._take() if job.done.set_running_or_notify_cancel()]
        if not batch:
            return
        start = time.monotonic()
        try:
            generations = self.engine.generate([job.prompt for job in batch], batch[0].sampling)
        except Exception as error:
            for job in batch:
                job.done.set_exception(error)
        else:
            share = (time.monotonic() - start) / len(batch)
            for job, generation in zip(batch, generations, strict=True):
                job.done.set_result((generation, share))

    def _take(self) -> list[_Job]:
        """Take the oldest job, so that none starves, with those nearest to it in length."""
        with self._lock:
            if not self._waiting:
                return []
            first = self._waiting[0]
            alike = [job for job in self._waiting if job.sampling == first.sampling]
            alike.sort(key=lambda job: abs(len(job.prompt) - len(first.prompt)))
            batch = [first]
            for job in alike[1:MAX_BATCH]:
                lengths = [len(member.prompt) for member in (*batch, job)]
                longest = max(lengths)
                if longest * len(lengths) > self.engine.batch_tokens or longest > MAX_PADDING * min(lengths) + 16:
                    break
                batch.append(job)
            self._waiting = [job for job in self._waiting if job not in batch]
            return batch


_queues: dict[str, tuple[str | None, Future[Queue]]] = {}
_loader = ThreadPoolExecutor(1, "local-loader")


async def queue_of(name: str, version: str | None) -> Queue:
    """Load a model if need be. All the calls that wait for it share one attempt."""
    loaded, loading = _queues.get(name, (None, None))
    if loading is None or loaded != version or (loading.done() and loading.exception()):
        loading = _loader.submit(lambda: Queue(load_engine(name)))
        _queues[name] = (version, loading)
    return await _result_of(loading)


async def _result_of(future: Future[Result]) -> Result:
    # A limiter of its own, so that a batch of waiting calls leaves the process's threads free.
    return await to_thread.run_sync(future.result, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
