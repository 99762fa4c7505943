"""Measures how much of an action's arguments a person was shown, whatever the layout."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

from pydantic import JsonValue

MAX_VALUES = 200
SHORT = 8  # a value with fewer characters must stand as words of its own, or it would be found by chance
TELLING = 10  # a start of this length shows that a value was cut, and not merely left out

_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\\[nrt]|(?<=\d),(?=\d{3})")  # colours, escapes, thousands
_LAYOUT = re.compile(r"[\s\"'`*_\\\u2500-\u257f]")  # wrapping, quotes, Markdown, boxes
_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")


class PlainText:
    """A text without its layout."""

    def __init__(self, text: str) -> None:
        plain = _CODES.sub("", text).casefold()
        self.dense = _LAYOUT.sub("", plain)
        self.words = {word.rstrip("0").rstrip(".") if "." in word else word for word in _WORD.findall(plain)}

    def shows(self, value: "PlainText") -> bool:
        return value.words <= self.words if len(value.dense) < SHORT else value.dense in self.dense

    def start_shown(self, value: "PlainText") -> int:
        """Return the length of the longest start of the value that this text holds."""
        lengths = range(1, len(value.dense) + 1)
        return bisect_left(lengths, True, key=lambda length: value.dense[:length] not in self.dense)


def values_in(data: JsonValue) -> dict[str, PlainText]:
    """Return each text and number by the name of its field. 0 and 1 are left out: they turn up anywhere."""
    return dict(islice(_values(data, ""), MAX_VALUES))


def _values(data: JsonValue, path: str) -> Iterator[tuple[str, PlainText]]:
    match data:
        case dict():
            for key, value in data.items():
                yield from _values(value, f"{path}.{key}" if path else key)
        case list():
            for index, value in enumerate(data):
                yield from _values(value, f"{path}[{index}]")
        case str() | int() | float() if not isinstance(data, bool):
            text = PlainText(str(data).removesuffix(".0"))
            if text.words - {"0", "1"}:
                yield path, text


class Display:
    """All that a person was shown in some questions. A framework's question has several fields."""

    def __init__(self, questions: Sequence[JsonValue]) -> None:
        self._questions = [list(values_in(question).values()) for question in questions]
        self._fields = [text for fields in self._questions for text in fields]

    def times_shown(self, value: PlainText) -> int:
        """Count the fields of one question that hold the whole value. An app may display any one of them."""
        return max((sum(text.shows(value) for text in fields) for fields in self._questions), default=0)

    def start_shown(self, value: PlainText) -> int:
        return max((text.start_shown(value) for text in self._fields), default=0)

    def cuts(self, value: PlainText) -> bool:
        """Tell whether the last question shows the value's start without its end."""
        fields = self._questions[-1] if self._questions else []
        return any(TELLING <= text.start_shown(value) < len(value.dense) for text in fields)

    def mentions(self, value: PlainText) -> bool:
        return any(text.words & value.words for text in self._fields)


def shows_less(revised: Display, value: PlainText, live: Display, live_value: PlainText) -> bool:
    """Tell whether live showed its value whole where the revision does not, or showed more of the same value."""
    if times := live.times_shown(live_value):
        return revised.times_shown(value) < times
    start = live.start_shown(value) if value.dense == live_value.dense else 0
    return start >= TELLING and revised.start_shown(value) < start
