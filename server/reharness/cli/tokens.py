import time
from typing import Annotated

import typer

from reharness.cli.options import open_app
from reharness.errors import ReharnessError

token = typer.Typer(help="Credentials for `serve --http` and for the review page.", no_args_is_help=True)


@token.command()
def create(
    name: Annotated[str, typer.Argument(help="The person or agent, as the audit log will name them.")],
    harness: Annotated[list[str] | None, typer.Option(help="A harness that it may see. Repeat for more.")] = None,
    all_harnesses: Annotated[bool, typer.Option("--all-harnesses", help="Those registered later too.")] = False,
    scopes: Annotated[str, typer.Option(help="Any of read, ingest, propose, evaluate, request.")] = "read",
    approver: Annotated[bool, typer.Option("--approver", help="For the review page. It cannot call tools.")] = False,
    days: Annotated[float | None, typer.Option(min=0, max=36_500, help="Days until it expires.")] = None,
    calls_per_day: Annotated[int | None, typer.Option(min=0, max=10**9, help="Its budget in model calls.")] = None,
    cost_per_day: Annotated[float | None, typer.Option(min=0, max=10**9, help="Its budget in USD.")] = None,
    requests_per_minute: Annotated[int, typer.Option(min=1, max=10**9)] = 1200,
) -> None:
    """Create a token and print it, this once."""
    from reharness.web.tokens import create_token

    if bool(harness) == all_harnesses and (harness or not approver):
        raise ReharnessError("Say what the token may see: --harness NAME, or --all-harnesses.")
    if days == 0:
        raise ReharnessError("With --days 0 the token would be born expired. For one that lasts, leave --days out.")
    secret = create_token(
        open_app(),
        name,
        harnesses=harness or None,
        scopes=scopes.lower().replace(",", " ").split(),
        approver=approver,
        days=days,
        calls_per_day=calls_per_day,
        cost_per_day=cost_per_day,
        requests_per_minute=requests_per_minute,
    )
    typer.echo(secret)
    reach = f"It decides on {', '.join(harness or ['all harnesses'])}. " if approver else ""
    typer.echo(f"{reach}Keep it safe: it cannot be shown again.", err=True)


@token.command("list")
def list_tokens() -> None:
    """List the tokens, without their secrets."""
    from reharness.web.tokens import state_of
    from reharness_store.tokens import all_tokens

    with open_app().store.read() as session:
        for row in all_tokens(session):
            caps = {"calls a day": row.calls_per_day, "USD a day": row.cost_per_day}
            columns = [
                row.name,
                state_of(row),
                "approver" if row.approver else ",".join(row.scopes),
                "all harnesses" if row.harnesses is None else ",".join(row.harnesses),
                *(f"{cap} {unit}" for unit, cap in caps.items() if cap is not None),
                time.strftime("until %Y-%m-%d %H:%M UTC", time.gmtime(row.expires)) if row.expires else "no expiry",
            ]
            typer.echo("  ".join(columns))


@token.command()
def revoke(name: str) -> None:
    """Revoke a name's token and approver credential, from the next request on."""
    from reharness.web.tokens import revoke_token

    revoke_token(open_app(), name)
    typer.echo(f"Revoked {name}.")
