"""Builds a trace from messages in order. Each reply is a call that was given all the messages before it."""

import re
from collections.abc import Sequence

from pydantic import JsonValue

from reharness.core.trace import Message, Step, ToolCall, Trace
from reharness.traces.readers.steps import is_withheld

MAX_MESSAGES = 5000
_INJECTED = re.compile(r"\s*<([a-z]+[_ -][\w -]{1,40})(?: [^<>]{0,200})?>.*?</\1>\s*", re.DOTALL)


class Dialogue:
    """One conversation as it is read. `partial` says that its log leaves out some of what the model was given."""

    def __init__(self, tools: Sequence[JsonValue] = (), partial: bool = False) -> None:
        self.trace = Trace()
        self.tools, self.partial = list(tools), partial
        self.messages: list[Message] = []
        self._waiting: list[ToolCall] = []
        self._overdue: dict[str | None, ToolCall] = {}  # of earlier replies, by id
        self._last: tuple[Message, Step] | None = None

    def context(self, message: Message) -> None:
        """Add a message that later calls are given, but that is no step of this trace."""
        if len(self.messages) == MAX_MESSAGES:
            raise ValueError(f"it has over {MAX_MESSAGES:,} messages, which is the limit of a transcript")
        self.messages.append(message)
        self.partial = self.partial or is_withheld(message)

    def ask(self, message: Message, typed: str | None = None) -> None:
        """Add a turn of the user. `typed` is their own words, where the harness added to them."""
        self.context(message)
        words = message.content if typed is None else typed
        if self.trace.input is None:
            self.trace.input = words
        else:
            self.trace.steps.append(Step(kind="user", output=words))

    def reply(self, message: Message, model: str = "", continues: bool = False) -> Step:
        """Add a model call or, if it `continues`, more of the last call's reply."""
        if continues and self._last:
            whole, step = self._last
            whole.content = "\n".join(filter(None, [whole.content, message.content]))
            whole.tool_calls += message.tool_calls
        else:
            whole, step = message, Step(kind="llm", name=model, partial=self.partial)
            step.messages, step.tools = list(self.messages), self.tools
            self.context(whole)
            self.trace.steps.append(step)
            self._overdue |= {call.id: call for call in self._waiting}
            self._last, self._waiting = (whole, step), []
        step.output, step.tool_calls = whole.content, list(whole.tool_calls)
        self._waiting += message.tool_calls
        self.trace.output = whole.content or self.trace.output
        return step

    def result(self, message: Message, error: str | None = None, name: str = "") -> None:
        """Add a tool's result. Ids may repeat or be missing, so the calls of the last reply come first."""
        self.context(message)
        call = next((call for call in self._waiting if call.id == message.tool_call_id), None)
        call = call or self._overdue.pop(message.tool_call_id, None) or next(iter(self._waiting), ToolCall(name=name))
        self._waiting = [other for other in self._waiting if other is not call]
        self.trace.steps.append(
            Step(kind="tool", name=call.name, input=call.arguments, output=message.content, error=error)
        )

    def add(self, message: Message, model: str = "") -> None:
        """Add a message by its role. The Responses API gives each tool call of one reply as an item of its own."""
        if message.role == "assistant":
            is_parallel = self.is_replying() and bool(self._waiting) and not message.content
            self.reply(message, model, continues=is_parallel)
        elif message.role == "tool":
            self.result(message)
        elif message.role == "user":
            self.ask(message)
        else:
            self.context(message)

    def is_replying(self) -> bool:
        return self._last is not None and self.messages[-1] is self._last[0]


def typed_in(text: str) -> str:
    """Strip the tagged blocks, such as `<system-reminder>`, that a coding agent puts ahead of the user's words."""
    start = 0
    while block := _INJECTED.match(text, start):
        start = block.end()
    return text[start:]
