"""Reads the fields of a case from a record as people write it. Mistakes are raised as `ValueError`."""

import ast
import difflib
import json
import re
import warnings
from functools import lru_cache
from typing import Any

from reharness.core.case import Case

SYNONYMS = {
    "id": ("case_id", "question_id"),
    "input": ("inputs", "question", "question_text", "query", "prompt"),
    "expected": ("answer", "answers", "expected_output", "expected_answer", "target", "ideal"),
    "aliases": ("answer_aliases",),
}
SPLIT_NAMES = {
    "train": "feedback",
    "dev": "selection",
    "val": "selection",
    "validation": "selection",
    "test": "heldout",
}
JSON_COLUMNS = (
    "guards",
    "turns",
    "effects",
    "tools",
    "forbidden_effects",
    "final_state",
    "reference_calls",
    "required_calls",
)
_OTHERS_COLUMNS = re.compile(r"expected\d+|userinput|reference|groundtruths?|scenario|expectedoutcome|(in|out)put.+")
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_PRINTED_TEXTS = re.compile(rf"\[(?:(?:{_QUOTED})[,\s]*)+\]")  # NumPy prints no commas between them
MAX_LITERAL = 1 << 20


@lru_cache(maxsize=1024)
def plain_key(key: str) -> str:
    """Spell a key without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", key).casefold()


_OWN_NAMES = {plain_key(field): field for field in (*Case.model_fields, "aliases")}
_NAMES = _OWN_NAMES | {plain_key(synonym): field for field, synonyms in SYNONYMS.items() for synonym in synonyms}


def known_columns(row: list[str]) -> int:
    """Count the fields that a row of column names would give."""
    heads = {plain_key(cell.partition(".")[0]) for cell in row if len(cell) < 100}
    others = {head for head in heads - _NAMES.keys() if _OTHERS_COLUMNS.fullmatch(head)}
    return len({_NAMES[head] for head in heads & _NAMES.keys()}) + len(others)


def key_for(record: dict[str, Any], field: str) -> str | None:
    """Find the key that gives a field, by the field's own name or else by a synonym."""
    keys = [key for key in record if _NAMES.get(plain_key(key.partition(".")[0])) == field]
    return min(keys, key=lambda key: plain_key(key) not in _OWN_NAMES, default=None)


@lru_cache(maxsize=256)
def has_only_fields(keys: tuple[str, ...]) -> bool:
    return all(plain_key(key) in _NAMES and not key.startswith("__") for key in keys)


def notes_in(record: dict[str, Any]) -> list[str]:
    """List the keys that have a value and give no field."""
    used = set(_keys_by_field(tuple(record)).values())
    parts = {
        key for key in record if "." in key and _NAMES.get(plain_key(key.partition(".")[0])) in ("input", "expected")
    }
    return [key for key, value in record.items() if key not in used | parts and value not in (None, "", [], {})]


def decode_cell(cell: str) -> Any:
    """Decode a list or an object, as JSON or as pandas saves one. Return any other text as it is."""
    if not cell.startswith(("[", "{")):
        return cell
    try:
        return json.loads(cell)
    except ValueError:
        if len(cell) > MAX_LITERAL or "'" not in cell:
            return cell
    literal = f"[{', '.join(re.findall(_QUOTED, cell))}]" if _PRINTED_TEXTS.fullmatch(cell) else cell
    try:
        with warnings.catch_warnings(action="error"):
            return json.loads(json.dumps(ast.literal_eval(literal)))
    except (ValueError, TypeError, SyntaxError, MemoryError):
        return cell


@lru_cache(maxsize=256)
def _keys_by_field(keys: tuple[str, ...]) -> dict[str, str]:
    """Match keys to fields. A field's own name wins, and other keys are notes unless they look like a missing one."""
    found: dict[str, str] = {}
    for names in (_OWN_NAMES, _NAMES):
        settled = set(found)
        for key in keys:
            field = names.get(plain_key(key))
            if field and field not in settled and found.setdefault(field, key) != key:
                raise ValueError(f"both {found[field]!r} and {key!r} could be `{field}`. Rename one")
    missing = [name for name, field in _NAMES.items() if field not in found]
    for key in keys:
        if plain_key(key) not in _NAMES and (close := difflib.get_close_matches(plain_key(key), missing, 1, 0.8)):
            raise ValueError(f"unknown key {key!r}. Did you mean `{_NAMES[close[0]]}`? If not, rename it")
    return found


def fields_of_object(record: Any) -> dict[str, Any]:
    """Read the fields of a JSON object."""
    if not isinstance(record, dict):
        raise ValueError('a case is an object, such as {"input": "...", "expected": "..."}')
    return _settle(_named(record))


def fields_of_row(row: dict[str, Any], scorer: str) -> dict[str, Any]:
    """Read a table's row. A cell is text unless it holds a list or an object, and `input.user` makes an object."""
    record: dict[str, Any] = {}
    for title, cell in row.items():
        head, dot, part = title.partition(".")
        if not (dot and _NAMES.get(plain_key(head)) in ("input", "expected")):
            record[title] = cell
        elif head in row:
            raise ValueError(f"fill in either {head!r} or {title!r}, not both")
        else:
            record.setdefault(head, {})[part] = cell
    fields = _named(record)
    for field, cell in fields.items():
        if field == "id" or (field, scorer) == ("expected", "regex") or not isinstance(cell, str):
            continue
        fields[field] = decode_cell(cell)
        if field in JSON_COLUMNS and isinstance(fields[field], str):
            raise ValueError(f"the `{field}` cell must hold JSON")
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
        fields["split"] = SPLIT_NAMES.get(plain_key(split), plain_key(split)) or None
    for field in fields.keys() & {"evidence", "rubric"}:
        fields[field] = _listed(fields[field])
    if aliases := fields.pop("aliases", None):
        fields["expected"] = [*_listed(fields.get("expected", [])), *_listed(aliases)]
    return fields


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
