"""The approver's commands."""

import json
import secrets
import sys
import threading
import time
from typing import TYPE_CHECKING, Annotated

import typer

from reharness.cli.options import Yes, confirm, open_app
from reharness.cli.points import ask_about
from reharness.core.visible import visible
from reharness.errors import ReharnessError

if TYPE_CHECKING:
    from reharness.promotion.review_report import ReviewReport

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
    import webbrowser

    import uvicorn

    from reharness.cli.listening import serve_until_stopped
    from reharness.web.review.app import LOOPBACK, review_app
    from reharness.web.tokens import caller_of, find_token

    app, link_key = open_app(), secrets.token_urlsafe(32)
    page = review_app(
        app,
        lambda secret: caller_of(token) if (token := find_token(app, secret, approver=True)) else None,
        hosts=[*LOOPBACK, allow_host] if allow_host else LOOPBACK,
        link_key=link_key,
    )

    def announce(address: str) -> None:
        link = f"{address}/?key={link_key}"
        typer.echo(f"This link signs you in once. Keep it from any agent. Ctrl-C stops the page.\n{link}")
        if browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    serve_until_stopped(uvicorn.Config(page, "127.0.0.1", port, log_level="warning", access_log=False), announce)


def show(request: Request = None) -> None:
    """Show a request's evidence and diff, and decide nothing."""
    from reharness.promotion.review_report import review_report

    report = review_report(open_app(), request)
    _show(report)
    name = report.request.id
    typer.echo(_hindrance(report) or f"Next: reharness approve {name}, or reharness reject {name}")


def approve(
    request: Request = None,
    override: Annotated[str, typer.Option(metavar="REASON", help="Approve an inconclusive request.")] = "",
    yes: Yes = False,
) -> None:
    """Show a request's evidence and diff, ask, and write the revision to the harness folder."""
    from reharness.cli.runs import follow
    from reharness.promotion import decisions
    from reharness.promotion.review_report import review_report

    app = open_app()
    report = review_report(app, request)
    name = report.request.id
    if override and report.obstacle and report.obstacle.overridable and not report.evidence.is_measured():
        typer.echo("This request was never measured. Running its cases before you decide.")
        if follow(app, decisions.measure_anyway(app, name)).status != "finished":
            raise typer.Exit(1)
        report = review_report(app, name)
    _show(report)
    if report.obstacle and not (report.obstacle.overridable and override):
        raise ReharnessError(_hindrance(report))
    accepted = ask_about(report.points, report.request.harness, report.request.revision, unattended=yes)
    if not yes:
        confirm("Approve this exact change?", "Nothing was approved")
    typer.echo(decisions.approve(app, name, override, accepted, report.seen))
    typer.echo(f"To undo it: reharness rollback {report.request.harness}")


def reject(request: Request = None, reason: Reason = "") -> None:
    """Turn a request down."""
    from reharness.promotion import decisions

    typer.echo(decisions.reject(open_app(), request, reason))


def rollback(
    harness: Annotated[str | None, typer.Argument(help="Needed if several are registered.")] = None,
    reason: Reason = "",
) -> None:
    """Undo the latest approval. Run it again to undo the one before."""
    from reharness.promotion.rollback import rollback

    typer.echo(rollback(open_app(), harness, reason))


def audit(
    harness: Annotated[str | None, typer.Argument(help="All of them by default.")] = None,
    last: Annotated[int, typer.Option(min=1, help="How many entries to show.")] = 40,
) -> None:
    """Show the audit log, and verify its whole chain of hashes."""

    from reharness.harnesses.registry import stored_harness
    from reharness_store.audit import broken_entries, recent_entries

    app = open_app()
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


def _show(report: "ReviewReport") -> None:
    from rich.console import Console

    from reharness.cli.terminal_report import render

    Console(highlight=False).print(render(report))


def _hindrance(report: "ReviewReport") -> str:
    if not (obstacle := report.obstacle):
        return ""
    command = f'reharness approve {report.request.id} --override "your reason"'
    return obstacle.message + (f" To approve it all the same: {command}" if obstacle.overridable else "")
