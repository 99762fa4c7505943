"""Chance and the time of day, made the same for every revision of a run, so that prompts which hold them replay."""

from __future__ import annotations

import ast
import functools
import itertools
import sys
import time
from types import ModuleType
from typing import Any, Callable

from .. import channel

READINGS = ("now", "today", "utcnow")
_seeders: dict[str, Callable[..., None]] = {}
_seeded_by_agent: set[str] = set()
_kept: dict[str, Callable[[], None]] = {}
_readings = itertools.count()
_first_reading = functools.cache(time.monotonic)


def adapt(module: ModuleType) -> None:
    name = module.__name__
    if name in ("random", "numpy.random"):
        seed = _seeders[name] = module.seed
        seed(channel.job.get("seed", 0))

        @functools.wraps(seed)
        def noting_seed(*args: Any, **kwargs: Any) -> None:
            is_fixed = next(iter((*args, *kwargs.values())), None) is not None
            (_seeded_by_agent.add if is_fixed else _seeded_by_agent.discard)(name)
            seed(*args, **kwargs)

        vars(module)["seed"] = noting_seed


def keep_seeds() -> None:
    """Save the generators that the agent seeded at a shared import, so that every case goes on from there."""
    for name in _seeded_by_agent:
        module = sys.modules[name]
        save, restore = (module.getstate, module.setstate) if name == "random" else (module.get_state, module.set_state)
        _kept[name] = functools.partial(restore, save())


def seed_case() -> None:
    for name, seed in _seeders.items():
        _kept[name]() if name in _kept else seed(channel.job["seed"])


def is_generator(value: object) -> bool:
    """Tell whether this is a generator of the agent's own, from which every fork would draw the same numbers."""
    kind = type(value)
    return (
        kind.__name__ in ("Random", "RandomState", "Generator")
        and kind.__module__.startswith(("random", "numpy"))
        and value is not getattr(sys.modules.get("random"), "_inst", None)
    )


def use_run_clock(node: ast.AST) -> None:
    """Point the revision's own clock readings at the run's clock. Time-outs and libraries keep the real time."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in READINGS:
        node.func = ast.copy_location(ast.Call(ast.Name("__clock__", ast.Load()), [node.func], []), node.func)


def clock(read: Any) -> Any:
    """Read the run's clock.

    A case's first reading is the start of the run. Later ones add whole seconds, and are never equal.
    """
    dates: Any = sys.modules.get("datetime")
    kind: Any = getattr(read, "__self__", None)
    if not dates or (kind is not dates.datetime and kind is not dates.date):
        return read
    start = channel.require_job()["now"]
    if start is None:
        return read
    first = _first_reading()
    now = start + int(time.monotonic() - first) + next(_readings) / 1e6
    if read.__name__ == "utcnow":
        return lambda: kind.fromtimestamp(now, dates.timezone.utc).replace(tzinfo=None)
    return functools.partial(kind.fromtimestamp, now)
