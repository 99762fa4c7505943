"""The case that the traces of one conversation make."""

import re
from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from reharness.core.case import Case, ToolAnswer
from reharness.core.harness import Harness
from reharness.core.trace import Trace
from reharness.traces.ingest import asked_in
from reharness.traces.readers.values import parsed
from reharness_store.traces import TraceIndex

NO_INPUT = "its input was not recorded"


def case_from(traces: Sequence[Trace], harness: Harness) -> Case | None:
    """A trace holds either its own turn, or all the turns so far."""
    asked: list[JsonValue] = []
    for trace in traces:
        own: list[JsonValue] = [turn for turn in asked_in(trace) if turn is not None]
        asked += own[len(asked) :] if len(own) > len(asked) and own[: len(asked)] == asked else own
    if not asked:
        return None
    tools = [answer for trace in traces for answer in _tool_answers(trace, harness.manifest.sandbox.tools)]
    return Case(id="", input=asked[0], turns=asked[1:], evidence=traces[-1].evidence, tools=tools)


def _tool_answers(trace: Trace, listed: Sequence[str]) -> Iterator[ToolAnswer]:
    """What production's tools answered, for those that cannot run in the sandbox. A trace has only their last names."""
    names = {re.split("[:.]", call)[-1] for call in listed}
    for step in trace.steps:
        if step.kind in ("tool", "retrieval") and step.name in names and step.error is None:
            arguments = parsed(step.input)
            yield ToolAnswer(
                call=step.name, arguments=arguments if isinstance(arguments, dict) else {}, result=step.output
            )


def in_order(entry: TraceIndex) -> tuple[float, int]:
    return entry.time, entry.number
