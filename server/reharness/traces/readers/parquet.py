"""Reads the rows of a Parquet file as the same records in JSON would be."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from reharness.errors import ReharnessError

ROWS_AT_ONCE = 64


def read_rows(path: Path) -> Iterator[tuple[str, Any, int]]:
    """Yield each row after its place, and with its size."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise ReharnessError(f"{path} is Parquet, which needs the extra `reharness[parquet]`. Install it.") from None
    number = 0
    try:
        with ParquetFile(path) as file:
            # Python's times end at microseconds.
            schema = pyarrow.schema(
                field.with_type(pyarrow.timestamp("us", field.type.tz))
                if pyarrow.types.is_timestamp(field.type)
                else field
                for field in file.schema_arrow
            )
            for batch in file.iter_batches(ROWS_AT_ONCE):
                for row in batch.cast(schema, safe=False).to_pylist(maps_as_pydicts="strict"):
                    number += 1
                    yield f"row {number}", _as_json(row), batch.nbytes // len(batch)
    except (pyarrow.ArrowException, KeyError, OverflowError, ValueError) as error:
        raise ReharnessError(f"Cannot read {path} as Parquet after {number} rows: {error!s:.200}") from None


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(_as_json(key)): _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Decimal):
        return float(value)
    return str(value) if isinstance(value, date | UUID) else value
