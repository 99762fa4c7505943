"""Writes each case's split into the case file, where a checkout without the store can read it."""

import csv
import io
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from reharness.app import App
from reharness.core.atomic import write_atomically
from reharness.core.harness import Harness
from reharness.errors import ReharnessError
from reharness.harnesses.cases.dialects import LISTS, is_archived
from reharness.harnesses.cases.fields import known_columns
from reharness.harnesses.cases.loading import read_cases
from reharness.harnesses.cases.records import CSV_SUFFIXES, csv_records, csv_rows, find_header, json_values, unwrapped
from reharness.harnesses.cases.splits import owners_cases
from reharness.harnesses.revisions.folder import cases_in


def count_unmarked(harness: Harness) -> int:
    return sum(case.split is None for case in cases_in(harness.folder, harness.manifest))


def write_splits(app: App, harness: Harness) -> None:
    """Add the store's split to each case that names none. Nothing is written unless the cases read back the same."""
    path, scorer = harness.folder / (harness.manifest.cases or ""), harness.manifest.scorer
    cases, original = read_cases(path, scorer), path.read_bytes()
    with app.store.read() as session:
        stored = {case.identity(): case.split for case in owners_cases(session, harness.name)}
    additions = iter([None if case.split else stored[case.identity()] for case in cases])
    mark = _marked_csv if path.suffix.lower() in CSV_SUFFIXES else _marked_json
    text = mark(original.decode("utf-8-sig"), path.name, additions, "\r\n" if b"\r\n" in original else "\n")
    content = text.encode("utf-8-sig" if original.startswith(b"\xef\xbb\xbf") else "utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        (draft := Path(scratch, path.name)).write_bytes(content)
        expected = [case.model_copy(update={"split": case.split or stored[case.identity()]}) for case in cases]
        if read_cases(draft, scorer) != expected:
            raise ReharnessError(
                f"{path.name} was left alone, as its form is unusual. Add `split` to its cases yourself."
            )
    write_atomically(path.resolve(), content)


def _marked_json(text: str, name: str, additions: Iterator[str | None], newline: str) -> str:
    values = [value for _, value in json_values(text, name)]
    for value in (unwrapped(each, LISTS) for each in values):
        for record in value if isinstance(value, list) else [value]:
            if not is_archived(record) and (split := next(additions)):
                record[next(filter(_is_split, record), "split")] = split
    indent = 2 if len(values) == 1 and "\n" in text.strip() else None
    return "".join(json.dumps(value, ensure_ascii=False, indent=indent) + "\n" for value in values).replace(
        "\n", newline
    )


def _marked_csv(text: str, name: str, additions: Iterator[str | None], newline: str) -> str:
    separator, header_row = find_header(text, name, known_columns)
    rows = list(csv_rows(text, separator, strict=True))
    header = list(rows[header_row - 1])
    column = next((number for number, title in enumerate(header) if _is_split(title)), len(header))
    places = (place for place, record in csv_records(text, name, known_columns) if not is_archived(record))
    cells = {int(place.removeprefix("row ")): next(additions) for place in places}
    for number, row in enumerate(rows, 1):
        if cell := ("split" if row == header and column == len(header) else cells.get(number)):
            row += [""] * (column + 1 - len(row))
            row[column] = cell
    output = io.StringIO()
    csv.writer(output, delimiter=separator, lineterminator=newline).writerows(rows)
    return output.getvalue()


def _is_split(key: str) -> bool:
    return key.strip().casefold() == "split"
