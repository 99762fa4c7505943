"""The execution report: feedback traces, masked and cut to what a proposer needs."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from pydantic import JsonValue

from reharness.core.case import Case
from reharness.core.text import answer_in, clip, message_text, results_of, text_of
from reharness.core.trace import Step, Trace
from reharness.improve.prompt import Example, Report
from reharness.traces.causes import explain, has_failed
from reharness.traces.findings import Finding, name_of
from reharness.traces.masking import mask, preview

FAILURES = 8  # in full, as in the paper
MORE_FAILURES, PASSES = 6, 2  # without their steps
DOCUMENTS = 5
SEARCHES = 2  # of a trace. An agent can make dozens, which would crowd out its calls.
EVIDENCE = 4  # passages of a case
LEAD_CHARACTERS = 40  # of a text, ahead of an excerpt from its middle


def report_of(
    traces: Sequence[Trace], *, failures: int = FAILURES, more: int = MORE_FAILURES, steps: int = 8
) -> Report:
    """Count the issues, show the first `failures` failed traces with their steps, and `more` without."""
    failed = [(trace, explain(trace)) for trace in traces if has_failed(trace)]
    examples = [_in_full(trace, finding, steps) for trace, finding in failed[:failures]]
    for trace, finding in failed[failures:][:more]:
        examples.append(replace(example_of(finding.cause, trace), details=_evidence(trace, 120)))
    examples += [example_of("passed", trace) for trace in [t for t in traces if not has_failed(t)][-PASSES:]]
    return Report(
        score=fmean(trace.score or 0 for trace in traces),
        cases=len(traces),
        issues=dict(Counter(name_of(finding.issue) for _, finding in failed).most_common()),
        examples=examples,
    )


def example_of(label: str, trace: Trace, size: int = 200) -> Example:
    """Show a trace without its steps."""
    asked = trace.input or next((step.output for step in trace.steps if step.kind == "user"), None)
    output = f"error: {preview(trace.error, 400)}" if trace.error else preview(trace.output, size // 2)
    expected, breaches = preview(" | ".join(_answers(trace)), size // 2), trace.breaches[:1]
    return Example(label, preview(asked, size), output, expected, [preview(breach, 400) for breach in breaches])


def sample_of(case: Case) -> Example:
    """Show a case without running it."""
    asked, expected = preview(case.input or case.goal, 300), preview(" | ".join(_answers(case)), 100)
    turns = [f"Then: {preview(turn, 100)}" for turn in case.turns[:3]]
    return Example("case", asked, None, expected, [*turns, *_evidence(case, 120)])


def excerpt(value: JsonValue, sought: Sequence[str], size: int) -> str:
    """Mask and shorten a text, keeping the place where the first of `sought` that it holds stands."""
    text = " ".join(mask(text_of(value)).split())
    matches = (re.search(rf"(?<!\w){re.escape(phrase)}", text, re.IGNORECASE) for phrase in sought)
    found = next(filter(None, matches), None)
    if not found or len(text) <= size:
        return clip(text, size)
    start = max(0, found.start() - size // 2)
    lead = f"{text[:LEAD_CHARACTERS]} … " if start > LEAD_CHARACTERS else text[:start]
    return lead + text[start : start + size] + " …" * (start + size < len(text))


def _answers(case: Case | Trace) -> list[str]:
    expected = answer_in(case.expected)
    return [text_of(answer) for answer in (expected if isinstance(expected, list) else [expected])]


def _evidence(case: Case | Trace, size: int) -> list[str]:
    answers = [text for text in _answers(case) if len(text) > 3]
    return [f"Needs: {excerpt(passage, answers, size)}" for passage in case.evidence[:EVIDENCE]]


def _in_full(trace: Trace, finding: Finding, steps: int) -> Example:
    phrases = [*(text for text in _answers(trace) if len(text) > 3), *trace.evidence]
    sought = [" ".join(phrase.split())[:60] for phrase in phrases if phrase.strip()]
    blamed = len(trace.steps) - 1 if finding.step is None else finding.step
    searches = [number for number, step in enumerate(trace.steps) if step.kind == "retrieval"]
    numbers = sorted(set(range(len(trace.steps))) - (set(searches[SEARCHES:]) - {blamed}))
    first = max(0, min(bisect_left(numbers, blamed) - steps + 3, len(numbers) - steps))
    lines = [f"{n + 1}. {_step(trace.steps[n], sought, n == blamed)}" for n in numbers[first : first + steps]]
    lines += _evidence(trace, 200) if steps else []
    if finding.detail and finding.cause != "crashed" and steps:
        place = "" if finding.step is None else f"Step {blamed + 1}: "
        lines.append(place + preview(finding.detail, 240))
    if trace.wrong_effects and trace.wrong_effects != finding.detail:
        lines.append(preview(trace.wrong_effects, 400))
    return replace(example_of(finding.cause, trace, 800), details=lines)


def _step(step: Step, sought: Sequence[str], is_blamed: bool) -> str:
    given = message_text(step.messages[-1]) if step.messages else step.input
    name = step.kind if step.kind in ("llm", "retrieval", "python") else f"{step.kind} {preview(step.name, 80)}"
    results = [step.error] if step.error else results_of(step)
    gave = [excerpt(text, sought, 70 if step.kind == "retrieval" else 240) for text in results[:DOCUMENTS]]
    more = f" | {len(results) - DOCUMENTS} more" * (len(results) > DOCUMENTS)
    # The files show how a prompt is built, so only the step that went wrong needs much of it.
    shown = excerpt(given, sought, 400) if is_blamed else preview(given, 90)
    return f"{name}: {shown} -> {' | '.join(gave)}{more}{' (cut off)' * step.truncated}"
