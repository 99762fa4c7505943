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
from . import sockets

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
    elif not _addresses:
        return
    elif name in ("httpx", "httpx2"):
        for client in (module.Client, module.AsyncClient):
            client.send = _with_request(client.send)
    elif name == "requests.sessions":
        module.Session.send = _with_request(module.Session.send)
    elif name == "urllib3.poolmanager":
        module.PoolManager.urlopen = _with_url(module.PoolManager.urlopen)
    elif name == "aiohttp.client":
        module.ClientSession._request = _with_url(module.ClientSession._request)
    elif name == "urllib.request":
        module.OpenerDirector.open = _with_urllib_request(module.OpenerDirector.open, module.Request)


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


def _with_request(send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    def redirected(client: Any, request: Any, *args: Any, **options: Any) -> Any:
        if url := _rewritten(request.method, str(request.url)):
            request.url = type(request.url)(url)
        return send(client, request, *args, **options)

    return redirected


def _with_url(send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    def redirected(client: Any, method: str, url: Any, *args: Any, **options: Any) -> Any:
        whole = client._build_url(url) if hasattr(client, "_build_url") else url  # aiohttp may have a base URL
        return send(client, method, _rewritten(method, str(whole)) or url, *args, **options)

    return redirected


def _with_urllib_request(send: Callable[..., Any], request_class: Any) -> Callable[..., Any]:
    @functools.wraps(send)
    def redirected(opener: Any, fullurl: Any, data: Any = None, *args: Any, **options: Any) -> Any:
        request = request_class(fullurl, data) if isinstance(fullurl, str) else fullurl
        request.full_url = _rewritten(request.get_method(), request.full_url) or request.full_url
        return send(opener, request, data, *args, **options)

    return redirected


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
