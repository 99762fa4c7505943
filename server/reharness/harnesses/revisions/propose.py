"""Proposing a revision: applying its edits, judging it and storing it."""

from dataclasses import asdict, replace
from typing import Annotated

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.arguments import HarnessName, Rationale
from reharness.core.harness import Harness
from reharness.core.paging import ROOM, fitting
from reharness.core.text import fit
from reharness.core.visible import visible
from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import load_cases
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.folder import unkeepable
from reharness.harnesses.revisions.reviewer import review, reviewer_points
from reharness.harnesses.revisions.trees import find_revision, protection_of, require_live_base, tree_of, with_withheld
from reharness_policies.edits import Edit, Rejected, apply_edits, apply_patch, copied_answers, judge
from reharness_policies.rules import Status, Tree, Violation, status_of
from reharness_store import audit
from reharness_store.revisions import save_revision


class Proposal(BaseModel):
    status: Status
    revision: str | None = None
    violations: list[Violation] = []
    flags: list[Violation] = Field(default=[], description="Doubts that the approver will see too.")
    next: str


def propose_revision(
    app: App,
    harness: HarnessName,
    rationale: Rationale,
    edits: Annotated[list[Edit], Field(max_length=200, description="All apply, in order, or none does.")] = [],  # noqa: B006
    patch: Annotated[str | None, Field(description="A unified diff, in place of `edits`.")] = None,
    parent: Annotated[str | None, Field(description="The revision to edit. The live one by default.")] = None,
) -> Proposal:
    """Store an edit of the harness as a new revision, if the policy allows it. Nothing runs and nothing goes live.

    Read the files with `get_harness` first. An edit is {path, old, new}: `old` must match exactly once, and an empty
    `old` creates the file, or with `whole_file` replaces all of one. Confirmation and permission code, what it depends
    on, the model, the manifest and the cases cannot be changed. What might touch them is stored as
    `needs_review`: a person must accept each of its `violations` to promote it. Next: `run_evaluation`.
    """
    opened = sync_harness(app, harness, "propose")
    if bool(edits) == bool(patch):
        raise ReharnessError("Give either `edits` or `patch`.")
    rationale = visible(rationale.replace("\r\n", "\n"))
    base = find_revision(app, opened, parent).id
    require_live_base(app, opened, base)
    base_tree, reserved = tree_of(app, opened, base), opened.manifest.reserved()
    try:
        tree = apply_patch(base_tree, patch, reserved) if patch else apply_edits(base_tree, edits, reserved)
    except Rejected as rejection:
        return _reject(app, opened, rationale, base, rejection.violations)
    return propose_tree(app, opened, rationale, tree, base)


def propose_tree(app: App, harness: Harness, rationale: str, tree: Tree, base: str) -> Proposal:
    """Judge an edited tree, and store it unless it is rejected."""
    live, feedback = tree_of(app, harness, None), load_cases(app, harness, "feedback")
    # Against the live revision, not the parent, so that a chain of small edits gains nothing.
    violations = judge(protection_of(app, harness), tree)
    if status_of(violations) != "rejected":
        violations = [*violations, *unkeepable(harness, live, tree)]
    if status_of(violations) == "rejected":
        return _reject(app, harness, rationale, base, violations)

    flags = _shortened(copied_answers(live, tree, [(case.input, case.expected) for case in feedback]))
    failure = review(app, harness, tree)
    violations += reviewer_points(app, harness, tree)
    tree = with_withheld(app, harness, tree)
    with app.store.write() as session:
        origin = {"parent": base, "rationale": rationale}
        row = save_revision(session, harness.name, tree, author=app.caller.name, **origin)
        # The same tree may have been stored before, under another parent.
        row.proposed_on, row.flags = harness.live_revision, [asdict(flag) for flag in flags] or row.flags
        row.held = bool(violations)
        action = "proposal_held" if row.held else "proposal_accepted"
        audit.record(session, app.caller.name, action, harness.name, revision=row.id, **origin)
    advice = f"Call `run_evaluation` with revision `{row.id}`."
    if violations:
        advice = (
            f"It is stored and can be measured, but a person must accept each point before it is promoted."
            f"{_unshown(violations)} Propose it without them if you can. Otherwise: {advice}"
        )
    if failure:
        advice = f"The reviewer model failed, so propose it again later. {fit(failure, 300)} {advice}"
    return Proposal(
        status=status_of(violations), revision=row.id, violations=_shortened(violations), flags=flags, next=advice
    )


def _reject(app: App, harness: Harness, rationale: str, base: str, violations: list[Violation]) -> Proposal:
    shown = _shortened(violations)
    with app.store.write() as session:
        details = {"parent": base, "rationale": rationale, "violations": [asdict(v) for v in shown]}
        audit.record(session, app.caller.name, "proposal_rejected", harness.name, **details)
    advice = f"Nothing was stored. Fix each violation and call `propose_revision` again.{_unshown(violations)}"
    return Proposal(status="rejected", violations=shown, next=advice)


def _shortened(violations: list[Violation]) -> list[Violation]:
    gravest = sorted(violations, key=lambda violation: violation.status != "rejected")[:12]
    return fitting((replace(v, path=fit(v.path, 200), message=fit(v.message, 600)) for v in gravest), ROOM)


def _unshown(violations: list[Violation]) -> str:
    count = len(violations) - len(_shortened(violations))
    return f" {count} more are not shown." if count else ""
