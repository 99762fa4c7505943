import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from reharness.errors import ReharnessError

PemFile = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A PEM file, for HTTPS.")]


def serve(
    http: Annotated[bool, typer.Option("--http", help="Serve /mcp and /v1/traces to holders of tokens.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8791,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs HTTPS.")] = "127.0.0.1",
    tls_cert: PemFile = None,
    tls_key: PemFile = None,
) -> None:
    """Run the MCP server, on standard input and output unless --http is given."""
    from reharness.app import App
    from reharness.logs import log_to_stderr

    log_to_stderr()
    if not http:
        from reharness.tools.server import ReharnessServer

        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # or a print could reach the client
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would wait for the thread that reads standard input
        return ReharnessServer(App.open()).run()
    if host not in ("127.0.0.1", "localhost", "::1") and not tls_cert:
        raise ReharnessError(
            f"On {host}, tokens would cross the network in the clear. Give --tls-cert and --tls-key, or stay on "
            "127.0.0.1 behind a proxy that speaks HTTPS."
        )

    import uvicorn

    from reharness.team.http import http_app

    print(f"Serving {'https' if tls_cert else 'http'}://{host}:{port}/mcp", flush=True)
    return uvicorn.run(
        http_app(App.open()),
        host=host,
        port=port,
        ssl_certfile=tls_cert,
        ssl_keyfile=tls_key,
        ws="none",
        log_config=None,
        timeout_keep_alive=120,  # past the idle time of clients and proxies, which would meet a closed connection
        timeout_graceful_shutdown=5,
    )


def connect(
    client: Literal["claude-desktop", "claude-code", "cursor", "vscode"],
    config: Annotated[Path | None, typer.Option(help="The client's file, where it is not the usual one.")] = None,
) -> None:
    """Add Reharness to a client's configuration, keeping its other servers and a backup."""
    from reharness.app import App
    from reharness.clients import connect_client

    path, backup = connect_client(App.open(), client, config)
    print(f"Wrote {path}." + (f" The old file is {backup.name}." if backup else ""))
    print("Restart the client, and ask it to list your harnesses.")
    print("It will not see your shell's keys: store one with `reharness key set PROVIDER`.")
