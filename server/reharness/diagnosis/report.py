"""The `diagnose` operation."""

from collections import Counter
from itertools import islice
from typing import Annotated, cast

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.text import answer_in, clip
from reharness.core.trace import Trace
from reharness.diagnosis.observations import Habit, observe
from reharness.diagnosis.visibility import UNTRUSTED, Omittable, open_trace, readable_run
from reharness.errors import ReharnessError
from reharness.traces.causes import NEXT_STEPS, Cause, cause_in, has_failed
from reharness.traces.evidence import Flow
from reharness.traces.masking import mask_trace, preview
from reharness.traces.recording import load_traces
from reharness_store.traces import TraceIndex, count_by_cause, find_entries

EXAMPLES = 3
SAMPLE = 100  # the failures of a run that are read for observations
SHOWN = 8


class Example(BaseModel):
    trace: str
    input: str
    output: str
    expected: str


class CauseGroup(BaseModel):
    cause: Cause
    count: int
    examples: list[Example]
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
    observation: Habit
    count: int = Field(description="In how many traces")
    trace: str
    step: int
    detail: str


class Diagnosis(BaseModel):
    notice: str = UNTRUSTED
    summary: str
    causes: list[CauseGroup]
    final_call: Omittable[int] = Field(default=None, description="For a trace: the step that gave the answer")
    evidence: Omittable[list[EvidencePath]] = None
    never_reached_final_call: Omittable[list[Dropped]] = None
    observations: list[Noticed] = []


def diagnose(
    app: App,
    run: Annotated[str | None, Field(description="A run on feedback cases", max_length=100)] = None,
    trace: Annotated[str | None, Field(description="One trace, from list_traces", max_length=100)] = None,
    revision: Annotated[str | None, Field(description="With `run`: only this revision", pattern=r"^\w{0,64}$")] = None,
    expected: Annotated[str | None, Field(description="With `trace`: the right answer", max_length=2000)] = None,
    evidence: Annotated[
        list[Annotated[str, Field(max_length=2000)]] | None,
        Field(description="With `trace`: texts that the answer needs", max_length=20),
    ] = None,
) -> Diagnosis:
    """Say why answers were wrong, without calling a model. Give `run` or `trace`.

    For a run: its failures grouped by cause, with examples and a next step. For one trace: the step where the
    needed evidence first appeared and the step where it last vanished, and the fetched text that never reached the
    final call. A production trace has no right answer, so pass `expected` or `evidence` if you know them. It also
    notes arithmetic left to the model, tools never used, tool errors ignored and wrong effects. Then read an example
    with get_trace, test a fix with replay_step, and call propose_revision. Selection and promotion runs cannot be
    diagnosed.
    """
    if run and not (trace or expected or evidence):
        return _diagnose_run(app, run, revision)
    if trace and not (run or revision):
        return _diagnose_trace(app, trace, expected, evidence)
    raise ReharnessError(
        "Call diagnose with either `run` (and perhaps `revision`) or `trace` (and perhaps `expected` and `evidence`)."
    )


def _diagnose_run(app: App, run: str, revision: str | None) -> Diagnosis:
    row = readable_run(app, run)
    with app.store.read() as session:
        counts = Counter(count_by_cause(session, run, revision))
        total = counts.total()
        del counts[None]
        if not total and row.status != "running":
            raise ReharnessError(
                f"Run {run} has no feedback traces{' of that revision' if revision else ''}: it ran none, or they "
                "were pruned. Call run_evaluation on the feedback split, then diagnose that run."
            )
        groups = []
        for cause, count in counts.most_common():
            entries = find_entries(session, EXAMPLES if len(counts) < 5 else 2, run=run, revision=revision, cause=cause)
            examples = [_example(e, t, 80) for e, t in zip(entries, load_traces(session, entries), strict=True)]
            groups.append(_group(cast(Cause, cause), count, examples))
        sample = find_entries(session, SAMPLE, run=run, revision=revision, failed=True)
        noticed = [n for e in sample for n in _noticed(e.id, Flow(mask_trace(load_traces(session, [e])[0])))]
    traces_with = Counter(habit for habit, _ in {(n.observation, n.trace) for n in noticed})
    firsts = {n.observation: n.model_copy(update={"count": traces_with[n.observation]}) for n in noticed}
    summary = f"{counts.total()} of {total} feedback traces failed{' so far' if row.status == 'running' else ''}."
    if counts.total() > SAMPLE:
        summary += f" Observations count the last {SAMPLE} failures."
    if groups:
        summary += " list_traces with `run` and `cause` gives the rest of a group; diagnose a trace for its steps."
    return Diagnosis(summary=summary, causes=groups, observations=list(firsts.values()))


def _diagnose_trace(app: App, trace_id: str, expected: str | None, evidence: list[str] | None) -> Diagnosis:
    entry, trace = open_trace(app, trace_id, "read")
    failed = has_failed(trace)
    update = {"expected": expected or trace.expected, "evidence": evidence or trace.evidence}
    # Matched against the real text, a guess would tell what lies behind a mask.
    trace = mask_trace(trace.model_copy(update=update))
    flow = Flow(trace)
    if expected or (evidence and trace.score is None):
        failed = trace.error is not None or not any(answer.line == flow.output.line for answer in flow.answers)
    causes = [_group(cause_in(flow), 1, [_example(entry, trace, 160)])] if failed else []

    if failed:
        summary = _explain(causes[0].cause, flow)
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
        summary += " The final call's messages were not recorded: switch on content capture where it is traced."
    noticed = _noticed(entry.id, flow)
    if max(len(flow.trails), len(dropped), len(noticed)) > SHOWN:
        summary += f" Each list shows its first {SHOWN}; get_trace has the steps in full."
    return Diagnosis(
        summary=summary,
        causes=causes,
        final_call=_step(flow.final),
        evidence=[
            EvidencePath(
                text=clip(trail.text, 200),
                appeared_in_step=_step(trail.appeared),
                vanished_in_step=_step(trail.vanished),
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


def _group(cause: Cause, count: int, examples: list[Example]) -> CauseGroup:
    return CauseGroup(cause=cause, count=count, examples=examples, next_step=NEXT_STEPS[cause])


def _example(entry: TraceIndex, trace: Trace, size: int) -> Example:
    output, expected = clip(entry.output, size), preview(answer_in(trace.expected), size)
    return Example(trace=entry.id, input=entry.input, output=output, expected=expected)


def _explain(cause: Cause, flow: Flow) -> str:
    if cause == "truncated":
        step = flow.final if flow.ended_early() else next(filter(flow.was_cut_off, flow.trails)).vanished
        return f"The cause is truncated: step {_step(step)} ran out of tokens."
    return f"The cause is {cause}."


def _step(index: int | None) -> int | None:
    return None if index is None else index + 1
