"""The operations that MCP clients may call. Approving is not among them: a client can answer any prompt itself."""

from mcp.types import ToolAnnotations

from reharness.evaluation.request import run_evaluation
from reharness.overview import get_harness, list_harnesses
from reharness.revision.propose import propose_revision
from reharness.runs.view import cancel_run, get_run
from reharness.tools.tool import OperationTool

READS = ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
WRITES = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
SPENDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=True)

TOOLS = {
    tool.name: tool
    for tool in (
        OperationTool(list_harnesses, READS),
        OperationTool(get_harness, READS),
        OperationTool(propose_revision, WRITES),
        OperationTool(run_evaluation, SPENDS),
        OperationTool(get_run, READS),
        OperationTool(cancel_run, WRITES),
    )
}
