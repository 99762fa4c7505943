"""One model of the manifest: where it is, what it speaks, and one attempt at a call."""

import asyncio
import os
import re
import time
import urllib.request
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import orjson

from reharness.core.manifest import Model
from reharness.errors import RunInterrupted
from reharness.gateway.dialects.base import Dialect, Json
from reharness.gateway.faults import (
    BAD_KEY,
    NO_ACCESS,
    NO_CREDIT,
    NO_MODEL,
    REQUEST_FAULTS,
    Rejected,
    Unavailable,
    retry_after,
)
from reharness.gateway.keys import Key, find_key
from reharness.gateway.local.models import fingerprint, is_folder
from reharness.gateway.prices import model_info, price_of

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
MAX_REPLY_BYTES = 128 << 20


class Provider:
    def __init__(self, model: Model, home: Path, folder: Path) -> None:
        self.model, self._home = model, home
        self.vendor, slash, self._name = model.model.partition("/")
        if not slash:
            self.vendor, self._name = model_info(model.model).get("litellm_provider", ""), model.model
        self.price = price_of(model)
        self.slots = asyncio.Semaphore(model.concurrency)
        self.last_answer = 0.0
        self.failure: RunInterrupted | None = None  # once it is known to be unusable, no other call tries it
        self._session: aiohttp.ClientSession | None = None

        self.base = model.api_base
        self._forwarded: tuple[str, ...] = ()
        if self.vendor == "openai":
            self.base = self.base or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE") or OPENAI
            self.base = self.base.rstrip("/")
            # Most compatible servers lack Responses. `openai/responses/NAME` is litellm's way to say that one has it.
            if self._name.startswith("responses/") or model_info(model.model).get("mode") == "responses":
                self._name, self._forwarded = self._name.removeprefix("responses/"), ("responses",)
            else:
                self._forwarded = ("chat/completions", "embeddings", *(["responses"] if self.base == OPENAI else []))
        elif self.vendor == "anthropic":
            base = (
                self.base or os.environ.get("ANTHROPIC_BASE_URL") or os.environ.get("ANTHROPIC_API_BASE") or ANTHROPIC
            )
            self.base = base.rstrip("/").removesuffix("/messages").removesuffix("/v1")
            self._forwarded = ("messages",)
        elif self.vendor == "local" and is_folder(self._name):
            weights = (folder / Path(self._name).expanduser()).resolve()
            self._name, self.base = str(weights), fingerprint(weights)  # new weights must not replay old answers

    def speaks(self, dialect: Dialect) -> bool:
        return dialect.path in self._forwarded

    async def send(self, dialect: Dialect, request: Json) -> tuple[bytes, float]:
        """The reply, and the seconds that the model worked on it. `dialect` is one it speaks, Chat or embeddings."""
        if self.vendor == "local":
            from reharness.gateway.local.executor import answer_locally

            return await answer_locally(self._name, self.base, request)
        if self._key is None and self.base in (OPENAI, ANTHROPIC):
            raise self._unusable(f"has no key. Run `reharness key set {self.vendor}`")
        if self.speaks(dialect):
            attempt = self._forward
        else:
            from reharness.gateway.translation import load_litellm

            await load_litellm()
            attempt = self._translate
        start = time.monotonic()
        try:
            async with asyncio.timeout(self.model.seconds_per_call):
                status, headers, body = await attempt(dialect, request)
        except TimeoutError:
            advice = "Check that it is up, or raise `seconds_per_call` or lower `concurrency` for it in harness.toml."
            reason = f"gave no answer in {self.model.seconds_per_call:g} s"
            raise Unavailable(reason, advice, maybe_billed=True, hung=True) from None
        if status != 200:
            raise self._fault(status, headers, body.decode(errors="replace"), orjson.dumps(request).decode())
        return body, time.monotonic() - start

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    @cached_property
    def _key(self) -> Key | None:
        return find_key(self._home, self.vendor)

    async def _forward(self, dialect: Dialect, request: Json) -> tuple[int, Mapping[str, str], bytes]:
        assert self.base
        self._session = self._session or self._connect(self.base)
        base = self.base + ("/v1" if self.vendor == "anthropic" else "")
        request = {"model": self._name, **request}
        if self.base == OPENAI and "max_tokens" in request:  # its reasoning models refuse the older name
            request["max_completion_tokens"] = request.pop("max_tokens")
        if dialect.path == "responses" and model_info(self.model.model).get("supports_reasoning"):
            # Nothing is stored with the provider, so reasoning has to travel with the conversation.
            request["include"] = sorted({*request.get("include", ()), "reasoning.encrypted_content"})
        try:
            url, body = f"{base}/{dialect.path}", bytearray()
            async with self._session.post(url, data=orjson.dumps(request), allow_redirects=False) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise self._unusable("sent a reply of over 128 MiB. Check `api_base` in harness.toml")
                return response.status, response.headers, bytes(body)
        except aiohttp.ClientSSLError:
            raise self._unusable("failed the TLS check. Check `api_base`, or name your CA in SSL_CERT_FILE") from None
        except (aiohttp.ClientConnectorError, aiohttp.InvalidURL):
            raise Unavailable("cannot be reached") from None
        except aiohttp.ClientError:
            raise Unavailable("dropped the connection", maybe_billed=True) from None

    def _connect(self, base: str) -> aiohttp.ClientSession:
        headers = {"Content-Type": "application/json"}
        if self.vendor == "anthropic":
            headers |= {"anthropic-version": "2023-06-01"} | ({"x-api-key": self._key.secret} if self._key else {})
        elif self._key:
            headers["Authorization"] = f"Bearer {self._key.secret}"
        # Looked up once: aiohttp's `trust_env` would do it for each request, in a thread.
        url = urlsplit(base)
        direct = url.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(url.hostname or "")
        return aiohttp.ClientSession(
            headers=headers,
            proxy=None if direct else urllib.request.getproxies().get(url.scheme),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def _translate(self, dialect: Dialect, request: Json) -> tuple[int, Mapping[str, str], bytes]:
        from reharness.gateway.translation import translate

        return await translate(self.model, self.base, self._key.secret if self._key else None, dialect, request)

    def _fault(self, status: int, headers: Mapping[str, str], text: str, sent: str) -> Exception:
        def says(pattern: re.Pattern[str]) -> bool:
            """An error may quote the request, and a bank's agent does speak of an insufficient balance."""
            return any(status not in REQUEST_FAULTS or match[0] not in sent for match in pattern.finditer(text))

        if status in (401, 403) or (status in (400, 500) and says(BAD_KEY)):
            key = self._key.source if self._key else "a call with no key"
            return self._unusable(f"refused {key} (HTTP {status}). Run `reharness key set {self.vendor}`")
        if status == 402 or says(NO_CREDIT):
            return self._unusable("says that the account is out of credit. Add some with the provider")
        if status == 400 and says(NO_ACCESS):
            return self._unusable("is closed to this account or region. Check that with the provider")
        wrong_place = status == 400 and (says(NO_MODEL) or text.lstrip().startswith("<"))  # a web server's own page
        if status < 400 or status in (404, 405, 407, 410) or wrong_place:
            return self._unusable(f"was not found (HTTP {status}). Check `model` and `api_base` in harness.toml")
        if status == 429:
            advice = "Wait, or lower `concurrency` for it in harness.toml."
            return Unavailable("keeps refusing calls (HTTP 429)", advice, True, retry_after(headers))
        if status not in REQUEST_FAULTS:
            return Unavailable(f"is failing (HTTP {status})", retry_after=retry_after(headers))
        if self._key:
            text = text.replace(self._key.secret, "[key]")
        try:
            error = orjson.loads(text)["error"]
            return Rejected(str(error["message"])[:2000], status, error.get("code"))
        except (ValueError, LookupError, TypeError):
            return Rejected(text[:2000], status)

    def _unusable(self, reason: str) -> RunInterrupted:
        self.failure = RunInterrupted(f"The model {self.model.model} {reason}, then try again.")
        return self.failure
