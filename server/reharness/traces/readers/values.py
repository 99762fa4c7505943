"""Takes values from untrusted records, and names what is wrong with one."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import ValidationError

from reharness.core.jsonvalues import first as first
from reharness.core.jsonvalues import parsed as parsed

Json = dict[str, Any]
Value = TypeVar("Value")
LATEST = 10**11  # in seconds since 1970
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class Problem:
    """A record that could not be read."""

    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"

    def within(self, place: str) -> "Problem":
        return Problem(", ".join(filter(None, [place, self.place])), self.reason)


def attempt(place: str, read: Callable[..., Value], *arguments: Any) -> Value | Problem:
    """Return what `read` gives, or a problem if its record is malformed."""
    try:
        return read(*arguments)
    except MALFORMED as error:
        return Problem(place, reason_for(error))


def problems_of(lines: Iterable[tuple[str, Any]], add: Callable[[Json], None]) -> Iterator[Problem]:
    """Give each line of a log to `add`, and yield a problem for each that it cannot take."""
    for place, line in lines:
        if problem := line.within(place) if isinstance(line, Problem) else attempt(place, add, line):
            yield problem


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


def identifier(value: Any, what: str) -> str:
    if not isinstance(value, str | int) or not 0 < len(str(value)) <= 200 or not str(value).isprintable():
        raise ValueError(f"it has no valid {what}")
    return str(value)


def count(value: Any) -> int:
    if not 0 <= (number := int(amount(value) or 0)) < 10**10:
        raise ValueError(f"{number} is not a count of tokens")
    return number


def amount(value: Any) -> float | None:
    """Read a number. For a missing one, pandas writes NaN and a spreadsheet an empty text."""
    try:
        number = math.nan if value in (None, "") else float(value)
    except (TypeError, ValueError):
        number = math.inf
    if math.isinf(number):
        raise ValueError(f"it has {value!r:.40} for a score, a cost or a count of tokens. Write a number, or null")
    return None if math.isnan(number) else number


def moment(value: Any) -> float:
    """Convert an ISO time (UTC unless it says otherwise), or a number in any unit down to nanoseconds, to Unix time."""
    if isinstance(value, str) and value and not value.isdecimal():
        time = datetime.fromisoformat(value)
        return checked_time(time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    number = float(value or 0)
    # In the next smaller unit, a number below the limit would be before 1974.
    return checked_time(next((number / unit for unit in (1, 1e3, 1e6) if number / unit < LATEST), number / 1e9))


def checked_time(seconds: float) -> float:
    if not 0 <= seconds < LATEST:
        raise ValueError("its time is before 1970 or after the year 5000")
    return seconds
