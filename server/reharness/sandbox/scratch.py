"""The working folders of cases. The warm process can rearrange them, so no link among them is ever followed.

A folder starts as links to the revision's files. One that its case left as it was serves a later case, so the cost
of a case does not grow with the harness.
"""

import contextlib
import itertools
import os
import time
from pathlib import Path

from anyio import to_thread

from reharness.errors import RunInterrupted
from reharness.sandbox.inside.confine.host import erase, signal_group
from reharness.sandbox.usage import exceeds_disk

FREE_INODES = 1000
CLOCK_STEP = 10  # seconds, coarser than any file system's clock

Stamp = tuple[int, int, int]


def furnish(folder: Path, tree: Path) -> None:
    folder.mkdir()
    for entry in tree.iterdir():
        (folder / entry.name).symlink_to(entry)


class Scratch:
    """Lends each case a working folder, and measures and erases it afterwards."""

    def __init__(self, root: Path, limit: int) -> None:
        self.parent = f"{root}/scratch"
        self._stamps: dict[str, Stamp | None] = {}  # each as it was made
        self._root, self._limit = root, limit
        self._spare: dict[str, int] = {}  # with the process group that had it last
        self._numbers = itertools.count()
        self._cramped = False

    def belongs_to_case(self, folder: str) -> bool:
        """Tell whether a case answers for what is in a folder. All else here is charged to the warm process."""
        return self._is_untouched(folder) if folder in self._spare else folder in self._stamps

    def require_room(self) -> None:
        """Interrupt the run once the disk has been short of room, since that may have failed any case under way."""
        self._check_disk()
        if self._cramped:
            raise RunInterrupted(
                f"The disk of {self._root.parent} has no room for the {self._limit >> 20} MB that a case may write. "
                "Free some space, set TMPDIR to another disk or lower `disk_mb`, then try again."
            )

    async def take(self) -> str:
        # A killed process may still end its last system call, so its folder waits until it has gone.
        if folder := next((folder for folder, group in self._spare.items() if not signal_group(group, 0)), None):
            del self._spare[folder]
            if self._is_untouched(folder):
                return folder
            await to_thread.run_sync(self._measure_and_erase, folder)
        return await to_thread.run_sync(self._create)

    async def give_back(self, folder: str, group: int) -> bool:
        """Take a folder back.

        Tell whether it held more than the limit, which a short case can pass between two inspections.
        """
        if self._is_untouched(folder):
            self._spare[folder] = group
            return False
        self._check_disk()  # while this case's files are still on it
        return await to_thread.run_sync(self._measure_and_erase, folder)

    def _check_disk(self) -> None:
        disk = os.statvfs(self._root)
        self._cramped |= disk.f_bavail * disk.f_frsize < self._limit or disk.f_favail < min(disk.f_files, FREE_INODES)

    def _create(self) -> str:
        out_of_reach = self._root / f"{next(self._numbers):08x}"
        furnish(out_of_reach, self._root / "tree")
        os.utime(out_of_reach, (time.time() - CLOCK_STEP,) * 2)  # so that even an instant change shows
        folder = f"{self.parent}/{out_of_reach.name}"
        self._stamps[folder] = None
        out_of_reach.rename(folder)
        self._stamps[folder] = _stamp(folder)
        return folder

    def _is_untouched(self, folder: str) -> bool:
        """Tell whether a folder is as it was made.

        Replacing a link changes its folder's time, which a case cannot set back.
        """
        stamp = _stamp(folder)
        return stamp is not None and stamp == self._stamps.get(folder)

    def _measure_and_erase(self, folder: str) -> bool:
        try:
            out_of_reach = Path(folder).rename(self._root / Path(folder).name)
        except OSError:
            return False
        finally:
            del self._stamps[folder]
        if out_of_reach.is_symlink():
            return False
        overfull = exceeds_disk(str(out_of_reach), [], self._limit)
        erase(str(out_of_reach))
        return overfull


def _stamp(folder: str) -> Stamp | None:
    with contextlib.suppress(OSError):
        facts = os.lstat(folder)
        return facts.st_ino, facts.st_mtime_ns, facts.st_ctime_ns
    return None
