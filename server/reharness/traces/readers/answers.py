"""Reads the operator's files on what each trace should have done, or whether it passed. Fields are a case's."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reharness.core.textfiles import read_text
from reharness.errors import ReharnessError
from reharness.harnesses.cases.dialects import translate
from reharness.harnesses.cases.fields import fields_of_object, fields_of_row, known_columns
from reharness.harnesses.cases.loading import MAX_FILE_BYTES
from reharness.harnesses.cases.records import CSV_SUFFIXES, csv_records, json_records

Fields = dict[str, Any]

_TRACE = re.compile(r"\s*trace([\s_-]*id)?\s*", re.IGNORECASE)
_LABEL = re.compile(r"\s*(label|verdict|passed)\s*", re.IGNORECASE)
_LABELS = dict.fromkeys(("pass", "true", "yes", "1"), True) | dict.fromkeys(("fail", "false", "no", "0"), False)
_NOT_TAKEN = ("id", "input", "split")  # the trace and the store decide these


def read_answers(path: Path, scorer: str) -> dict[str, Fields]:
    """Read the fields that each trace's case gets, by the id of the trace."""
    answers: dict[str, Fields] = {}
    for place, trace, fields, _ in _rows(path, scorer):
        if trace is None or not fields:
            raise ReharnessError(f"{place}: it needs `trace` and `expected`, or another field such as `effects`.")
        if answers.setdefault(trace, fields) != fields:
            raise ReharnessError(f"{place}: this trace has another answer further up. Keep one.")
    return answers


def read_labels(path: Path, scorer: str) -> dict[str, tuple[bool, Fields]]:
    """Read whether each trace passed, with any `expected` or `rubric` to judge it by."""
    labels: dict[str, tuple[bool, Fields]] = {}
    for place, trace, fields, label in _rows(path, scorer):
        if trace is None or (passed := _LABELS.get(str(label).strip().lower())) is None:
            raise ReharnessError(f"{place}: it needs `trace`, and a `label` that is pass or fail.")
        if labels.setdefault(trace, (passed, fields)) != (passed, fields):
            raise ReharnessError(f"{place}: this trace has another label further up. Keep one.")
    return labels


def _rows(path: Path, scorer: str) -> Iterator[tuple[str, str | None, Fields, Any]]:
    is_table = path.suffix.lower() in CSV_SUFFIXES
    for place, record in _records(path, is_table):
        row = record if isinstance(record, dict) else {}
        trace, label = (next((v for key, v in row.items() if name.fullmatch(key)), None) for name in (_TRACE, _LABEL))
        case = {key: value for key, value in row.items() if "input" not in key.lower()} | {"input": "the trace's"}
        try:
            case = translate(case, scorer)
            fields = fields_of_row(case, scorer) if is_table else fields_of_object(case)
        except (ValueError, RecursionError) as error:
            raise ReharnessError(f"{path}, {place}: {error}.") from None
        fields = {name: value for name, value in fields.items() if name not in _NOT_TAKEN}
        yield f"{path}, {place}", None if trace is None else str(trace), fields, label


def _records(path: Path, is_table: bool) -> Iterator[tuple[str, Any]]:
    text = read_text(path, MAX_FILE_BYTES, "Give it in parts.")
    if not is_table:
        return json_records(text, str(path))
    if not re.search("trace", text, re.IGNORECASE):
        raise ReharnessError(f"{path} has no header row. Start it with the column names: trace,expected")
    return csv_records(text, str(path), lambda row: any(map(_TRACE.fullmatch, row)) * (1 + known_columns(row)))
