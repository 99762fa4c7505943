"""`reharness compare`: a verdict on the working tree, for a person's terminal or for CI."""

from pathlib import Path
from typing import Annotated

import typer

from reharness.cli.options import PullRequest


def compare(
    base: Annotated[str, typer.Option(metavar="REF", help="The commit or branch that the change started from.")],
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The harness's folder.")] = Path(),
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    junit: Annotated[bool, typer.Option("--junit", help="Print JUnit XML.")] = False,
    alternatives: Annotated[bool, typer.Option("--alternatives", help="Add the base on each other model.")] = False,
    base_python: Annotated[Path | None, typer.Option(exists=True, help="The base's own interpreter.")] = None,
    cache: Annotated[Path | None, typer.Option(help="Where to keep replay data. By default, in the home.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Replay nothing.")] = False,
    pull_request: PullRequest = None,
) -> None:
    """Measure the working tree against a git ref. Exits with 1 if it fails, 2 if unmeasured, 3 if it needs review."""
    import traceback
    from functools import partial

    from reharness.app import default_home
    from reharness.cli import compare_formats as formats
    from reharness.cli.acknowledge import judge_change
    from reharness.cli.runs import follow
    from reharness.core.git import fork_point
    from reharness.errors import ReharnessError, explanation_of
    from reharness.promotion.branches.verdict import EXIT_CODES, BranchVerdict, measure
    from reharness.promotion.branches.workspace import open_workspace

    if as_json + markdown + junit > 1:
        raise typer.BadParameter("Give only one of --json, --markdown and --junit.")
    folder, verdict = folder.resolve(), BranchVerdict(base=base)
    try:
        change = judge_change(folder, base, staged=False, pull_request=pull_request).get("")
        if change is None:
            raise ReharnessError(f"The base has no harness.toml in {folder}. Name a harness's own folder.")
        verdict.violations, verdict.acknowledged_by = change.violations, change.acknowledged_by
        verdict.diff_hash, verdict.notes = change.diff_hash, change.notes
        cache = cache or default_home() / "compare"
        python = base_python and base_python.absolute()  # resolving it would leave its environment
        with open_workspace(folder, fork_point(folder, base), verdict.is_held, python) as workspace:
            measure(verdict, workspace, partial(follow, quiet=True), cache, fresh, alternatives)
    except Exception as error:  # no failure of ours may pass for a verdict on the change
        verdict.problem = explanation_of(error) or f"Reharness itself failed ({type(error).__name__})."
        if not explanation_of(error):
            traceback.print_exc()
    if as_json:
        typer.echo(verdict.model_dump_json(indent=2))
    elif markdown or junit:
        typer.echo(formats.as_markdown(verdict) if markdown else formats.as_junit(verdict))
    else:
        formats.print_table(verdict)
    raise typer.Exit(EXIT_CODES[verdict.status])
