"""What the pages of issues show."""

from typing import Any

from reharness.app import App
from reharness.diagnosis.groups import issue_list
from reharness.diagnosis.selecting import select_traces
from reharness.diagnosis.visibility import open_trace
from reharness.traces.causes import explain, has_failed
from reharness.traces.evidence import Flow
from reharness.traces.findings import WORDING
from reharness.traces.masking import mask_trace, preview
from reharness.traces.packing import pack
from reharness.traces.symptoms import symptoms

ISSUES = 50
STEPS = 200


def issues(app: App, harness: str, since: str, until: str) -> dict[str, Any]:
    """List the issues of a harness's imported traces, the dismissed ones too."""
    found = issue_list(app, select_traces(app, harness, since=since, until=until), ISSUES, dismissed=True)
    return {"harness": harness, "since": since, "until": until, "found": found, "wording": WORDING}


def trace(app: App, name: str) -> dict[str, Any]:
    """Show a trace's steps, masked, around the first one that is wrong."""
    entry, real = open_trace(app, name, "read")
    findings = [*([explain(real)] if has_failed(real) else []), *symptoms(Flow(real))]
    notes = {found.step: preview(found.detail, 600) or found.cause for found in reversed(findings)}
    masked = pack(mask_trace(real)).trace
    start = max(0, (findings[0].step or 0) - STEPS + 20) if findings else 0
    steps = list(enumerate(masked.steps))[start : start + STEPS]
    return {"entry": entry, "trace": masked, "steps": steps, "notes": notes}
