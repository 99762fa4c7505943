"""Lets an agent write beside its own files and in /tmp. A convenience: the kernel is the boundary.

A case's folder starts as links to the revision's files. Python's file functions are pointed there, and a write
first turns the links on its way into copies.
"""

from __future__ import annotations

import _thread
import builtins
import contextlib
import functools
import io
import os
import posix
import stat
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Callable

MAX_COPY = 16 << 20  # a larger file stays read-only, since every case would pay for its copy
WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT
tree = _scratch = ""
_granted_in_tmp: list[str] = []
_copying = _thread.allocate_lock()


def install(settings: dict[str, Any]) -> None:
    global tree, _granted_in_tmp
    tree, _granted_in_tmp = settings["tree"], settings["in_tmp"]
    places = {
        **dict.fromkeys(("stat", "lstat"), _inspected),
        **dict.fromkeys(("access", "chdir", "chmod", "listdir"), _read),
        **dict.fromkeys(("mkdir", "remove", "rmdir", "unlink", "rename", "replace"), _written),
        "open": lambda path, flags, *_, **__: _place(path, writes=bool(flags & WRITING_FLAGS)),
    }
    vars(os).update({name: _Redirected(getattr(posix, name), place) for name, place in places.items()})
    vars(os).update(scandir=_Redirected(_scandir, None), utime=_Redirected(_pretend_utime, None))
    vars(builtins)["open"] = vars(io)["open"] = _Redirected(io.open, _opened)


def move_in(scratch: str) -> None:
    global _scratch
    _scratch = scratch
    posix.chdir(scratch)
    os.environ["HOME"] = os.environ["TMPDIR"] = scratch
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = scratch


def adapt(module: ModuleType) -> None:
    if module.__name__ == "sqlite3.dbapi2":
        vars(module)["connect"] = _Redirected(module.connect, _database)


class _Redirected:
    """Redirects a built-in's paths. Libraries keep built-ins in classes, where a function would become a method."""

    def __init__(self, function: Callable[..., Any], place: Callable[..., Any] | None) -> None:
        functools.update_wrapper(self, function)
        self._function, self._place = function, place

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if self._place and args and not any(options[key] for key in options if key.endswith("dir_fd")):
            paths = 2 if self._function in (posix.rename, posix.replace) else 1
            args = (*(self._place(path, *args[paths:], **options) for path in args[:paths]), *args[paths:])
        return self._function(*args, **options)


def _read(path: Any, /, *_: Any, **__: Any) -> Any:
    return _place(path, writes=False)


def _written(path: Any, /, *_: Any, **__: Any) -> Any:
    return _place(path, writes=True)


def _opened(path: Any, /, mode: str = "r", *_: Any, **__: Any) -> Any:
    return _place(path, writes=bool(mode.strip("rbt")))


def _inspected(path: Any, /, *_: Any, **__: Any) -> Any:
    """Hide our links, or a walk would pass over the folders behind them."""
    path = _read(path)
    return _source(_absolute(path)) or path


def _database(path: Any, /, *_: Any, **__: Any) -> Any:
    for journal in ("-wal", "-shm"):
        _written(os.fsdecode(path) + journal)
    return _written(path)


def _place(path: Any, writes: bool) -> Any:
    """Return where the case finds or puts `path`."""
    full = _absolute(path)
    if _within(full, _scratch):
        own, place = full, path
    elif _within(full, tree) and not full.endswith(".py"):
        own = place = _scratch + full[len(tree) :]
        if not writes and _source(own):
            return path
    elif os.path.basename(full) == ".env":  # litellm and others look for one above their own folder
        return f"{_scratch}/.absent/.env"
    else:
        name = full.removeprefix("/private").removeprefix("/tmp/")
        in_tmp = full.startswith(("/tmp/", "/private/tmp/")) and name.partition("/")[0] not in _granted_in_tmp
        return f"{_scratch}/.tmp-{name}" if in_tmp else path
    if writes:
        with _copying:
            _copy_links(own)
    return place


def _copy_links(own: str) -> None:
    place = _scratch
    for name in own[len(_scratch) :].split("/")[1:]:
        place += f"/{name}"
        if source := _source(place):
            _copy(source, place)
        elif not posix.access(tree + place[len(_scratch) :], os.F_OK):
            return


def _copy(source: str, own: str) -> None:
    facts = posix.stat(source)
    if stat.S_ISDIR(facts.st_mode):
        names = posix.listdir(source)
        posix.unlink(own)
        posix.mkdir(own)
        for name in names:
            posix.symlink(f"{source}/{name}", f"{own}/{name}")
    elif facts.st_size <= MAX_COPY and not own.endswith(".py"):
        with io.FileIO(source) as original, io.BufferedWriter(io.FileIO(f"{own}.copy", "x")) as copy:
            copy.write(original.readall())
        posix.replace(f"{own}.copy", own)


def _source(own: str) -> str | None:
    """Return what `own` stands for, while it is still one of our links."""
    with contextlib.suppress(OSError):
        if _within(own, _scratch) and posix.readlink(own) == (source := tree + own[len(_scratch) :]):
            return source
    return None


def _absolute(path: Any) -> str:
    try:
        return os.path.abspath(os.fsdecode(path))
    except (TypeError, OSError):  # a descriptor, or the working folder has gone
        return ""


def _within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def _scandir(path: Any = ".") -> Any:
    own = _read(path)
    if isinstance(path, bytes) or not _within(_absolute(own), _scratch):
        return posix.scandir(own)
    entries = list(posix.scandir(own))
    return _Listing(e if e.is_symlink() and not _source(_absolute(e)) else _Entry(e, path) for e in entries)


class _Listing(contextlib.ExitStack):
    def __init__(self, entries: Iterator[Any]) -> None:
        super().__init__()
        self._entries = entries

    def __iter__(self) -> _Listing:
        return self

    def __next__(self) -> Any:
        return next(self._entries)


class _Entry:
    """A folder's entry that is no link, at the path that was asked for."""

    def __init__(self, entry: Any, folder: Any) -> None:
        self.name, self.path, self.inode = entry.name, os.path.join(folder, entry.name), entry.inode
        self.is_symlink = self.is_junction = lambda: False
        for method in ("is_dir", "is_file", "stat"):
            setattr(self, method, lambda follow_symlinks=True, ask=getattr(entry, method): ask())  # noqa: B008

    def __fspath__(self) -> str:
        return str(self.path)


def _pretend_utime(path: Any, *args: Any, **kwargs: Any) -> None:
    """Raise only for a missing file. The filter feigns success, but `Path.touch` needs to hear of that."""
    os.stat(path)
