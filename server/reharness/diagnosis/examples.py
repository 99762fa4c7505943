"""The traces that stand for an issue, and what each shows."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.text import answer_in, clip
from reharness.core.trace import Trace
from reharness.diagnosis.visibility import Omittable, find_revealable, reveal
from reharness.traces.actions import departures
from reharness.traces.causes import explain
from reharness.traces.evidence import Flow
from reharness.traces.findings import Finding
from reharness.traces.issues import Issue, Selection
from reharness.traces.masking import preview
from reharness.traces.recording import load_traces
from reharness.traces.symptoms import symptoms
from reharness_store.traces import TraceIndex, entries_by_number


class Sighting(BaseModel):
    trace: str
    step: Omittable[int] = Field(default=None, description="The first wrong step")
    detail: Omittable[str] = None


class FailedExample(Sighting):
    input: str
    output: str
    expected: str


@dataclass
class Shown:
    """A trace that the caller may see, with its fault."""

    entry: TraceIndex
    trace: Trace
    finding: Finding

    def example(self, size: int) -> FailedExample:
        """Describe the trace with its input and outcome, each in about `size` characters."""
        return FailedExample(
            trace=self.entry.id,
            step=step_number(self.finding.step),
            detail=preview(self.finding.detail, 2 * size) or None,
            input=clip(self.entry.input, size + 40),
            output=clip(self.entry.output, size),
            expected=preview(answer_in(self.trace.expected), size),
        )

    def sighting(self, size: int) -> Sighting:
        """Describe only the fault, in about `size` characters."""
        detail = preview(self.finding.detail, size) or clip(f"{self.entry.input} -> {self.entry.output}", size)
        return Sighting(trace=self.entry.id, step=step_number(self.finding.step), detail=detail)


def examples_of(app: App, selection: Selection, issue: Issue, limit: int) -> list[Shown]:
    """Load the latest traces of an issue. Imported ones count as seen from here on."""
    with app.store.read() as session:
        if issue.count:
            filters = vars(selection) | {"imported": selection.imported, "issue": issue.key}
            entries = find_revealable(app, session, min(limit, issue.count), None, **filters)
        else:
            entries = entries_by_number(session, sorted(issue.unscored_examples)[-limit:])
    entries = reveal(app, entries)
    with app.store.read() as session:
        traces = load_traces(session, entries)
    return [Shown(entry, trace, _finding(entry, trace, issue)) for entry, trace in zip(entries, traces, strict=True)]


def step_number(index: int | None) -> int | None:
    """Count a step from 1, as get_trace does."""
    return None if index is None else index + 1


def _finding(entry: TraceIndex, trace: Trace, issue: Issue) -> Finding:
    if entry.failed:
        return explain(trace)
    flow = Flow(trace)
    return next((f for f in (*departures(flow), *symptoms(flow)) if f.issue == issue.key), Finding("unknown"))
