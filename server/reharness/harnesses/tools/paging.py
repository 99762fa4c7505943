"""Offsets into a long list or file."""

from typing import Annotated

from pydantic import Field

PAGE_OF_ROWS = 12_000


Offset = Annotated[int, Field(ge=0, description="The `next_offset` of the last page.")]


def next_offset(offset: int, total: int) -> int | None:
    return offset if offset < total else None
