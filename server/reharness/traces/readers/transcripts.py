"""Plain chat transcripts: each assistant message is a call that was given all the messages before it."""

from reharness.hashing import digest
from reharness.traces.ingest import Transcript
from reharness.traces.model import Step, ToolCall, Trace
from reharness.traces.readers.messages import ROLES, messages_in, model_call
from reharness.traces.readers.values import Json, amount, first
from reharness.traces.text import text_of

KEYS = ("messages", "traj", "trajectory", "conversations", "conversation")
MAX_MESSAGES = 5000


def messages_of(record: Json) -> object:
    return next((record[key] for key in KEYS if isinstance(record.get(key), list)), None)


def read_transcript(record: Json) -> Transcript:
    """Only what the agent saw is read. A benchmark's own fields, such as tau-bench's `info`, hold its answers."""
    messages = messages_in(record.get("system"), "system") + messages_in(messages_of(record), "user")
    if not 0 < len(messages) <= MAX_MESSAGES:
        raise ValueError(f"it has {len(messages):,} messages, and a transcript holds 1 to {MAX_MESSAGES:,}")
    tools = model_call("", None, None, record.get("tools")).tools
    trace = Trace(
        expected=record.get("expected"),
        evidence=record.get("evidence") or [],
        score=amount(first(record, "reward", "score")),
    )
    waiting: list[ToolCall] = []
    for number, message in enumerate(messages):
        if message.role == "assistant":
            step = Step(kind="llm", name=text_of(record.get("model")), tools=tools, output=message.content)
            step.messages, step.tool_calls = messages[:number], message.tool_calls
            trace.steps.append(step)
            trace.output = message.content or trace.output
            waiting = list(message.tool_calls)
        elif message.role == "tool":
            # Ids may repeat within a transcript, so only the calls of the last reply are looked at.
            call = next(
                (c for c in waiting if c.id == message.tool_call_id), waiting[0] if waiting else ToolCall(name="")
            )
            waiting = [other for other in waiting if other is not call]
            trace.steps.append(Step(kind="tool", name=call.name, input=call.arguments, output=message.content))
        elif message.role == "user" and trace.input is None:
            trace.input = message.content
        elif message.role == "user":
            trace.steps.append(Step(kind="user", output=message.content))
    unknown = sorted({message.role for message in messages} - ROLES.keys())
    if unknown and (trace.input is None or not any(step.kind == "llm" for step in trace.steps)):
        raise ValueError(f"the role {unknown[0]!r:.40} is unknown. Call the speakers `user` and `assistant`")
    conversation = text_of(first(record, "conversation_id", "session_id", "thread_id"))
    return Transcript(digest(record), trace, conversation or None)
