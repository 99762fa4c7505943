"""The `diagnose` operation."""

from collections import Counter
from itertools import islice
from typing import Annotated

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.text import clip
from reharness.diagnosis.examples import FailedExample, Shown, examples_of, step_number
from reharness.diagnosis.groups import IssueView, list_of
from reharness.diagnosis.observations import observe
from reharness.diagnosis.selecting import select_traces
from reharness.diagnosis.visibility import UNTRUSTED, Omittable, open_trace, readable_run
from reharness.errors import ReharnessError
from reharness.traces.causes import explain, has_failed
from reharness.traces.evidence import Flow
from reharness.traces.findings import WORDING, Finding
from reharness.traces.issues import Ranking, Selection, rank_issues
from reharness.traces.masking import mask_trace, preview
from reharness.traces.recording import load_traces
from reharness.traces.symptoms import symptoms
from reharness_store.traces import find_entries

EXAMPLES = 3
SAMPLE = 100  # the failures of a run that are read for observations
SHOWN = 8
ISSUES = 8

Name = Annotated[str, Field(max_length=100)]


class CauseGroup(BaseModel):
    cause: str
    count: int
    examples: list[FailedExample]
    next_step: str


class EvidencePath(BaseModel):
    text: str
    appeared_in_step: int | None
    vanished_in_step: int | None = Field(description="Where it was dropped; the last time, if it was fetched again")
    reached_final_call: bool


class Dropped(BaseModel):
    step: int
    characters: int
    text: str


class Noticed(BaseModel):
    observation: str
    count: int = Field(description="In how many traces")
    trace: str
    step: int
    detail: str


class Diagnosis(BaseModel):
    notice: str = UNTRUSTED
    summary: str
    causes: list[CauseGroup]
    issues: Omittable[list[IssueView]] = None
    first_wrong_step: Omittable[int] = None
    final_call: Omittable[int] = Field(default=None, description="For a trace: the step that gave the answer")
    evidence: Omittable[list[EvidencePath]] = None
    never_reached_final_call: Omittable[list[Dropped]] = None
    observations: list[Noticed] = []


def diagnose(
    app: App,
    run: Annotated[str | None, Field(description="A run on feedback cases", max_length=100)] = None,
    trace: Annotated[str | None, Field(description="One trace, from list_traces", max_length=100)] = None,
    revision: Annotated[Name | None, Field(description="Only this revision's traces; `live` will do")] = None,
    expected: Annotated[str | None, Field(description="With `trace`: the right answer", max_length=2000)] = None,
    evidence: Annotated[
        list[Annotated[str, Field(max_length=2000)]] | None,
        Field(description="With `trace`: texts that the answer needs", max_length=20),
    ] = None,
    harness: Annotated[Name | None, Field(description="Its imported traces together")] = None,
    since: Annotated[Name | None, Field(description="ISO date or time")] = None,
    until: Name | None = None,
) -> Diagnosis:
    """Say why an agent fails, without calling a model. Give `harness`, `run` or `trace`.

    For a harness or a run: its failures by cause, and the largest issues with examples. For one trace: the first
    wrong step, what differs from the expected actions, and where evidence was lost. A production trace has no right
    answer, so pass `expected` or `evidence` if you know them. Then read an example with get_trace, test a fix with
    replay_step, and call propose_revision.
    """
    if (run or harness) and not (trace or expected or evidence):
        return _diagnose_many(app, select_traces(app, harness, run, revision, since, until))
    if trace and not (run or revision or since or until):
        return _diagnose_trace(app, trace, expected, evidence)
    raise ReharnessError(
        "Call diagnose with either `harness` or `run` (and perhaps `revision`, `since` and `until`), or with `trace` "
        "(and perhaps `expected` and `evidence`)."
    )


def _diagnose_many(app: App, selection: Selection) -> Diagnosis:
    is_running = selection.run is not None and readable_run(app, selection.run).status == "running"
    ranking = rank_issues(app, selection)
    if not ranking.total and ranking.is_complete and not is_running:
        raise ReharnessError(_why_none(selection))
    # A run's causes bring the examples. In production's, the issues do.
    per_cause, per_issue = (EXAMPLES if len(ranking.causes) < 5 else 2, 1) if selection.run else (1, 2)
    causes = [
        _group(cause, count, _examples(app, selection, ranking, cause, per_cause))
        for cause, count in ranking.causes.items()
    ]
    # What the operator dismissed in production still explains a run's score.
    listed = list_of(app, selection, ranking, ISSUES, bool(selection.run), per_issue, size=140)
    summary = listed.summary + (" The run is not over." if is_running else "")
    if causes:
        summary += " list_traces with `cause` gives the rest of a cause or an issue."
    if selection.run and ranking.failed > SAMPLE:
        summary += f" Observations count the last {SAMPLE} failures."
    return Diagnosis(
        summary=summary,
        causes=causes,
        issues=listed.issues,
        observations=_habits(app, selection) if selection.run else [],
    )


def _why_none(selection: Selection) -> str:
    if selection.run:
        return (
            f"Run {selection.run} has no feedback traces{' of that revision' if selection.revision else ''}: it ran "
            "none, or they were pruned. Call run_evaluation on the feedback split, then diagnose that run."
        )
    return (
        f"`{selection.harness}` has no {'imported traces' if selection.imported else 'traces of that revision'}"
        f"{' in that period' if selection.since or selection.until else ''}. The operator brings them in with "
        "`reharness import`. Or call run_evaluation, then diagnose that run."
    )


def _examples(app: App, selection: Selection, ranking: Ranking, cause: str, limit: int) -> list[FailedExample]:
    """Take a cause's examples from its largest issues."""
    found: list[Shown] = []
    for issue in ranking.issues:
        if issue.cause == cause and issue.count and len(found) < limit:
            found += examples_of(app, selection, issue, limit - len(found))
    return [shown.example(80 if selection.run else 50) for shown in found]


def _habits(app: App, selection: Selection) -> list[Noticed]:
    """Count the observations on a run's latest failures, and give an instance of each."""
    with app.store.read() as session:
        sample = find_entries(session, SAMPLE, run=selection.run, revision=selection.revision, failed=True)
        noticed = [n for e in sample for n in _noticed(e.id, Flow(mask_trace(load_traces(session, [e])[0])))]
    traces_with = Counter(habit for habit, _ in {(n.observation, n.trace) for n in noticed})
    return list({n.observation: n.model_copy(update={"count": traces_with[n.observation]}) for n in noticed}.values())


def _diagnose_trace(app: App, trace_id: str, expected: str | None, evidence: list[str] | None) -> Diagnosis:
    entry, real = open_trace(app, trace_id, "read")
    failed = has_failed(real)
    # Matched against the real text, a guess would tell what lies behind a mask.
    update = {"expected": expected or real.expected, "evidence": evidence or real.evidence}
    trace = mask_trace(real.model_copy(update=update))
    flow = Flow(trace)
    if expected or (evidence and trace.score is None):
        failed = trace.error is not None or not any(answer.line == flow.output.line for answer in flow.answers)
    found = explain(trace if expected or evidence else real) if failed else None

    if found:
        summary = _in_words(found)
    elif trace.score is None and not expected:
        summary = "This trace has no score. If its answer is wrong, call diagnose again with `expected` or `evidence`."
    else:
        summary = "This trace did not fail."
    dropped = []
    if flow.final is not None and flow.was_recorded(flow.final):
        dropped = list(islice(flow.dropped(flow.final), SHOWN + 1))
        if flow.question.stems and not any(flow.question.stems & text.stems for text in flow.given(flow.final)):
            summary += " The final call's messages have no word of the input, so they may not be recorded in full."
    elif flow.final is not None:
        summary += " The final call's messages were not recorded in full: check content capture and its limits."
    noticed = [
        Noticed(observation=s.cause, count=1, trace=entry.id, step=(s.step or 0) + 1, detail=preview(s.detail, 300))
        for s in symptoms(Flow(real))
        if s != found
    ] + _noticed(entry.id, flow)
    if max(len(flow.trails), len(dropped), len(noticed)) > SHOWN:
        summary += f" Each list shows its first {SHOWN}; get_trace has the steps in full."
    return Diagnosis(
        summary=summary,
        causes=[_group(found.cause, 1, [Shown(entry, trace, found).example(160)])] if found else [],
        first_wrong_step=step_number(found.step) if found else None,
        final_call=step_number(flow.final),
        evidence=[
            EvidencePath(
                text=clip(trail.text, 200),
                appeared_in_step=step_number(trail.appeared),
                vanished_in_step=step_number(trail.vanished),
                reached_final_call=trail.reached,
            )
            for trail in sorted(flow.trails, key=lambda trail: trail.reached)[:SHOWN]
        ],
        never_reached_final_call=[
            Dropped(step=n + 1, characters=len(t), text=clip(t, 300)) for n, t in dropped[:SHOWN]
        ],
        observations=noticed[:SHOWN],
    )


def _noticed(trace: str, flow: Flow) -> list[Noticed]:
    return [
        Noticed(observation=o.habit, count=1, trace=trace, step=o.step + 1, detail=clip(o.detail, 300))
        for o in observe(flow)
    ]


def _group(cause: str, count: int, examples: list[FailedExample]) -> CauseGroup:
    return CauseGroup(cause=cause, count=count, examples=examples, next_step=WORDING[cause].next_step)


def _in_words(found: Finding) -> str:
    step = step_number(found.step)
    if found.cause == "truncated":
        return f"The cause is truncated: step {step} ran out of tokens."
    return f"The cause is {found.cause}{f', at step {step}' if step else ''}."
