import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from anyio import to_thread
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, Resource, TextContent, Tool

from reharness.app import App
from reharness.core.tasks import background
from reharness.errors import ReharnessError, explanation_of
from reharness.evaluation.runs.models import RunView
from reharness.evaluation.runs.worker import Worker, open_worker
from reharness.promotion.watch import keep_watching
from reharness.tools.catalog import TOOLS
from reharness.tools.guidance import INSTRUCTIONS, explain_answer, improve_agent
from reharness.tools.resources import add_resources, harness_resources
from reharness_policies.access import Caller

MAX_RESULT_CHARACTERS = 24_000
LOCAL_CLIENT = Caller("local client")

log = logging.getLogger(__name__)


class ReharnessServer(MCPServer[Worker]):
    """Serves the tools, prompts and resources, and executes runs. `identify` names the caller of each request."""

    def __init__(self, app: App, identify: Callable[[], Caller] = lambda: LOCAL_CLIENT) -> None:
        @asynccontextmanager
        async def lifespan(_server: object) -> AsyncIterator[Worker]:
            async with open_worker(app) as worker, background() as tasks:
                tasks.start_soon(keep_watching, app)
                yield worker

        super().__init__(
            "reharness",
            title="Reharness",
            version=version("reharness"),
            instructions=INSTRUCTIONS,
            lifespan=lifespan,
            log_level=None,
            subscriptions=False,
        )
        self.current_app: Callable[[], App] = lambda: app.acting_as(identify())
        for prompt in (improve_agent, explain_answer):
            self.prompt()(prompt)
        add_resources(self, self.current_app)

    async def list_resources(self) -> list[Resource]:
        return await to_thread.run_sync(harness_resources, self.current_app())

    async def list_tools(self) -> list[Tool]:
        return [tool.definition for tool in TOOLS.values()]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Worker, Any] | None = None
    ) -> CallToolResult:
        assert context is not None
        reports = 0

        async def report(run: RunView) -> None:
            nonlocal reports
            reports += 1  # progress must rise with each notice, and the count of cases may not
            done = f"{run.done} of {run.total} cases" if run.total else f"{run.kind} running"
            await context.report_progress(reports, message=done)

        try:
            if name not in TOOLS:
                raise ReharnessError(f"No tool {name!r:.80}. The tools are {', '.join(TOOLS)}.")
            result = await TOOLS[name].call(
                self.current_app(), context.request_context.lifespan_context, arguments, report
            )
        except Exception as error:
            if message := explanation_of(error):
                return _error(message)
            log.exception("Tool %s failed.", name)
            return _error(f"`{name}` failed inside Reharness. Ask the operator to read the server's log.")
        # Some clients show only the text and some only the structure, so each is complete.
        text = result.model_dump_json(exclude_none=True)
        if len(text) > MAX_RESULT_CHARACTERS:
            return _error(f"The result is over {MAX_RESULT_CHARACTERS:,} characters. Call `{name}` for a smaller part.")
        return CallToolResult(content=[TextContent(text=text)], structured_content=result.model_dump(mode="json"))


def _error(message: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=message[:4000])], is_error=True)
