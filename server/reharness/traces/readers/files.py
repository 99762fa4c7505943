"""Opens a file of traces by its ending, and gives its records in batches of a bounded size."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from reharness.core.jsonstream import Damage, read_values
from reharness.errors import ReharnessError
from reharness.traces.readers import inspect_logs, parquet
from reharness.traces.readers.base import Placed, Record
from reharness.traces.readers.formats import read_entries
from reharness.traces.readers.values import Problem

BATCH_RECORDS, BATCH_BYTES = 500, 8 << 20
MAX_DAMAGED = 1000
TABLES = (".csv", ".tsv", ".xlsx")
# Each gives a file's values, after their place and with their size. A file with any other ending holds JSON.
CONTAINERS: dict[str, Callable[[Path], Iterator[tuple[str, Any, int]]]] = {
    ".parquet": parquet.read_rows,
    ".eval": inspect_logs.read_archive,
}


def read_batches(path: Path) -> Iterator[list[Record]]:
    """Yield the file's records. Where the rest of it cannot be read, raise after giving all that came before."""
    if path.suffix.lower() in TABLES:
        raise ReharnessError(f"{path} is a table of text. Export the traces as Parquet, JSON or JSONL.")
    batch: list[Record] = []
    taken, fault = 0, None

    def entries() -> Iterator[Placed]:
        nonlocal taken, fault
        try:
            for place, value, size in CONTAINERS.get(path.suffix.lower(), _read_json)(path):
                taken += size
                yield place, value
        except (OSError, EOFError, zlib.error) as error:
            fault = ReharnessError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.")
        except ReharnessError as error:
            fault = error

    for record in read_entries(entries()):
        batch.append(record)
        if len(batch) == BATCH_RECORDS or taken > BATCH_BYTES:
            yield batch
            batch, taken = [], 0
    yield batch
    if fault:
        raise fault


def _read_json(path: Path) -> Iterator[tuple[str, Any, int]]:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    damaged = 0
    with opener(path, "rt", encoding="utf-8", errors="surrogateescape") as file:
        for line, value, size in read_values(file):
            damaged += isinstance(value, Damage)
            if damaged > MAX_DAMAGED:
                raise ReharnessError(f"{path} has over {MAX_DAMAGED:,} damaged records. It was read up to line {line}.")
            yield f"line {line}", Problem("", value.reason) if isinstance(value, Damage) else value, size
