"""Notes what an agent prints and the processes that it starts, for the comparison with live."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import os
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any, Callable

from . import channel

KEPT_BYTES = 2 << 20  # of what was printed last. More than a script may return, so that its limit still shows
MAX_REPORTS = 1000
MAX_COMMAND = 100_000
# These ask a program about the machine or start a server of tools, which is no action of the agent's.
NOT_ACTING = ("platform", "ctypes", "uuid", "distro", "mcp")
PASSING_ON = ("subprocess", "os", "asyncio", "anyio", __name__.partition(".")[0])
_reports = itertools.count()


class _Printed(io.RawIOBase):
    def __init__(self) -> None:
        self.kept = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.kept += data
        del self.kept[:-KEPT_BYTES]
        return len(data)

    def fileno(self) -> int:
        return 1  # for a subprocess, whose output is discarded

    def close(self) -> None:
        """Stay open, since agents wrap `sys.stdout.buffer` anew and drop the old wrapper."""


class Screen:
    """Standard output."""

    def __init__(self) -> None:
        self._printed: Any = _Printed()

    def install(self) -> None:
        sys.stdout = io.TextIOWrapper(self._printed, "utf-8", "replace", write_through=True)

    def text(self) -> str:
        with contextlib.suppress(Exception):  # the agent may have put anything there
            sys.stdout.flush()
        return str(self._printed.kept.decode(errors="replace"))

    def clear(self) -> None:
        self.text()
        self._printed.kept.clear()


def adapt(module: ModuleType) -> None:
    name = module.__name__
    if name == "subprocess":
        module.Popen._execute_child = _reporting(module.Popen._execute_child, 1)
    elif name == "os":
        for function, place in {"system": 0, "execv": 1, "execve": 1, "posix_spawn": 1, "posix_spawnp": 1}.items():
            vars(module)[function] = _reporting(getattr(module, function), place)
    elif name == "prompt_toolkit.shortcuts.prompt":
        module.PromptSession.prompt, module.PromptSession.prompt_async = _prompt, _prompt_async


def _reporting(start: Callable[..., Any], place: int) -> Callable[..., Any]:
    """Wrap a function that starts a process. `place` is the position of its command."""
    if hasattr(start, "_stands_in_for"):  # an effect, which reports itself
        return start

    @functools.wraps(start)
    def report_and_start(*args: Any, **options: Any) -> Any:
        if channel.job and args[place:] and _is_agents(sys._getframe(1), start) and next(_reports) < MAX_REPORTS:
            command = args[place]
            parts = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
            if isinstance(parts, (list, tuple)):
                channel.ask("process", command=[os.fsdecode(part)[:MAX_COMMAND] for part in parts[:100]])
        return start(*args, **options)

    return report_and_start


def _is_agents(caller: FrameType, start: Callable[..., Any]) -> bool:
    if start.__name__.startswith("posix_spawn") and caller.f_globals.get("__name__") == "subprocess":
        return False  # `Popen` has reported it
    return next((package for package in _packages_calling(caller) if package not in PASSING_ON), "") not in NOT_ACTING


def _packages_calling(frame: FrameType | None) -> Iterator[str]:
    while frame:
        yield str(frame.f_globals.get("__name__")).partition(".")[0]
        frame = frame.f_back


def _prompt(session: Any, message: Any = None, **options: Any) -> str:
    """Read from the case, since prompt_toolkit needs a real terminal."""
    formatting: Any = sys.modules["prompt_toolkit.formatted_text"]
    answer = input(formatting.to_plain_text(session.message if message is None else message))
    return answer or str(options.get("default") or "")


async def _prompt_async(session: Any, message: Any = None, **options: Any) -> str:
    return _prompt(session, message, **options)
