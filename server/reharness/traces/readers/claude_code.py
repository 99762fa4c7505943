"""Reads Claude Code's session logs. A session is one trace up to each compaction, and so is each sub-agent."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from reharness.core.hashing import digest
from reharness.core.messages import ROLES, read_message
from reharness.core.text import text_of
from reharness.traces.ingest import Transcript
from reharness.traces.readers.base import LogFormat, Placed, Record, Unused
from reharness.traces.readers.dialogue import Dialogue, typed_in
from reharness.traces.readers.usage import tokens_in
from reharness.traces.readers.values import Json, moment, problems_of

_OWN_KEYS = {"parentUuid", "leafUuid", "isSnapshotUpdate", "isSidechain"}
_CONTENT_KEYS = {"message", "attachment", "input", "output"}  # a line with none is bookkeeping


@dataclass
class _Thread:
    """The messages that one model sees."""

    name: str  # the same when the log has grown, so that importing it again replaces the trace
    conversation: str | None
    time: float
    # The log has neither the system prompt nor the tools.
    dialogue: Dialogue = field(default_factory=lambda: Dialogue(partial=True))
    reply_id: str | None = None


class _Log:
    def __init__(self) -> None:
        self.threads: list[_Thread] = []
        self.unused: list[Unused] = []
        self._open: dict[tuple[str, str], _Thread] = {}

    def add(self, line: Json) -> None:
        session = text_of(line.get("sessionId"))
        agent = text_of(line.get("agentId") or "sidechain") if line.get("isSidechain") else ""
        if line.get("subtype") == "compact_boundary":
            self._open.pop((session, agent), None)
        elif line["type"] in ("user", "assistant"):
            if (session, agent) not in self._open:
                name = digest(["claude code", session, agent, line.get("uuid") or line])
                thread = _Thread(name, session or None, moment(line.get("timestamp")))
                thread.dialogue.trace.is_subagent = bool(agent)
                self._open[session, agent] = thread
                self.threads.append(thread)
            (_add_user if line["type"] == "user" else _add_reply)(self._open[session, agent], line)
        elif line.keys() & _CONTENT_KEYS:
            self.unused.append(Unused(f"Claude Code lines of the type {line['type']!a:.40}"))


def _recognises(line: Json) -> bool:
    if not isinstance(kind := line.get("type"), str) or line.keys() & {"traceId", "trace_id", "role"}:
        return False
    if kind in ("user", "assistant") and isinstance(line.get("message"), dict):
        return "role" in line["message"]
    return bool(line.keys() & _OWN_KEYS) or (
        "sessionId" in line and kind.lower() not in ROLES and "messages" not in line
    )


def _read(lines: Iterator[Placed]) -> Iterator[Record]:
    log = _Log()
    yield from problems_of(lines, log.add)
    for thread in log.threads:
        yield Transcript(thread.name, thread.dialogue.trace, thread.conversation, time=thread.time)
    yield from log.unused
    if not log.threads:
        yield Unused("Claude Code logs with no message")


def _add_user(thread: _Thread, line: Json) -> None:
    content = line["message"]["content"]
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    failed = {block.get("tool_use_id") for block in blocks if block.get("is_error")}
    for message in read_message(line["message"], "user"):
        typed = typed_in(message.content)
        if message.role == "tool":
            thread.dialogue.result(message, message.content or "failed" if message.tool_call_id in failed else None)
        elif not typed or line.get("isMeta") or line.get("isCompactSummary") or typed.startswith("[Request interr"):
            thread.dialogue.context(message)
        else:
            thread.dialogue.ask(message, typed)


def _add_reply(thread: _Thread, line: Json) -> None:
    """Add one block of a reply. Each has a line of its own, with the id and the usage of the whole."""
    reply, dialogue = line["message"], thread.dialogue
    said = [message for message in read_message(reply, "assistant") if message.role == "assistant"]
    if line.get("isApiErrorMessage"):
        dialogue.trace.error = said[0].content if said else "The API failed."
    elif said and reply.get("model") != "<synthetic>":
        name = reply.get("id")
        step = dialogue.reply(said[0], text_of(reply.get("model")), name is not None and name == thread.reply_id)
        step.input_tokens, step.output_tokens = tokens_in(reply.get("usage"))
        step.truncated = reply.get("stop_reason") == "max_tokens"
        thread.reply_id, dialogue.trace.error = name, None


FORMAT = LogFormat("Claude Code", _recognises, _read)
