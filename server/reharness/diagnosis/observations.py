"""Habits of a harness that often lie behind failures, whatever the cause."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

from reharness.core.text import text_of
from reharness.core.trace import Step
from reharness.traces.evidence import Flow
from reharness.traces.matching import Text

Habit = Literal["arithmetic_by_model", "tool_never_used", "tool_error_ignored"]

_ASKS_FOR_SUM = re.compile(r"\b(how (many|much|long|old)|total|sum|difference|average|percent)|\d\s*[+*×/]\s*\d", re.I)
_WORKED_SUM = re.compile(r"\d[^\s\d]{0,3} ?[-+*×x/÷] ?[$€£]?\d[\d.,]{0,20}[^=\n]{0,40}= ?[$€£]?\d")
_ADMISSION = re.compile(
    r"\b(error|fail|unable|cannot|can.t|could ?n.t|could not|sorry|apolog|unavailable|unfortunately|issue|problem"
    r"|not (be )?(found|available|enough|possible|able)|insufficient|does ?n.t|does not)",
    re.IGNORECASE,
)
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
MAX_OPERANDS = 40  # with more, nearly any number is the result of some pair


@dataclass(frozen=True)
class Observation:
    """A habit, and the step that shows it."""

    habit: Habit
    step: int  # from 0
    detail: str


def observe(flow: Flow) -> list[Observation]:
    return [*_arithmetic(flow), *_unused_tools(flow), *_ignored_errors(flow)]


def _arithmetic(flow: Flow) -> Iterator[Observation]:
    steps = flow.trace.steps
    if flow.final is None or any(step.kind == "python" for step in steps):
        return
    computed = {number for text in {t for n in flow.calls for t in flow.newly_given(n)} for number in _numbers(text)}
    for number in flow.calls:
        reply = text_of(steps[number].output)
        if _WORKED_SUM.search(reply) and _numbers(flow.text(reply)) - computed:
            yield Observation("arithmetic_by_model", number, "The reply works out a sum. Compute it in code.")
            return
    operands = {number for text in flow.given(flow.final) for number in _numbers(text)}
    results = {number for text in flow.answers or [flow.output] for number in _numbers(text)} - operands
    if not results or len(operands) > MAX_OPERANDS or not _ASKS_FOR_SUM.search(flow.question.text):
        return
    if worked := _worked_out(results, operands):
        detail = f"The {'expected answer' if flow.answers else 'output'} is {worked}, and no code worked that out."
    elif len(_numbers(flow.question)) > 1 and not any(flow.fetched(flow.final)):
        detail = "The input gives numbers and asks for another, and no code ran."
    else:
        return
    yield Observation("arithmetic_by_model", flow.final, f"{detail} Compute it in code.")


def _worked_out(results: set[float], operands: set[float]) -> str | None:
    """Find a sum of two operands that gives a result, unless most numbers of its size could be had that way."""
    pairs = permutations(sorted(operands - {0}), 2)
    sums = {round(op(a, b), 2): f"{a:.15g} {sign} {b:.15g}" for a, b in pairs for sign, op in _OPERATIONS.items()}
    for result in sorted(results & sums.keys()):
        if sum(result / 2 < other < result * 2 and other.is_integer() for other in sums) <= max(2, result / 10):
            return sums[result]
    return None


def _unused_tools(flow: Flow) -> Iterator[Observation]:
    """Notice a trace that calls none of its tools. Nearly every trace leaves some of them unused."""
    if flow.tool_calls or any(message.tool_calls for messages in flow.added for message in messages):
        return
    offered = {name: number for number in reversed(flow.calls) for name in _offered(flow.trace.steps[number])}
    if offered:
        yield Observation("tool_never_used", min(offered.values()), ", ".join(sorted(offered)))


def _ignored_errors(flow: Flow) -> Iterator[Observation]:
    """Notice an error that a model call follows, with no retry and no reply that mentions a problem."""
    steps = flow.trace.steps
    if flow.trace.error is not None or not flow.calls or _ADMISSION.search(flow.output.text):
        return
    admitted = max((n for n in flow.calls if _ADMISSION.search(text_of(steps[n].output))), default=-1)
    for call in {call.name: call for call in flow.tool_calls}.values():
        is_read = call.step < flow.calls[-1] or (call.step == flow.calls[-1] and not steps[call.step].tool_calls)
        if call.error and is_read and admitted < call.step + bool(steps[call.step].tool_calls):
            yield Observation("tool_error_ignored", call.step, f"{call.name}: {call.error}")


def _offered(step: Step) -> Iterator[str]:
    for tool in step.tools:
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        if isinstance(function, dict) and isinstance(name := function.get("name"), str):
            yield name


def _numbers(text: Text) -> set[float]:
    return {float(word) for word in text.words if len(word) < 16 and word.replace(".", "", 1).isdecimal()}
