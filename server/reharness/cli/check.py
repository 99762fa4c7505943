"""`reharness check`: the edit policy as a pre-commit hook or CI step."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Where to look for harnesses.")] = Path(),
    base: Annotated[str, typer.Option(help="The commit or branch whose code and manifest set the rules.")] = "HEAD",
    staged: Annotated[bool, typer.Option("--staged", help="Judge the index, not the working tree.")] = False,
) -> None:
    """Apply the edit policy to a git diff. Exits with 1 if it would reject the change."""
    from reharness.cli.gitdiff import check_changes

    verdicts = check_changes(folder, base, staged)
    for home, violations in verdicts.items():
        for violation in violations:
            line = f"{folder / violation.path}:{violation.line or 1}: {violation.rule}: {violation.message}"
            typer.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))  # a path may hold a newline
        typer.echo(f"{str(folder / home)!r}: {'rejected' if violations else 'allowed'} by the edit policy of {base}")
    raise typer.Exit(int(any(verdicts.values())))
