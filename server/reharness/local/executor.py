"""Chat Completions from a model in this process. Calls that wait together are generated together."""

import asyncio
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated

import orjson
from pydantic import BaseModel, Field, ValidationError

from reharness.gateway.dialects.base import Json, text_of
from reharness.local.engine import Engine, Generation, Sampling
from reharness.local.models import load_engine
from reharness.sandbox.contract import CallRefused

MAX_BATCH = 32
MAX_PADDING = 1.15  # a batch's longest prompt against its shortest


class _Settings(BaseModel):
    max_tokens: int
    max_completion_tokens: int | None = None
    temperature: float = Field(ge=0, le=2)
    top_p: float = Field(gt=0, le=1)
    n: int = Field(default=1, le=MAX_BATCH)
    stop: str | Annotated[list[str], Field(max_length=16)] = []


@dataclass(eq=False)
class _Job:
    prompt: list[int]
    sampling: Sampling
    done: Future[tuple[Generation, float]] = field(default_factory=Future)


class _Queue:
    """It belongs to the process, not to an event loop, so that every run shares the one loaded model."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._threads = ThreadPoolExecutor(engine.workers, "local-model")
        self._waiting: list[_Job] = []
        self._lock = threading.Lock()

    def submit(self, job: _Job) -> asyncio.Future[tuple[Generation, float]]:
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


_queues: dict[str, tuple[str | None, Future[_Queue]]] = {}
_loader = ThreadPoolExecutor(1, "local-loader")
_encoder = ThreadPoolExecutor(1, "local-encoder")  # a tokenizer need not be safe in threads


async def _queue_of(name: str, version: str | None) -> _Queue:
    """All the calls that wait for a model share one attempt to load it."""
    loaded, loading = _queues.get(name, (None, None))
    if loading is None or loaded != version or (loading.done() and loading.exception()):
        loading = _loader.submit(lambda: _Queue(load_engine(name)))
        _queues[name] = (version, loading)
    return await asyncio.shield(asyncio.wrap_future(loading))


async def answer_locally(name: str, version: str | None, request: Json) -> tuple[bytes, float]:
    """The reply, and this call's share of the seconds that the model worked. A new `version` is loaded afresh."""
    form = request.get("response_format")
    if "messages" not in request or request.keys() & {"tools", "functions"} or form not in (None, {"type": "text"}):
        raise CallRefused("A local model writes plain text. It has no tools, structured output or embeddings.")
    messages = [{"role": message["role"], "content": text_of(message["content"])} for message in request["messages"]]
    queue = await _queue_of(name, version)
    prompt = await asyncio.wrap_future(_encoder.submit(queue.engine.encode, messages))
    try:
        settings = _Settings.model_validate(vars(queue.engine.defaults) | request)
    except ValidationError as error:
        raise CallRefused(f"`{error.errors()[0]['loc'][0]}`: {error.errors()[0]['msg']}.") from None
    tokens = settings.max_completion_tokens or settings.max_tokens
    sampling = Sampling(tokens, settings.temperature if settings.temperature >= 0.01 else 0, settings.top_p)
    results = await asyncio.gather(*(queue.submit(_Job(prompt, sampling)) for _ in range(settings.n)))

    stops = [settings.stop] if isinstance(settings.stop, str) else settings.stop
    written = sum(generation.output_tokens for generation, _ in results)
    reply = {
        "id": "chatcmpl-local",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": name,
        "choices": [_choice(index, generation, stops) for index, (generation, _) in enumerate(results)],
        "usage": {"prompt_tokens": len(prompt), "completion_tokens": written, "total_tokens": len(prompt) + written},
    }
    return orjson.dumps(reply), sum(seconds for _, seconds in results)


def _choice(index: int, generation: Generation, stops: list[str]) -> Json:
    text = generation.text
    end = min((text.index(stop) for stop in stops if stop and stop in text), default=None)
    reason = "length" if generation.truncated and end is None else "stop"
    return {"index": index, "message": {"role": "assistant", "content": text[:end]}, "finish_reason": reason}
