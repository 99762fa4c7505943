"""The agent's objects and exceptions, as JSON and text that are the same from run to run."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from typing import Any

MAX_DEPTH = 64
AS_TEXT = ("datetime", "decimal", "fractions", "uuid", "pathlib")


def jsonable(value: Any, within: tuple[int, ...] = ()) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, enum.Enum):
        return jsonable(value.value, within)
    if isinstance(value, (str, int, float)):
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    kind = type(value)
    if id(value) not in within and len(within) < MAX_DEPTH:
        within = (*within, id(value))
        if isinstance(value, Mapping):
            return {str(key): jsonable(item, within) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [jsonable(item, within) for item in value]
        if isinstance(value, (set, frozenset)):
            return sorted((jsonable(item, within) for item in value), key=str)
        if hasattr(kind, "model_dump"):
            return jsonable(dict(value), within) if not hasattr(value, "root") else jsonable(value.root, within)
        if hasattr(kind, "__dataclass_fields__"):
            return {name: jsonable(getattr(value, name, None), within) for name in kind.__dataclass_fields__}
        if hasattr(kind, "tolist"):
            return jsonable(value.tolist(), within)
        if kind.__module__.startswith(AS_TEXT) or any("__str__" in vars(base) for base in kind.__mro__[:-1]):
            return str(value)
    return f"<{kind.__name__}>"


def describe(error: BaseException, tree: str) -> str:
    """Describe an exception, its first cause, and the revision's own lines that led to it."""
    chain = [error]
    while (inner := _inner(chain[-1])) and inner not in chain:
        chain.append(inner)
    error, cause = next((link for link in chain if not _is_group(link)), error), chain[-1]
    lines = [f"{type(error).__name__}: {error}"[:2000]]
    if str(cause) not in str(error):
        lines.append(f"caused by {type(cause).__name__}: {cause}"[:1000])
    places: dict[str, None] = {}
    for link in chain:
        step = link.__traceback__
        while step:
            code = step.tb_frame.f_code
            if code.co_filename.startswith(tree):
                places[f"  at {code.co_filename}:{step.tb_lineno} in {code.co_name}"] = None
            step = step.tb_next
    return "\n".join(lines + list(places)[:-9:-1]).replace(tree + "/", "")


def _inner(error: Any) -> Any:
    return error.exceptions[0] if _is_group(error) else error.__cause__ or error.__context__


def _is_group(error: BaseException) -> bool:
    """Tell an exception group by its name, since before Python 3.11 it is a library's class."""
    return type(error).__name__.endswith("ExceptionGroup")
