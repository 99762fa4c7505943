"""Read-only calls of a real service, which the operator has allowed. They are recorded, and replayed."""

import hashlib
import re
import time
from collections.abc import Awaitable, Callable
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import anyio
import orjson
from anyio import to_thread
from anyio.abc import TaskGroup, TaskStatus
from pydantic import JsonValue

from reharness.core.manifest import Service
from reharness.core.tls import tls_context
from reharness.core.vendors import Vendor
from reharness.errors import RunInterrupted, sole_error
from reharness.gateway.gateway import Gateway
from reharness.gateway.keys import find_key
from reharness.gateway.service_checks import key_pattern, overrides_method
from reharness.sandbox.contract import CallRefused, Reply
from reharness_store.replay import Answer, find_answers, save_answers

if TYPE_CHECKING:
    from mcp import Client

SECONDS_PER_CALL = 60
MAX_REPLY_BYTES = 8 << 20
CALLS_AT_ONCE = 16
RETRY_SECONDS = (0.2, 2)
NOT_THE_AGENTS_FAULT = (401, 403, 407, 408, 429)
HELD = "This revision is held for review, so it gets only recorded answers of {name}, and this call has none."
ACCEPT_FIRST = "Ask again once a person has accepted its points, with `reharness accept`."


class _Unavailable(Exception):
    """The service failed. The message is safe to show."""


class RealService:
    """One service for one run. It holds the key, and sends none of the agent's headers but the content type."""

    def __init__(self, gateway: Gateway, name: str, settings: Service, tasks: TaskGroup) -> None:
        self._gateway = gateway
        self._app, self._name, self._settings, self._tasks = gateway.app, name, settings, tasks
        self._identity = [gateway.harness.name, name, settings.http, settings.mcp, settings.headers, settings.env]
        self._room = anyio.Semaphore(CALLS_AT_ONCE)
        self._opening = anyio.Lock()
        self._client: Any = None
        self._key: re.Pattern[bytes] | None = None

    async def request(
        self, method: str, target: str, content_type: str, body: bytes, scope: str, replay_only: bool
    ) -> tuple[Reply, bool]:
        """Make an HTTP request. Returns the reply, and whether it was replayed."""
        if await to_thread.run_sync(overrides_method, target.partition("?")[2], content_type, body):
            raise CallRefused(f"A field such as `_method` could reach a method that {self._name} does not `allow`.")
        asked: JsonValue = [method, target, content_type, hashlib.sha256(body).hexdigest()]
        answer, replayed = await self._answer(
            asked, scope, replay_only, lambda client: self._send(client, method, target, content_type, body)
        )
        head, _, content = answer.partition(b"\n")
        return Reply(int(head[:3]), head[4:].decode("latin-1"), content), replayed

    async def list_tools(self, scope: str) -> list[JsonValue]:
        """List an MCP server's tools. Nothing of the agent's goes with this, so a held revision may ask too."""

        async def listed(client: "Client") -> bytes:
            pages = [await client.list_tools()]
            while pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
            return orjson.dumps([_on_the_wire(tool) for page in pages for tool in page.tools])

        return list(orjson.loads((await self._answer("tools/list", scope, False, listed))[0]))

    async def call_tool(
        self, name: str, arguments: dict[str, JsonValue], scope: str, replay_only: bool
    ) -> tuple[dict[str, Any], bool]:
        """Call an MCP tool. Returns its result, and whether it was replayed."""

        async def called(client: "Client") -> bytes:
            from mcp import MCPError
            from mcp.types import INVALID_PARAMS

            try:
                return orjson.dumps(_on_the_wire(await client.call_tool(name, arguments)))
            except MCPError as error:
                if error.code != INVALID_PARAMS:
                    raise
                return orjson.dumps({"content": [{"type": "text", "text": error.message}], "isError": True})

        answer, replayed = await self._answer([name, arguments], scope, replay_only, called)
        return orjson.loads(answer), replayed

    async def _answer(
        self, asked: JsonValue, scope: str, replay_only: bool, call: Callable[[Any], Awaitable[bytes]]
    ) -> tuple[bytes, bool]:
        # A promotion replays only its own calls. Each is kept for everyone too, since a held revision has no others.
        own, shared = (
            hashlib.sha256(repr([self._identity, scope, group, asked]).encode()).hexdigest()[:40]
            for group in (self._gateway.replay_group, "")
        )
        if recorded := await to_thread.run_sync(self._find, [own, shared] if replay_only else [own]):
            return recorded.body, True
        if replay_only and self._gateway.replay_group:  # a verdict must not rest on a refusal that acceptance lifts
            raise RunInterrupted(f"{HELD.format(name=self._name)} {ACCEPT_FIRST}")
        if replay_only:
            raise CallRefused(HELD.format(name=self._name))
        started = time.monotonic()
        async with self._room:
            body = await self._attempts(call)
        if len(body) > MAX_REPLY_BYTES:
            raise CallRefused(f"The reply of {self._name} is over the limit of {MAX_REPLY_BYTES >> 20} MiB.")
        if self._key:
            body = await to_thread.run_sync(self._key.sub, b"[key]", body)
        await to_thread.run_sync(self._save, dict.fromkeys((own, shared), Answer(body, time.monotonic() - started)))
        return body, False

    async def _attempts(self, call: Callable[[Any], Awaitable[bytes]]) -> bytes:
        for wait in (0, *RETRY_SECONDS):
            await anyio.sleep(wait)
            try:
                with anyio.fail_after(SECONDS_PER_CALL), sole_error():
                    async with self._opening:
                        self._client = self._client or await self._tasks.start(self._stay_connected)
                    return await call(self._client)
            except RunInterrupted:
                raise
            except Exception as error:  # only its class is told, since its text may quote a hidden case or the key
                cause = str(error) if isinstance(error, _Unavailable) else type(error).__name__
        raise RunInterrupted(
            f"The service `{self._name}` failed ({cause}), so there is no score. Check that it is up, and its address "
            "and key in harness.toml, then run it again."
        )

    async def _stay_connected(self, task_status: TaskStatus[Any]) -> None:
        """Keep the client in a task of its own, because it must be closed by the task that opened it."""
        import httpx2

        settings, started = self._settings, False
        headers, hooks = self._with_key(settings.headers), {"response": [_refuse_redirect]}
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # they would pass from one case to another
        try:
            async with httpx2.AsyncClient(
                headers=headers, cookies=no_cookies, timeout=SECONDS_PER_CALL, verify=tls_context(), event_hooks=hooks
            ) as http:
                if settings.mcp is None:
                    task_status.started(http)
                    await anyio.sleep_forever()
                async with self._mcp_client(http) as client:
                    task_status.started(client)
                    started = True
                    await anyio.sleep_forever()
        except Exception:
            if not started:
                raise
        finally:
            self._client = None

    def _mcp_client(self, http: Any) -> "Client":
        from mcp import Client, StdioServerParameters
        from mcp.client.streamable_http import streamable_http_client

        if not isinstance(place := self._settings.mcp, list):
            return Client(streamable_http_client(str(place), http_client=http))
        env = self._with_key(self._settings.env)
        # Never in the harness's folder, whose files a promotion rewrites.
        return Client(StdioServerParameters(command=place[0], args=place[1:], env=env, cwd="/"))

    async def _send(self, client: Any, method: str, target: str, content_type: str, body: bytes) -> bytes:
        base = urlsplit(str(self._settings.http))
        headers = {"content-type": content_type} if content_type else {}
        async with client.stream(
            method, f"{base.scheme}://{base.netloc}{target}", content=body, headers=headers
        ) as reply:
            status = reply.status_code
            if status >= 500 or status in NOT_THE_AGENTS_FAULT:
                raise _Unavailable(f"HTTP {status}")
            answer = bytearray(f"{status} {reply.headers.get('content-type', 'text/plain')}\n".encode("latin-1"))
            async for chunk in reply.aiter_bytes():
                answer += chunk
                if len(answer) > MAX_REPLY_BYTES:
                    break
        return bytes(answer)

    def _with_key(self, values: dict[str, str]) -> dict[str, str]:
        if not any("{key}" in value for value in values.values()):
            return values
        if (key := find_key(self._app.home, Vendor(self._name), None)) is None:
            raise RunInterrupted(f"The service `{self._name}` has no key. Run `reharness key service {self._name}`.")
        self._key = key_pattern(key.secret)
        return {name: value.replace("{key}", key.secret) for name, value in values.items()}

    def _find(self, keys: list[str]) -> Answer | None:
        with self._app.store.read() as session:
            found = find_answers(session, keys)
        return next((found[key] for key in keys if key in found), None)

    def _save(self, answers: dict[str, Answer]) -> None:
        with self._app.store.write() as session:
            save_answers(session, answers)


async def _refuse_redirect(response: Any) -> None:
    """Fail on a redirect.

    The MCP client follows some whatever it is told, and one could lead to a path that is not allowed.
    """
    if 300 <= response.status_code < 400:
        raise _Unavailable(f"HTTP {response.status_code}, and no redirect is followed")


def _on_the_wire(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
