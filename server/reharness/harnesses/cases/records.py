"""Gives the records of a JSON, JSONL or CSV text, each with the place where it starts."""

import csv
import io
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from reharness.core.jsonstream import Damage, read_values
from reharness.errors import ReharnessError
from reharness.harnesses.cases.fields import key_for

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
CSV_SUFFIXES = (".csv", ".tsv")
SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise ValueError(f"the key {key[:40]!r} stands twice in one object")
        record[key] = value
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Yield the values that follow one another, as in JSONL, each after its first line."""
    for line, value, _ in read_values(io.StringIO(text), _DECODER):
        if isinstance(value, Damage):
            raise ReharnessError(f"{name}, line {line}: {value.reason}.")
        yield line, value


def json_records(text: str, name: str, lists: Sequence[str] = ("cases",)) -> Iterator[tuple[str, Any]]:
    """Yield each object, and each item of a list that stands alone or under one of the keys `lists`."""
    values = json_values(text, name)
    opening = list(islice(values, 2))
    for line, value in chain(opening, values):
        if isinstance(value, dict) and value.get("defaultTest") and "tests" in lists:
            raise ReharnessError(f"{name}: promptfoo's `defaultTest` is not read. Copy what it holds into each test.")
        value = unwrapped(value, lists)
        if len(opening) == 1 and name.lower().endswith(".json") and _holds_columns(value):
            raise ReharnessError(
                f'{name} seems to hold columns. Save a list of objects (orient="records" in pandas), even of one.'
            )
        if isinstance(value, list):
            yield from ((f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def unwrapped(value: Any, lists: Sequence[str]) -> Any:
    """Take the list out of an object such as `{"cases": [...]}`, unless that is itself a case."""
    if not isinstance(value, dict) or key_for(value, "input") or key_for(value, "goal"):
        return value
    return next((value[key] for key in lists if isinstance(value.get(key), list)), value)


def _holds_columns(value: Any) -> bool:
    """Recognise a data frame as it is saved by default, which would otherwise pass for one record."""
    columns = list(value.values()) if isinstance(value, dict) else []
    if not all(isinstance(c, list) or (isinstance(c, dict) and all(map(str.isdigit, c))) for c in columns):
        return False
    return len(columns) > 1 and len({len(column) for column in columns}) == 1


def csv_records(text: str, name: str, header_rank: Callable[[list[str]], int]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the rows under the header, numbered as a spreadsheet shows them. Empty cells are left out."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator, header_row = find_header(text, name, header_rank)
    header: list[str] = []
    number = width = 0
    try:
        for number, row in enumerate(csv_rows(text, separator, strict=True), 1):
            cells = [cell.strip() for cell in row]
            if number == header_row:
                header, width = cells, max(n for n, title in enumerate(cells, 1) if title)
                if twice := next((title for title, count in Counter(header).items() if title and count > 1), None):
                    raise ReharnessError(f"{name}, row {number}: two columns are called {twice[:40]!r}. Rename one.")
            elif number > header_row and any(cells) and cells != header:
                if any(cells[width:]):
                    raise ReharnessError(
                        f"{name}, row {number}: there are more cells than column names. "
                        f"Put quotes around text that holds {separator!r}, or name the column."
                    )
                yield f"row {number}", {title: cell for title, cell in zip(header, cells, strict=False) if cell}
    except csv.Error as error:
        raise ReharnessError(
            f'{name}, row {number + 1}: a quotation mark is out of place ({error}). Inside quotes, write it twice: "".'
        ) from None


def csv_rows(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def find_header(text: str, name: str, rank: Callable[[list[str]], int]) -> tuple[str, int]:
    """Find the separator and the row that name the most known columns, which passes over title rows."""
    candidates = [
        (rank(row), separator, number)
        for separator in SEPARATORS
        for number, row in enumerate(islice(csv_rows(text, separator, strict=False), HEADER_WITHIN_ROWS), 1)
    ]
    known, separator, number = max(candidates, key=lambda candidate: candidate[0], default=(0, "", 0))
    if not known:
        raise ReharnessError(
            f"{name} has no header row with a known column. Name the question's column `input` and the answer's "
            "`expected`, in the first row."
        )
    return separator, number
