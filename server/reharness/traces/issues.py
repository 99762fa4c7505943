"""Ranks failures in groups. Each failed trace counts under one issue: a cause, with the tool that it concerns."""

import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from reharness.app import App
from reharness.errors import ReharnessError
from reharness.harnesses.registry import stored_harness
from reharness.traces.findings import name_of
from reharness.traces.ingest import catch_up
from reharness.traces.recording import classify, load_traces
from reharness_store import audit
from reharness_store import traces as store
from reharness_store.issues import DismissalRow, IssueTally, dismissals, tallies
from reharness_store.issues import Selection as Selection

Status = Literal["open", "dismissed", "returned"]
GROUPING_SECONDS = 20  # of one call, for traces that an earlier version stored
GROUPING_BATCH = 100
TREND_SECONDS, TREND_TRACES = 3600, 10  # a trend needs this long, and this many traces in each half
# These are looked for in every trace. The others only explain a failure, so no passing trace can show them.
SIGNS = {
    *("missing_action", "extra_action", "wrong_arguments", "wrong_order", "user_choice", "missing_answer"),
    *("needless_handover", "tool_error", "loop", "no_consent", "unsupported_value"),
}


@dataclass
class Issue:
    """The traces that share one fault."""

    key: str
    count: int = 0  # failed traces that it is the cause of
    passing: int = 0  # passing traces that show it
    unscored: int = 0  # traces with no score that show it
    passing_share: float | None = None
    trend: str | None = None
    status: Status = "open"
    last_time: float = 0
    halves: list[int] = field(default_factory=lambda: [0, 0])  # `count` and `unscored`, earlier and later
    unscored_examples: list[int] = field(default_factory=list)  # numbers of traces

    @property
    def cause(self) -> str:
        return self.key.partition(":")[0]

    @property
    def name(self) -> str:
        return name_of(self.key)


@dataclass
class Ranking:
    """The outcomes of a selection of traces, and its issues with the largest first."""

    failed: int
    passed: int
    unscored: int
    issues: list[Issue]
    is_complete: bool  # False while traces of an earlier version wait to be grouped

    @property
    def total(self) -> int:
        return self.failed + self.passed + self.unscored

    @property
    def causes(self) -> dict[str, int]:
        """Count each failed trace once, the commonest cause first."""
        counts = Counter[str]()
        for issue in self.issues:
            counts[issue.cause] += issue.count
        return dict((+counts).most_common())


def rank_issues(app: App, selection: Selection) -> Ranking:
    """Group the selected traces. The caller must have checked who is asking."""
    catch_up(app, selection.harness)
    is_complete = group_older_traces(app, selection.harness)
    with app.store.read() as session:
        rows, dismissed = tallies(session, selection), dismissals(session, selection.harness)
    found: dict[str, Issue] = {}
    outcomes: dict[str, int] = defaultdict(int)
    for row in rows:
        outcomes["failed" if row.failed else "passed" if row.scored else "unscored"] += row.traces
        for key in filter(None, [row.issue] if row.failed else row.signs.split("\n")):
            _add(found.setdefault(key, Issue(key)), row)
    issues = [issue for issue in found.values() if issue.count or issue.unscored]
    halves = [sum(row.traces for row in rows if row.recent == recent) for recent in (False, True)]
    seconds = max((row.last_time for row in rows), default=0) - min((row.first_time for row in rows), default=0)
    for issue in issues:
        if outcomes["passed"] and issue.cause in SIGNS:
            issue.passing_share = issue.passing / outcomes["passed"]
        if seconds >= TREND_SECONDS and min(halves) >= TREND_TRACES and not selection.run:
            issue.trend = _trend(issue.halves, halves)
        if issue.key in dismissed:
            issue.status = "returned" if issue.last_time > dismissed[issue.key] else "dismissed"
    issues.sort(key=lambda issue: (issue.cause == "unknown", -issue.count, -issue.unscored, issue.key))
    return Ranking(outcomes["failed"], outcomes["passed"], outcomes["unscored"], issues, is_complete)


def dismiss_issue(app: App, harness: str, key: str, undo: bool = False) -> str:
    """Put an issue out of sight until a trace from a later time shows it, or bring it back."""
    stored_harness(app, harness, "read")
    if key not in {issue.key for issue in rank_issues(app, Selection(harness)).issues}:
        raise ReharnessError(f"`{harness}` has no issue {key!r:.100}. Run `reharness issues {harness}` for the ids.")
    with app.store.write() as session:
        row = session.merge(DismissalRow(harness=harness, issue=key, time=time.time()))
        if undo:
            session.flush()
            session.delete(row)
        audit.record(session, app.caller.name, "issue_reopened" if undo else "issue_dismissed", harness, issue=key)
    return f"Reopened: {name_of(key)}." if undo else f"Dismissed until it happens again: {name_of(key)}."


def group_older_traces(app: App, harness: str) -> bool:
    """Group traces that an earlier version stored, the newest first. Return False if time ran out."""
    deadline = time.monotonic() + GROUPING_SECONDS
    while True:
        with app.store.read() as session:
            if not store.ungrouped_entries(session, harness, 1):
                return True
        with app.store.write() as session:
            entries = store.ungrouped_entries(session, harness, GROUPING_BATCH)
            for entry in entries:  # one at a time, since each may be large
                classify(entry, load_traces(session, [entry])[0])
            store.update_entries(session, entries)
        if time.monotonic() > deadline:
            return False


def _add(issue: Issue, row: IssueTally) -> None:
    if row.scored and not row.failed:
        issue.passing += row.traces
        return
    if row.failed:
        issue.count += row.traces
    else:
        issue.unscored += row.traces
        issue.unscored_examples.append(row.last_number)
    issue.halves[row.recent] += row.traces
    issue.last_time = max(issue.last_time, row.last_time)


def _trend(hits: list[int], totals: list[int]) -> str:
    """Compare an issue's share of the later half with that of the earlier, at two standard errors."""
    before, after = hits[0] / totals[0], hits[1] / totals[1]
    pooled = sum(hits) / sum(totals)
    error = math.sqrt(pooled * (1 - pooled) * (1 / totals[0] + 1 / totals[1]))
    if abs(after - before) <= 2 * error:
        return "steady"
    return f"{'rising' if after > before else 'falling'}, {before:.1%} to {after:.1%}"
