"""A case's calls of declared services, in MCP or plain HTTP. Each goes to the real server, the world, or nowhere."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl

import orjson
from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from reharness.core.manifest import Manifest
from reharness.core.text import text_of
from reharness.core.trace import Step
from reharness.evaluation.world import WorldProcess, acted_of
from reharness.gateway.services import RealService
from reharness.sandbox.contract import SERVICES, CallRefused, Reply
from reharness.sandbox.inside.adapt.services import TRACED

MAX_CALLS = 1000
MAX_TRACED_BYTES = 16 << 20
MCP_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # a newer client falls back to these
METHOD_NOT_FOUND = -32601
JSON = "application/json"

_VALUE: TypeAdapter[JsonValue] = TypeAdapter(JsonValue)
_TARGET = re.compile(rf"{SERVICES}(\w+)(/[^?#]*)(?:\?([^#]*))?#([ -~]*)")
# What a server might read as a step to another path. So that a route is what it seems, none of it passes.
_SEGMENT = r"(?!\.\.?(?:[/;]|$))(?:(?!%2[eEfF5]|%5[cC])[^/\\;])+"


class _Params(BaseModel):
    name: str = ""
    arguments: dict[str, JsonValue] | None = None
    protocolVersion: str = ""


class _Rpc(BaseModel):
    id: int | str | None = None
    method: str = ""
    params: _Params | None = None


class ServiceCalls:
    """The services as one execution of a case sees them. Steps are recorded here, where the case cannot forge them."""

    def __init__(
        self,
        manifest: Manifest,
        real: Mapping[str, RealService],
        world: WorldProcess | None,
        record: Callable[[Step], None],
        scope: str,
        replay_only: bool,
    ) -> None:
        self._manifest, self._real, self._world, self._record = manifest, real, world, record
        self._scope, self._replay_only = scope, replay_only
        self._effects = {effect.call: effect.returns for effect in manifest.effects if manifest.services}
        self._calls = self._traced = 0

    async def answer(self, method: str, target: str, body: bytes) -> Reply:
        parts = _TARGET.fullmatch(target)
        if not parts or parts[1] not in self._manifest.services:
            raise CallRefused("No such service is declared in harness.toml.")
        self._calls, self._traced = self._calls + 1, self._traced + len(body)
        if self._calls > MAX_CALLS or self._traced > MAX_TRACED_BYTES:
            raise CallRefused(f"A case may make {MAX_CALLS:,} calls of services, of {MAX_TRACED_BYTES >> 20} MiB.")
        if self._manifest.services[parts[1]].http:
            return await self._http(parts[1], method, parts[2], parts[3] or "", parts[4], body)
        return await self._mcp(parts[1], body) if method == "POST" else Reply(405, JSON, b"")

    async def _http(self, service: str, method: str, path: str, query: str, content_type: str, body: bytes) -> Reply:
        name, target = f"{service}:{method} {path}", f"{path}?{query}" if query else path
        effect = _route_among(self._effects, name)
        form = "form-urlencoded" in content_type
        given = dict(parse_qsl(body.decode(errors="replace"))) if form else _value_of(body)
        fields = given if isinstance(given, dict) else {"body": given} if body else {}
        with self._step(effect or name, {**dict(parse_qsl(query)), **fields, "path": path}) as step:
            if not effect and _route_among(self._manifest.services[service].allow, f"{method} {path}"):
                asked = (method, target, content_type, body, self._scope, self._replay_only)
                reply, step.replayed = await self._real[service].request(*asked)
            elif self._world and "app" in self._world.offered.parts:
                reply = await self._world.request(method, target, content_type, body)
            elif effect:
                reply = Reply(200, JSON, orjson.dumps(self._effects[effect]))
            else:
                raise CallRefused(_unknown(name))
            self._traced += len(reply.body)
            step.output = _value_of(reply.body)
            step.error = f"HTTP {reply.status}: {text_of(step.output)[:2000]}" if reply.status >= 400 else None
        return reply

    async def _mcp(self, service: str, body: bytes) -> Reply:
        try:
            message = _Rpc.model_validate_json(body)
        except ValidationError:
            raise CallRefused("That is not a message of MCP.") from None
        if message.id is None or not message.method:
            return Reply(202, JSON, b"")
        result = await self._result(service, message.method, message.params or _Params())
        missing = {"error": {"code": METHOD_NOT_FOUND, "message": "Only tools are served in the sandbox."}}
        answer = {"jsonrpc": "2.0", "id": message.id, **(missing if result is None else {"result": result})}
        return Reply(200, JSON, orjson.dumps(answer))

    async def _result(self, service: str, method: str, params: _Params) -> dict[str, Any] | None:
        match method:
            case "initialize":
                version = params.protocolVersion if params.protocolVersion in MCP_VERSIONS else MCP_VERSIONS[0]
                server = {"name": service, "version": "1"}
                return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}
            case "ping":
                return {}
            case "tools/list":
                return {"tools": await self._tools(service)}
            case "tools/call":
                try:
                    result = await self._call_tool(service, params.name, params.arguments or {})
                except CallRefused as refusal:
                    result = _tool_result(str(refusal), is_error=True)
                return {**result, "_meta": {TRACED: True}}
        return None

    async def _tools(self, service: str) -> list[JsonValue]:
        if self._world and not self._manifest.services[service].allow:
            return list(self._world.offered.tools.values())
        tools: list[Any] = await self._real[service].list_tools(self._scope)
        allowed = self._manifest.services[service].allow
        # What stands in for the others need not fit the real server's schema of results.
        return [{k: v for k, v in tool.items() if k != "outputSchema" or tool["name"] in allowed} for tool in tools]

    async def _call_tool(self, service: str, tool: str, arguments: dict[str, JsonValue]) -> dict[str, Any]:
        name = f"{service}:{tool}"
        with self._step(name, arguments) as step:
            if tool in self._manifest.services[service].allow:
                asked = (tool, arguments, self._scope, self._replay_only)
                result, step.replayed = await self._real[service].call_tool(*asked)
            elif self._world and tool in self._world.offered.tools:
                answer = await self._world.call(tool, arguments)
                acted = acted_of(answer)
                result = answer.get("mcp") or _tool_result(acted.error or acted.result, acted.error is not None)
            elif name in self._effects:
                result = _tool_result(self._effects[name], is_error=False)
            else:
                raise CallRefused(_unknown(name))
            acted = acted_of({"mcp": result})
            self._traced += len(text_of(acted.result))
            step.output, step.error = acted.result, acted.error
        return result

    @contextmanager
    def _step(self, name: str, arguments: dict[str, JsonValue]) -> Iterator[Step]:
        """Record the call however it ends: a case that does not wait for an effect has still reached it."""
        kind: Any = "effect" if name in self._effects else "tool"
        step = Step(kind=kind, name=name[:1000], input=arguments, error="The case ended first.")
        try:
            yield step
        except CallRefused as refusal:
            step.error = str(refusal)
            raise
        finally:
            self._record(step)


def _route_among(routes: Iterable[str], call: str) -> str | None:
    """Find the route that fits. In a route, `*` stands for one segment of the path."""
    return next((route for route in routes if re.fullmatch(re.escape(route).replace(r"\*", _SEGMENT), call)), None)


def _value_of(body: bytes) -> JsonValue:
    with suppress(ValueError):
        return _VALUE.validate_json(body)
    return body.decode(errors="replace")


def _tool_result(value: JsonValue, is_error: bool) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text_of(value)}], "isError": is_error}


def _unknown(name: str) -> str:
    return (
        f"{name[:200]} is out of reach. In harness.toml, list it in that service's `allow` if it only reads, declare "
        "it under [[effects]], or let the [world] offer it."
    )
