"""Gets at the text that an archive or a document holds in compressed form."""

import bz2
import gzip
import io
import lzma
import re
import threading
import zipfile
import zlib
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from reharness.core.jsonvalues import strings_in
from reharness.errors import ReharnessError

MAX_UNPACKED_BYTES = 64 << 20
MAX_LAYERS = 2  # such as a spreadsheet in an archive
OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
NO_READER = {
    b"(\xb5/\xfd": "Zstandard",
    b'\x04"M\x18': "LZ4",
    b"7z\xbc\xaf": "7z",
    b"Rar!\x1a": "RAR",
    b"Obj\x01": "Avro",
}

_BASE64 = re.compile(rb"(?:[A-Za-z0-9+/]{24,}+(?:\r?\n)?+)++[A-Za-z0-9+/]*+")
_pdfium = threading.Lock()  # it is not safe for threads


class Unsearchable(ReharnessError):
    def __init__(self, kind: str) -> None:
        super().__init__(f"{kind} cannot be searched for hidden questions.")
        self.kind = kind


def unpacked(data: bytes, layers: int = MAX_LAYERS) -> Iterator[bytes]:
    """Yield the bytes, and then what is archived, compressed or in base64 inside them."""
    yield data
    with suppress(OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
        for inner in _contents(data) if layers else ():
            try:
                yield from unpacked(inner, layers - 1)
            except Unsearchable:
                if data.startswith((b"PK\3\4", *OPENERS)):  # a text may quote just a document's start, in base64
                    raise


def _contents(data: bytes) -> Iterator[bytes]:
    room = MAX_UNPACKED_BYTES
    if data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                with archive.open(member) as file:
                    yield (content := file.read(room))
                room -= len(content)
    elif opener := next((opener for magic, opener in OPENERS.items() if data.startswith(magic)), None):
        with opener(io.BytesIO(data)) as file:
            yield file.read(room)
    elif data.startswith(b"%PDF-"):
        yield _pdf_text(data).encode(errors="replace")
    elif data.startswith((b"PAR1\x15", b"ARROW1\0")):
        yield _table_text(data)[:room].encode(errors="replace")
    elif name := next((name for magic, name in NO_READER.items() if data.startswith(magic)), None):
        raise Unsearchable(name)
    elif runs := [b"".join(run.split()) for run in _BASE64.findall(data)]:
        yield b"\n".join(b64decode(run[: len(run) - (len(run) % 4 == 1)] + b"==") for run in runs)


def _pdf_text(data: bytes) -> str:
    try:
        import pypdfium2

        with _pdfium, pypdfium2.PdfDocument(data) as document:
            return "\n".join(page.get_textpage().get_text_bounded() for page in document).replace("\x02", "")
    except (ImportError, RuntimeError):
        raise Unsearchable("A PDF that does not open") from None


def _table_text(data: bytes) -> str:
    try:
        from pyarrow import ArrowException, BufferReader, ipc, parquet
    except ImportError:
        raise Unsearchable("Without the extra `reharness[parquet]`, a table") from None
    try:
        source = BufferReader(data)
        table = parquet.ParquetFile(source).read() if data.startswith(b"PAR1") else ipc.open_file(source).read_all()
        return "\n".join(text for column in table.columns for text in strings_in(column.to_pylist()))
    except (ArrowException, OSError, ValueError, OverflowError):
        raise Unsearchable("A table that does not open") from None
