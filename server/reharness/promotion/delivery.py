"""How a decision reaches the owner: in the folder or on a branch, with its commit message."""

from reharness.app import App
from reharness.core.evidence import Evidence
from reharness.core.harness import Harness
from reharness.core.visible import visible
from reharness.errors import ReharnessError
from reharness.harnesses.revisions.checkout import (
    changed_files,
    check_out,
    record_decision,
    require_unedited,
)
from reharness.harnesses.revisions.commits import commit_to_branch, is_tracked, require_committed
from reharness_store.promotions import (
    CheckoutRow,
    PromotionRow,
)


def deliver(app: App, harness: Harness, request: PromotionRow, decision: str, note: str, message: str) -> str:
    """Write an approval or a rollback to the folder or to a branch, record it, and say what was written."""
    old, new = (request.live, request.revision) if decision == "approved" else (request.revision, request.live)
    tracked = is_tracked(harness.folder)
    if not harness.manifest.promotion.branch:
        journal = CheckoutRow(
            harness=harness.name,
            folder=str(harness.folder),
            request=request.id,
            old=old,
            new=new,
            decision=decision,
            decider=app.caller.name,
            note=note,
            commit_message=message if tracked else None,
        )
        return check_out(app, journal)
    if not tracked:
        raise ReharnessError(f"The manifest asks for a branch, but git tracks nothing in {harness.folder}.")
    before, files = changed_files(app, harness.name, old, new)
    require_unedited(harness.folder, before)
    require_committed(harness.folder, files)
    branch = branch_of(request, decision)
    commit_to_branch(harness.folder, files, message, branch)
    outcome = f"Committed to the branch {branch}. It takes effect when you merge that."
    with app.store.write() as session:
        record_decision(session, request.id, decision, app.caller.name, note, outcome)
    return outcome


def branch_of(request: PromotionRow, decision: str) -> str:
    return f"reharness/{'promote' if decision == 'approved' else 'roll-back'}-{request.id}"


def approval_message(app: App, request: PromotionRow, note: str, overridden: bool) -> str:
    """Write an approval's commit message. It has the figures but no warnings, since those may quote a case."""
    evidence = Evidence.model_validate(request.evidence)
    paragraphs = [
        f"Promote revision {request.revision[:8]} of {request.harness}",
        "\n".join(f"> {line}" for line in visible(request.rationale).splitlines()),
        "\n".join(f"- {gate.title} ({gate.status}): {gate.evidence}" for gate in evidence.gates),
        "\n".join(f"- {one.name}: {one.score:.3f}, {one.errors} errors" for one in evidence.scores),
        note and f"{'Override' if overridden else 'Note'}: {note}",
        _trailers(app, request, "Approved-by"),
    ]
    return "\n\n".join(filter(None, paragraphs))


def rollback_message(app: App, request: PromotionRow, note: str) -> str:
    subject = f"Roll back {request.harness} to revision {request.live[:8]}"
    return "\n\n".join(filter(None, [subject, note, _trailers(app, request, "Rolled-back-by")]))


def _trailers(app: App, request: PromotionRow, role: str) -> str:
    return (
        f"Reharness-Request: {request.id}\nReharness-Revision: {request.revision}\n"
        f"Requested-by: {request.requester}\n{role}: {app.caller.name}\n"
    )
