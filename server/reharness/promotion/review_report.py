"""All that an approver is shown about a request, on the review page and in the terminal alike."""

import difflib
import time
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Literal

from reharness.app import App
from reharness.core.evidence import Evidence
from reharness.core.harness import Harness
from reharness.evaluation.request_status import Status, status_under
from reharness.harnesses.revisions.checkout import changed_files
from reharness.harnesses.revisions.points import Point, points_of
from reharness.harnesses.revisions.trees import find_revision, protection_of
from reharness.promotion.decisions import Obstacle, despite_faults, find_request, obstacle_to, state_seen
from reharness.promotion.rollback import next_to_roll_back
from reharness_store.decisions import history_of
from reharness_store.promotions import PromotionRow
from reharness_store.runs import ended_searches

CONTEXT_LINES = 5

FileChange = Literal["new file", "deleted file", ""]


@dataclass(frozen=True)
class Line:
    sign: Literal[" ", "-", "+"]
    old: int | None
    new: int | None
    text: str
    protected: bool = False
    remark: str = ""  # on how the line ends, where that is what changed


@dataclass(frozen=True)
class FileDiff:
    path: str
    kind: FileChange
    hunks: list[list[Line]]

    def count(self, sign: str) -> int:
        return sum(line.sign == sign for hunk in self.hunks for line in hunk)


@dataclass(frozen=True)
class Event:
    """A decision on a request, or the merge of its branch."""

    time: float
    summary: str
    note: str
    written: str


@dataclass(frozen=True)
class ReviewReport:
    """Holds a request's evidence, diff and history, and what the caller may do about it."""

    request: PromotionRow
    status: Status
    seen: str  # to be handed in with a decision
    history: list[Event]
    may_roll_back: bool
    obstacle: Obstacle | None
    evidence: Evidence
    warnings: list[str]
    diffs: list[FileDiff]
    points: list[Point]
    parts: list[str]  # what each part of the diff was worth on open cases, where the revision was trimmed


def review_report(app: App, name: str | None) -> ReviewReport:
    request = find_request(app, name)
    harness, fault = despite_faults(app, request.harness)
    request = find_request(app, request.id)  # reading the folder may have completed an interrupted decision
    evidence = Evidence.model_validate(request.evidence)
    flags = find_revision(app, harness, request.revision).flags
    warnings = [f"{flag['path']}:{flag['line']}: {flag['message']}" for flag in flags]
    warnings += [gate.warning for gate in evidence.gates if gate.warning] + evidence.notes
    if evidence.scores and evidence.live.cost and not evidence.revision.cost:
        warnings.append("This revision made no model call on any held-out case. It answers in code alone.")
    status, obstacle = status_under(app, request, harness), obstacle_to(app, request, harness)
    if fault:
        warnings.insert(0, f"The harness folder has a fault. {fault}")
        if not obstacle or obstacle.overridable:
            obstacle = Obstacle("Nothing can be approved until the fault in the harness folder is fixed.")
    undoable = next_to_roll_back(app, harness)
    under_way = status.state == "rolled_back" and status.merge
    return ReviewReport(
        request=request,
        status=status,
        seen=state_seen(request),
        history=_history(app, request),
        may_roll_back=undoable is not None and undoable.id == request.id and not under_way,
        obstacle=obstacle,
        evidence=evidence,
        warnings=warnings,
        diffs=diffs_between(app, harness, request.live, request.revision),
        points=points_of(app, harness, request.revision, request.live),
        parts=_parts(app, request),
    )


def diffs_between(app: App, harness: Harness, live: str, revision: str) -> list[FileDiff]:
    protection = protection_of(app, harness, live)
    old, new = changed_files(app, harness.name, live, revision)
    diffs = []
    for path in old:
        protected = {line for span in protection.lines(path) for line in range(span.start, span.end + 1)}
        kind: FileChange = "new file" if old[path] is None else "deleted file" if new[path] is None else ""
        diffs.append(FileDiff(path, kind, list(_hunks(old[path], new[path], protected))))
    return diffs


def when(moment: float) -> str:
    return time.strftime("%d %b %Y, %H:%M UTC", time.gmtime(moment))


def _parts(app: App, request: PromotionRow) -> list[str]:
    with app.store.read() as session:
        reports = [row.report for row in ended_searches(session, request.harness, request.live)]
    return next((r["parts"] for r in reports if r["best"] == request.revision and r.get("parts")), [])


def _history(app: App, request: PromotionRow) -> list[Event]:
    with app.store.read() as session:
        entries = history_of(session, request)
    events = []
    for entry in entries:
        deed, details = entry.action.removeprefix("promotion_").replace("_", " ").capitalize(), entry.details
        summary = f"Merged {details['merged']}" if "merged" in details else f"{deed} by {entry.actor}"
        events.append(Event(entry.time, summary, details.get("note", ""), details.get("written", "")))
    return events


def _hunks(old: bytes | None, new: bytes | None, protected: Container[int]) -> Iterator[list[Line]]:
    before, after = (content.splitlines(keepends=True) if content else [] for content in (old, new))
    mixed = len({_ending(line) for line in (*before, *after)} - {b""}) > 1
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT_LINES):
        hunk = []
        for kind, old_start, old_end, new_start, new_end in group:
            for number, line in enumerate(before[old_start:old_end], old_start + 1):
                if kind == "equal":
                    hunk.append(Line(" ", number, number + new_start - old_start, _text(line), number in protected))
                else:
                    hunk.append(Line("-", number, None, _text(line), number in protected, _remark(line, mixed)))
            if kind != "equal":
                added = enumerate(after[new_start:new_end], new_start + 1)
                hunk += [Line("+", None, number, _text(line), remark=_remark(line, mixed)) for number, line in added]
        yield hunk


def _ending(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]


def _remark(line: bytes, mixed: bool) -> str:
    if not (ending := _ending(line)):
        return "no newline at end of file"
    return {b"\n": "LF", b"\r\n": "CRLF", b"\r": "CR"}[ending] if mixed else ""


def _text(line: bytes) -> str:
    return line.rstrip(b"\r\n").decode(errors="backslashreplace")
