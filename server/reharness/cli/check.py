"""`reharness check`: the edit policy as a pre-commit hook or CI step."""

from pathlib import Path
from typing import Annotated

import typer

from reharness.cli.options import PullRequest

OUTCOMES = {"accepted": "allowed", "needs_review": "held for review", "rejected": "rejected"}


def check(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Where to look for harnesses.")] = Path(),
    base: Annotated[str, typer.Option(help="The commit or branch whose code and manifest set the rules.")] = "HEAD",
    staged: Annotated[bool, typer.Option("--staged", help="Judge the index, not the working tree.")] = False,
    pull_request: PullRequest = None,
) -> None:
    """Apply the edit policy to a git diff. Exits with 1 if it rejects the change, and with 3 if that needs review."""
    from reharness.cli.acknowledge import judge_change
    from reharness_policies.rules import status_of

    statuses = set()
    for home, change in judge_change(folder, base, staged, pull_request).items():
        for violation in change.violations:
            line = f"{folder / violation.path}:{violation.line or 1}: {violation.rule}: {violation.message}"
            typer.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))  # a path may hold a newline
        status = status_of(change.violations)
        summary = f"{str(folder / home)!r}: {OUTCOMES[status]} by the edit policy of {base}"
        if change.acknowledged_by:
            summary += f", but {change.acknowledged_by} acknowledged diff {change.diff_hash}"
        else:
            statuses.add(status)
        typer.echo("\n".join([summary, *change.notes]))
    raise typer.Exit(1 if "rejected" in statuses else 3 if "needs_review" in statuses else 0)
