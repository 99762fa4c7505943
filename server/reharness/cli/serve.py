import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from reharness.cli.options import open_app
from reharness.errors import ReharnessError

HOST, PORT = "127.0.0.1", 8791
PemFile = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A PEM file, for HTTPS.")]


def serve(
    http: Annotated[bool, typer.Option("--http", help="Serve /mcp and /v1/traces to holders of tokens.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = PORT,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs HTTPS.")] = HOST,
    tls_cert: PemFile = None,
    tls_key: PemFile = None,
) -> None:
    """Run the MCP server, on standard input and output unless --http is given."""
    from reharness.app import default_home
    from reharness.cli.logs import log_to_stderr
    from reharness.gateway.shell_settings import apply_shell_settings

    log_to_stderr()
    apply_shell_settings(default_home())
    if http:
        _serve_http(host, port, tls_cert, tls_key)
    elif (host, port) != (HOST, PORT) or tls_cert or tls_key:
        raise ReharnessError("--host, --port, --tls-cert and --tls-key need --http.")
    else:
        _serve_stdio()


def _serve_stdio() -> None:
    from reharness.tools.server import ReharnessServer

    if sys.stdin.isatty():
        typer.echo("Waiting for an MCP client on standard input. `reharness connect` sets one up.", err=True)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # or a print could reach the client
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would wait for the thread that reads standard input
    ReharnessServer(open_app()).run()


def _serve_http(host: str, port: int, tls_cert: Path | None, tls_key: Path | None) -> None:
    if tls_key and not tls_cert:
        raise ReharnessError("--tls-key needs --tls-cert.")
    if host not in (HOST, "localhost", "::1") and not tls_cert:
        raise ReharnessError(
            f"On {host}, tokens would cross the network in the clear. Give --tls-cert and --tls-key, or stay on "
            f"{HOST} behind a proxy that speaks HTTPS."
        )

    import uvicorn

    from reharness.cli.listening import serve_until_stopped
    from reharness.web.http import http_app

    config = uvicorn.Config(
        http_app(open_app()),
        host,
        port,
        ssl_certfile=tls_cert,
        ssl_keyfile=tls_key,
        ws="none",
        log_config=None,
        timeout_keep_alive=120,  # past the idle time of clients and proxies, which would meet a closed connection
        timeout_graceful_shutdown=5,
    )
    serve_until_stopped(config, lambda address: typer.echo(f"Serving {address}/mcp"))


def connect(
    client: Literal["claude-desktop", "claude-code", "cursor", "vscode"],
    config: Annotated[Path | None, typer.Option(help="The client's file, where it is not the usual one.")] = None,
) -> None:
    """Add Reharness to a client's configuration, keeping its other servers and a backup."""
    from reharness.cli.clients import connect_client

    path, backup = connect_client(open_app(), client, config)
    typer.echo(f"Wrote {path}." + (f" The old file is {backup.name}." if backup else ""))
    typer.echo("Restart the client, and ask it to list your harnesses.")
    typer.echo("It gets this shell's base URLs, proxies and certificates. For a key, run `reharness key set PROVIDER`.")
