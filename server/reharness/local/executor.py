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

DEFAULT_TOKENS, MAX_TOKENS = 256, 1024
MAX_BATCH = 32
MAX_PADDING = 1.15  # a batch's longest prompt against its shortest


class _Settings(BaseModel):
    max_tokens: int = DEFAULT_TOKENS
    max_completion_tokens: int | None = None
    temperature: float = Field(default=0, ge=0, le=2)
    top_p: float = Field(default=1, gt=0, le=1)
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


_queues: dict[str, tuple[str | None, _Queue]] = {}
# One thread of our own: calls that wait for a download would take all of the loop's, and stall the store.
_encoder = ThreadPoolExecutor(1, "local-encoder")


def _encode(name: str, version: str | None, messages: list[dict[str, str]]) -> tuple[_Queue, list[int]]:
    if name not in _queues or _queues[name][0] != version:
        _queues[name] = (version, _Queue(load_engine(name)))
    queue = _queues[name][1]
    return queue, queue.engine.encode(messages)


async def answer_locally(name: str, version: str | None, request: Json) -> tuple[bytes, float]:
    """The reply, and this call's share of the seconds that the model worked. A new `version` is loaded afresh."""
    form = request.get("response_format")
    if "messages" not in request or request.keys() & {"tools", "functions"} or form not in (None, {"type": "text"}):
        raise CallRefused("A local model writes plain text. It has no tools, structured output or embeddings.")
    try:
        settings = _Settings.model_validate(request)
    except ValidationError as error:
        raise CallRefused(f"`{error.errors()[0]['loc'][0]}`: {error.errors()[0]['msg']}.") from None
    tokens = min(settings.max_completion_tokens or settings.max_tokens, MAX_TOKENS)
    sampling = Sampling(tokens, settings.temperature if settings.temperature >= 0.01 else 0, settings.top_p)
    messages = [{"role": message["role"], "content": text_of(message["content"])} for message in request["messages"]]
    queue, prompt = await asyncio.wrap_future(_encoder.submit(_encode, name, version, messages))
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
