"""Writes that a crash or a full disk cannot leave half done."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a crash leaves the old content or the new. It keeps its mode; a new one is private."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with _naming(path), os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if path.exists():
            shutil.copymode(path, temporary)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def create_files(folder: Path, texts: Mapping[str, str]) -> None:
    """Create files that do not exist yet. An error leaves none of them, so that the command can be repeated."""
    with ExitStack() as undo:
        for name, text in texts.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with _naming(path), path.open("x", encoding="utf-8") as file:
                undo.callback(path.unlink)
                file.write(text)
        undo.pop_all()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Add the path to a write's error, which names no file and so no disk."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
