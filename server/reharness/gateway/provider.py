"""Makes one attempt at a call to one model of the manifest."""

import time
from functools import cached_property
from pathlib import Path

import anyio
import orjson

from reharness.core.manifest import Model
from reharness.errors import RunInterrupted
from reharness.gateway.dialects.base import Dialect, Json
from reharness.gateway.endpoint import Endpoint, Version
from reharness.gateway.error_replies import classify
from reharness.gateway.faults import BadRequest, NotSpoken, ProviderFailed, Unavailable, Unusable
from reharness.gateway.http_client import HttpClient, HttpReply
from reharness.gateway.keys import Key, find_key
from reharness.gateway.prices import price_of
from reharness.gateway.translation import load_litellm, translate


class Provider:
    """Sends requests to one model, and keeps what a run learns about it."""

    def __init__(self, model: Model, home: Path, folder: Path) -> None:
        self.model, self._home = model, home
        self.endpoint = Endpoint(model, folder)
        self.price = price_of(model)
        self.slots = anyio.Semaphore(model.concurrency, fast_acquire=True)
        self.last_answer = 0.0
        self.gives_finish_reasons = False
        self.ceiling = 0  # the most tokens of output that a call has had to reserve
        self.failure: RunInterrupted | None = None  # once it is known to be unusable, no other call tries it
        self._client: HttpClient | None = None

    def speaks(self, dialect: Dialect) -> bool:
        """Tell whether a request in this dialect can be forwarded."""
        if self.endpoint.api == "azure" and self._key is None:
            return False  # litellm knows how to sign in with Entra ID
        return dialect.path in self.endpoint.spoken

    async def send(self, dialect: Dialect, request: Json, version: Version | None) -> tuple[bytes, float]:
        """Return the reply and the seconds that the model worked. With no `version`, it goes through litellm."""
        if self.endpoint.vendor.name == "local":
            from reharness.gateway.local.executor import answer_locally

            return await answer_locally(self.endpoint.name, self.endpoint.base, request)
        try:
            return await self._send(dialect, request, version)
        except Unusable as fault:
            self.failure = ProviderFailed(f"The model {self.model.model} {fault.reason}, then try again.", fault.words)
            raise self.failure from None

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    @cached_property
    def _key(self) -> Key | None:
        return find_key(self._home, self.endpoint.vendor, self.endpoint.base)

    @property
    def _secret(self) -> str | None:
        return self._key.secret if self._key else None

    @property
    def _key_command(self) -> str:
        elsewhere = self.endpoint.base and not self.endpoint.is_at_vendor
        return f"`reharness key set {self.endpoint.vendor.name}{' --api-base URL' if elsewhere else ''}`"

    async def _send(self, dialect: Dialect, request: Json, version: Version | None) -> tuple[bytes, float]:
        if self._key is None and self.endpoint.is_at_vendor and self.endpoint.api != "ollama":
            raise Unusable(f"has no key for {self.endpoint.base}. Run {self._key_command}")
        if version is None:
            await load_litellm()
        start = time.monotonic()
        with anyio.move_on_after(self.model.seconds_per_call):
            if version is None:
                reply = await translate(self.model, self.endpoint, self._secret, dialect, request)
            else:
                reply = await self._forward(dialect, request, version)
            if reply.status == 200:
                return reply.body, time.monotonic() - start
            fault = classify(reply, orjson.dumps(request).decode(), self._key, self._key_command)
            if isinstance(fault, BadRequest) and version is not None:
                fault.dialect = dialect.path
            raise fault
        advice = "Check that it is up, or raise `seconds_per_call` or lower `concurrency` for it in harness.toml."
        raise Unavailable(f"gave no answer in {self.model.seconds_per_call:g} s", advice, maybe_billed=True, hung=True)

    async def _forward(self, dialect: Dialect, request: Json, version: Version) -> HttpReply:
        endpoint, path = self.endpoint, dialect.path
        assert endpoint.base
        self._client = self._client or HttpClient(endpoint.base)
        in_doubt = path in endpoint.presumed
        body = orjson.dumps(dialect.for_upstream(request, endpoint.name, endpoint.is_openais and endpoint.reasons))
        headers = endpoint.headers(self._secret, path, version)
        reply = await self._client.post(endpoint.url(path, version), body, headers)
        if in_doubt and reply.status in (404, 405, 501):
            endpoint.spoken.discard(path)
            raise NotSpoken
        if reply.status == 200:
            endpoint.presumed.discard(path)
        return reply
