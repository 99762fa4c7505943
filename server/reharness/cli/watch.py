"""`reharness watch`: production before and after the latest approval."""

from typing import Annotated

import typer

from reharness.cli.options import open_app
from reharness.core.visible import visible


def watch(harness: str, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Compare production traces before and after the latest approval. Exits with 1 for a regression."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from reharness.promotion.watch import watch_release
    from reharness.promotion.watch_measures import cells_of

    report = watch_release(open_app(), harness)
    if as_json:
        typer.echo(report.model_dump_json(indent=2))
    else:
        if report.measures:
            typer.echo(f"Request {report.request}: {report.traces_before} traces before, {report.traces_after} after.")
            table = Table("", "Before", "After", "Change, as an interval", "", box=None, pad_edge=False)
            for one in report.measures:
                verdict = {"worse": "[red]worse", "better": "[green]better", "unclear": ""}[one.change]
                table.add_row(Text(visible(one.name)), *cells_of(one), verdict)
            Console(highlight=False).print(table)
        typer.echo(visible(report.next))
    raise typer.Exit(int(report.status == "regressed"))
