"""Sends calls of a model to the gateway, whatever their address, and fits httpx to the sandbox."""

from __future__ import annotations

import functools
import os
import re
from types import ModuleType
from typing import Any, Callable
from urllib.parse import urlsplit

from .. import channel
from . import litellm_calls, redirects, sockets

MODEL_PATH = re.compile(
    r"(/chat/completions|/responses|/v1/messages|/embeddings|/api/(chat|generate|embed)"
    r"|/models/.+:(generateContent|streamGenerateContent|embedContent|batchEmbedContents))/?$"
)
PASSED_HEADERS = (b"anthropic-version", b"anthropic-beta", b"openai-beta", b"content-type")
MAX_DIRECT = 32  # further calls at once go through the client's own pool, which bounds its connections
_under_way: set[int] = set()


def adapt(module: ModuleType) -> None:
    name = module.__name__
    litellm_calls.adapt(module)
    if name in ("httpx", "httpx2"):
        for client in (module.Client, module.AsyncClient):
            client.send = _to_gateway(client.send)
        _bypass_pools(module)
    elif name in ("httpx._urlparse", "httpx2._urlparse"):
        vars(module)["urlparse"] = functools.lru_cache(module.urlparse)  # an SDK parses one URL anew for each call
    elif name == "ssl":
        # No TLS leaves the sandbox, and reading the certificates is most of the cost of building a client.
        for method in ("load_verify_locations", "set_default_verify_paths"):
            setattr(module.SSLContext, method, lambda *args, **kwargs: None)
    else:
        redirects.install(module, _at_gateway)


def _at_gateway(method: str, url: str) -> str | None:
    asked = urlsplit(url)
    if method.upper() != "POST" or asked.port == sockets.GATEWAY[1] or not MODEL_PATH.search(asked.path):
        return None
    return asked._replace(scheme="http", netloc="{}:{}".format(*sockets.GATEWAY)).geturl()


def _to_gateway(send: Callable[..., Any]) -> Callable[..., Any]:
    def redirected(client: Any, request: Any, **options: Any) -> Any:
        url = request.url
        if url.port != sockets.GATEWAY[1] and (rewritten := _at_gateway(request.method, str(url))):
            request.url = type(url)(rewritten)
        # A call may queue at the gateway, and the case has a clock of its own. With none set, httpx would allow 5 s.
        request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"))
        return send(client, request, **options)

    return redirected


def _bypass_pools(httpx: Any) -> None:
    """Skip the connection pool and the HTTP parser: they are work for each case, in pages that its fork must copy."""
    pooled, pooled_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request

    def response_on(connection: int) -> Any:
        status, content_type, body = channel.receive_http(connection)
        return httpx.Response(status, headers=[(b"Content-Type", content_type)], stream=httpx.ByteStream(body))

    def handle(transport: Any, request: Any) -> Any:
        if not _is_for_gateway(request):
            return pooled(transport, request)
        return response_on(_send(request, request.read()))

    async def handle_async(transport: Any, request: Any) -> Any:
        import asyncio

        if not _is_for_gateway(request) or len(_under_way) >= MAX_DIRECT or not asyncio._get_running_loop():
            return await pooled_async(transport, request)
        connection = _send(request, await request.aread())
        await _reply_begins(connection)
        return response_on(connection)

    httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request = handle, handle_async


def _is_for_gateway(request: Any) -> bool:
    return (request.url.host, request.url.port) == sockets.GATEWAY


def _send(request: Any, body: bytes) -> int:
    headers = b"".join(b"%s: %s\r\n" % pair for pair in request.headers.raw if pair[0].lower() in PASSED_HEADERS)
    return channel.send_http(request.method, request.url.raw_path, headers, body, sockets.open_connection)


async def _reply_begins(connection: int) -> None:
    import asyncio

    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, readable.set)
    _under_way.add(connection)
    answered = False
    try:
        answered = await readable.wait()
    finally:
        _under_way.discard(connection)
        loop.remove_reader(connection)
        if answered:
            os.set_blocking(connection, True)  # uvloop changes that
        else:  # cancelled, and no later call may read this one's reply
            os.close(connection)
