"""A file of traces in any of the formats. A record that cannot be read is named, and the rest is kept."""

import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from reharness.core.messages import is_message
from reharness.errors import ReharnessError
from reharness.harnesses.cases.records import json_values
from reharness.traces.ingest import Transcript
from reharness.traces.readers import langfuse, langsmith, otlp, transcripts
from reharness.traces.readers.values import MALFORMED, Json, Problem, attempt, first, reason_for
from reharness.traces.spans import Span

Record = Span | Transcript | Problem
MAX_DOCUMENT_BYTES = 256 << 20  # of one JSON value; a file with one on each line has no limit
BATCH_RECORDS, BATCH_BYTES = 500, 8 << 20
FORMATS = "OTLP JSON, a Langfuse or LangSmith export, or a chat transcript"


def read_batches(path: Path) -> Iterator[list[Record]]:
    """Batches of a bounded size. Where the rest of the file cannot be read, it raises after giving all before that."""
    if path.suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise ReharnessError(f"{path} is a table, and traces are read from JSON or JSONL. Export it in one of those.")
    batch, start, fault = [], 0, None
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            for place, value in _with_loose_messages_joined(_values(file, path)):
                for record in [value] if isinstance(value, Problem) else read_value(value, place):
                    batch.append(record)
                    if len(batch) == BATCH_RECORDS or file.tell() - start > BATCH_BYTES:
                        yield batch
                        batch, start = [], file.tell()
    except (OSError, EOFError, zlib.error) as error:
        fault = ReharnessError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.")
    except ReharnessError as error:
        fault = error
    yield batch
    if fault:
        raise fault


def _with_loose_messages_joined(values: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for loose, group in groupby(values, key=lambda item: is_message(item[1])):
        if loose:
            yield from _as_transcripts(group)
        else:
            yield from group


def _as_transcripts(messages: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """One transcript or, where they are a database's rows, one for each conversation."""
    conversations = defaultdict(list)
    for place, message in messages:
        name = transcripts.conversation_of(message) if isinstance(message, dict) else None
        conversations[name].append((place, message))
    for name, rows in conversations.items():
        yield rows[0][0], {"messages": [row[1] for row in rows]} | ({"conversation_id": name} if name else {})


def read_value(value: Any, place: str) -> Iterator[Record]:
    try:
        for record in _records(value):
            yield (
                Problem(f"{place}, {record.place}".rstrip(", "), record.reason)
                if isinstance(record, Problem)
                else record
            )
    except MALFORMED as error:
        yield Problem(place, reason_for(error))


def _records(value: Any) -> Iterator[Record]:
    if isinstance(value, list) and any(map(is_message, value)):
        yield transcripts.read_transcript({"messages": value})
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from read_value(item, f"item {number}")
    elif not isinstance(value, dict):
        raise ValueError(f"it is not {FORMATS}")
    elif value.keys() & otlp.ROOTS:
        yield from (span for _, span in otlp.read_json(value))
    elif "run_type" in value:
        for run in langsmith.with_children(value):
            yield attempt(f"run {run.get('id')!a:.40}", langsmith.read_run, run)
            if run.get("feedback_stats"):
                yield from langsmith.read_feedback(run)
    elif langfuse.is_score(value):
        yield from filter(None, [langfuse.read_score(value)])
    elif value.keys() & {"post", "patch"}:
        yield from _records(langsmith.runs_of_batch(value))
    elif "type" in value and value.keys() & {"traceId", "trace_id"}:
        yield langfuse.read_observation(value)
    elif transcripts.messages_of(value) is not None:
        yield transcripts.read_transcript(value)
    elif "observations" in value or value.keys() >= {"id", "timestamp", "input"}:
        yield from _langfuse_trace(value)
    elif isinstance(page := first(value, "data", "runs", "traces"), list):
        yield from _records(page)
    else:
        raise ValueError(f"it is not {FORMATS}")


def _langfuse_trace(value: Json) -> Iterator[Record]:
    trace = value.get("trace") or value
    if "id" in trace:
        yield attempt("its trace", langfuse.read_trace, trace)
    for number, observation in enumerate(value.get("observations") or [], 1):
        if not isinstance(observation, str):  # a list of traces gives only the observations' ids
            yield attempt(f"observation {number}", langfuse.read_observation, observation)
    for number, score in enumerate(trace.get("scores") or value.get("scores") or [], 1):
        if not isinstance(score, str):
            yield from filter(None, [attempt(f"score {number}", langfuse.read_score, score)])


def _values(file: IO[bytes] | gzip.GzipFile, path: Path) -> Iterator[tuple[str, Any]]:
    def lines() -> Iterator[tuple[int, bytes]]:
        file.seek(0)
        for number, line in enumerate(iter(lambda: _bounded(file.readline(MAX_DOCUMENT_BYTES + 1), path), b""), 1):
            if line.removeprefix(b"\xef\xbb\xbf").strip():
                yield number, line

    def value_on(number: int, line: bytes) -> Any:
        return attempt(f"line {number}", lambda: json.loads(line.decode("utf-8-sig")))

    # JSONL whose first record is damaged is told from one long value by its second line.
    head = lines()
    opening = next(head, (0, b""))
    whole = value_on(*opening)
    second = next(head, None)
    if not isinstance(whole, Problem) and second is None:
        yield from _items(opening[0], whole)
    elif not isinstance(whole, Problem) or (second and len(opening[1]) > 8 and isinstance(value_on(*second), dict)):
        yield from ((f"line {number}", value_on(number, line)) for number, line in lines())
    else:
        file.seek(0)
        try:
            text = _bounded(file.read(MAX_DOCUMENT_BYTES + 1), path).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ReharnessError(f"{path} is not UTF-8. Save it again as UTF-8.") from None
        # Several indented values, or a damaged one, take the slower reader that names a line.
        whole = attempt("", json.loads, text)
        for line, value in json_values(text, str(path)) if isinstance(whole, Problem) else [(opening[0], whole)]:
            yield from _items(line, value)


def _items(line: int, whole: Any) -> Iterable[tuple[str, Any]]:
    if not isinstance(whole, list):
        return [(f"line {line}", whole)]
    items = ((f"item {number}", item) for number, item in enumerate(whole, 1))
    return _as_transcripts(items) if any(map(is_message, whole)) else items


def _bounded(data: bytes, path: Path) -> bytes:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ReharnessError(f"{path} holds a JSON value of over 256 MiB. Export it as JSONL, one record to a line.")
    return data
