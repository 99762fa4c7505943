"""The review page's routes, and the checks that every request passes first."""

import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from reharness.app import App
from reharness.core.visible import visible
from reharness.errors import ReharnessError, explanation_of
from reharness.evaluation.runs.worker import open_worker
from reharness.promotion import decisions
from reharness.web.review import pages
from reharness.web.review.sessions import COOKIE, Authenticate, Session, Sessions, matches
from reharness_policies.promotion.gates import amount

HERE = Path(__file__).parent
LOOPBACK = ("127.0.0.1", "localhost")
MAX_FORM_BYTES = 64 << 10
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

TEMPLATES = Environment(
    loader=FileSystemLoader(HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
)
TEMPLATES.filters |= {
    "amount": amount,
    "when": lambda moment: time.strftime("%d %b %Y, %H:%M UTC", time.gmtime(moment)),
    "text": lambda value: (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    ).replace("\r\n", "\n"),
}

Form = Mapping[str, str]
Handler = Callable[[App, Session, Request, Form], Awaitable[Response]]


def review_app(
    app: App, authenticate: Authenticate, hosts: Sequence[str] = LOOPBACK, link_key: str | None = None
) -> Starlette:
    """Build the page. `authenticate` names a credential's holder, and `/?key=<link_key>` signs in the operator once."""
    sessions = Sessions(authenticate, app.caller, link_key)

    async def enter(request: Request) -> Response:
        if request.method == "POST":
            form = await _form(request)
            session = await run_in_threadpool(sessions.sign_in, form.get("credential", "").strip()) if form else None
        else:
            session = sessions.follow_link(request.query_params.get("key", ""))
        if session is None:
            return _page("sign_in", 401, refused=request.method == "POST" or "key" in request.query_params)
        response = RedirectResponse(f"{session.root}/", 303, HEADERS)
        secure = request.url.scheme == "https"
        # A strict cookie would be withheld after a link that was clicked in another site, such as a web terminal.
        response.set_cookie(COOKIE, session.cookie, path=session.root, secure=secure, httponly=True, samesite="lax")
        return response

    def signed_in(path: str, handler: Handler, method: str = "GET") -> Route:
        async def endpoint(request: Request) -> Response:
            session = sessions.find(request.path_params["session"], request.cookies.get(COOKIE, ""))
            caller = await run_in_threadpool(session.caller) if session else None
            if session is None or caller is None:
                return _page("sign_in", 401, refused=False)
            frame = {"session": session, "caller": caller}
            form = await _form(request) if method == "POST" else {}
            if method == "POST" and not matches(form.get("csrf", ""), session.csrf):
                return _page("problem", 403, message="This form did not come from the review page.", **frame)
            try:
                return await handler(app.acting_as(caller), session, request, form)
            except Exception as error:
                if message := explanation_of(error):
                    return _page("problem", 409, message=message, **frame)
                raise

        return Route("/s/{session}" + path, endpoint, methods=[method])

    @asynccontextmanager
    async def lifespan(page: Starlette) -> AsyncIterator[None]:
        async with open_worker(app, only="") as page.state.worker:
            yield

    return Starlette(
        routes=[
            Route("/", enter, methods=["GET", "POST"]),
            Route("/style.css", lambda request: FileResponse(HERE / "style.css")),
            signed_in("/", _showing("overview", pages.overview)),
            signed_in("/requests/{name}", _showing("request", pages.request)),
            signed_in("/requests/{name}/cases/{number:int}", _showing("case", pages.case)),
            signed_in("/requests/{name}", _decide, "POST"),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)],
        lifespan=lifespan,
    )


def _showing(template: str, gather: Callable[..., dict[str, Any]]) -> Handler:
    async def show(app: App, session: Session, request: Request, form: Form) -> Response:
        arguments = {name: value for name, value in request.path_params.items() if name != "session"}
        content = await run_in_threadpool(gather, app, **arguments)
        if (run := content.get("run")) and run.status == "running":
            request.app.state.worker.take(run.id)  # the process that started it may have gone
        notice, session.notice = session.notice, ""
        return await run_in_threadpool(_page, template, session=session, caller=app.caller, notice=notice, **content)

    return show


async def _decide(app: App, session: Session, request: Request, form: Form) -> Response:
    row = await run_in_threadpool(decisions.find_request, app, request.path_params["name"])
    reason = form.get("reason", "")
    match form.get("action"):
        case "approve":
            ticked = [name.removeprefix("point-") for name in form if name.startswith("point-")]
            session.notice = await run_in_threadpool(decisions.approve, app, row.id, reason, ticked)
        case "reject":
            session.notice = await run_in_threadpool(decisions.reject, app, row.id, reason)
        case "rollback":
            session.notice = await run_in_threadpool(decisions.rollback, app, row.harness, reason, row.id)
        case "measure":
            request.app.state.worker.take(await run_in_threadpool(decisions.measure_anyway, app, row.id))
        case _:
            raise ReharnessError("The form names no action.")
    return RedirectResponse(f"{session.root}/requests/{row.id}", 303, HEADERS)


async def _form(request: Request) -> Form:
    """Read a posted form. One that another site sent, or that is too long, comes back empty."""
    origin = request.headers.get("origin")
    if origin is not None and urlsplit(origin).netloc != request.headers["host"]:
        return {}
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            return {}
    return dict(parse_qsl(body.decode(errors="replace")))


def _page(template: str, status: int = 200, /, **content: Any) -> Response:
    return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(content), status, HEADERS)
