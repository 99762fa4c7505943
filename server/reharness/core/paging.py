"""How much fits in a tool's result. It is sent twice: as a structure, and as JSON inside a text."""

import json
from collections.abc import Iterable
from typing import Annotated, TypeVar

from pydantic import Field
from pydantic_core import to_json

ROOM = 20_000
PAGE_OF_ROWS = 12_000

Row = TypeVar("Row")
Offset = Annotated[int, Field(ge=0, description="The `next_offset` of the last page.")]


def sent_size(value: object) -> int:
    text = to_json(value).decode()
    return len(text) + len(json.dumps(text, ensure_ascii=False))


def fitting(rows: Iterable[Row], room: int) -> list[Row]:
    """Take the first rows that fit, and at least one."""
    page: list[Row] = []
    for row in rows:
        room -= sent_size(row)
        if room < 0 and page:
            break
        page.append(row)
    return page


def next_offset(offset: int, total: int) -> int | None:
    return offset if offset < total else None
