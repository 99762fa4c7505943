"""Chat Completions from a model in this process."""

import time
from typing import Annotated

import orjson
from pydantic import BaseModel, Field, ValidationError

from reharness.core.validation import describe
from reharness.gateway.dialects.base import Json, text_of
from reharness.gateway.local.engine import Generation, Sampling
from reharness.gateway.local.queue import MAX_BATCH, queue_of
from reharness.sandbox.contract import CallRefused


class _Settings(BaseModel):
    max_tokens: int
    max_completion_tokens: int | None = None
    temperature: float = Field(ge=0, le=2)
    top_p: float = Field(gt=0, le=1)
    n: int = Field(default=1, le=MAX_BATCH)
    stop: str | Annotated[list[str], Field(max_length=16)] = []


async def answer_locally(name: str, version: str | None, request: Json) -> tuple[bytes, float]:
    """Return the reply and this call's share of the model's seconds. A new `version` is loaded afresh."""
    form = request.get("response_format")
    if "messages" not in request or request.keys() & {"tools", "functions"} or form not in (None, {"type": "text"}):
        raise CallRefused("A local model writes plain text. It has no tools, structured output or embeddings.")
    messages = [{"role": message["role"], "content": text_of(message["content"])} for message in request["messages"]]
    queue = await queue_of(name, version)
    prompt = await queue.encode(messages)
    try:
        settings = _Settings.model_validate(vars(queue.engine.defaults) | request)
    except ValidationError as error:
        raise CallRefused(f"{describe(error)}.") from None
    tokens = settings.max_completion_tokens or settings.max_tokens
    sampling = Sampling(tokens, settings.temperature if settings.temperature >= 0.01 else 0, settings.top_p)
    results = await queue.generate(prompt, sampling, settings.n)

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
