"""Plain chat transcripts: each assistant message is a call that was given all the messages before it."""

from typing import Any

from reharness.core.case import ExpectedEffect
from reharness.core.hashing import digest
from reharness.core.messages import ROLES, messages_in
from reharness.core.text import text_of
from reharness.core.trace import Message, Step, ToolCall, Trace
from reharness.traces.calls import purpose_of
from reharness.traces.ingest import Transcript
from reharness.traces.readers.messages import model_call
from reharness.traces.readers.values import Json, amount, first, parsed
from reharness.traces.revisions import named_revision

KEYS = ("messages", "traj", "trajectory", "conversations", "conversation")
REPLIES = ("response", "completion")  # a log of requests holds the reply beside the messages
CONVERSATION = [name + id for name in ("conversation", "session", "thread", "chat") for id in ("_id", "Id")]
ROLE_KEYS = ("role", "from", "type", "lc")
MAX_MESSAGES = 5000


def messages_of(record: Json) -> Any:
    return next((record[key] for key in KEYS if isinstance(record.get(key), list)), None)


def conversation_of(record: Json) -> str | None:
    return text_of(first(record, *CONVERSATION)) or None


def read_transcript(record: Json) -> Transcript:
    """Read the messages as steps. A benchmark's answers become the trace's right outcome, and enter no step."""
    messages = messages_in(record.get("system"), "system") + messages_in(messages_of(record), "user")
    if messages and messages[-1].role != "assistant":
        messages += messages_in(parsed(first(record, *REPLIES)), "assistant")
    if not 0 < len(messages) <= MAX_MESSAGES:
        raise ValueError(f"it has {len(messages):,} messages, and a transcript holds 1 to {MAX_MESSAGES:,}")
    _check_roles(messages_of(record), messages)
    tools = model_call("", None, None, record.get("tools")).tools
    trace = Trace(
        expected=record.get("expected"),
        evidence=record.get("evidence") or [],
        score=amount(first(record, "reward", "score")),
    )
    _read_right_outcome(record, trace)
    waiting: list[ToolCall] = []
    for number, message in enumerate(messages):
        if message.role == "assistant":
            step = Step(kind="llm", name=text_of(record.get("model")), output=message.content)
            step.messages, step.tools, step.tool_calls = messages[:number], tools, message.tool_calls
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
    return Transcript(digest(record), trace, conversation_of(record), named_revision(record))


def _read_right_outcome(record: Json, trace: Trace) -> None:
    """Read `effects` as a case writes them, or the actions and outputs of tau-bench's `info.task`."""
    task = info.get("task") if isinstance(info := record.get("info"), dict) else None
    if isinstance(record.get("effects"), list):
        trace.expected_effects = [ExpectedEffect.model_validate(effect) for effect in record["effects"]]
    elif isinstance(task, dict) and isinstance(task.get("actions"), list):
        # It lists some look-ups too, and a summary for each hand-over, but scores neither.
        trace.expected_effects = [
            ExpectedEffect(call=action["name"], arguments={} if purpose == "handover" else action.get("kwargs") or {})
            for action in task["actions"]
            if (purpose := purpose_of(action["name"])) not in ("read", "search", "think")
        ]
        trace.must_say = [text_of(value) for value in task.get("outputs") or []]


def _check_roles(written: list[Any], messages: list[Message]) -> None:
    """A speaker who is taken for another would put replies among the questions, or lose them."""
    records = [item for item in written if isinstance(item, dict)]
    speakers = {str(item["from"]).strip().lower() for item in records if "from" in item and "role" not in item}
    if unknown := (speakers | {message.role for message in messages}) - ROLES.keys():
        raise ValueError(f"the role {min(unknown)!r:.40} is unknown. Call the speakers `user` and `assistant`")
    named = sum(isinstance(item, list) for item in written) + sum(bool(item.keys() & ROLE_KEYS) for item in records)
    if len(written) > max(1, named):
        raise ValueError("a message has no `role`. Give each one `role` and `content`")
