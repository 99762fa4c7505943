"""Posts JSON to a provider."""

import socket
import urllib.request
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

import aiohttp

from reharness.core.tls import tls_context
from reharness.gateway.faults import Unavailable, Unusable

MAX_REPLY_BYTES = 128 << 20


class HttpReply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class HttpClient:
    """Keeps the connections to one address. It follows no redirect, so a key goes nowhere else."""

    def __init__(self, base: str) -> None:
        # Looked up once: aiohttp's `trust_env` would do it for each request, in a thread.
        url = urlsplit(base)
        direct = url.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(url.hostname or "")
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"},
            proxy=None if direct else urllib.request.getproxies().get(url.scheme),
            connector=aiohttp.TCPConnector(
                limit=0, ssl=tls_context() if url.scheme == "https" else True, socket_factory=_probing_socket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def post(self, url: str, data: bytes, headers: Mapping[str, str]) -> HttpReply:
        try:
            body = bytearray()
            async with self._session.post(url, data=data, headers=headers, allow_redirects=False) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise Unusable("sent a reply of over 128 MiB. Check `api_base` in harness.toml")
                return HttpReply(response.status, response.headers, bytes(body))
        except aiohttp.ClientSSLError:
            raise Unusable("failed the TLS check. Check `api_base`, or name your CA in SSL_CERT_FILE") from None
        except (aiohttp.ClientConnectorError, aiohttp.InvalidURL):
            raise Unavailable("cannot be reached") from None
        except aiohttp.ClientError:
            raise Unavailable("dropped the connection", maybe_billed=True) from None

    async def close(self) -> None:
        await self._session.close()


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Make a socket that a NAT keeps open while a model reasons for minutes in silence."""
    probing = socket.socket(*address[:3])
    probing.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    idle = getattr(socket, "TCP_KEEPIDLE", None) or vars(socket)["TCP_KEEPALIVE"]  # its name on macOS
    probing.setsockopt(socket.IPPROTO_TCP, idle, 60)
    return probing
