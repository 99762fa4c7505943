"""The review page's routes, and the checks that every request passes first."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import Route

from reharness.app import App
from reharness.errors import ReharnessError, explanation_of
from reharness.evaluation.runs.worker import open_worker
from reharness.promotion import decisions
from reharness.promotion.rollback import rollback
from reharness.traces.issues import dismiss_issue
from reharness.web.review import issues, pages
from reharness.web.review.rendering import HEADERS, HERE, render
from reharness.web.review.sessions import COOKIE, SESSION_SECONDS, TICKET, Authenticate, Session, Sessions, matches

LOOPBACK = ("127.0.0.1", "localhost")
MAX_FORM_BYTES = 64 << 10
DESTINATION = re.compile(r"/requests/\w+(/cases/\d+)?\Z", re.ASCII)
DECISIONS = {"approve": "approved", "reject": "rejected", "rollback": "rolled_back"}

Form = Mapping[str, str]
Handler = Callable[[App, Session, Request, Form], Awaitable[Response]]


def review_app(
    app: App, authenticate: Authenticate, hosts: Sequence[str] = LOOPBACK, link_key: str | None = None
) -> Starlette:
    """Build the page. `authenticate` names a credential's holder, and `/?key=<link_key>` signs in the operator once."""
    sessions = Sessions(authenticate, app.caller, link_key)

    async def enter(request: Request) -> Response:
        form = await _form(request) if request.method == "POST" else {}
        destination = _destination(form.get("destination", ""))
        if request.method == "POST":
            session = await run_in_threadpool(sessions.sign_in, form.get("credential", "").strip()) if form else None
        elif "key" in request.query_params:
            session = sessions.follow_link(request.query_params["key"])
        elif session := sessions.spend_ticket(request.cookies.get(TICKET, "")):
            remember = {"Cache-Control": f"private, max-age={SESSION_SECONDS}", "Vary": "Cookie"}
            return RedirectResponse(f"{session.root}/", 302, HEADERS | remember)
        else:
            return render("sign_in", 401, refused=False, destination="")
        if session is None:
            return render("sign_in", 401, refused=True, destination=destination)
        session.destination = destination
        response = RedirectResponse("/", 303, HEADERS)
        secure = request.url.scheme == "https"
        # A strict cookie would be withheld after a link that was clicked in another site, such as a web terminal.
        for name, value, path in [
            (COOKIE, session.cookie, session.root),
            (TICKET, sessions.issue_ticket(session), "/"),
        ]:
            response.set_cookie(name, value, path=path, secure=secure, httponly=True, samesite="lax")
        return response

    async def sign_out(app: App, session: Session, request: Request, form: Form) -> Response:
        sessions.sign_out(session)
        response = RedirectResponse("/", 303, HEADERS)
        response.delete_cookie(COOKIE, session.root)
        response.delete_cookie(TICKET)
        return response

    def signed_in(path: str, handler: Handler, method: str = "GET") -> Route:
        async def endpoint(request: Request) -> Response:
            session = sessions.find(request.path_params["session"], request.cookies.get(COOKIE, ""))
            caller = await run_in_threadpool(session.caller) if session else None
            if session is None or caller is None:
                return render("sign_in", 401, refused=False, destination=_destination(request.url.path))
            frame = {"session": session, "caller": caller}
            form = await _form(request) if method == "POST" else {}
            if method == "POST" and not matches(form.get("csrf", ""), session.csrf):
                return render("problem", 403, message="This form did not come from the review page.", **frame)
            try:
                return await handler(app.acting_as(caller), session, request, form)
            except Exception as error:
                if message := explanation_of(error):
                    return render("problem", 409, message=message, **frame)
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
            signed_in("/", _overview),
            signed_in("/sign-out", sign_out, "POST"),
            signed_in("/requests/{name}", _request),
            signed_in("/requests/{name}/cases/{number:int}", _case),
            signed_in("/requests/{name}", _decide, "POST"),
            signed_in("/issues/{name}", _issues),
            signed_in("/issues/{name}", _dismiss, "POST"),
            signed_in("/traces/{name}", _trace),
            signed_in("/{unknown:path}", _unknown),
        ],
        exception_handlers=dict.fromkeys((404, 405), lambda request, error: render("missing", 404)),
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)],
        lifespan=lifespan,
    )


async def _overview(app: App, session: Session, request: Request, form: Form) -> Response:
    if destination := session.destination:
        session.destination = ""
        return RedirectResponse(session.root + destination, 303, HEADERS)
    number = request.query_params.get("page", "")
    page = int(number) if re.fullmatch(r"[0-9]{1,6}", number) else 0
    content = await run_in_threadpool(pages.overview, app, request.query_params.get("q", "").strip()[:200], page)
    return await _show(app, session, "overview", content)


async def _request(app: App, session: Session, request: Request, form: Form, problem: str = "") -> Response:
    """Show a request. After a decision that was not made, show why, and keep what was typed."""
    content = await run_in_threadpool(pages.request, app, request.path_params["name"])
    if (run := content["run"]) and run.status == "running":
        request.app.state.worker.take(run.id)  # the process that started it may have gone
    content |= {"problem": problem, "form": form}
    return await _show(app, session, "request", content, 409 if problem else 200)


async def _case(app: App, session: Session, request: Request, form: Form) -> Response:
    content = await run_in_threadpool(pages.case, app, request.path_params["name"], request.path_params["number"])
    return await _show(app, session, "case", content)


async def _issues(app: App, session: Session, request: Request, form: Form) -> Response:
    period = (request.query_params.get(name, "")[:40] for name in ("since", "until"))
    content = await run_in_threadpool(issues.issues, app, request.path_params["name"], *period)
    return await _show(app, session, "issues", content)


async def _dismiss(app: App, session: Session, request: Request, form: Form) -> Response:
    harness, key, undo = request.path_params["name"], unquote(form.get("issue", "")), form.get("action") == "reopen"
    session.notice = await run_in_threadpool(dismiss_issue, app, harness, key, undo)
    return RedirectResponse(f"{session.root}/issues/{harness}", 303, HEADERS)


async def _trace(app: App, session: Session, request: Request, form: Form) -> Response:
    return await _show(app, session, "trace", await run_in_threadpool(issues.trace, app, request.path_params["name"]))


async def _unknown(app: App, session: Session, request: Request, form: Form) -> Response:
    return await _show(app, session, "missing", {}, 404)


async def _show(app: App, session: Session, template: str, content: dict[str, Any], status: int = 200) -> Response:
    frame = {"session": session, "caller": app.caller, "notice": session.notice}
    session.notice = ""
    return await run_in_threadpool(render, template, status, **frame, **content)


async def _decide(app: App, session: Session, request: Request, form: Form) -> Response:
    row = await run_in_threadpool(decisions.find_request, app, request.path_params["name"])
    action, reason, seen = (form.get(name, "") for name in ("action", "reason", "seen"))
    try:
        match action:
            case "approve":
                ticked = [name.removeprefix("point-") for name in form if name.startswith("point-")]
                session.notice = await run_in_threadpool(decisions.approve, app, row.id, reason, ticked, seen)
            case "reject":
                session.notice = await run_in_threadpool(decisions.reject, app, row.id, reason, seen)
            case "rollback":
                session.notice = await run_in_threadpool(rollback, app, row.harness, reason, row.id, seen)
            case "measure":
                request.app.state.worker.take(await run_in_threadpool(decisions.measure_anyway, app, row.id))
            case _:
                raise ReharnessError("The form names no action.")
    except decisions.DecidedMeanwhile as other:
        if (other.decider, other.decision) != (app.caller.name, DECISIONS[action]):  # else it is a double click
            return await _request(app, session, request, {}, str(other))
    except ReharnessError as error:
        return await _request(app, session, request, form, str(error))
    return RedirectResponse(f"{session.root}/requests/{row.id}", 303, HEADERS)


def _destination(path: str) -> str:
    """Keep the part of an address that names a request or a case, in whichever session it was made."""
    return found[0] if (found := DESTINATION.search(path)) else ""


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
