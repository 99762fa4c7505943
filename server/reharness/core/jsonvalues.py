"""Small helpers for JSON values."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import JsonValue


def strings_in(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings_in(part)


def json_lines(rows: Iterable[object]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def parsed(value: Any) -> Any:
    """Decode JSON that is held as text, even twice over, as exporters do. Return anything else as it is."""
    while isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            value = json.loads(value.strip())
        except (ValueError, RecursionError):
            break
    return value


def first(record: dict[str, Any], *names: str) -> Any:
    """Return the first of these fields that is not null."""
    for name in names:
        if name in record and record[name] is not None:
            return record[name]
    return None
