"""Follows runs in the terminal."""

import anyio
import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from reharness.app import App
from reharness.evaluation.runs.models import RunView
from reharness.evaluation.runs.worker import run_to_end


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def follow(app: App, run: str, quiet: bool = False) -> RunView:
    """Execute a run behind a progress bar, and unless `quiet`, say so if it did not finish."""
    stages: list[str | None] = [None]

    def show(view: RunView) -> None:
        if view.stage not in stages and not bar.console.is_terminal:  # a log gets a line in place of the bar
            stages.append(view.stage)
            typer.echo(view.stage, err=True)
        bar.update(task, description=view.stage or "Running", completed=view.done, total=view.total)

    with progress_bar() as bar:
        task = bar.add_task("Running", total=None)
        view = anyio.run(run_to_end, app, run, show)
    if view.status != "finished" and not quiet:
        typer.echo(f"The run is {view.status}. {view.message or ''}", err=True)
    return view


def show_spending(run: RunView) -> None:
    if run.usage:
        typer.echo(f"{run.usage.summary()} Run {run.run}.")
        for line in run.usage.by_role or ():
            typer.echo(f"  {line}")
