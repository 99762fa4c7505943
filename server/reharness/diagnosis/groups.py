"""The issues of many traces, as the tool, the command and the review page show them."""

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.diagnosis.examples import Sighting, examples_of
from reharness.diagnosis.visibility import Omittable
from reharness.traces.issues import Issue, Ranking, Selection, Status


class IssueView(BaseModel):
    issue: str
    name: str
    count: int
    passing_share: Omittable[float] = Field(default=None, description="Of passing traces, those that show it too")
    unscored: Omittable[int] = Field(default=None, description="Traces with no score that show it")
    trend: Omittable[str] = None
    status: Omittable[Status] = None
    examples: list[Sighting]
    next_call: Omittable[str] = None


def view_of(app: App, selection: Selection, issue: Issue, examples: int, size: int) -> IssueView:
    """Describe an issue with its latest examples, each in about `size` characters."""
    sightings = [shown.sighting(size) for shown in examples_of(app, selection, issue, examples)]
    return IssueView(
        issue=issue.key,
        name=issue.name,
        count=issue.count,
        passing_share=None if issue.passing_share is None else round(issue.passing_share, 3),
        unscored=issue.unscored or None,
        trend=issue.trend,
        status=None if issue.status == "open" else issue.status,
        examples=sightings,
        next_call=_next_call(issue, sightings[0]) if sightings else None,
    )


def outcomes_of(ranking: Ranking, selection: Selection) -> str:
    """Say in a sentence or two how many traces failed."""
    kind = "feedback " if selection.run else "imported " if selection.imported else ""
    summary = f"{ranking.failed} of {ranking.total} {kind}traces failed."
    if ranking.unscored:
        summary += f" {ranking.unscored} have no score; the operator can put a question to them with `reharness judge`."
    if not ranking.is_complete:
        summary += " Older traces are still being grouped: ask again to count them."
    return summary


def _next_call(issue: Issue, example: Sighting) -> str:
    if issue.cause == "evidence_lost":
        return f"replay_step(trace={example.trace}, restore_evidence=true)"
    return f"get_trace(trace={example.trace}{f', step={example.step}' if example.step else ''})"
