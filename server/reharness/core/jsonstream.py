"""Reads JSON values that follow one another. One document, JSONL and joined documents are all that."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TextIO

MAX_VALUE = 256 << 20  # characters
CHUNK = 64 << 10
_BETWEEN = re.compile(r"[\s,\ufeff]*")  # files that were joined keep each part's byte order mark
_NEXT_RECORD = re.compile(r"^\ufeff?[{\[]", re.MULTILINE)
_NOT_DECODED = re.compile("[\udc80-\udcff]")  # what errors="surrogateescape" leaves of a byte
_PLAIN = json.JSONDecoder()


@dataclass(frozen=True)
class Damage:
    """Stands for a value that could not be read."""

    reason: str


def read_values(file: TextIO, decoder: json.JSONDecoder = _PLAIN) -> Iterator[tuple[int, Any, int]]:
    """Yield each value after its first line, and with its length. After `Damage`, go on where a line opens a value."""
    text, start, line, is_lost = "", 0, 1, False
    while True:
        found = (_NEXT_RECORD.search if is_lost else _BETWEEN.match)(text, start)
        begin = len(text) if found is None else found.start() if is_lost else found.end()
        line, start = line + text.count("\n", start, begin), begin
        if start == len(text):
            if not (text := _whole_lines(file, CHUNK)):
                return
            start = 0
        elif is_lost:
            is_lost = False
        else:
            value, end = _decode(decoder, text, start, line)
            if end is None and len(text) - start > MAX_VALUE:
                yield line, Damage("this value is over 256 MiB. Save the file as JSONL, one record to a line"), 0
                return
            if end is None and (more := _whole_lines(file, min(3 * (len(text) - start), MAX_VALUE // 4) + CHUNK)):
                text, start = text[start:] + more, 0
                continue
            is_lost = isinstance(value, Damage)
            if not text.isascii() and _NOT_DECODED.search(text, start, end or len(text)):
                value = Damage("this is not UTF-8. Save the file again as UTF-8")
            end = start + 1 if is_lost or end is None else end
            yield line, value, end - start
            line, start = line + text.count("\n", start, end), end


def _whole_lines(file: TextIO, size: int) -> str:
    return file.read(size) + file.readline(MAX_VALUE)


def _decode(decoder: json.JSONDecoder, text: str, start: int, line: int) -> tuple[Any, int | None]:
    """Return a value or `Damage`, and how far the decoder came: None if more text may complete the value."""
    try:
        return decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        place = f"line {line + text.count(chr(10), start, error.pos)}, column {error.colno}"
        damage = Damage(f"this is not valid JSON. {error.msg.removesuffix(' at')} at {place}")
        ran_out = error.pos == len(text) or len(text) - start > MAX_VALUE
        return damage, None if ran_out else error.pos + 1
    except RecursionError:
        return Damage("this is nested too deeply"), start + 1
    except ValueError as error:
        return Damage(str(error)), start + 1
