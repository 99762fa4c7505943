"""How much memory is left on the machine or in the container, and whether it has run out."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from reharness.sandbox.usage import HAS_PROC

ROOT = Path("/")
_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")


class _Names(NamedTuple):
    mount: str
    limit: str
    used: str
    events: str
    stat_prefix: str


# By the controller that /proc/self/cgroup names: none in version 2.
_CGROUPS = {
    "": _Names("sys/fs/cgroup", "memory.max", "memory.current", "memory.events", ""),
    "memory": _Names(
        "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_"
    ),
}


def free_memory() -> int:
    if not HAS_PROC:
        return _physical() // 4
    on_machine = _field((ROOT / "proc/meminfo").read_text(), "MemAvailable:") * 1024
    return min([on_machine, *(_free_in(folder, names) for folder, names in _limited_cgroups(ROOT))])


def kills_for_memory() -> int:
    """Count the processes that the kernel has ended to make room, in our own cgroup where there is one."""
    with contextlib.suppress(OSError):
        return _field(_kill_counter(ROOT).read_text(), "oom_kill")
    return 0


@functools.cache
def _kill_counter(root: Path) -> Path:
    files = (folder / names.events for folder, names in _cgroups(root))
    return next(filter(Path.exists, files), root / "proc/vmstat")


@functools.cache
def _limited_cgroups(root: Path) -> list[tuple[Path, _Names]]:
    return [(folder, names) for folder, names in _cgroups(root) if _limit(folder, names) < _physical()]


def _cgroups(root: Path) -> Iterator[tuple[Path, _Names]]:
    """Yield our cgroup, then its parents: their limits hold too, and a container may mount its own as the topmost."""
    with contextlib.suppress(OSError):
        for controller, own in re.findall(r"^\d+:(|memory):/(.*)", (root / "proc/self/cgroup").read_text(), re.M):
            names = _CGROUPS[controller]
            folders = (root / names.mount / group for group in (PurePosixPath(own), *PurePosixPath(own).parents))
            yield from ((folder, names) for folder in folders if (folder / names.limit).exists())


def _free_in(folder: Path, names: _Names) -> int:
    stat = (folder / "memory.stat").read_text()
    cache = sum(_field(stat, names.stat_prefix + kind) for kind in _RECLAIMABLE)
    return max(0, _limit(folder, names) - int((folder / names.used).read_text()) + cache)


def _limit(folder: Path, names: _Names) -> int:
    text = (folder / names.limit).read_text().strip()
    return _physical() if text == "max" else int(text)


def _field(text: str, name: str) -> int:
    found = re.search(rf"^{name} +(\d+)", text, re.M)
    return int(found[1]) if found else 0


def _physical() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
