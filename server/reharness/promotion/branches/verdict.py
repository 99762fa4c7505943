"""Measures the working tree against its base, and puts the results through the gates."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, computed_field

from reharness.app import App
from reharness.core.case import Case
from reharness.core.evidence import Change, ScoreRow
from reharness.core.hashing import digest
from reharness.core.text import clip, text_of
from reharness.errors import ReharnessError
from reharness.evaluation.alternatives import alternative_revisions, require_alternatives
from reharness.evaluation.runs.kinds import BranchComparison
from reharness.evaluation.runs.models import RunUsage, RunView
from reharness.evaluation.runs.start import start_run
from reharness.harnesses.revisions.trees import protection_of
from reharness.promotion.branches.recordings import load_recording, save_recording
from reharness.promotion.branches.workspace import Workspace
from reharness.traces.recording import load_trace
from reharness_policies.promotion import gates
from reharness_policies.promotion.effects_gate import effects_gate
from reharness_policies.promotion.gates import Gain, Gate, Pair, Unit
from reharness_policies.promotion.regression import LEVEL, regression_gate
from reharness_policies.rules import Violation, status_of
from reharness_store.replay import prune
from reharness_store.results import Result, results_of

BranchStatus = Literal["passed", "rejected", "regression", "not_measured", "needs_review"]
EXIT_CODES: dict[BranchStatus, int] = {
    "passed": 0,
    "rejected": 1,
    "regression": 1,
    "not_measured": 2,
    "needs_review": 3,
}
MAX_CHANGED_CASES = 50  # of each kind


class CaseChange(BaseModel):
    """A case whose first run differed between the two sides."""

    id: str
    input: str  # shortened; an id that was made from it is not in the case file
    kind: Change
    must_pass: bool
    base: float
    change: float
    detail: str  # the breach, the error or the answer, on the changed side


class BranchVerdict(BaseModel):
    """All that `reharness compare` found. Its JSON is that command's `--json`."""

    base: str
    harness: str | None = None
    violations: list[Violation] = []
    diff_hash: str | None = None
    acknowledged_by: str | None = None
    problem: str | None = None  # why it could not measure
    gates: list[Gate] = []
    gain: Gain | None = None
    unit: Unit = "calls"
    scores: list[ScoreRow] = []  # the change, the base, then the base on each alternative model
    changed: list[CaseChange] = []
    usage: RunUsage | None = None
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> BranchStatus:
        policy = status_of(self.violations) if self.is_held else "accepted"
        if policy == "rejected":
            return "rejected"
        if any(gate.status == "failed" for gate in self.gates):
            return "regression"
        if self.problem:
            return "not_measured"
        return "needs_review" if policy == "needs_review" else "passed"

    @property
    def is_held(self) -> bool:
        return bool(self.violations) and not self.acknowledged_by

    def policy_gate(self) -> Gate:
        count, status = len(self.violations), status_of(self.violations)
        if not count:
            return gates.policy_gate([])
        if self.acknowledged_by:
            return Gate("policy", "passed", "Edit policy", f"{self.acknowledged_by} acknowledged {count} findings.")
        evidence = "It changes protected code." if status == "rejected" else "It may touch protected code."
        return Gate("policy", "failed" if status == "rejected" else "unsure", "Edit policy", evidence)


def measure(
    verdict: BranchVerdict,
    workspace: Workspace,
    execute: Callable[[App, str], RunView],
    cache: Path,
    fresh: bool = False,
    alternatives: bool = False,
) -> None:
    """Fill in the verdict's measurements. `execute` takes a run to its end."""
    app, harness = workspace.app, workspace.harness
    verdict.harness = harness.name
    verdict.notes += workspace.notes
    if verdict.is_held and any(service.allow for service in harness.manifest.services.values()):
        verdict.notes.append("No case was run: until it is acknowledged, this change may not reach the real services.")
        return
    if alternatives:
        require_alternatives(harness)
    elif workspace.revision == harness.live_revision:
        verdict.notes.append("No file that the agent reads has changed, so no case was run.")
        return

    def attempt(replay_only: bool) -> RunView:
        plan = BranchComparison(
            revision=workspace.revision, cases=workspace.cases, alternatives=alternatives, replay_only=replay_only
        )
        return execute(app, start_run(app, harness, plan, total=2 * len(workspace.cases)))

    recordings = cache / harness.name
    name = digest([harness.live_revision, workspace.revision, harness.manifest_hash, harness.cases_hash])[:20]
    run = attempt(replay_only=True) if not fresh and load_recording(app, recordings, name) else None
    if run is None or run.status != "finished":
        with app.store.write() as session:
            prune(session, math.inf)
        run = attempt(replay_only=False)
        if run.status == "finished":
            save_recording(app, recordings, name)
    verdict.usage = run.usage
    if run.status != "finished":
        raise ReharnessError(run.message or f"The run is {run.status}.")
    with app.store.read() as session:
        _judge(verdict, workspace, results_of(session, run.run), alternatives)


def _judge(verdict: BranchVerdict, workspace: Workspace, results: Sequence[Result], alternatives: bool) -> None:
    app, harness, cases = workspace.app, workspace.harness, workspace.cases
    runs: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in sorted(results, key=lambda result: result.repeat):
        runs[result.revision, result.case].append(result)
    sides = [(case, runs[harness.live_revision, case.key()], runs[workspace.revision, case.key()]) for case in cases]
    before, after = [old[0] for _, old, _ in sides], [new[0] for _, _, new in sides]
    if all(result.error for result in before + after):
        cause = clip(load_trace(app, after[0].trace).error or "", 600)
        raise ReharnessError(f"Every case crashed on both sides, which points to the set-up: {cause}")
    first = [Pair(case.identity(), old[0], new[0]) for case, old, new in sides]
    retests = [Pair(case.identity(), *two) for case, old, new in sides for two in zip(old[1:], new[1:], strict=True)]
    effects, settings = protection_of(app, harness).effects, harness.manifest.promotion
    vital = {case.identity() for case in cases if case.must_pass}
    verdict.gain = gates.gain_of(first, LEVEL)
    verdict.gates = [
        effects_gate([result for _, _, new in sides for result in new], effects),
        gates.must_pass_gate([pair for pair in first + retests if pair.identity in vital]),
        regression_gate(first, retests),
        limits := gates.limits_gate(first, settings.max_cost_per_case, settings.max_seconds_per_case),
    ]
    verdict.problem = limits.evidence if limits.status == "unsure" else None
    verdict.notes += [gate.warning for gate in verdict.gates if gate.warning]
    if not any(result.score for result in before + after):
        verdict.notes.append("Both sides score 0 on every case, so no loss could show. Check the cases and the scorer.")
    model = harness.manifest.executor.model
    rows = {f"This change on {model}": after, f"The base on {model}": before}
    for revision, other in alternative_revisions(app, harness).items() if alternatives else ():
        rows[f"The base on {other.model}"] = [runs[revision, case.key()][0] for case in cases]
    verdict.unit = gates.unit_of([result for row in rows.values() for result in row])
    verdict.scores = [ScoreRow.of(name, row, verdict.unit) for name, row in rows.items()]
    verdict.changed = _changes(app, sides)


def _changes(app: App, sides: Sequence[tuple[Case, list[Result], list[Result]]]) -> list[CaseChange]:
    found: dict[Change, list[CaseChange]] = {"breached": [], "broken": [], "fixed": []}
    for case, (old, *_), repeats in sorted(sides, key=lambda side: not side[0].must_pass):
        new = next((result for result in repeats if result.breaches), repeats[0])
        kind: Change = "breached" if new.breaches else "broken" if new.score < old.score else "fixed"
        if (new.breaches or new.score != old.score) and len(found[kind]) < MAX_CHANGED_CASES:
            trace = load_trace(app, new.trace)
            details = trace.breaches[:3] or [trace.error or trace.wrong_effects or text_of(trace.output)]
            texts = {"input": clip(text_of(case.input), 100), "detail": " ".join(clip(one, 200) for one in details)}
            scores = {"base": old.score, "change": new.score}
            found[kind].append(CaseChange(id=case.id, kind=kind, must_pass=case.must_pass, **texts, **scores))
    return [change for group in found.values() for change in group]
