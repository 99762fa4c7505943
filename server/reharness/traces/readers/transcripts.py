"""Reads plain chat transcripts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from reharness.core.case import ExpectedEffect
from reharness.core.hashing import digest
from reharness.core.messages import ROLES, messages_in
from reharness.core.text import text_of
from reharness.core.trace import Message, Trace
from reharness.traces.calls import purpose_of
from reharness.traces.ingest import Transcript
from reharness.traces.readers.base import Format, Placed
from reharness.traces.readers.dialogue import MAX_MESSAGES, Dialogue
from reharness.traces.readers.steps import offered_tools
from reharness.traces.readers.values import Json, amount, first, moment, parsed
from reharness.traces.revisions import named_revision

KEYS = ("messages", "traj", "trajectory", "conversations", "conversation")
REPLIES = ("response", "completion")  # a log of requests holds the reply beside the messages
CONVERSATION = [name + id for name in ("conversation", "session", "thread", "chat") for id in ("_id", "Id")]
TIMES = ("timestamp", "created_at", "createdAt", "created", "start_time", "time")
YEAR_2020 = 1_577_836_800  # a smaller number is a duration or a count
ROLE_KEYS = ("role", "from", "type", "lc")


def messages_of(record: Json) -> Any:
    return next((record[key] for key in KEYS if isinstance(record.get(key), list)), None)


def conversation_of(record: Json) -> str | None:
    return text_of(first(record, *CONVERSATION)) or None


def by_conversation(messages: Iterable[Placed]) -> Iterator[Placed]:
    """Join messages into one transcript or, where they are a database's rows, one for each conversation."""
    conversations = defaultdict(list)
    for place, message in messages:
        conversations[conversation_of(message) if isinstance(message, dict) else None].append((place, message))
    for name, rows in conversations.items():
        yield rows[0][0], {"messages": [row[1] for row in rows]} | ({"conversation_id": name} if name else {})


def read_transcript(record: Json) -> Transcript:
    """Read the messages as steps. A benchmark's answers become the trace's right outcome, and enter no step."""
    messages = messages_in(record.get("system"), "system") + messages_in(messages_of(record), "user")
    if messages and messages[-1].role != "assistant":
        messages += messages_in(parsed(first(record, *REPLIES)), "assistant")
    if not 0 < len(messages) <= MAX_MESSAGES:
        raise ValueError(f"it has {len(messages):,} messages, and a transcript holds 1 to {MAX_MESSAGES:,}")
    _check_roles(messages_of(record), messages)
    dialogue = Dialogue(offered_tools(parsed(record.get("tools"))))
    dialogue.trace = trace = Trace(
        expected=record.get("expected"),
        evidence=record.get("evidence") or [],
        score=amount(first(record, "reward", "score")),
    )
    _read_right_outcome(record, trace)
    for message in messages:
        dialogue.add(message, text_of(record.get("model")))
    return Transcript(digest(record), trace, conversation_of(record), named_revision(record), _time_of(record))


def _time_of(record: Json) -> float:
    """Read when it began, so that the watch does not count an old conversation for the revision that is live now."""
    for fields in (record, messages_of(record)[0] if messages_of(record) else None):
        with suppress(ValueError, TypeError, OverflowError):
            if isinstance(fields, dict) and (time := moment(first(fields, *TIMES))) > YEAR_2020:
                return time
    return 0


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
    """Refuse unknown speakers. One who is taken for another would put replies among the questions, or lose them."""
    records = [item for item in written if isinstance(item, dict)]
    speakers = {str(item["from"]).strip().lower() for item in records if "from" in item and "role" not in item}
    if unknown := (speakers | {message.role for message in messages}) - ROLES.keys():
        raise ValueError(f"the role {min(unknown)!r:.40} is unknown. Call the speakers `user` and `assistant`")
    named = sum(isinstance(item, list) for item in written) + sum(bool(item.keys() & ROLE_KEYS) for item in records)
    if len(written) > max(1, named):
        raise ValueError("a message has no `role`. Give each one `role` and `content`")


FORMAT = Format("chat transcripts", lambda value: messages_of(value) is not None, lambda v: [read_transcript(v)])
