"""What several commands take: options, a yes, a model and the store."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from reharness.errors import ReharnessError

if TYPE_CHECKING:
    from reharness.app import App
    from reharness.core.manifest import Model

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
PullRequest = Annotated[
    int | None, typer.Option(min=1, metavar="NUMBER", help="Look for a code owner's acknowledgement in its reviews.")
]


def open_app() -> "App":
    from reharness.app import App  # here, so that --help does not wait for the database's libraries

    return App.open()


def confirm(question: str, otherwise: str) -> None:
    """Ask a person at a terminal, and stop unless they agree. Piped input never counts as a yes."""
    if not sys.stdin.isatty():
        raise ReharnessError(f"{otherwise}: there is no terminal to ask in. In a script, add --yes.")
    typer.confirm(question, abort=True)


def model_of(name: str, api_base: str | None) -> "Model":
    from reharness.core.manifest import Model

    try:
        return Model(model=name, api_base=api_base)
    except ValueError:
        raise ReharnessError("A model needs a name, and --api-base an http or https address.") from None
