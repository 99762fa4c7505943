"""What every reader needs to take a value from an untrusted record."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import ValidationError

Json = dict[str, Any]
Value = TypeVar("Value")
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class Problem:
    """A record that could not be read."""

    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


def attempt(place: str, read: Callable[..., Value], *arguments: Any) -> Value | Problem:
    try:
        return read(*arguments)
    except MALFORMED as error:
        return Problem(place, reason_for(error))


def reason_for(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it has no {error.args[0]!a:.60}"
    if isinstance(error, ValidationError):
        return f"its `{error.errors()[0]['loc'][0]}` has the wrong type or is nested too deeply"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON. {error.msg} at column {error.colno}"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return ascii(str(error))[1:-1][:200] if isinstance(error, ValueError) else "one of its fields has the wrong type"


def parsed(value: Any) -> Any:
    """Exporters hold JSON as text, some of them twice over."""
    while isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            value = json.loads(value.strip())
        except (ValueError, RecursionError):
            break
    return value


def first(record: Json, *names: str) -> Any:
    for name in names:
        if (value := record.get(name)) is not None:
            return value
    return None


def identifier(value: Any, what: str) -> str:
    if not isinstance(value, str | int) or not 0 < len(str(value)) <= 200 or not str(value).isprintable():
        raise ValueError(f"it has no valid {what}")
    return str(value)


def count(value: Any) -> int:
    if not 0 <= (number := int(float(value or 0))) < 10**10:
        raise ValueError(f"{number} is not a count of tokens")
    return number


def amount(value: Any) -> float | None:
    if value is not None and not math.isfinite(float(value)):
        raise ValueError(f"{value} is not a finite number")
    return None if value is None else float(value)


def moment(value: Any) -> float:
    """Unix time, from an ISO time (UTC unless it says otherwise) or from a number of milliseconds."""
    if isinstance(value, str) and value:
        time = datetime.fromisoformat(value)
        return checked_time(time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    return checked_time((value or 0) / 1000)


def checked_time(seconds: float) -> float:
    if not 0 <= seconds < 10**11:
        raise ValueError("its time is before 1970 or after the year 5000")
    return seconds
