"""The execution report: feedback traces, masked and cut to what a proposer needs."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from reharness.core.text import answer_in, results_of
from reharness.core.trace import Step, Trace
from reharness.improve.prompt import Failure, Report
from reharness.traces.causes import cause_of, has_failed
from reharness.traces.masking import preview

FAILURES = 8


def report_of(traces: Sequence[Trace], *, failures: int = FAILURES, steps: int = 6, first: str | None = None) -> Report:
    """Failures with the cause `first` are shown before the others."""
    failed = [(cause_of(trace), trace) for trace in traces if has_failed(trace)]
    shown = sorted(failed, key=lambda pair: pair[0] != first)[:failures]
    return Report(
        score=fmean(trace.score or 0 for trace in traces),
        cases=len(traces),
        causes=dict(Counter(cause for cause, _ in failed).most_common()),
        failures=[_failure(cause, trace, steps) for cause, trace in shown],
    )


def _failure(cause: str, trace: Trace, steps: int) -> Failure:
    lines = [_step(step) for step in trace.steps[max(len(trace.steps) - steps, 0) :]]
    if steps and trace.evidence:
        lines.append(f"needed: {preview(' | '.join(trace.evidence), 400)}")
    if trace.wrong_effects:
        lines.append(preview(trace.wrong_effects, 400))
    output, expected = f"error: {trace.error}" if trace.error else trace.output, answer_in(trace.expected)
    return Failure(preview(trace.input, 800), preview(output, 300), preview(expected, 300), cause, lines)


def _step(step: Step) -> str:
    given = step.messages[-1].content if step.messages else step.input
    gave = step.error or " | ".join(results_of(step))
    name = step.kind if step.kind in ("llm", "retrieval", "python") else f"{step.kind} {preview(step.name, 80)}"
    return f"{name}: {preview(given, 300)} -> {preview(gave, 300)}"
