"""The issues of many traces, as the tool, the command and the review page show them."""

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.diagnosis.examples import Sighting, examples_of
from reharness.diagnosis.visibility import Omittable
from reharness.traces.issues import Issue, Ranking, Selection, Status, rank_issues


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

    def facts(self) -> list[str]:
        """Put the figures into words, for a person."""
        share = [] if self.passing_share is None else [f"{self.passing_share:.0%} of passing traces show it"]
        unscored = [f"{self.unscored} with no score show it"] if self.unscored else []
        return [*share, *unscored, *filter(None, [self.trend, self.status])]


class IssueList(BaseModel):
    summary: str
    issues: list[IssueView]


def issue_list(app: App, selection: Selection, limit: int, dismissed: bool) -> IssueList:
    """Rank and describe issues for a person."""
    return list_of(app, selection, rank_issues(app, selection), limit, dismissed, examples=3, size=300)


def list_of(
    app: App, selection: Selection, ranking: Ranking, limit: int, dismissed: bool, examples: int, size: int
) -> IssueList:
    """Describe the first `limit` issues of a ranking, and say what is left out."""
    wanted = [issue for issue in ranking.issues if dismissed or issue.status != "dismissed"]
    views = [_view_of(app, selection, issue, examples, size) for issue in wanted[:limit]]
    summary = _outcomes_of(ranking, selection)
    if len(views) < len(ranking.issues):
        hidden = len(ranking.issues) - len(wanted)
        summary += f" Shown: {len(views)} of {len(ranking.issues)} issues{f' ({hidden} dismissed)' if hidden else ''}."
    return IssueList(summary=summary, issues=views)


def _view_of(app: App, selection: Selection, issue: Issue, examples: int, size: int) -> IssueView:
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


def _outcomes_of(ranking: Ranking, selection: Selection) -> str:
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
