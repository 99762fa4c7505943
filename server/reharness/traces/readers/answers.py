"""The operator's file of right answers to imported traces. `expected` is written as in a case file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from reharness.errors import ReharnessError
from reharness.harnesses.cases.fields import fields_of_object, fields_of_row, known_columns
from reharness.harnesses.cases.loading import MAX_FILE_BYTES
from reharness.harnesses.cases.records import CSV_SUFFIXES, csv_records, json_records

_TRACE = re.compile(r"\s*trace([\s_-]*id)?\s*", re.IGNORECASE)


def read_answers(path: Path, scorer: str) -> dict[str, JsonValue]:
    """The answers by the id of their trace."""
    is_table = path.suffix.lower() in CSV_SUFFIXES
    answers: dict[str, JsonValue] = {}
    for place, record in _records(path, is_table):
        fields = record if isinstance(record, dict) else {}
        trace = next((value for key, value in fields.items() if _TRACE.fullmatch(key)), None)
        case = {key: value for key, value in fields.items() if "input" not in key.lower()} | {"input": "the trace's"}
        try:
            expected = (fields_of_row(case, scorer) if is_table else fields_of_object(case)).get("expected")
        except (ValueError, RecursionError) as error:
            raise ReharnessError(f"{path}, {place}: {error}.") from None
        if trace is None or expected is None:
            raise ReharnessError(f"{path}, {place}: it needs `trace` and `expected`.")
        if answers.setdefault(str(trace), expected) != expected:
            raise ReharnessError(f"{path}, {place}: this trace has another answer further up. Keep one.")
    return answers


def _records(path: Path, is_table: bool) -> Iterator[tuple[str, Any]]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ReharnessError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB. Give it in parts.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ReharnessError(f"{path} is not UTF-8. Save it again as UTF-8 CSV or JSONL.") from None
    if not is_table:
        return json_records(text, str(path))
    if not re.search("trace", text, re.IGNORECASE):
        raise ReharnessError(f"{path} has no header row. Start it with the column names: trace,expected")
    return csv_records(text, str(path), lambda row: any(map(_TRACE.fullmatch, row)) * (1 + known_columns(row)))
