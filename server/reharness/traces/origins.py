"""Follows a wrong argument back to where it was settled: a choice of the user, or a proposal of the agent."""

import re
from collections.abc import Iterator
from functools import cached_property

from pydantic import JsonValue

from reharness.core.text import text_of
from reharness.scoring.differences import WrongArgument
from reharness.traces.calls import ToolUse, decoded, named_strings
from reharness.traces.evidence import Flow
from reharness.traces.matching import Text

_ID = re.compile(r"(?=.*\d)(?!\d{4}-\d\d-\d\d)\S{5,60}")


class Origins:
    """The conversation before one call. People name a record by its fields ("the black one") and seldom by its id."""

    def __init__(self, flow: Flow, call: ToolUse) -> None:
        self._flow, self._call = flow, call
        self._earlier = [other for other in flow.tool_calls if other.step < call.step]
        steps = list(enumerate(flow.trace.steps[: call.step]))
        self._turns = {n: flow.text(text_of(step.output)) for n, step in steps if step.kind == "user"}
        self._replies = {n: flow.text(text_of(step.output)) for n, step in steps if step.kind == "llm" and step.output}

    def choice(self, change: WrongArgument) -> int | None:
        """Find the turn in which the user asked for the wrong value, though they could have had the right one."""
        key = change.path.rpartition(".")[2]
        kept = [text for name, text in named_strings(self._call.arguments) if name == key]
        chosen = [change.given] if change.given is not None else kept
        if not chosen or not all(isinstance(value, str) for value in (*chosen, change.expected)):
            return None
        expected, wrong = self._marks(change.expected), [self._marks(value) for value in chosen]
        right = expected.difference(*wrong)
        for number, turn in reversed(self._turns.items()):
            if self._names(turn, right):
                return None
            if all(self._names(turn, marks - expected) for marks in wrong):
                offers = (reply for at, reply in self._replies.items() if at < number)
                was_open = not _ID.fullmatch(str(change.expected)) or any(self._names(o, right) for o in offers)
                return number if was_open else None
        return None

    def proposal(self, change: WrongArgument) -> int | None:
        """Find the first of the replies that led up to the call with the wrong id, and without the right one."""
        if not all(isinstance(value, str) and _ID.fullmatch(value) for value in (change.given, change.expected)):
            return None
        wrong, right = self._marks(change.given), self._marks(change.expected)
        last_write = max(
            (call.step for call in self._earlier if call.purpose == "write" and not call.error), default=-1
        )
        found = None
        for number, reply in reversed(self._replies.items()):
            # One field alone, such as a city, is often mentioned in passing.
            named = [mark for mark in wrong - right if self._names(reply, {mark})]
            if number <= last_write or self._names(reply, right - wrong) or not (change.given in named or named[1:]):
                break
            found = number
        return found

    def _names(self, text: Text, marks: set[str]) -> bool:
        return any(text.quotes(self._flow.text(mark)) for mark in marks)

    def _marks(self, value: JsonValue) -> set[str]:
        """Collect what a value may be called by: itself and, for an id, the texts of the smallest record with it."""
        text = text_of(value)
        records = [record for record in self._records if text in record.values()] if _ID.fullmatch(text) else []
        fields = min(({field for _, field in named_strings(record)} for record in records), key=len, default=set())
        return {text} | {field for field in fields if len(field) > 2}

    @cached_property
    def _records(self) -> list[dict[str, JsonValue]]:
        return [record for call in self._earlier for record in _objects_in(decoded(call.result))]


def _objects_in(value: JsonValue) -> Iterator[dict[str, JsonValue]]:
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            yield item
        if isinstance(item, dict | list):
            stack += item.values() if isinstance(item, dict) else item
