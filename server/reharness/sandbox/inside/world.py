"""The program around an operator's world. It runs in a sandbox of its own, with a fresh process for each case."""

from __future__ import annotations

import base64
import importlib
import inspect
import io
import json
import os
import sys
from typing import Any
from urllib.parse import unquote

HOOKS = ("setup", "state")
REMOVED = "<removed>"


class WorldServer:
    """Answers one request at a time. Each is `[method of this class, *arguments]`."""

    def __init__(self, path: str) -> None:
        folder, file = os.path.split(path)
        sys.path.insert(0, folder)
        self._names = vars(importlib.import_module(file.removesuffix(".py")))
        self._functions = {
            name: value
            for name, value in self._names.items()
            if name in self._names.get("__all__", [name]) and name not in HOOKS and self._is_offered(name, value)
        }
        self._client: Any = None
        self._lifespan: Any = None
        self._needs_start = bool(self._names.keys() & {"setup", "server", "app"})
        self._before = None if self._needs_start else self._snapshot()  # taken once for all cases, where it can be

    def serve(self, request: list[Any]) -> Any:
        return getattr(self, request[0])(*request[1:])

    async def describe(self) -> dict[str, Any]:
        served = (await (await self._connected()).list_tools()).tools if "server" in self._names else []
        tools = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in served]
        return {
            "tools": [*tools, *(_described(name, function) for name, function in self._functions.items())],
            "parts": [name for name in (*HOOKS, "app") if callable(self._names.get(name))],
        }

    def start(self, initial_state: Any) -> Any:
        return self._start(initial_state) if self._needs_start else None

    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if name not in self._functions:
            return self._call_server(name, arguments)
        try:
            result = self._functions[name](**arguments)
        except Exception as error:
            return _raised(error)
        return _awaited(result) if inspect.isawaitable(result) else {"result": result}

    def finish(self, keys: Any) -> dict[str, Any]:
        """Tell what has changed, and what the state holds under the keys of a case's `final_state`."""
        after = self._names["state"]()
        return {"changes": dict(_changes(self._before, after, "")), "state": _picked(after, keys)}

    async def http(self, method: str, target: str, content_type: str, body: str) -> list[Any]:
        app, (path, _, query) = self._names["app"], target.partition("?")
        request = (app, method, path, query, content_type, base64.b64decode(body))
        status, headers, content = await self._asgi(*request) if _is_asgi(app) else _wsgi(*request)
        return [status, headers.get("content-type", "text/plain"), base64.b64encode(content).decode()]

    async def _start(self, initial_state: Any) -> None:
        if "server" in self._names:
            await self._connected()
        if "app" in self._names and _is_asgi(self._names["app"]):
            self._lifespan = await _started(self._names["app"])
        if initial_state is not None and inspect.isawaitable(done := self._names["setup"](initial_state)):
            await done
        self._before = self._snapshot()

    def _is_offered(self, name: str, value: Any) -> bool:
        if "__all__" in self._names:
            return inspect.isroutine(value)
        if name[0] == "_" or "server" in self._names or "app" in self._names:  # they offer their own
            return False
        return inspect.isfunction(value) and value.__module__ == self._names["__name__"]

    def _snapshot(self) -> Any:
        import copy

        return copy.deepcopy(self._names["state"]()) if callable(self._names.get("state")) else None

    async def _connected(self) -> Any:
        if not self._client:
            server = self._names["server"]
            if type(server).__module__.startswith("mcp.server.fastmcp"):  # the SDK before version 2
                connect = importlib.import_module("mcp.shared.memory").create_connected_server_and_client_session
            else:
                connect = importlib.import_module("mcp").Client
            self._client = await _held_open(connect(server))
        return self._client

    async def _call_server(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        result = await (await self._connected()).call_tool(name, arguments)
        return {"mcp": result.model_dump(mode="json", by_alias=True, exclude_none=True)}

    async def _asgi(self, app: Any, method: str, path: str, query: str, content_type: str, body: bytes) -> Any:
        import asyncio

        headers = [
            (b"host", b"world"),
            (b"content-type", content_type.encode()),
            (b"content-length", b"%d" % len(body)),
        ]
        scope: dict[str, Any] = {
            "type": "http",
            "asgi": {"version": "3.0"},
            "http_version": "1.1",
            "scheme": "http",
            "root_path": "",
        }
        scope.update(method=method, path=unquote(path), query_string=query.encode(), headers=headers)
        inbox: Any = asyncio.Queue()
        inbox.put_nowait({"type": "http.request", "body": body})
        sent = []

        async def send(event: dict[str, Any]) -> None:
            sent.append(event)

        try:
            await app({**scope, "state": dict(self._lifespan[1])}, inbox.get, send)
        except Exception:  # a server answers 500 and goes on
            sent = sent or [{"status": 500}]
        fields = {name.decode().lower(): value.decode() for name, value in sent[0].get("headers", ())}
        return sent[0]["status"], fields, b"".join(event.get("body", b"") for event in sent[1:])


def _is_asgi(app: Any) -> bool:
    return inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(type(app).__call__)


async def _started(app: Any) -> tuple[Any, dict[str, Any]]:
    """Run an ASGI app's start-up, if it has one. Returns the task that keeps it, and its state."""
    import asyncio

    inbox: Any = asyncio.Queue()
    outbox: Any = asyncio.Queue()
    state: dict[str, Any] = {}
    inbox.put_nowait({"type": "lifespan.startup"})
    task = asyncio.ensure_future(app({"type": "lifespan", "state": state}, inbox.get, outbox.put))
    task.add_done_callback(lambda _: outbox.put_nowait({"type": "unsupported"}))
    if (event := await outbox.get())["type"].endswith("failed"):
        raise RuntimeError(event.get("message", ""))
    return task, state


def _wsgi(app: Any, method: str, path: str, query: str, content_type: str, body: bytes) -> Any:
    from wsgiref.util import setup_testing_defaults

    environ = {"REQUEST_METHOD": method, "SCRIPT_NAME": "", "PATH_INFO": unquote(path, "latin-1")}
    environ.update(QUERY_STRING=query, CONTENT_TYPE=content_type, CONTENT_LENGTH=str(len(body)))
    whole = {**environ, "wsgi.input": io.BytesIO(body)}
    setup_testing_defaults(whole)
    head: list[Any] = []
    content = b"".join(app(whole, lambda status, headers, *_: head.extend((status, headers))))
    return int(head[0][:3]), {name.lower(): value for name, value in head[1]}, content


_tasks: list[Any] = []


async def _held_open(context: Any) -> Any:
    """Enter the context in a task that lasts as long as the case, since each request has a task of its own."""
    import asyncio

    opened = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        async with context as value:
            opened.set_result(value)
            await asyncio.Event().wait()

    _tasks.append(asyncio.ensure_future(hold()))
    done, _ = await asyncio.wait([opened, _tasks[-1]], return_when=asyncio.FIRST_COMPLETED)
    return done.pop().result()


async def _awaited(result: Any) -> dict[str, Any]:
    try:
        return {"result": await result}
    except Exception as error:
        return _raised(error)


def _raised(error: Exception) -> dict[str, Any]:
    return {"raises": [kind.__name__ for kind in type(error).__mro__], "message": str(error)}


def _described(name: str, function: Any) -> dict[str, Any]:
    """Describe a function as an MCP tool. An agent that speaks MCP has pydantic in its interpreter."""
    try:
        schema = importlib.import_module("pydantic").TypeAdapter(function).json_schema()
    except Exception:
        schema = {}
    return {"name": name, "description": inspect.getdoc(function) or "", "inputSchema": {**schema, "type": "object"}}


def _changes(before: Any, after: Any, path: str) -> Any:
    """Yield each place that differs, as a JSON pointer, with its new value."""
    if before == after:
        return
    if not (isinstance(before, dict) and isinstance(after, dict)):
        yield path or "/", after
        return
    for key in {**before, **after}:
        place = f"{path}/{(key if isinstance(key, str) else json.dumps(key, default=str)).replace('/', '~1')}"
        yield from _changes(before.get(key, REMOVED), after.get(key, REMOVED), place)


def _picked(state: Any, keys: Any) -> Any:
    if isinstance(state, dict) and isinstance(keys, dict):
        return {str(key): _picked(value, keys[str(key)]) for key, value in state.items() if str(key) in keys}
    return state
