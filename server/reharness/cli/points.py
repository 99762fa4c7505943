"""Accepting the points of a held revision at the terminal."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from reharness.cli.options import open_app
from reharness.core.visible import visible
from reharness.errors import ReharnessError

if TYPE_CHECKING:
    from reharness.harnesses.revisions.points import Point


def accept(harness: str, revision: Annotated[str, typer.Argument(help="One that is held for review.")]) -> None:
    """Show a held revision's diff, and ask about each of its points. This promotes nothing."""
    from rich.console import Console

    from reharness.cli.terminal_report import render_diffs
    from reharness.harnesses.registry import sync_harness
    from reharness.harnesses.revisions.points import accept_points, points_of
    from reharness.harnesses.revisions.trees import find_revision, require_live_base
    from reharness.promotion.review_report import diffs_between

    app = open_app()
    opened = sync_harness(app, harness, "read")
    revision = find_revision(app, opened, revision).id
    require_live_base(app, opened, revision)
    points = points_of(app, opened, revision)
    if all(point.accepted_by for point in points):
        typer.echo(f"Revision {revision[:8]} has no point left to accept.")
        return
    Console(highlight=False).print(render_diffs(diffs_between(app, opened, opened.live_revision, revision)))
    accept_points(app, opened, revision, ask_about(points, harness, revision))
    typer.echo(f"Every point of revision {revision[:8]} is accepted.")


def ask_about(points: Sequence["Point"], harness: str, revision: str, unattended: bool = False) -> list[str]:
    """Ask a person at a terminal about each open point, and stop at a no. Return the ids of those points."""

    points = [point for point in points if not point.accepted_by]
    if points and (unattended or not sys.stdin.isatty()):
        raise ReharnessError(
            "This revision is held for review, and no option accepts its points. A person does that at a terminal, "
            f"with `reharness accept {harness} {revision[:8]}`, or on the page of `reharness review`."
        )
    for number, point in enumerate(points, 1):
        typer.echo(f"Point {number} of {len(points)}. {visible(str(point))}")
        typer.confirm("Accept this point?", abort=True)
    return [point.id for point in points]
