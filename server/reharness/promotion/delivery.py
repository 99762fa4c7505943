"""How a decision reaches the owner: in the folder, on a branch or as a pull request, with its commit message."""

from dataclasses import dataclass

from reharness.app import App
from reharness.core import markdown
from reharness.core.evidence import Evidence
from reharness.core.harness import Harness
from reharness.core.visible import visible
from reharness.errors import ReharnessError
from reharness.evaluation.request_status import Merge
from reharness.harnesses.revisions.checkout import changed_files, check_out, record_decision, require_unedited
from reharness.harnesses.revisions.commits import (
    BRANCH_PREFIX,
    BRANCH_TRAILER,
    commit_to_branch,
    is_tracked,
    require_branch,
    require_committed,
)
from reharness.promotion.pull_requests import open_pull_request, require_published
from reharness_store.decisions import history_of
from reharness_store.promotions import CheckoutRow, PromotionRow


@dataclass(frozen=True)
class Description:
    """What a commit and a pull request say about a decision."""

    title: str
    text: str
    markdown: str
    trailers: str

    def commit_message(self) -> str:
        return "\n\n".join(filter(None, [self.title, self.text, self.trailers]))


def deliver(
    app: App, harness: Harness, request: PromotionRow, decision: str, note: str, description: Description
) -> str:
    """Write an approval or a rollback to the folder or to a branch, record it, and say what was written."""
    old, new = (request.live, request.revision) if decision == "approved" else (request.revision, request.live)
    folder, settings = harness.folder, harness.manifest.promotion
    base = require_branch(folder) if is_tracked(folder) else None
    if not settings.branch and not settings.pull_request:
        journal = CheckoutRow(
            harness=harness.name,
            folder=str(folder),
            request=request.id,
            old=old,
            new=new,
            decision=decision,
            decider=app.caller.name,
            note=note,
            commit_message=description.commit_message() if base else None,
        )
        return check_out(app, journal)
    if not base:
        raise ReharnessError(f"The manifest asks for a branch, but git tracks nothing in {folder}.")
    before, files = changed_files(app, harness.name, old, new)
    require_unedited(folder, before, files)
    require_committed(folder, files)
    if settings.pull_request:
        require_published(folder, base)
    branch, address = _branch_for(app, request, decision), None
    marker = f"{BRANCH_TRAILER}: {branch}\n"  # it outlives a rebase, and a squash that keeps either text
    commit_to_branch(folder, files, description.commit_message() + marker, branch)
    if settings.pull_request:
        body = f"{description.markdown}\n\n{markdown.block(description.trailers + marker)}"
        address = open_pull_request(folder, branch, base, description.title, body)
    written = f"Committed to the branch {branch}."
    with app.store.write() as session:
        facts = {"written": written, "branch": base, "pull_request": address}
        record_decision(session, request.id, decision, app.caller.name, note, **facts)
    return f"{written} {Merge(branch, address).advice()}"


def _branch_for(app: App, request: PromotionRow, decision: str) -> str:
    """Name a new branch each time, since merging a branch a second time changes nothing."""
    with app.store.read() as session:
        earlier = sum(entry.action == f"promotion_{decision}" for entry in history_of(session, request))
    name = f"{BRANCH_PREFIX}{'promote' if decision == 'approved' else 'roll-back'}-{request.id}"
    return f"{name}-{earlier + 1}" if earlier else name


def describe_approval(app: App, request: PromotionRow, note: str, overridden: bool) -> Description:
    """Give the evidence: the figures but no warnings, since those may quote a case."""
    evidence = Evidence.model_validate(request.evidence)
    label = "Override" if overridden else "Note"
    text = [
        "\n".join(f"> {line}" for line in visible(request.rationale).splitlines()),
        "\n".join(f"- {gate.title} ({gate.status}): {gate.evidence}" for gate in evidence.gates),
        "\n".join(f"- {one.name}: {one.score:.3f}, {one.errors} errors" for one in evidence.scores),
        note and f"{label}: {note}",
    ]
    gates = [(gate.title, gate.status, markdown.inline(gate.evidence)) for gate in evidence.gates]
    scores = [(one.name, f"{one.score:.3f}", str(one.errors)) for one in evidence.scores]
    formatted = [
        markdown.block(request.rationale),
        markdown.table(("Gate", "Result", "Evidence"), gates),
        markdown.table(("On the held-out cases", "Score", "Errors"), scores) if scores else "",
        note and f"{label}: {markdown.code(note)}",
    ]
    return Description(
        f"Promote revision {request.revision[:8]} of {request.harness}",
        "\n\n".join(filter(None, text)),
        "\n\n".join(filter(None, formatted)),
        _trailers(app, request, "Approved-by"),
    )


def describe_rollback(app: App, request: PromotionRow, note: str) -> Description:
    title = f"Roll back {request.harness} to revision {request.live[:8]}"
    return Description(title, note, note and markdown.block(note), _trailers(app, request, "Rolled-back-by"))


def _trailers(app: App, request: PromotionRow, role: str) -> str:
    return (
        f"Reharness-Request: {request.id}\nReharness-Revision: {request.revision}\n"
        f"Requested-by: {request.requester}\n{role}: {app.caller.name}\n"
    )
