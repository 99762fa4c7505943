"""Reads Codex's rollout logs of Responses API items. A session is one trace up to each compaction."""

from collections.abc import Iterator

from reharness.core.hashing import digest
from reharness.core.messages import messages_in
from reharness.core.text import text_of
from reharness.core.trace import Message, ToolCall
from reharness.traces.ingest import Transcript
from reharness.traces.readers.base import LogFormat, Placed, Record, Unused
from reharness.traces.readers.dialogue import Dialogue, typed_in
from reharness.traces.readers.usage import tokens_in
from reharness.traces.readers.values import Json, first, moment, problems_of

_LINES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_ITEMS = ("message", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")
_BUILT_IN_CALLS = ("local_shell_call", "web_search_call")


class _Log:
    def __init__(self) -> None:
        self.transcripts: list[Transcript] = []
        self.unused: list[Unused] = []
        self._session: Json = {}
        self._model = ""
        self._dialogue: Dialogue | None = None
        self._total: object = None
        self._counted = 0  # steps of the dialogue
        self._usage: Json | None = None  # of a reply that is not logged yet

    def add(self, line: Json) -> None:
        kind, payload = line.get("type"), line.get("payload") or line  # early versions wrote bare items
        if kind == "session_meta" or (kind is None and "instructions" in line):
            self._session, self._dialogue = payload, None
        elif kind == "turn_context":
            self._model = text_of(payload.get("model"))
        elif kind == "compacted":
            self._dialogue = None
            dialogue = self._open(line)
            dialogue.partial = True
            dialogue.context(Message(role="user", content=text_of(payload.get("message"))))
        elif kind == "event_msg":
            self._add_event(payload)
        elif payload.get("type") in _BUILT_IN_CALLS:
            name = payload["type"].removesuffix("_call")
            call = ToolCall(id=text_of(payload.get("call_id")), name=name, arguments=text_of(payload.get("action")))
            self._add_message(self._open(line), Message(role="assistant", tool_calls=[call]))
        elif payload.get("type") in _ITEMS:
            for message in messages_in(payload, "user"):
                self._add_message(self._open(line), message)
        elif kind == "response_item" and payload.get("type") not in ("reasoning", "ghost_snapshot"):
            self.unused.append(Unused(f"Codex items of the type {payload.get('type')!a:.40}"))

    def _open(self, line: Json) -> Dialogue:
        if self._dialogue is None:
            session = text_of(self._session.get("id"))
            instructions = first(self._session, "base_instructions", "instructions")
            self._dialogue, self._counted = Dialogue(partial="base_instructions" not in self._session), 0
            for message in messages_in(instructions, "system"):
                self._dialogue.context(message)
            # The name is the same when the log has grown, so that importing it again replaces the trace.
            name, time = digest(["codex", session, line]), moment(first(self._session | line, "timestamp"))
            self.transcripts.append(Transcript(name, self._dialogue.trace, session or None, time=time))
        return self._dialogue

    def _add_message(self, dialogue: Dialogue, message: Message) -> None:
        if message.role == "assistant":
            dialogue.reply(message, self._model, continues=dialogue.is_replying())
            dialogue.trace.error = None
            self._count(dialogue)
        elif message.role != "user":
            dialogue.add(message)
        elif (typed := typed_in(message.content)) and not typed.startswith("# AGENTS.md instructions"):
            dialogue.ask(message, typed)
        else:
            dialogue.context(message)

    def _add_event(self, event: Json) -> None:
        info = event.get("info") or {}
        if self._dialogue and event.get("type") == "error":
            self._dialogue.trace.error = text_of(first(event, "message", "error")) or "failed"
        # A count is repeated whenever the rate limits change.
        elif self._dialogue and info.get("last_token_usage") and info.get("total_token_usage") != self._total:
            self._total, self._usage = info.get("total_token_usage"), info["last_token_usage"]
            self._count(self._dialogue)

    def _count(self, dialogue: Dialogue) -> None:
        """Give the newest count to the newest call that has none. Versions differ in which they log first."""
        steps = dialogue.trace.steps
        call = next((step for step in reversed(steps[self._counted :]) if step.kind == "llm"), None)
        if call and self._usage:
            call.input_tokens, call.output_tokens = tokens_in(self._usage)
            self._usage, self._counted = None, len(steps)


def _recognises(line: Json) -> bool:
    is_wrapped = line.get("type") in _LINES and isinstance(line.get("payload"), dict)
    return is_wrapped or (line.keys() >= {"id", "timestamp", "instructions"} and len(line) < 6)


def _read(lines: Iterator[Placed]) -> Iterator[Record]:
    log = _Log()
    yield from problems_of(lines, log.add)
    yield from log.unused
    yield from log.transcripts
    if not log.transcripts:
        yield Unused("Codex logs with no message")


FORMAT = LogFormat("Codex", _recognises, _read)
