"""All that an approver is shown about a request, on the review page and in the terminal alike."""

import difflib
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Literal

from reharness.app import App
from reharness.core.evidence import Evidence
from reharness.core.harness import Harness
from reharness.evaluation.request_status import verdict_under
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.checkout import changed_files
from reharness.harnesses.revisions.points import Point, points_of
from reharness.harnesses.revisions.trees import find_revision, protection_of
from reharness.promotion.decisions import Obstacle, find_request, obstacle_to
from reharness_store.promotions import PromotionRow

CONTEXT_LINES = 5


@dataclass(frozen=True)
class Line:
    sign: Literal[" ", "-", "+"]
    old: int | None
    new: int | None
    text: str
    protected: bool = False


@dataclass(frozen=True)
class FileDiff:
    path: str
    is_new: bool
    hunks: list[list[Line]]

    def count(self, sign: str) -> int:
        return sum(line.sign == sign for hunk in self.hunks for line in hunk)


@dataclass(frozen=True)
class ReviewReport:
    request: PromotionRow
    verdict: str
    obstacle: Obstacle | None
    evidence: Evidence
    warnings: list[str]
    diffs: list[FileDiff]
    points: list[Point]


def review_report(app: App, name: str | None) -> ReviewReport:
    request = find_request(app, name)
    harness = sync_harness(app, request.harness, "read")
    evidence = Evidence.model_validate(request.evidence)
    flags = find_revision(app, harness, request.revision).flags
    warnings = [f"{flag['path']}:{flag['line']}: {flag['message']}" for flag in flags]
    warnings += [gate.warning for gate in evidence.gates if gate.warning] + evidence.notes
    if evidence.scores and evidence.live.cost and not evidence.revision.cost:
        warnings.append("This revision made no model call on any held-out case. It answers in code alone.")
    verdict, obstacle = verdict_under(request, harness)[0], obstacle_to(app, request, harness)
    diffs = diffs_between(app, harness, request.live, request.revision)
    points = points_of(app, harness, request.revision, request.live)
    return ReviewReport(request, verdict, obstacle, evidence, warnings, diffs, points)


def diffs_between(app: App, harness: Harness, live: str, revision: str) -> list[FileDiff]:
    protection = protection_of(app, harness, live)
    old, new = changed_files(app, harness.name, live, revision)
    diffs = []
    for path in old:
        protected = {line for span in protection.lines(path) for line in range(span.start, span.end + 1)}
        diffs.append(FileDiff(path, old[path] is None, list(_hunks(old[path], new[path], protected))))
    return diffs


def _hunks(old: bytes | None, new: bytes | None, protected: Container[int]) -> Iterator[list[Line]]:
    before, after = (content.splitlines(keepends=True) if content else [] for content in (old, new))
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT_LINES):
        hunk = []
        for kind, old_start, old_end, new_start, new_end in group:
            for index in range(old_start, old_end):
                number, text = index + 1, _text(before[index])
                if kind == "equal":
                    hunk.append(Line(" ", number, number + new_start - old_start, text, number in protected))
                else:
                    hunk.append(Line("-", number, None, text, number in protected))
            if kind != "equal":
                hunk += [Line("+", None, index + 1, _text(after[index])) for index in range(new_start, new_end)]
        yield hunk


def _text(line: bytes) -> str:
    return line.rstrip(b"\r\n").decode(errors="backslashreplace")
