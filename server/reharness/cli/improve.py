from pathlib import Path
from typing import Annotated, Literal

import typer

from reharness.cli.options import Yes, confirm, model_of, open_app
from reharness.core.visible import visible


def improve(
    harness: str,
    rounds: Annotated[int, typer.Option(min=1, max=50)] = 10,
    candidates: Annotated[int, typer.Option(min=1, max=16, help="Revisions asked for in each round.")] = 1,
    max_calls: Annotated[int | None, typer.Option(min=1, help="Of executor, proposer and judge together.")] = None,
    max_cost: Annotated[float | None, typer.Option(min=0.000001, help="USD, for the same.")] = None,
    rule: Literal["race", "strictly_better", "best_candidate"] = "race",
    parent: Annotated[str | None, typer.Option(help="The revision to start from. The live one by default.")] = None,
    yes: Yes = False,
) -> None:
    """Have the proposer model revise a harness in rounds. Nothing goes live."""
    from functools import partial

    from reharness.cli.runs import follow, show_spending
    from reharness.improve.request import improve_harness

    app = open_app()
    start = partial(improve_harness, app, harness, rounds, candidates, max_calls, max_cost, rule, parent)
    if (estimate := follow(app, start(estimate_only=True)).estimate) is None:
        raise typer.Exit(1)
    typer.echo(estimate)
    if not yes:
        confirm("Start?", "Nothing was spent")
    run = follow(app, start())
    for row in run.candidates or []:
        mark, note = "*" if row.revision == run.best else " ", visible(" ".join((row.note or "").split()))
        typer.echo(f"{mark} {row.revision[:8]}  {row.versus or '':<48}  {note}")
    if run.score is not None and run.candidates:
        typer.echo(f"`best` names {run.best}, which scores {run.score:.3f} on {run.candidates[0].cases} cases.")
    for part in run.parts or []:
        typer.echo(f"  {visible(part)}")
    show_spending(run)
    typer.echo(visible(run.recommendation or "No recommendation."))
    if run.status != "finished":
        raise typer.Exit(1)


def single_step(
    folders: Annotated[list[Path], typer.Argument(help="Harness folders, such as those of the gym template.")],
    proposer: Annotated[list[str], typer.Option(help="A litellm name. Repeat it to compare models.")],
    api_base: Annotated[str | None, typer.Option(help="The proposers' endpoint.")] = None,
    proposals: Annotated[int, typer.Option(min=1, max=64)] = 8,
    attempts: Annotated[int, typer.Option(min=1, max=3, help="For each proposal, with the error fed back.")] = 3,
) -> None:
    """Print the paper's single-step table: mean, best and failed proposals, the seed and the fixed loop."""
    from statistics import fmean

    from reharness.cli.runs import follow
    from reharness.harnesses.registry import register
    from reharness.improve.single_step import Row, row_of, start_single_step

    def show(name: str, model: str, rows: list[Row]) -> None:
        seed, loop, mean, best, failed = (fmean(getattr(row, field) for row in rows) for field in Row.model_fields)
        typer.echo(f"| {name} | {model} | {seed:.3f} | {loop:.3f} | {mean:.3f} | {best:.3f} | {failed:.0%} |")

    models = [model_of(name, api_base) for name in proposer]
    app = open_app()
    harnesses = [register(app, folder) for folder in folders]
    typer.echo(f"| Harness | Proposer | Seed | Fixed loop | Mean of {proposals} | Best of {proposals} | Failed |")
    typer.echo("|---" * 7 + "|")
    for model in models:
        rows = []
        for harness in harnesses:
            run = follow(app, start_single_step(app, harness, model, proposals, attempts))
            if run.status != "finished":
                raise typer.Exit(1)
            rows.append(row_of(app, run.run))
            show(harness.name, model.model, rows[-1:])
        if len(rows) > 1:
            show(f"all {len(rows)}", model.model, rows)
