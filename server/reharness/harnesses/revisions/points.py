"""The points of a revision that is held for review, and a person's acceptance of them."""

from collections.abc import Collection
from dataclasses import dataclass

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.hashing import digest
from reharness.errors import ReharnessError
from reharness.harnesses.revisions.reviewer import reviewer_points
from reharness.harnesses.revisions.trees import find_revision, tree_of, violations_of
from reharness_policies.rules import Violation, status_of
from reharness_store import audit
from reharness_store.points import AcceptedPointRow, accepted_points


@dataclass(frozen=True)
class Point:
    """One way in which a revision might touch protected code."""

    id: str
    violation: Violation
    accepted_by: str | None

    def __str__(self) -> str:
        path, line = self.violation.path, self.violation.line
        return f"{path}{f':{line}' if line else ''}: {self.violation.message}"


def points_of(app: App, harness: Harness, revision: str, live: str | None = None) -> list[Point]:
    """Return the points against live. So a revision has its parent's points too, and needs its own acceptance."""
    found = [violation for violation in violations_of(app, harness, revision, live) if violation.status != "rejected"]
    if harness.manifest.reviewer:
        found += reviewer_points(app, harness, tree_of(app, harness, revision), live)
    by_id = {digest([one.rule, one.path, one.line, one.message])[:12]: one for one in found}
    with app.store.read() as session:
        accepted = accepted_points(session, harness.name, revision)
    return [Point(name, violation, accepted.get(name)) for name, violation in by_id.items()]


def is_held(app: App, harness: Harness, revision: str) -> bool:
    """Tell whether a proposed revision has a point that nobody has accepted, or is rejected against today's live."""
    row = find_revision(app, harness, revision)
    if row.id == harness.live_revision or (row.author == "baseline" and row.proposed_on is None):
        return False
    rejected = status_of(violations_of(app, harness, row.id)) == "rejected"
    return rejected or any(not point.accepted_by for point in points_of(app, harness, row.id))


def accept_points(app: App, harness: Harness, revision: str, ids: Collection[str]) -> None:
    """Record that the caller accepts these points. Refuse, and record nothing, if any other is still open."""
    if not app.caller.operator:
        raise ReharnessError("Only a person accepts a point, with `reharness review` or `reharness accept`.")
    points = [point for point in points_of(app, harness, revision) if not point.accepted_by]
    if missing := [point for point in points if point.id not in ids]:
        raise ReharnessError(f"A person has to accept each point first. Not accepted yet: {missing[0]}")
    with app.store.write() as session:
        for point in points:
            person = app.caller.name
            session.merge(AcceptedPointRow(harness=harness.name, revision=revision, point=point.id, person=person))
            details = {"revision": revision, "live": harness.live_revision, "rule": point.violation.rule}
            audit.record(session, person, "point_accepted", harness.name, point=str(point), **details)
