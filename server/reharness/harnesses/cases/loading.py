"""Loads case files: JSONL, JSON and CSV."""

import math
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from reharness.core.case import Case
from reharness.core.textfiles import read_text
from reharness.core.validation import describe
from reharness.errors import ReharnessError
from reharness.harnesses.cases.dialects import LISTS, is_archived, telling_keys, translate
from reharness.harnesses.cases.fields import fields_of_object, fields_of_row, known_columns, notes_in
from reharness.harnesses.cases.records import CSV_SUFFIXES, JSON_SUFFIXES, csv_records, json_records
from reharness.scoring.scorers import check_scorable

MAX_FILE_BYTES = 256 << 20
MAX_CASES = 200_000
MAX_DEPTH = 64
MAX_MISTAKES = 10


def read_cases(path: Path, scorer: str) -> list[Case]:
    """Read every case of the file, or raise an error that names the rows to fix."""
    is_table = path.suffix.lower() in CSV_SUFFIXES
    cases: list[Case] = []
    mistakes: list[str] = []
    place_of: dict[str, str] = {}
    unnamed: Counter[str] = Counter()
    for place, record in _records(path):
        if is_archived(record):
            continue
        try:
            record = translate(record, scorer)
            case = _case_of(fields_of_row(record, scorer) if is_table else fields_of_object(record), unnamed)
            check_scorable(case, scorer)
            if case.id in place_of:
                raise ValueError(f"the id {case.id[:40]!r} is already used at {place_of[case.id]}")
        except (ValueError, ReharnessError, RecursionError) as error:
            mistakes.append(f"{path.name}, {place}: {_describe(error).rstrip('.')}.{_unread(record, error)}")
            if len(mistakes) == MAX_MISTAKES:
                break
        else:
            place_of[case.id] = place
            cases.append(case)
    if mistakes:
        raise ReharnessError("\n".join(mistakes))
    return cases


def unused_parts(path: Path, scorer: str) -> list[str]:
    """Name what a valid file holds that reaches neither the agent nor the scorer."""
    records = [record for _, record in _records(path)]
    keys = {key: None for record in records if not is_archived(record) for key in notes_in(translate(record, scorer))}
    archived = sum(map(is_archived, records))
    return [f"{archived} archived items"] * bool(archived) + [ascii(key[:80])[1:-1] for key in keys]


def _records(path: Path) -> list[tuple[str, Any]]:
    text, name = _read_text(path), path.name
    is_table = path.suffix.lower() in CSV_SUFFIXES
    records = csv_records(text, name, known_columns) if is_table else json_records(text, name, LISTS)
    if len(found := list(islice(records, MAX_CASES + 1))) > MAX_CASES:
        raise ReharnessError(f"{name} has over {MAX_CASES:,} cases. Keep a sample of them.")
    telling = telling_keys(record for _, record in found)
    return [(place, telling | record if isinstance(record, dict) else record) for place, record in found]


def _unread(record: Any, error: Exception) -> str:
    """Name a record's notes where a field is missing, since one of them is likely to be that field."""
    is_missing = isinstance(record, dict) and ("there is no `input`" in str(error) or "nothing to check" in str(error))
    notes = notes_in(record) if is_missing else []
    return f" These keys are not read: {', '.join(ascii(key[:40]) for key in notes[:8])}." if notes else ""


def _read_text(path: Path) -> str:
    if path.suffix.lower() not in JSON_SUFFIXES + CSV_SUFFIXES:
        raise ReharnessError(f"{path.name} is not a case file. Save it as .jsonl, .json, .csv or .tsv.")
    if not path.is_file():
        raise ReharnessError(f"There is no case file at {path}. Create it, or correct `cases` in harness.toml.")
    try:
        return read_text(path, MAX_FILE_BYTES, "Keep a sample of it.")
    except OSError as error:
        raise ReharnessError(f"{path} cannot be read: {error.strerror}.") from None


def _case_of(fields: dict[str, Any], unnamed: Counter[str]) -> Case:
    _check_storable(fields, MAX_DEPTH)
    case = Case.model_validate({"id": "", **fields})
    if case.id:
        return case
    # Named by what it asks, so that adding or sorting rows changes no other case.
    name = f"case-{case.identity()[:10]}"
    unnamed[name] += 1
    return case.model_copy(update={"id": name if unnamed[name] == 1 else f"{name}-{unnamed[name]}"})


def _check_storable(value: Any, depth_left: int) -> None:
    if isinstance(value, str):
        value.encode()  # JSON can spell half a character, which no store or model takes
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("NaN and Infinity are not values that a case can hold. Write null for an empty one")
    elif isinstance(value, dict | list):
        if depth_left < 0:
            raise RecursionError
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_storable(part, depth_left - 1)


def _describe(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"this is nested more than {MAX_DEPTH} levels deep"
    if isinstance(error, UnicodeEncodeError):
        return "a text holds half of a \\u surrogate pair"
    return describe(error)
