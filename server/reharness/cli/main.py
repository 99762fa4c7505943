"""The `reharness` command. Each command imports what it needs when it runs, so that all start quickly."""

import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from reharness.cli import (
    acknowledge,
    call,
    cases,
    check,
    compare,
    demo,
    harnesses,
    improve,
    issues,
    keys,
    onboarding,
    points,
    promotion,
    serve,
    tokens,
    traces,
    training,
    watch,
)
from reharness.errors import explanation_of

cli = typer.Typer(
    help="Improve an agent by revising its harness, not its model. Only a person promotes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

PANELS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Set up": {
        "demo": demo.demo,
        "init": onboarding.init,
        "add": harnesses.add,
        "doctor": onboarding.doctor,
        "list": harnesses.list_all,
        "cases": cases.cases,
        "check-judge": cases.check_judge,
        "remove": harnesses.remove,
        "key": keys.key,
    },
    "Serve": {"connect": serve.connect, "serve": serve.serve, "token": tokens.token, "call": call.call},
    "Improve": {"evaluate": harnesses.evaluate, "improve": improve.improve, "single-step": improve.single_step},
    "Approve": {
        "review": promotion.review,
        "show": promotion.show,
        "accept": points.accept,
        "approve": promotion.approve,
        "reject": promotion.reject,
        "rollback": promotion.rollback,
        "audit": promotion.audit,
    },
    "Ship": {
        "compare": compare.compare,
        "check": check.check,
        "acknowledge": acknowledge.acknowledge,
        "watch": watch.watch,
    },
    "Traces": {
        "import": traces.import_traces,
        "pull-langfuse": traces.pull_langfuse,
        "issues": issues.issues,
        "dismiss": issues.dismiss,
        "judge": issues.judge,
        "cases-from-traces": traces.cases_from_traces,
        "prune": traces.prune,
    },
    "Train": {"export": training.export, "train": training.train},
}

for panel, commands in PANELS.items():
    for name, command in commands.items():
        if isinstance(command, typer.Typer):
            cli.add_typer(command, name=name, rich_help_panel=panel)
        else:
            cli.command(name, rich_help_panel=panel)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"reharness {version('reharness')}")
        raise typer.Exit


@cli.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(50_000)  # the default collects so often that it slows both start-up and a busy server
    try:
        cli()
    except Exception as error:
        if not (message := explanation_of(error) or (isinstance(error, OSError) and str(error))):
            raise
        sys.exit(f"reharness: {message}")
