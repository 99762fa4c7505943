import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

REHARNESS = str(Path(sys.executable).with_name("reharness"))
# What the fixture `no_waiting_for_release` does, for a server in a process of its own.
NO_WAITING = """
import reharness.cli.main, reharness.evaluation.runs.secrecy as secrecy
secrecy.release_time = lambda elapsed, seconds_per_case: 0
reharness.cli.main.main()
"""
SERVE = [sys.executable, "-P", "-c", NO_WAITING, "serve"]


class Tools:
    """A real MCP client, with the checks that most tests want."""

    def __init__(self, client):
        self.client, self.seen = client, []

    async def attempt(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        self.seen.append(result.model_dump_json())
        return result

    async def call(self, tool, **arguments):
        result = await self.attempt(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    async def error(self, tool, **arguments):
        result = await self.attempt(tool, **arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text

    async def finish(self, tool, **arguments):
        run = await self.call(tool, **arguments)
        with anyio.fail_after(180):
            while run["status"] == "running":
                run = await self.call("get_run", run=run["run"])
        return run

    async def propose(self, harness, *edits, **arguments):
        """Each edit is (path, old, new)."""
        edits = [dict(zip(("path", "old", "new"), edit, strict=True)) for edit in edits]
        return await self.call("propose_revision", harness=harness, rationale="Try it.", edits=edits, **arguments)


@asynccontextmanager
async def connect(app, caller=None, **options):
    """Tools served in this process. `mode="legacy"` speaks the handshake era of the protocol."""
    from reharness.tools.server import LOCAL_CLIENT, ReharnessServer

    async with Client(ReharnessServer(app, lambda: caller or LOCAL_CLIENT), **options) as client:
        yield Tools(client)


@asynccontextmanager
async def connect_stdio(pid_file=os.devnull, **options):
    """Tools served by `reharness serve`, in this environment's REHARNESS_HOME."""
    launch = ["-c", 'echo $$ > "$0"; exec "$@"', str(pid_file), *SERVE]
    async with Client(StdioServerParameters(command="sh", args=launch, env=dict(os.environ)), **options) as client:
        yield Tools(client)


def run_cli(*arguments, input="", **options):
    command = [REHARNESS, *map(str, arguments)]
    return subprocess.run(command, input=input, capture_output=True, text=True, check=False, **options)
