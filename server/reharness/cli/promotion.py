"""The approver's commands."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from reharness.errors import ReharnessError

if TYPE_CHECKING:
    from reharness.promotion.dossier import Dossier

Request = Annotated[
    str | None,
    typer.Argument(help="A request, or its revision, run or harness. By default, the one request that is waiting."),
]
Reason = Annotated[str, typer.Option(help="Kept in the audit log.")]


def review(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On loopback. A free one by default.")] = 0,
    allow_host: Annotated[str | None, typer.Option(metavar="NAME", help="Of an HTTPS proxy in front.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Open the page where a person approves, rejects and rolls back."""
    import secrets
    import socket
    import threading
    import webbrowser

    import uvicorn

    from reharness.app import App
    from reharness.review.app import LOOPBACK, review_app
    from reharness.team.tokens import caller_of, find_token

    app, link_key = App.open(), secrets.token_urlsafe(32)
    page = review_app(
        app,
        lambda secret: caller_of(token) if (token := find_token(app, secret, approver=True)) else None,
        hosts=[*LOOPBACK, allow_host] if allow_host else LOOPBACK,
        link_key=link_key,
    )
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each page waits 40 ms for an ACK
        link = f"http://127.0.0.1:{listener.getsockname()[1]}/?key={link_key}"
        typer.echo(f"This link signs you in once. Keep it from any agent. Ctrl-C stops the page.\n{link}")
        if browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        uvicorn.Server(uvicorn.Config(page, log_level="warning", access_log=False)).run([listener])


def approve(
    request: Request = None,
    override: Annotated[str, typer.Option(metavar="REASON", help="Approve an inconclusive request.")] = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Show a request's evidence and diff, ask, and write the revision to the harness folder."""
    import anyio

    from reharness.app import App
    from reharness.promotion import decisions
    from reharness.promotion.dossier import dossier_of
    from reharness.runs.worker import run_to_end

    app = App.open()
    dossier = dossier_of(app, request)
    name = dossier.request.id
    if override and dossier.obstacle and dossier.obstacle.overridable and not dossier.evidence.is_measured():
        typer.echo("This request was never measured. Running its cases before you decide.")
        run = anyio.run(run_to_end, app, decisions.measure_anyway(app, name))
        if run.status != "finished":
            raise ReharnessError(f"The run is {run.status}. {run.message}")
        dossier = dossier_of(app, name)
    _show(dossier)
    if (obstacle := dossier.obstacle) and not (obstacle.overridable and override):
        advice = ' To approve it all the same, add --override "your reason".' if obstacle.overridable else ""
        raise ReharnessError(obstacle.message + advice)
    if not yes:
        if not sys.stdin.isatty():
            raise ReharnessError("Nothing was approved: there is no terminal to ask in. In a script, add --yes.")
        typer.confirm("Approve this exact change?", abort=True)
    typer.echo(decisions.approve(app, name, override))
    typer.echo(f"To undo it: reharness rollback {dossier.request.harness}")


def reject(request: Request = None, reason: Reason = "") -> None:
    """Turn a request down."""
    from reharness.app import App
    from reharness.promotion import decisions

    typer.echo(decisions.reject(App.open(), request, reason))


def rollback(
    harness: Annotated[str | None, typer.Argument(help="Needed if several are registered.")] = None,
    reason: Reason = "",
) -> None:
    """Undo the latest approval. Run it again to undo the one before."""
    from reharness.app import App
    from reharness.promotion import decisions

    typer.echo(decisions.rollback(App.open(), harness, reason))


def audit(
    harness: Annotated[str | None, typer.Argument(help="All of them by default.")] = None,
    last: Annotated[int, typer.Option(min=1, help="How many entries to show.")] = 40,
) -> None:
    """Show the audit log, and verify its whole chain of hashes."""
    import json
    import time

    from reharness.app import App
    from reharness.promotion.text import visible
    from reharness.registry import stored_harness
    from reharness_store.audit import broken_entries, recent_entries

    app = App.open()
    if harness:
        stored_harness(app, harness, "read")
    with app.store.read() as session:
        entries, newest = recent_entries(session, last, harness), recent_entries(session, 1)
        broken = list(broken_entries(session))
    for entry in reversed(entries):
        when = time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(entry.time))
        details = " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in entry.details.items())
        typer.echo(visible(f"{entry.number:>5}  {when}  {entry.harness}  {entry.actor}  {entry.action}  {details}"))
    if broken:
        raise ReharnessError(f"The log has been altered: entry {broken[0]} does not follow from the one before it.")
    typer.echo(f"All {newest[0].number} entries verify. Last hash: {newest[0].hash}" if newest else "The log is empty.")


def _show(dossier: "Dossier") -> None:
    from rich.console import Console

    from reharness.promotion.terminal import render

    Console(highlight=False).print(render(dossier))
