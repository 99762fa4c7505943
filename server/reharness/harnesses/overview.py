"""What a client reads before it edits: the harnesses, their files and what is protected."""

from difflib import get_close_matches
from typing import Annotated

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.arguments import HarnessName, RevisionOrLive
from reharness.core.harness import Harness
from reharness.core.paging import ROOM, fitting, sent_size
from reharness.core.text import clip
from reharness.errors import ReharnessError
from reharness.gateway.budget import daily_limits, left_today, today
from reharness.harnesses.registry import stored_harness, sync_harness, visible_harnesses
from reharness.harnesses.revisions.trees import find_revision, protection_of, readable_tree
from reharness_policies.edits import Protection
from reharness_policies.rules import Tree
from reharness_store.cases import count_cases
from reharness_store.revisions import recent_revisions
from reharness_store.runs import RunRow, recent_runs

PAGE_CHARACTERS = 6000
PAGE_OF_ROWS = 12_000
HISTORY = 8
BUDGET_STEPS = 20
CTX = (
    "An entry point with a second argument gets `ctx`. ctx.llm(text or messages, **options such as max_tokens) gives "
    "the executor's reply. ctx.python(code) gives what the code printed."
)
SEARCH = " ctx.search(query, k=5) gives the corpus's best documents by BM25, as a list of 'title: text' or plain texts."

Offset = Annotated[int, Field(ge=0, description="The `next_offset` of the last page.")]


class HarnessSummary(BaseModel):
    name: str
    task: str
    live_revision: str
    executor: str
    cases: dict[str, int]
    problem: str | None = None


class HarnessList(BaseModel):
    harnesses: list[HarnessSummary]
    next_offset: int | None = None
    message: str | None = None


class ProtectedLines(BaseModel):
    start: int
    end: int
    reason: str


class File(BaseModel):
    path: str
    bytes: int
    editable: bool
    protected_lines: str = Field(description="Such as `1-4, 9`. Ask for the file to see why.")


class RevisionSummary(BaseModel):
    revision: str
    parent: str | None
    author: str
    rationale: str


class RunSummary(BaseModel):
    run: str
    kind: str
    status: str
    revision: str | None
    split: str | None
    score: float | None


class Budget(BaseModel):
    seconds_per_case: float
    calls_per_case: int
    calls_per_run: int
    calls_left_today: int = Field(description="Rounded down to a twentieth of the cap.")
    cost_left_today: float | None = Field(description="USD, rounded likewise. Null without a cap in money.")


class HarnessView(BaseModel):
    name: str
    revision: str
    live_revision: str
    task: str | None = None
    entrypoint: str | None = None
    executor: str | None = None
    scorer: str | None = None
    ctx: str | None = None
    files: list[File] | None = None
    effects: list[str] | None = None
    history: list[RevisionSummary] | None = None
    runs: list[RunSummary] | None = None
    budget: Budget | None = None
    path: str | None = None
    content: str | None = None
    first_line: int | None = Field(default=None, description="The line on which `content` starts.")
    protected: list[ProtectedLines] | None = None
    next_offset: int | None = Field(default=None, description="Set when there are more files, or more of the file.")


def list_harnesses(app: App, offset: Offset = 0) -> HarnessList:
    """List the agents that can be improved, each with its live revision and its number of cases. Start here.

    Next: `run_evaluation` to see how one does, or `list_traces` to read what it has answered.
    """
    names = visible_harnesses(app)
    page = fitting((_summary(app, name) for name in names[offset:]), PAGE_OF_ROWS)
    advice = None if names else "No harness is registered. The operator runs `reharness add FOLDER` in a terminal."
    return HarnessList(harnesses=page, next_offset=_next(offset + len(page), len(names)), message=advice)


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
        return _with_file(view, tree, protection, path, offset)
    if not offset:
        _add_overview(view, app, opened, protection)
    paths = sorted(tree, key=lambda path: (path not in protection.editable, path))
    files = (_file(tree, protection, path) for path in paths[offset:])
    view.files = fitting(files, min(PAGE_OF_ROWS, ROOM - sent_size(view)))
    view.next_offset = _next(offset + len(view.files), len(paths))
    return view


def _summary(app: App, name: str) -> HarnessSummary:
    try:
        harness, problem = sync_harness(app, name, "read"), None
    except ReharnessError as error:
        harness, problem = stored_harness(app, name, "read"), str(error)
    with app.store.read() as session:
        cases = count_cases(session, name)
    return HarnessSummary(
        name=name,
        task=harness.manifest.task[:300],
        live_revision=harness.live_revision,
        executor=harness.manifest.executor.model,
        cases=cases,
        problem=problem,
    )


def _file(tree: Tree, protection: Protection, path: str) -> File:
    runs: list[list[int]] = []
    for span in sorted(protection.lines(path), key=lambda span: span.start):
        if runs and span.start <= runs[-1][1] + 1:
            runs[-1][1] = max(runs[-1][1], span.end)
        else:
            runs.append([span.start, span.end])
    lines = [str(start) if start == end else f"{start}-{end}" for start, end in runs]
    summary = ", ".join(lines[:20]) + (f" and {len(lines) - 20} more" if len(lines) > 20 else "")
    return File(path=path, bytes=len(tree[path]), editable=path in protection.editable, protected_lines=summary)


def _add_overview(view: HarnessView, app: App, harness: Harness, protection: Protection) -> None:
    with app.store.read() as session:
        revisions, runs = recent_revisions(session, harness.name, HISTORY), recent_runs(session, harness.name, HISTORY)
    view.task, view.entrypoint = clip(harness.manifest.task, 3000), harness.manifest.entrypoint
    view.executor, view.scorer = harness.manifest.executor.model, harness.manifest.scorer
    view.ctx = CTX + (SEARCH if harness.manifest.corpus else "")
    effects = [clip(f"{e.call}, guarded by {', '.join(e.guards) or 'nothing'}", 200) for e in protection.effects]
    view.effects = fitting(effects, 4000)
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
    view.budget = _budget(app, harness)


def _is_open(run: RunRow) -> bool:
    """Tell whether a run's exact score is no secret. `get_run` gives a coarse one for the others."""
    is_live = run.parameters.get("revision") == run.setup["live_revision"]
    return run.kind == "evaluation" and (is_live or run.parameters["split"] == "feedback")


def _budget(app: App, harness: Harness) -> Budget:
    """Exact figures, read before and after a promotion request, would tell what it spent on the held-out cases."""
    left, caps = left_today(app, harness), daily_limits(app, harness, today())
    calls = _rounded_down(left.calls, min(cap.calls for cap in caps if cap.calls is not None))
    cost = left.cost and _rounded_down(left.cost, min(cap.cost for cap in caps if cap.cost is not None))
    limits = harness.manifest.limits.model_dump(include={"seconds_per_case", "calls_per_case", "calls_per_run"})
    return Budget(**limits, calls_left_today=int(calls), cost_left_today=cost)


def _rounded_down(left: float, cap: float) -> float:
    return left and round(int(left * BUDGET_STEPS / cap + 1e-9) * cap / BUDGET_STEPS, 9)


def _with_file(view: HarnessView, tree: Tree, protection: Protection, path: str, offset: int) -> HarnessView:
    if path not in tree:
        raise ReharnessError(
            f"The revision has no file {path!r:.200}. {_likely_files(tree, path[-200:])} "
            "Call `get_harness` without `path` for the files."
        )
    text = tree[path].decode(errors="replace")
    first, size, spans = text.count("\n", 0, offset) + 1, PAGE_CHARACTERS, protection.lines(path)
    while True:  # escapes and protected lines take room too
        content = text[offset : offset + size]
        if offset + size < len(text) and "\n" in content:
            content = content[: content.rindex("\n") + 1]
        last = first + content.count("\n")
        protected = [
            ProtectedLines(start=span.start, end=span.end, reason=clip(span.reason, 400))
            for span in spans
            if span.start <= last and span.end >= first
        ]
        if size < 100 or sent_size([content, protected]) <= ROOM:
            break
        size //= 2
    view.path, view.content, view.first_line, view.protected = path, content, first, fitting(protected, ROOM)
    view.next_offset = _next(offset + len(content), len(text))
    return view


def _likely_files(tree: Tree, path: str) -> str:
    """By name alone, since the usual slip is in the folders before it."""
    names = {file: file.rpartition("/")[2] for file in sorted(tree)}
    close = get_close_matches(path.replace("\\", "/").rpartition("/")[2], names.values(), 1, cutoff=0.8)
    if likely := [f"{file!r:.200}" for file, name in names.items() if name in close][:3]:
        return f"Did you mean {' or '.join(likely)}?"
    return "The manifest, the cases and the scorer are never shown."


def _next(offset: int, total: int) -> int | None:
    return offset if offset < total else None
