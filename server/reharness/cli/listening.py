"""How `serve --http` and `review` take a port and serve on it."""

import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from reharness.errors import ReharnessError


def serve_until_stopped(config: uvicorn.Config, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` is given the address once it takes connections."""
    try:
        config.load()
    except OSError as error:
        raise ReharnessError(
            f"--tls-cert and --tls-key must name a certificate and its private key, as PEM files ({error})."
        ) from None
    host, family = (f"[{config.host}]", socket.AF_INET6) if ":" in config.host else (config.host, socket.AF_INET)
    try:
        listener = socket.create_server((config.host, config.port), family=family)
    except OSError as error:
        raise ReharnessError(f"Cannot listen there. Give another --port, or 0 for a free one. {error}") from None
    with listener, suppress(KeyboardInterrupt):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
        announce(f"{'https' if config.is_ssl else 'http'}://{host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
