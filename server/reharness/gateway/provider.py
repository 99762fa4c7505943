"""Makes one attempt at a call to one model of the manifest."""

import time
from functools import cached_property
from pathlib import Path

import anyio
import orjson

from reharness.core.manifest import Model
from reharness.errors import RunInterrupted
from reharness.gateway.dialects.base import Dialect, Json
from reharness.gateway.endpoint import ANTHROPIC, OPENAI, find_endpoint
from reharness.gateway.error_replies import classify
from reharness.gateway.faults import Unavailable, Unusable
from reharness.gateway.http_client import HttpClient, HttpReply
from reharness.gateway.keys import Key, find_key
from reharness.gateway.prices import model_info, price_of
from reharness.gateway.translation import load_litellm, translate


class Provider:
    """Sends requests to one model, and remembers for a run whether it can be used."""

    def __init__(self, model: Model, home: Path, folder: Path) -> None:
        self.model, self._home = model, home
        self.endpoint = find_endpoint(model, folder)
        self.price = price_of(model)
        self.slots = anyio.Semaphore(model.concurrency, fast_acquire=True)
        self.last_answer = 0.0
        self.failure: RunInterrupted | None = None  # once it is known to be unusable, no other call tries it
        self._client: HttpClient | None = None

    def speaks(self, dialect: Dialect) -> bool:
        return dialect.path in self.endpoint.forwarded

    async def send(self, dialect: Dialect, request: Json) -> tuple[bytes, float]:
        """Return the reply and the seconds that the model worked. `dialect` is one it speaks, Chat or embeddings."""
        if self.endpoint.vendor == "local":
            from reharness.gateway.local.executor import answer_locally

            return await answer_locally(self.endpoint.name, self.endpoint.base, request)
        try:
            return await self._send(dialect, request)
        except Unusable as fault:
            self.failure = RunInterrupted(f"The model {self.model.model} {fault}, then try again.")
            raise self.failure from None

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    @cached_property
    def _key(self) -> Key | None:
        return find_key(self._home, self.endpoint.vendor)

    async def _send(self, dialect: Dialect, request: Json) -> tuple[bytes, float]:
        if self._key is None and self.endpoint.base in (OPENAI, ANTHROPIC):
            raise Unusable(f"has no key. Run `reharness key set {self.endpoint.vendor}`")
        if not self.speaks(dialect):
            await load_litellm()
        start = time.monotonic()
        with anyio.move_on_after(self.model.seconds_per_call):
            reply = await (self._forward if self.speaks(dialect) else self._translate)(dialect, request)
            if reply.status != 200:
                raise classify(reply, orjson.dumps(request).decode(), self.endpoint.vendor, self._key)
            return reply.body, time.monotonic() - start
        advice = "Check that it is up, or raise `seconds_per_call` or lower `concurrency` for it in harness.toml."
        raise Unavailable(f"gave no answer in {self.model.seconds_per_call:g} s", advice, maybe_billed=True, hung=True)

    async def _forward(self, dialect: Dialect, request: Json) -> HttpReply:
        assert self.endpoint.base
        self._client = self._client or HttpClient(self.endpoint.base, self._headers())
        base = self.endpoint.base + ("/v1" if self.endpoint.vendor == "anthropic" else "")
        request = {"model": self.endpoint.name, **request}
        if base == OPENAI and "max_tokens" in request:  # its reasoning models refuse the older name
            request["max_completion_tokens"] = request.pop("max_tokens")
        if dialect.path == "responses" and model_info(self.model.model).get("supports_reasoning"):
            # Nothing is stored with the provider, so reasoning has to travel with the conversation.
            request["include"] = sorted({*request.get("include", ()), "reasoning.encrypted_content"})
        return await self._client.post(f"{base}/{dialect.path}", orjson.dumps(request))

    def _headers(self) -> dict[str, str]:
        if self.endpoint.vendor == "anthropic":
            return {"anthropic-version": "2023-06-01"} | ({"x-api-key": self._key.secret} if self._key else {})
        return {"Authorization": f"Bearer {self._key.secret}"} if self._key else {}

    async def _translate(self, dialect: Dialect, request: Json) -> HttpReply:
        key = self._key.secret if self._key else None
        return HttpReply(*await translate(self.model, self.endpoint.base, key, dialect, request))
