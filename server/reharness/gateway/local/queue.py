"""One loaded copy of each model. Calls that wait together are generated together."""

import asyncio
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from reharness.gateway.local.engine import Engine, Generation, Sampling
from reharness.gateway.local.models import load_engine

MAX_BATCH = 32
MAX_PADDING = 1.15  # a batch's longest prompt against its shortest

_encoder = ThreadPoolExecutor(1, "local-encoder")  # a tokenizer need not be safe in threads


@dataclass(eq=False)
class _Job:
    prompt: list[int]
    sampling: Sampling
    done: Future[tuple[Generation, float]] = field(default_factory=Future)


class Queue:
    """It belongs to the process, not to an event loop, so that every run shares the one loaded model."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._threads = ThreadPoolExecutor(engine.workers, "local-model")
        self._waiting: list[_Job] = []
        self._lock = threading.Lock()

    def encode(self, messages: list[dict[str, str]]) -> asyncio.Future[list[int]]:
        return asyncio.wrap_future(_encoder.submit(self.engine.encode, messages))

    def generate(self, prompt: list[int], sampling: Sampling) -> asyncio.Future[tuple[Generation, float]]:
        """The text, and its share of the seconds that its batch took."""
        job = _Job(prompt, sampling)
        with self._lock:
            self._waiting.append(job)
        self._threads.submit(self._work)
        return asyncio.wrap_future(job.done)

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
        """The oldest job, so that none starves, with those nearest to it in length."""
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
    """All the calls that wait for a model share one attempt to load it."""
    loaded, loading = _queues.get(name, (None, None))
    if loading is None or loaded != version or (loading.done() and loading.exception()):
        loading = _loader.submit(lambda: Queue(load_engine(name)))
        _queues[name] = (version, loading)
    return await asyncio.shield(asyncio.wrap_future(loading))
