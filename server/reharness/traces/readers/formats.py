"""Lists the trace formats, and reads a value in any. To add one, write a module with a `FORMAT` and list it here."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from reharness.core.messages import is_message
from reharness.traces.readers import (
    atif,
    claude_code,
    codex,
    inspect_logs,
    jaeger,
    langfuse,
    langsmith,
    otlp,
    span_dumps,
    transcripts,
)
from reharness.traces.readers.base import Format, LogFormat, Placed, Record
from reharness.traces.readers.values import MALFORMED, Problem, reason_for

# The first that recognises an object reads it, so the formats with the plainest keys come last.
FORMATS: tuple[Format | LogFormat, ...] = (
    otlp.FORMAT,
    jaeger.FORMAT,
    langsmith.FORMAT,
    span_dumps.FORMAT,
    atif.FORMAT,
    inspect_logs.FORMAT,
    claude_code.FORMAT,
    codex.FORMAT,
    langfuse.FORMAT,
    transcripts.FORMAT,
)
PAGES = ("data", "runs", "traces", "spans", "loglines")  # keys under which APIs and exports list their records
_UNKNOWN = f"it is in none of the formats that are read ({', '.join(each.name for each in FORMATS)})"


def read_entries(entries: Iterable[Placed]) -> Iterator[Record]:
    """Read the values of a file or a list. A record that cannot be read is named, and the rest is kept."""
    entries = iter(entries)
    messages: list[Placed] = []  # that stand one to a line or row
    for place, value in entries:
        found = _format_of(value)
        if isinstance(found, LogFormat):
            yield from found.read(chain([(place, value)], entries))
        elif found is None and is_message(value):
            messages.append((place, value))
        else:
            yield from _placed(place, _read(found, value))
    for place, transcript in transcripts.by_conversation(messages):
        yield from _placed(place, _read(transcripts.FORMAT, transcript))


def _format_of(value: Any) -> Format | LogFormat | None:
    """Find an object's format. A database's row of a message may have any other columns, so only a log claims one."""
    if not isinstance(value, dict):
        return None
    formats = [each for each in FORMATS if isinstance(each, LogFormat)] if is_message(value) else FORMATS
    return next((each for each in formats if each.recognises(value)), None)


def _read(found: Format | None, value: Any) -> Iterator[Record]:
    if found:
        yield from found.read(value)
    elif isinstance(value, Problem):
        yield value
    elif isinstance(value, list):
        items = [(f"item {number}", item) for number, item in enumerate(value, 1)]
        if any(map(is_message, value)) and not any(map(_format_of, value)):
            for place, transcript in transcripts.by_conversation(items):
                yield from _placed(place, _read(transcripts.FORMAT, transcript))
        else:
            yield from read_entries(items)
    elif not isinstance(value, dict):
        raise ValueError(_UNKNOWN)
    elif pages := [value[key] for key in PAGES if isinstance(value.get(key), list)]:
        yield from _read(None, pages[0])
    else:
        raise ValueError(f"{_UNKNOWN}. Its keys are {', '.join(key[:20] for key in list(value)[:5]) or 'none'}")


def _placed(place: str, records: Iterator[Record]) -> Iterator[Record]:
    """Put `place` ahead of each problem's own, and turn a fault that ends the reading into a problem."""
    try:
        for record in records:
            yield record.within(place) if isinstance(record, Problem) else record
    except MALFORMED as error:
        yield Problem(place, reason_for(error))
