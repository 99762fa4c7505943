"""The tool calls of a trace in one shape, whether they were recorded as steps or only in a model's messages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Literal

from pydantic import JsonValue
from pydantic_core import from_json

from reharness.core.text import storable, text_of
from reharness.core.trace import Step, Trace
from reharness.scoring.effects import last_name

Purpose = Literal["search", "read", "think", "handover", "write", "other"]

# A trace does not say what a tool does, so the first known word of its name stands in.
_VERBS: dict[Purpose, str] = {
    "search": "search find lookup look retrieve retriever query browse google wikipedia wiki grep websearch",
    "read": "get list read fetch view show describe check count inspect load open ls cat glob verify validate",
    "think": "think reason calculate calculator compute",
    "handover": "escalate handoff handover",
    "write": "add apply approve book buy cancel change charge close create delete deploy disable drop edit enable "
    "exchange insert issue merge modify move pay place post publish purchase refund remove rename reschedule reserve "
    "reset return schedule send set submit transfer update upgrade upload write",
}
_PURPOSES = {verb: purpose for purpose, verbs in _VERBS.items() for verb in verbs.split()}
_PEOPLE = {"human", "humans", "operator", "supervisor", "representative", "person"}
_ERROR = re.compile(
    r"""\W{0,4}(error|exception|traceback|failed|an error occurred)\b(?!["']?: ?(null|false|""))""", re.I
)


@dataclass
class ToolUse:
    """One use of a tool. Steps count from 0."""

    name: str
    arguments: JsonValue
    step: int  # the model call that asked for it, or else its own step
    result: str | None = None  # None if it was not recorded
    error: str | None = None
    is_effect: bool = False
    id: str = ""

    @property
    def purpose(self) -> Purpose:
        guessed = purpose_of(self.name)
        return "write" if self.is_effect and guessed != "handover" else guessed

    def finish(self, result: str, error: str | None = None) -> None:
        self.result, self.error = result, error or (result if _ERROR.match(result) else None)


@lru_cache(maxsize=1024)
def purpose_of(name: str) -> Purpose:
    """Guess what a tool does from its name."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.rpartition(":")[2][:200])]
    if _PEOPLE.intersection(words) and {"transfer", "hand", "connect", "forward"}.intersection(words):
        return "handover"
    return next((_PURPOSES[word] for word in words if word in _PURPOSES), "other")


def calls_in(trace: Trace) -> list[ToolUse]:
    """List a trace's tool calls in order, each with its result."""
    calls: list[ToolUse] = []
    waiting: list[ToolUse] = []
    for number, step in enumerate(trace.steps):
        if step.kind == "llm":
            calls += _read_results(step, number, waiting, calls)
            waiting = [ToolUse(call.name, decoded(call.arguments), number, id=call.id) for call in step.tool_calls]
            calls += waiting
        elif step.kind in ("tool", "effect", "retrieval", "python"):
            name = last_name(step.name) or step.kind
            call = next((call for call in waiting if call.name in (name, step.name)), None)
            if call is None:
                call = ToolUse(name, None, waiting[0].step if waiting else number)
                calls.append(call)
            waiting = [other for other in waiting if other is not call]
            if step.kind == "effect":
                call.name, call.arguments, call.is_effect = name, step.input, True
            call.arguments = call.arguments or decoded(step.input)
            call.finish(text_of(step.output), step.error)
    return calls


def decoded(value: JsonValue) -> JsonValue:
    """Decode JSON text. This parser refuses deep nesting, which would overflow the stack further on."""
    try:
        return from_json(storable(value)) if isinstance(value, str) else value
    except ValueError:
        return value


def named_strings(value: JsonValue) -> Iterator[tuple[str, str]]:
    """Yield every text in a value, however deep, after the key that it stands under."""
    stack: list[tuple[str, JsonValue]] = [("input", value)]
    while stack:
        name, item = stack.pop()
        if isinstance(item, str):
            yield name, item
        elif isinstance(item, dict):
            stack += reversed(item.items())
        elif isinstance(item, list):
            stack += ((name, each) for each in reversed(item))


def _read_results(step: Step, number: int, waiting: list[ToolUse], earlier: list[ToolUse]) -> list[ToolUse]:
    """Take results from the messages that end a model call. Return the calls that were made before the trace began."""
    results = list(takewhile(lambda message: message.role == "tool", reversed(step.messages)))[::-1]
    unseen = []
    if results and not earlier and len(results) < len(step.messages):
        asked = step.messages[-len(results) - 1].tool_calls
        waiting = unseen = [ToolUse(call.name, decoded(call.arguments), number, id=call.id) for call in asked]
    for message in results:
        if call := next((c for c in waiting if c.result is None and c.id == (message.tool_call_id or "")), None):
            call.finish(message.content)
    return unseen
