"""Measures from outside what a case's processes use."""

import functools
import os
import re
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HAS_PROC = sys.platform == "linux"
BLOCK = 4096
TICK = 0.1 if HAS_PROC else 0.5  # `ps` is slow


@dataclass
class ProcessUsage:
    alive: bool = False  # the group's first process is
    runnable: bool = False
    cpu: float = 0
    resident: int = 0
    threads: int = 0


def measure(groups: dict[int, list[int]]) -> dict[int, ProcessUsage]:
    return {group: _from_proc(group, pids) for group, pids in groups.items()} if HAS_PROC else measure_with_ps(groups)


def _from_proc(group: int, pids: list[int]) -> ProcessUsage:
    usage = ProcessUsage()
    for pid in pids:
        try:
            fields = _stat(f"/proc/{pid}/stat")
            threads = int(fields[17])
            usage.alive |= pid == group and fields[0] != b"Z"
            usage.cpu += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
            usage.resident += int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
            usage.threads += threads
            usage.runnable |= fields[0] == b"R"
            if threads > 1 and not usage.runnable:
                tasks = os.listdir(f"/proc/{pid}/task")  # noqa: PTH208
                usage.runnable = any(_stat(f"/proc/{pid}/task/{task}/stat")[0] == b"R" for task in tasks)
        except (OSError, IndexError):  # it has just ended
            continue
    return usage


def _stat(path: str) -> list[bytes]:
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, 1024).rpartition(b")")[2].split()
    finally:
        os.close(fd)


def measure_with_ps(groups: dict[int, list[int]]) -> dict[int, ProcessUsage]:
    """Measure with `ps`, for macOS, where a group is one process."""
    rows = _ps(int(time.monotonic() / TICK))
    usages = {}
    for group in groups:
        state, resident, cpu = rows.get(str(group), ("Z", "0", "0"))
        seconds = sum(float(part) * 60**place for place, part in enumerate(reversed(re.findall(r"[\d.]+", cpu))))
        usages[group] = ProcessUsage(state[0] != "Z", state[0] == "R", seconds, int(resident) * 1024)
    return usages


@functools.lru_cache(1)
def _ps(tick: int) -> dict[str, list[str]]:
    """List all processes once a tick for all sandboxes, because the event loop waits for it."""
    command = ["/bin/ps", "-A", "-o", "pid=", "-o", "state=", "-o", "rss=", "-o", "time="]
    listing = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
    return {row[0]: row[1:] for row in map(str.split, listing.splitlines()) if len(row) == 4 and row[2].isdigit()}


def own_memory(pids: list[int], resident: int) -> int:
    """Measure resident memory with shared pages counted once. That is slow, so it only confirms an excess."""
    try:
        rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    except (ProcessLookupError, FileNotFoundError):
        return 0 if HAS_PROC else resident
    except OSError:
        return resident
    return sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE))) * 1024


def exceeds_disk(scratch: str, pids: list[int], limit: int, skip: Callable[[str], bool] = lambda _: False) -> bool:
    """Tell whether a folder, with deleted files that are still open, is over the limit or cannot be measured."""
    used, folders = _deleted_but_open(pids), [scratch]
    while folders and used <= limit:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if skip(entry.path):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    used += BLOCK if entry.is_symlink() else max(BLOCK, _size(entry))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return True
    return used > limit


def _size(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat(follow_symlinks=False).st_blocks * 512
    except FileNotFoundError:
        return 0


def _deleted_but_open(pids: list[int]) -> int:
    sizes = {}
    for pid in pids if HAS_PROC else ():
        try:
            for link in Path(f"/proc/{pid}/fd").iterdir():
                if stat.S_ISREG((file := link.stat()).st_mode) and not file.st_nlink:
                    sizes[file.st_ino] = file.st_blocks * 512
        except OSError:
            continue
    return sum(sizes.values())
