"""From a record as people write it to the fields of a case. Mistakes are raised as `ValueError`."""

import difflib
import json
import re
from functools import lru_cache
from typing import Any

from reharness.core.case import Case

SYNONYMS = {
    "id": ("case_id", "question_id"),
    "input": ("inputs", "question", "question_text", "query", "prompt"),
    "expected": ("answer", "answers", "expected_output", "expected_answer", "target", "ideal", "ground_truth"),
    "aliases": ("answer_aliases",),
}
SPLIT_NAMES = {
    "train": "feedback",
    "dev": "selection",
    "val": "selection",
    "validation": "selection",
    "test": "heldout",
}
JSON_COLUMNS = ("guards", "turns", "effects", "tools", "forbidden_effects", "final_state", "reference_calls")


def _plain(key: str) -> str:
    return re.sub(r"[\s_-]+", "", key).casefold()


_OWN_NAMES = {_plain(field): field for field in (*Case.model_fields, "aliases")}
_NAMES = _OWN_NAMES | {_plain(synonym): field for field, synonyms in SYNONYMS.items() for synonym in synonyms}


def known_columns(row: list[str]) -> int:
    return len({_NAMES.get(_plain(cell.partition(".")[0])) for cell in row} - {None})


@lru_cache(maxsize=256)
def _keys_by_field(keys: tuple[str, ...]) -> dict[str, str]:
    """A field's own name wins over its synonyms. Other keys are notes, unless they look like a missing field."""
    found: dict[str, str] = {}
    for names in (_OWN_NAMES, _NAMES):
        settled = set(found)
        for key in keys:
            field = names.get(_plain(key))
            if field and field not in settled and found.setdefault(field, key) != key:
                raise ValueError(f"both {found[field]!r} and {key!r} could be `{field}`. Rename one")
    missing = [name for name, field in _NAMES.items() if field not in found]
    for key in keys:
        if _plain(key) not in _NAMES and (close := difflib.get_close_matches(_plain(key), missing, 1, 0.8)):
            raise ValueError(f"unknown key {key!r}. Did you mean `{_NAMES[close[0]]}`? If not, rename it")
    return found


def fields_of_object(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise ValueError('a case is an object, such as {"input": "...", "expected": "..."}')
    return _settle(_named(record))


def fields_of_row(row: dict[str, str], scorer: str) -> dict[str, Any]:
    """Cells are text, unless they hold a JSON object or list. Columns such as `input.user` make an object."""
    record: dict[str, Any] = {}
    for title, cell in row.items():
        head, dot, part = title.partition(".")
        if not (dot and _NAMES.get(_plain(head)) in ("input", "expected")):
            record[title] = cell
        elif head in row:
            raise ValueError(f"fill in either {head!r} or {title!r}, not both")
        else:
            record.setdefault(head, {})[part] = cell
    fields = _named(record)
    for field, cell in fields.items():
        if field == "id" or (field, scorer) == ("expected", "regex") or not isinstance(cell, str):
            continue
        try:
            fields[field] = json.loads(cell) if cell[0] in "[{" or field in JSON_COLUMNS else cell
        except ValueError:
            if field in JSON_COLUMNS:
                raise ValueError(f"the `{field}` cell must hold JSON") from None
    return _settle(fields)


def _named(record: dict[str, Any]) -> dict[str, Any]:
    return {field: record[key] for field, key in _keys_by_field(tuple(record)).items() if record[key] is not None}


def _settle(fields: dict[str, Any]) -> dict[str, Any]:
    if "goal" in fields:
        fields.setdefault("input", None)  # the simulated user begins
    if "input" not in fields:
        raise ValueError("there is no `input`")
    if isinstance(fields.get("id"), int):
        fields["id"] = str(fields["id"])
    if isinstance(split := fields.get("split"), str):
        fields["split"] = SPLIT_NAMES.get(_plain(split), _plain(split)) or None
    for field in fields.keys() & {"evidence", "rubric"}:
        fields[field] = _listed(fields[field])
    if aliases := fields.pop("aliases", None):
        fields["expected"] = [*_listed(fields.get("expected", [])), *_listed(aliases)]
    return fields


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
