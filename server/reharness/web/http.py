"""MCP and the trace receiver over HTTP, behind tokens."""

import logging
import math
import time
from contextvars import ContextVar

from anyio import to_thread
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import INVALID_REQUEST
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reharness.app import App
from reharness.tools.server import ReharnessServer
from reharness.web.receiver import receive_traces
from reharness.web.tokens import caller_of, find_token
from reharness_policies.access import Caller, RateLimit
from reharness_store.database import StoreError

# It has no default, so a request that somehow missed the gate fails.
CALLER: ContextVar[Caller] = ContextVar("caller")

NO_SUCH_PATH = (
    "MCP clients use the path /mcp, with Streamable HTTP, and traces go to /v1/traces. There is no OAuth: send "
    "`Authorization: Bearer TOKEN`."
)

log = logging.getLogger(__name__)


def http_app(app: App) -> ASGIApp:
    server = ReharnessServer(app, CALLER.get)

    @server.custom_route("/v1/traces", methods=["POST"])  # type: ignore[untyped-decorator]
    async def traces(request: Request) -> Response:
        return await receive_traces(server.current_app(), request)

    # A rebound host name gains nothing without a token, and a proxy may send any. Pages of other sites are refused.
    origins = [f"http://{host}:*" for host in ("127.0.0.1", "localhost", "[::1]")]
    security = TransportSecuritySettings(validate_host=False, allowed_origins=origins)
    # With no sessions, each request stands on its own token, and any of several servers can answer it.
    return TokenMiddleware(app, server.streamable_http_app(stateless_http=True, transport_security=security))


class TokenMiddleware:
    """Lets in only requests with a live client token that is within its rate."""

    def __init__(self, app: App, inner: ASGIApp) -> None:
        self._app, self._inner = app, inner
        self._rates: dict[str, RateLimit] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._inner(scope, receive, send)
        started = time.monotonic()
        entry = {"method": scope.get("method"), "path": scope["path"][:200]}

        async def send_and_note(message: Message) -> None:
            if message["type"] == "http.response.start":
                entry["status"] = message["status"]
            await send(message)

        try:
            handler = await self._handler(scope, entry)
        except StoreError as error:
            log.error("%s", error)
            handler = _refusal(503, "The store cannot be used.")
        try:
            await handler(scope, receive, send_and_note)
        finally:
            log.info("request", extra={"fields": entry | {"ms": round((time.monotonic() - started) * 1000, 1)}})

    async def _handler(self, scope: Scope, entry: dict[str, object]) -> ASGIApp:
        if scope["path"] == "/health":
            await to_thread.run_sync(self._app.store.ping)
            return JSONResponse({"status": "ok"})
        if scope["path"].rstrip("/") not in ("/mcp", "/v1/traces"):
            # Before the token: a client that looks for OAuth must learn that there is none.
            return _refusal(404, NO_SUCH_PATH)
        scheme, _, secret = Headers(scope=scope).get("authorization", "").partition(" ")
        token = None
        if scheme.lower() == "bearer":
            token = await to_thread.run_sync(lambda: find_token(self._app, secret.strip(), approver=False))
        if token is None:
            advice = (
                "Send `Authorization: Bearer TOKEN`, with a token from `reharness token create` that is neither "
                "expired, revoked nor an approver's."
            )
            return _refusal(401, advice, {"WWW-Authenticate": 'Bearer realm="reharness"'})
        entry["caller"] = token.name
        rate = self._rates.setdefault(token.hash, RateLimit(token.requests_per_minute))
        if wait := math.ceil(rate.seconds_to_wait(time.monotonic())):
            advice = f"This token may make {rate.per_minute} requests a minute. Try again in {wait} s."
            return _refusal(429, advice, {"Retry-After": str(wait)})
        CALLER.set(caller_of(token))
        return self._inner


def _refusal(status: int, advice: str, headers: dict[str, str] | None = None) -> Response:
    """Refuse with a JSON-RPC error, since an MCP client shows no other body to its user."""
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": INVALID_REQUEST, "message": advice}}
    return JSONResponse(body, status, headers)
