"""The case that the traces of one conversation make."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import JsonValue, ValidationError

from reharness.core.case import Case, ExpectedEffect, ToolAnswer
from reharness.core.harness import Harness
from reharness.core.text import text_of
from reharness.core.trace import Step, Trace
from reharness.core.validation import describe
from reharness.errors import ReharnessError
from reharness.scoring.differences import names_call
from reharness.scoring.effects import last_name
from reharness.scoring.scorers import check_scorable
from reharness.traces.ingest import asked_in
from reharness.traces.readers.values import parsed
from reharness_store.traces import TraceIndex

NO_INPUT = "its input was not recorded"
SAME_AGAIN = (
    "In an earlier conversation you wrote the lines below. You want the same again, and know only what they say."
)


def case_from(traces: Sequence[Trace], harness: Harness) -> Case | None:
    """Make the case of a conversation. A trace holds either its own turn, or all the turns so far."""
    asked: list[JsonValue] = []
    traces = traces[-1:] if traces[-1].is_subagent else [trace for trace in traces if not trace.is_subagent]
    for trace in traces:
        own: list[JsonValue] = [turn for turn in asked_in(trace) if turn is not None]
        asked += own[len(asked) :] if len(own) > len(asked) and own[: len(asked)] == asked else own
    if not asked or not all(text_of(turn).strip() for turn in asked):
        return None
    tools = [answer for trace in traces for answer in _tool_answers(trace, harness.manifest.sandbox.tools)]
    return Case(id="", input=asked[0], turns=asked[1:], evidence=traces[-1].evidence, tools=tools)


def amended(case: Case, fields: Mapping[str, Any]) -> Case:
    """Give the case these fields. A new goal replaces its turns, which answered what another revision said."""
    dropped: dict[str, Any] = {"turns": []} if fields.get("goal") else {}
    try:
        return Case.model_validate({**case.model_dump(), **dropped, **fields})
    except ValidationError as error:
        raise ReharnessError(describe(error)) from None


def check_case(case: Case, harness: Harness, effects: Sequence[str]) -> None:
    """Refuse a case that this harness, with these effects, could not run or could never pass."""
    check_scorable(case, harness.manifest.scorer)
    harness.manifest.require_parts_for(case)
    for effect in (*(case.effects or ()), *case.forbidden_effects):
        if not any(names_call(effect.call, known) for known in (*effects, *harness.manifest.sandbox.tools)):
            raise ReharnessError(f"{effect.call!r:.80} is not an effect. Known: {', '.join(effects) or 'none'}.")


def goal_of(case: Case) -> str:
    """Word a goal from what the customer said, without a model."""
    return "\n".join([SAME_AGAIN, *(f"- {text_of(turn)}" for turn in (case.input, *case.turns))])


def effects_in(traces: Sequence[Trace], effects: Sequence[str]) -> list[ExpectedEffect]:
    """List the calls of these effects that went through. A trace has only their last names."""
    by_name = {last_name(effect): effect for effect in effects}
    return [
        ExpectedEffect(call=by_name[step.name], arguments=_arguments_of(step))
        for trace in traces
        for step in trace.steps
        if step.name in by_name and step.error is None and not re.match(r"(?i)\W*error\b", text_of(step.output))
    ]


def _tool_answers(trace: Trace, listed: Sequence[str]) -> Iterator[ToolAnswer]:
    """Yield what production's tools answered, for those that cannot run in the sandbox.

    A trace has only their last names.
    """
    names = set(map(last_name, listed))
    for step in trace.steps:
        if step.kind in ("tool", "retrieval") and step.name in names and step.error is None:
            yield ToolAnswer(call=step.name, arguments=_arguments_of(step), result=step.output)


def _arguments_of(step: Step) -> dict[str, JsonValue]:
    return given if isinstance(given := parsed(step.input), dict) else {}


def in_order(entry: TraceIndex) -> tuple[float, int]:
    return entry.time, entry.number
