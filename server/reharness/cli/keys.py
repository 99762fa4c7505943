import getpass
import sys
from typing import Annotated

import typer

key = typer.Typer(help="Keys of providers and services.", no_args_is_help=True)


@key.command("set")
def set_key(
    provider: Annotated[str, typer.Argument(help="As in a model's name: openai, anthropic, gemini...")],
    api_base: Annotated[
        str | None, typer.Option(help="Send it to this server alone. By default, your shell's base URL if it has one.")
    ] = None,
) -> None:
    """Store a provider's key, from a hidden prompt or standard input.

    Desktop clients do not pass your shell's environment on to the server.
    """
    from reharness.app import default_home
    from reharness.gateway.keys import known_vendor, store_key
    from reharness.gateway.shell_settings import save_shell_settings

    vendor, home = known_vendor(provider), default_home()
    path = store_key(home, vendor, _read_key(vendor.name), base := api_base or vendor.base_in_environment())
    save_shell_settings(home, vendor)
    where = f" at {base}, and goes nowhere else" if path.name != vendor.name else ""
    typer.echo(f"Stored in {path}, which only you can read. It serves the models named {vendor.name}/...{where}")


@key.command("service")
def set_service_key(name: Annotated[str, typer.Argument(help="As in [services.NAME] of a harness.toml.")]) -> None:
    """Store the key that "{key}" stands for in a service's headers or env."""
    from reharness.app import default_home
    from reharness.core.vendors import Vendor
    from reharness.errors import ReharnessError
    from reharness.gateway.keys import PROVIDER, store_key

    if not PROVIDER.fullmatch(name):
        raise ReharnessError("Name the service as it stands in [services.NAME]. Nothing was stored.")
    typer.echo(f"Stored in {store_key(default_home(), Vendor(name), _read_key(name))}, which only you can read.")


def _read_key(name: str) -> str:
    return (getpass.getpass(f"Key for {name}: ") if sys.stdin.isatty() else sys.stdin.read(10_000)).strip()
