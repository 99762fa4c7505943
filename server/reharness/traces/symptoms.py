"""Faults that show in a trace without knowing the right outcome. Passing traces can show them too."""

import re
from collections import defaultdict
from collections.abc import Iterator

from pydantic import JsonValue

from reharness.core.text import text_of, unescape
from reharness.core.trace import Message
from reharness.scoring.differences import call_text
from reharness.traces.calls import ToolUse, named_strings
from reharness.traces.evidence import Flow
from reharness.traces.findings import Finding

REPEATS = 3
MAX_SEARCHES = 20  # of a whole conversation for one value, or a long trace would take quadratic time
_NEEDS_CONSENT = re.compile(r"\b(confirmation|consent|approval|confirm with|ask (for )?permission)\b", re.I)
_ASKS_CONSENT = re.compile(r"\b(confirm|proceed|go ahead|shall i|should i|would you like|do you want|ok(ay)?\?)", re.I)
_AGREES = re.compile(
    r"\b(yes|yeah|yep|sure|ok|okay|confirm(ed)?|proceed|go (ahead|with|for)|correct|do (it|that|so)|agreed?|approved?"
    r"|sounds (good|great)|that works|would be (great|helpful|fine)|let.s)\b",
    re.I,
)
_REFUSES = re.compile(r"\W*(no\W+(thanks|thank you|don.t|do not|wait|stop)|no\W*$|don.t|do not|stop|wait)\b", re.I)
_ASKS_FOR_PERSON = re.compile(
    r"\b(human|person|someone|somebody|supervisor|manager|representative|transfer|escalat|(live|another) agent)", re.I
)
_TOKEN = re.compile(r"[\w@+-]+(?:\.[\w@+-]+)*")
_IDENTIFIER = re.compile(r"#?(?=.*\d)(?!\d{4}-\d\d-\d\d|\d{1,5}$)[A-Za-z\d_-]{5,60}|[\w.+-]{1,64}@[\w.-]{3,100}")


def symptoms(flow: Flow) -> list[Finding]:
    """List the symptoms of a trace, the earliest first."""
    if not flow.tool_calls:
        return []
    detectors = (_loops, _unsupported_values, _errors, _without_consent, _handovers)
    return sorted((found for detect in detectors for found in detect(flow)), key=lambda found: found.step or 0)


def _loops(flow: Flow) -> Iterator[Finding]:
    """Find a call that gets the same result, or a tool that gives the same error, three times."""
    alike: dict[tuple[str, str, str | None], list[ToolUse]] = defaultdict(list)
    for call in flow.tool_calls:
        if call.error or call.result:  # an exporter may have left out what told the calls apart
            alike[call.name, call.error or text_of(call.arguments), call.result].append(call)
    for calls in alike.values():
        if len(calls) >= REPEATS and ((first := calls[0]).error or first.arguments is not None):
            what = f"fails {len(calls)} times: {first.error}" if first.error else f"is called {len(calls)} times alike"
            yield Finding("loop", first.step if first.error else calls[1].step, first.name, f"{first.name} {what}")


def _errors(flow: Flow) -> Iterator[Finding]:
    """Find the first error of each tool that never works afterwards."""
    failing: dict[str, ToolUse] = {}
    for call in flow.tool_calls:
        if call.error:
            failing.setdefault(call.name, call)
        elif call.result is not None:
            failing.pop(call.name, None)
    return (Finding("tool_error", c.step, c.name, f"{c.name} fails: {c.error}") for c in failing.values())


def _without_consent(flow: Flow) -> Iterator[Finding]:
    """Find writes that the user refused or was never asked about, where the prompt demands consent."""
    steps = flow.trace.steps
    if any(step.kind == "guard" for step in steps):
        return  # code asks, and the run checks that
    for call in flow.tool_calls:
        messages = steps[call.step].messages
        if call.purpose != "write" or steps[call.step].partial:
            continue
        if not messages or not _NEEDS_CONSENT.search(messages[0].content):
            continue
        asked, said = _last_exchange(messages)
        if messages[0].role != "system" or not said:
            continue
        if _REFUSES.match(said) or not (_AGREES.search(said) or _ASKS_CONSENT.search(asked)):
            yield Finding("no_consent", call.step, call.name, f"{call.name} follows the user's words: {said}")


def _handovers(flow: Flow) -> Iterator[Finding]:
    """Find a hand-over that the user neither asked for nor accepted."""
    for call in flow.tool_calls:
        if call.purpose == "handover" and not flow.trace.steps[call.step].partial:
            asked, said = _last_exchange(flow.trace.steps[call.step].messages)
            accepted = _ASKS_FOR_PERSON.search(asked) and _AGREES.search(said)
            if said and not accepted and not _ASKS_FOR_PERSON.search(said):
                yield Finding("needless_handover", call.step, "", f"{call.name} follows the user's words: {said}")


def _unsupported_values(flow: Flow) -> Iterator[Finding]:
    """Find an id or address in a call's arguments that the model was never given."""
    known: set[str] = set()
    read = searches = 0
    for call in flow.tool_calls:
        step = flow.trace.steps[call.step]
        values = [(name, value) for name, value in named_strings(call.arguments) if _IDENTIFIER.fullmatch(value)]
        if not values or call.purpose == "think" or call.is_effect or not step.tool_calls:
            continue
        if step.partial or not step.messages or not all(m.content or m.tool_calls for m in step.messages[:2]):
            continue  # what it was given was not recorded
        for number in range(read, call.step + 1):
            texts = [m.content for m in flow.added[number] if m.role != "assistant" or not m.tool_calls]
            known.update(token for text in texts for token in _tokens(text))
        read = max(read, call.step + 1)
        for name, value in values:
            if _plain(value) in known or (searches := searches + 1) > MAX_SEARCHES:
                continue
            known.add(_plain(value))
            if not _stands_in(value, step.messages, step.tools):
                detail = f"No earlier step supplied {call_text(call.name, {name: value})}."
                yield Finding("unsupported_value", call.step, call.name, detail)


def _tokens(text: str) -> Iterator[str]:
    return map(_plain, set(_TOKEN.findall(unescape(text))))


def _plain(token: str) -> str:
    return token.lstrip("#").replace("-", "").casefold()


def _stands_in(value: str, messages: list[Message], tools: list[JsonValue]) -> bool:
    """Look for a value as part of a longer word, or written with spaces."""
    texts = [text_of(tools), *(message.content for message in messages if message.role != "assistant")]
    return any(_plain(value) in _plain(text).replace(" ", "") for text in texts)


def _last_exchange(messages: list[Message]) -> tuple[str, str]:
    """Return the user's last words, after the reply that they answered."""
    for number in reversed(range(len(messages))):
        if messages[number].role == "user":
            before = messages[number - 1] if number else None
            return before.content if before and before.role == "assistant" else "", messages[number].content
    return "", ""
