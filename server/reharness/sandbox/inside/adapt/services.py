"""Sends an unchanged client's calls of a declared service to the supervisor, and reports calls of other MCP tools."""

from __future__ import annotations

import functools
import os
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any, Callable
from urllib.parse import urlsplit

from .. import channel, intercept
from ..values import jsonable
from . import redirects, sockets

TRACED = "reharness/traced"  # marks an MCP result that the supervisor has recorded itself
_addresses: dict[str, str] = {}
_commands: dict[str, list[str]] = {}
_watched: dict[str, str] = {}


def install(services: dict[str, Any], watched: dict[str, str]) -> None:
    for name, place in sorted(services.items(), key=lambda item: -len(item[1])):  # the most exact one first
        if isinstance(place, str):
            _addresses[name] = place
        else:
            _commands[name] = place
    _watched.update(watched)


def adapt(module: ModuleType) -> None:
    name = module.__name__
    if name == "mcp.client.session":
        module.ClientSession.call_tool = _reporting(module.ClientSession.call_tool)
    elif _addresses:
        redirects.install(module, _rewritten)


def started_by(command: list[str]) -> str | None:
    """Name the service that this command would start."""
    for name, (program, *arguments) in _commands.items():
        if os.path.basename(program) == os.path.basename(command[0]) and command[1:][: len(arguments)] == arguments:
            return name
    return None


def _rewritten(method: str, url: str) -> str | None:
    asked = urlsplit(url)
    for name, address in _addresses.items():
        base = urlsplit(address)
        if _origin(base) == _origin(asked) and f"{asked.path}/".startswith(base.path.rstrip("/") + "/"):
            if any(fnmatchcase(f"{name}:{method.upper()} {asked.path}", effect) for effect in _watched):
                intercept.enter_guards()
            host, port = sockets.GATEWAY
            return f"http://{host}:{port}/services/{name}{asked.path or '/'}" + (asked.query and f"?{asked.query}")
    return None


def _origin(url: Any) -> tuple[str, int]:
    host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
    return host, url.port or (443 if url.scheme == "https" else 80)


def _reporting(call_tool: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call_tool)
    async def reported(session: Any, name: str, arguments: Any = None, *args: Any, **options: Any) -> Any:
        kinds = {kind for call, kind in _watched.items() if call.endswith((f":{name}", f".{name}"))}
        if "effect" in kinds:
            intercept.enter_guards()
        result = await call_tool(session, name, arguments, *args, **options)
        fields = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        if not kinds and TRACED not in fields.get("_meta", {}):
            text = "\n".join(part.get("text", "") for part in fields.get("content", ()))
            outcome = {"error" if fields.get("isError") else "result": text}
            channel.ask("called", name=name, arguments=jsonable(arguments or {}), **outcome)
        return result

    return reported
