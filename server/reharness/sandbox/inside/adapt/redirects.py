"""Has the common HTTP clients send a request to another URL than the one that the agent gave."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any, Callable, Optional

Send = Callable[..., Any]
Rewrite = Callable[[str, str], Optional[str]]  # from a method and a URL to the new URL, if any


def install(module: ModuleType, rewrite: Rewrite) -> None:
    name = module.__name__
    if name in ("httpx", "httpx2"):
        for client in (module.Client, module.AsyncClient):
            client.send = _with_request(client.send, rewrite)
    elif name == "requests.sessions":
        module.Session.send = _with_request(module.Session.send, rewrite)
    elif name == "urllib3.poolmanager":
        module.PoolManager.urlopen = _with_url(module.PoolManager.urlopen, rewrite)
    elif name == "aiohttp.client":
        module.ClientSession._request = _with_url(module.ClientSession._request, rewrite)
    elif name == "urllib.request":
        module.OpenerDirector.open = _with_urllib_request(module.OpenerDirector.open, module.Request, rewrite)


def _with_request(send: Send, rewrite: Rewrite) -> Send:
    @functools.wraps(send)
    def redirected(client: Any, request: Any, *args: Any, **options: Any) -> Any:
        if url := rewrite(request.method, str(request.url)):
            request.url = type(request.url)(url)
        return send(client, request, *args, **options)

    return redirected


def _with_url(send: Send, rewrite: Rewrite) -> Send:
    @functools.wraps(send)
    def redirected(client: Any, method: str, url: Any, *args: Any, **options: Any) -> Any:
        whole = client._build_url(url) if hasattr(client, "_build_url") else url  # aiohttp may have a base URL
        return send(client, method, rewrite(method, str(whole)) or url, *args, **options)

    return redirected


def _with_urllib_request(send: Send, request_class: Any, rewrite: Rewrite) -> Send:
    @functools.wraps(send)
    def redirected(opener: Any, fullurl: Any, data: Any = None, *args: Any, **options: Any) -> Any:
        request = request_class(fullurl, data) if isinstance(fullurl, str) else fullurl
        request.full_url = rewrite(request.get_method(), request.full_url) or request.full_url
        return send(opener, request, data, *args, **options)

    return redirected
