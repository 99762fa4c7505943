"""The operations that MCP clients may call. Approving is not among them: a client can answer any prompt itself."""

from mcp.types import ToolAnnotations

from reharness.diagnosis.adding import add_case
from reharness.diagnosis.listing import list_traces
from reharness.diagnosis.reading import get_trace
from reharness.diagnosis.replaying import replay_step
from reharness.diagnosis.report import diagnose
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.operations import cancel_run, get_run
from reharness.harnesses.revisions.propose import propose_revision
from reharness.harnesses.tools.listing import list_harnesses
from reharness.harnesses.tools.overview import get_harness
from reharness.improve.request import compare_revisions, improve_harness
from reharness.promotion.request import request_promotion
from reharness.promotion.watch import watch_release
from reharness.tools.tool import OperationTool

READS = ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
WRITES = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
SPENDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=True)

TOOLS = {
    tool.name: tool
    for tool in (
        OperationTool(list_harnesses, READS),
        OperationTool(get_harness, READS),
        OperationTool(list_traces, READS),
        OperationTool(get_trace, READS),
        OperationTool(diagnose, READS),
        OperationTool(replay_step, SPENDS),
        OperationTool(add_case, WRITES),
        OperationTool(propose_revision, WRITES),
        OperationTool(run_evaluation, SPENDS),
        OperationTool(compare_revisions, SPENDS),
        OperationTool(improve_harness, SPENDS),
        OperationTool(request_promotion, SPENDS),
        OperationTool(watch_release, READS),
        OperationTool(get_run, READS),
        OperationTool(cancel_run, WRITES),
    )
}
