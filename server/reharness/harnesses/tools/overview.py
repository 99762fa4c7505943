"""The `get_harness` operation: what a client reads before it edits."""

from typing import Annotated

from pydantic import Field

from reharness.app import App
from reharness.core.arguments import HarnessName, RevisionOrLive
from reharness.core.harness import Harness
from reharness.core.paging import PAGE_OF_ROWS, ROOM, Offset, fitting, next_offset, sent_size
from reharness.core.text import clip
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.trees import find_revision, protection_of, readable_tree
from reharness.harnesses.tools.budget import budget_left
from reharness.harnesses.tools.files import file_row, with_file
from reharness.harnesses.tools.models import HarnessView, RevisionSummary, RunSummary
from reharness_policies.edits import Protection
from reharness_store.revisions import recent_revisions
from reharness_store.runs import RunRow, recent_runs

HISTORY = 8
CTX = (
    "An entry point with a second argument gets `ctx`. ctx.llm(text or messages, **options such as max_tokens) gives "
    "the executor's reply. ctx.python(code) gives what the code printed."
)
SEARCH = " ctx.search(query, k=5) gives the corpus's best documents by BM25, as a list of 'title: text' or plain texts."


def get_harness(
    app: App,
    harness: HarnessName,
    revision: RevisionOrLive = None,
    path: Annotated[str | None, Field(description="A file to read. Leave it out for the overview.")] = None,
    offset: Offset = 0,
) -> HarnessView:
    """Show a harness: its files, history, latest runs and budget. With `path`, one file and its protected lines.

    Editable files come first. Read each file before you edit it with `propose_revision`.
    """
    opened = sync_harness(app, harness, "read")
    shown = find_revision(app, opened, revision).id
    tree, protection = readable_tree(app, opened, shown), protection_of(app, opened, shown)
    view = HarnessView(name=harness, revision=shown, live_revision=opened.live_revision)
    if path is not None:
        return with_file(view, tree, protection, path, offset)
    if not offset:
        _add_overview(view, app, opened, protection)
    paths = sorted(tree, key=lambda path: (path not in protection.editable, path))
    files = (file_row(tree, protection, path) for path in paths[offset:])
    view.files = fitting(files, min(PAGE_OF_ROWS, ROOM - sent_size(view)))
    view.next_offset = next_offset(offset + len(view.files), len(paths))
    return view


def _add_overview(view: HarnessView, app: App, harness: Harness, protection: Protection) -> None:
    with app.store.read() as session:
        revisions, runs = recent_revisions(session, harness.name, HISTORY), recent_runs(session, harness.name, HISTORY)
    view.task, view.entrypoint = clip(harness.manifest.task, 3000), harness.manifest.entrypoint
    view.executor, view.scorer = harness.manifest.executor.model, harness.manifest.scorer
    view.ctx = CTX + (SEARCH if harness.manifest.corpus else "")
    effects = [clip(f"{e.call}, guarded by {', '.join(e.guards) or 'nothing'}", 200) for e in protection.effects]
    view.effects = fitting(effects, 4000)
    sure = [entry for entry in protection.listed if not entry.is_suggestion]
    view.protected_set = fitting([clip(f"{entry.kind} {entry.name}: {entry.reason}", 200) for entry in sure], 3000)
    if unshown := len(sure) - len(view.protected_set):
        view.protected_set.append(f"and {unshown} more")
    if unshown := len(effects) - len(view.effects):
        view.effects.append(f"and {unshown} more")
    view.history = [
        RevisionSummary(revision=row.id, parent=row.parent, author=row.author, rationale=clip(row.rationale, 140))
        for row in revisions
    ]
    view.runs = [
        RunSummary(
            run=row.id,
            kind=row.kind,
            status=row.status,
            revision=row.parameters.get("revision"),
            split=row.parameters.get("split"),
            score=row.report.get("score") if _is_open(row) else None,
        )
        for row in runs
    ]
    view.budget = budget_left(app, harness)


def _is_open(run: RunRow) -> bool:
    """Tell whether a run's exact score is no secret. `get_run` gives a coarse one for the others."""
    is_live = run.parameters.get("revision") == run.setup["live_revision"]
    return run.kind == "evaluation" and (is_live or run.parameters["split"] == "feedback")
