import sys
from typing import Annotated

import typer

from reharness.errors import ReharnessError

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def confirm(question: str, otherwise: str) -> None:
    """Only a person at a terminal can answer: piped input never counts as a yes."""
    if not sys.stdin.isatty():
        raise ReharnessError(f"{otherwise}: there is no terminal to ask in. In a script, add --yes.")
    typer.confirm(question, abort=True)
