"""The working folders of cases. The warm process can rearrange them, so no link among them is ever followed."""

import asyncio
import itertools
import os
from pathlib import Path

from reharness.sandbox.inside.host import erase
from reharness.sandbox.usage import exceeds_disk

# ruff: noqa: PTH102, PTH106 (this runs for every case, and pathlib is slower)


class Scratch:
    def __init__(self, root: Path, limit: int) -> None:
        self.parent = f"{root}/scratch"
        self.in_use: set[str] = set()
        self._root, self._limit = root, limit
        self._links = [entry.name for entry in (root / "tree").iterdir()]
        self._numbers = itertools.count()

    def create(self) -> str:
        folder = f"{self.parent}/{next(self._numbers):08x}"
        os.mkdir(folder)
        self.in_use.add(folder)
        return folder

    async def remove(self, folder: str) -> bool:
        """Tells whether it held more than the limit, which a short case can pass between two inspections."""
        try:
            return not self._remove_if_untouched(folder) and await asyncio.to_thread(self._measure_and_erase, folder)
        finally:
            self.in_use.discard(folder)

    def _remove_if_untouched(self, folder: str) -> bool:
        try:
            fd = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                for name in self._links:
                    os.unlink(name, dir_fd=fd)
            finally:
                os.close(fd)
            os.rmdir(folder)
        except OSError:
            return False
        return True

    def _measure_and_erase(self, folder: str) -> bool:
        try:
            out_of_reach = Path(folder).rename(self._root / Path(folder).name)
        except OSError:
            return False
        if out_of_reach.is_symlink():
            return False
        overfull = exceeds_disk(str(out_of_reach), [], self._limit)
        erase(str(out_of_reach))
        return overfull
