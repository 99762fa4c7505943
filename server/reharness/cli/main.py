"""The `reharness` command. Each command imports what it needs when it runs, so that all start quickly."""

import sys

import typer

from reharness.cli import harnesses, serve
from reharness.errors import ReharnessError

cli = typer.Typer(
    help="Improve an agent by revising its harness, not its model. Only a person promotes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for panel, commands in {
    "Set up": {"add": harnesses.add, "list": harnesses.list_all, "serve": serve.serve},
    "Measure": {"evaluate": harnesses.evaluate},
}.items():
    for name, command in commands.items():
        cli.command(name, rich_help_panel=panel)(command)


def main() -> None:
    try:
        cli()
    except Exception as error:
        from reharness_store.database import StoreError

        if not isinstance(error, ReharnessError | StoreError | OSError):
            raise
        sys.exit(f"reharness: {error}")
