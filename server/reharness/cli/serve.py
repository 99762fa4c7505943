import logging
import sys


def serve() -> None:
    """Run the MCP server on standard input and output."""
    from reharness.app import App
    from reharness.tools.server import ReharnessServer

    logging.basicConfig(level=logging.WARNING, stream=sys.stderr)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # a buffered print would reach the client
    ReharnessServer(App.open()).run()
