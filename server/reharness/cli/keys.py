import getpass
import sys
from typing import Annotated

import typer

key = typer.Typer(help="Provider keys.", no_args_is_help=True)


@key.command("set")
def set_key(
    provider: Annotated[str, typer.Argument(help="As in a model's name: openai, anthropic, gemini...")],
) -> None:
    """Store a provider's key, from a hidden prompt or standard input.

    Desktop clients do not pass your shell's environment on to the server.
    """
    from reharness.app import default_home
    from reharness.gateway.keys import store_key

    provider = provider.lower().removesuffix("_api_key")  # people give the variable's name
    secret = getpass.getpass(f"Key for {provider}: ") if sys.stdin.isatty() else sys.stdin.read(10_000)
    path = store_key(default_home(), provider, secret.strip())
    typer.echo(f"Stored in {path}, which only you can read. It serves the models named {provider}/...")
