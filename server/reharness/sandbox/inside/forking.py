"""Makes the warm process cheap to fork. A case's main cost is a copy of each page that it writes to."""

from __future__ import annotations

import gc
import os
import sys
from typing import Any, Callable

from .confine import linux

SMALL_SIZES = range(48, 513, 16)  # of Python's own allocator, from the least that `bytes` takes
FILLED = 32 << 10  # bytes of each size
# Their at-fork hooks only fix what other threads held, or reseed a generator that each case seeds anyway.
NEEDLESS_HOOKS = {"threading", "logging", "random", "concurrent", "asyncio", "anyio"}
_filling: list[bytes] = []
_hooked: set[str] = set()


def note_hooks() -> None:
    """Note which libraries register at-fork hooks. Call it before any is loaded."""
    register = os.register_at_fork

    def noting(**hooks: Any) -> None:
        _hooked.add(sys._getframe(1).f_globals.get("__name__", "").partition(".")[0])
        register(**hooks)

    vars(os)["register_at_fork"] = noting


def prepare() -> Callable[[], int]:
    """Settle the heap once everything is loaded, and return the function to fork with."""
    gc.collect()
    # A case's new objects would land in the gaps between old ones, each on another page.
    _filling.extend(bytes(size - sys.getsizeof(b"")) for size in SMALL_SIZES for _ in range(FILLED // size))
    on_linux = sys.platform == "linux"
    if on_linux:
        linux.gather_heap()
    gc.freeze()  # a collection in a case would otherwise write to every object
    needs_hooks = _hooked - NEEDLESS_HOOKS or len(sys._current_frames()) > 1
    return linux.fork_without_hooks if on_linux and not needs_hooks else os.fork
