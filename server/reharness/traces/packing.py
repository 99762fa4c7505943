"""Each call of a conversation repeats the messages and tools of the one before. Packed, a trace has them once."""

from pydantic import BaseModel, JsonValue

from reharness.core.trace import Message, Trace


class Packed(BaseModel):
    """A trace without its repeats, and what is needed to put them back."""

    trace: Trace
    repeated: list[int]  # for each step, how many messages it shares with the call before
    same_tools: list[int] = []  # the steps that are offered the tools of the call before


def pack(trace: Trace) -> Packed:
    """Take out the messages and tools that each call shares with the one before."""
    steps, repeated, same_tools = [], [], []
    previous: list[Message] = []
    tools: list[JsonValue] = []
    for index, step in enumerate(trace.steps):
        count = len(previous) if step.messages[: len(previous)] == previous else 0
        shorter: dict[str, object] = {"messages": step.messages[count:]} if count else {}
        if tools and step.tools == tools:
            shorter["tools"] = []
            same_tools.append(index)
        steps.append(step.model_copy(update=shorter) if shorter else step)
        repeated.append(count)
        previous, tools = step.messages or previous, step.tools or tools
    return Packed(trace=trace.model_copy(update={"steps": steps}), repeated=repeated, same_tools=same_tools)


def unpack(packed: Packed) -> Trace:
    """Put the repeats back, into the steps of `packed` itself."""
    previous: list[Message] = []
    tools: list[JsonValue] = []
    same_tools = set(packed.same_tools)
    for index, (step, count) in enumerate(zip(packed.trace.steps, packed.repeated, strict=True)):
        step.messages = previous[:count] + step.messages
        if index in same_tools:
            step.tools = tools
        previous, tools = step.messages or previous, step.tools or tools
    return packed.trace
