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

Habit = Literal["arithmetic_by_model", "tool_never_used", "tool_error_ignored", "wrong_effects"]

_ASKS_FOR_SUM = re.compile(r"\b(how (many|much|long|old)|total|sum|difference|average|percent)|\d\s*[+*×/]\s*\d", re.I)
_WORKED_SUM = re.compile(r"\d[^\s\d]{0,3} ?[-+*×x/÷] ?[$€£]?\d[\d.,]{0,20}[^=\n]{0,40}= ?[$€£]?\d")
_ERROR = re.compile(
    r"""\W{0,4}(error|exception|traceback|failed|an error occurred)\b(?!["']?: ?(null|false|""))""", re.I
)
_ADMISSION = re.compile(
    r"\b(error|fail|unable|cannot|can.t|could ?n.t|could not|sorry|apolog|unavailable|unfortunately|issue|problem"
    r"|not (be )?(found|available|enough|possible|able)|insufficient|does ?n.t|does not)",
    re.IGNORECASE,
)
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
MAX_OPERANDS = 40  # with more, nearly any number is the result of some pair


@dataclass(frozen=True)
class Observation:
    habit: Habit
    step: int  # from 0
    detail: str


def observe(flow: Flow) -> list[Observation]:
    return [*_wrong_effects(flow), *_arithmetic(flow), *_unused_tools(flow), *_ignored_errors(flow)]


def _wrong_effects(flow: Flow) -> Iterator[Observation]:
    if flow.trace.wrong_effects:
        caused = (number for number, step in enumerate(flow.trace.steps) if step.kind == "effect")
        yield Observation("wrong_effects", next(caused, len(flow.trace.steps) - 1), flow.trace.wrong_effects)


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
    """A sum of two operands that gives a result, unless most numbers of its size could be had that way."""
    pairs = permutations(sorted(operands - {0}), 2)
    sums = {round(op(a, b), 2): f"{a:.15g} {sign} {b:.15g}" for a, b in pairs for sign, op in _OPERATIONS.items()}
    for result in sorted(results & sums.keys()):
        if sum(result / 2 < other < result * 2 and other.is_integer() for other in sums) <= max(2, result / 10):
            return sums[result]
    return None


def _unused_tools(flow: Flow) -> Iterator[Observation]:
    steps = flow.trace.steps
    used = {call.name for step in steps for call in step.tool_calls}
    used |= {call.name for messages in flow.added for message in messages for call in message.tool_calls}
    offered = {name: number for number in reversed(flow.calls) for name in _offered(steps[number])}
    if unused := sorted(offered.keys() - used):
        yield Observation("tool_never_used", min(offered[name] for name in unused), ", ".join(unused))


def _ignored_errors(flow: Flow) -> Iterator[Observation]:
    """An error is ignored if a model call follows, the tool is not tried again and no reply mentions a problem."""
    steps = flow.trace.steps
    if flow.trace.error is not None or not flow.calls:
        return
    admitted = bool(_ADMISSION.search(flow.output.text))
    retried: set[str] = set()
    for number, step in reversed(list(enumerate(steps))):
        if step.kind == "llm":
            admitted = admitted or bool(_ADMISSION.search(text_of(step.output)))
            retried |= {call.name for call in step.tool_calls}
        for name, error in _errors(step):
            if not admitted and name not in retried and number <= flow.calls[-1]:
                retried.add(name)
                yield Observation("tool_error_ignored", number, f"{name}: {error}")
        if step.kind != "llm":
            retried.add(step.name)


def _errors(step: Step) -> Iterator[tuple[str, str]]:
    if step.kind in ("tool", "python", "retrieval") and (step.error or _ERROR.match(text_of(step.output))):
        yield step.name, step.error or text_of(step.output)
    # The gateway sees an agent's own tools only as the messages that end the next call.
    names = {call.id: call.name for message in step.messages[-20:] for call in message.tool_calls}
    for message in reversed(step.messages):
        if message.role != "tool":
            break
        if _ERROR.match(message.content):
            yield names.get(message.tool_call_id or "", "a tool"), message.content


def _offered(step: Step) -> Iterator[str]:
    for tool in step.tools:
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        if isinstance(function, dict) and isinstance(name := function.get("name"), str):
            yield name


def _numbers(text: Text) -> set[float]:
    return {float(word) for word in text.words if len(word) < 16 and word.replace(".", "", 1).isdecimal()}
