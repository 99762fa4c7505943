"""Reads the text files that people give."""

from pathlib import Path

from reharness.errors import ReharnessError


def read_text(path: Path, max_bytes: int, if_larger: str) -> str:
    """Read UTF-8, with or without a byte order mark. `if_larger` is the advice for a file that is over the limit."""
    if path.stat().st_size > max_bytes:
        raise ReharnessError(f"{path} is over the limit of {max_bytes >> 20:,} MiB. {if_larger}")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        in_excel = ' ("CSV UTF-8" in Excel)' if path.suffix.lower() in (".csv", ".tsv") else ""
        raise ReharnessError(f"{path} is not UTF-8. Save it again as UTF-8{in_excel}.") from None
