"""The built-in comparisons of an output with one expected answer."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable
from decimal import Context, Decimal

from pydantic import JsonValue

from reharness.scoring.text import plain_numbers, words
from reharness.traces.text import text_of, unescape

SECONDS_PER_PATTERN = 2
_NUMBER = re.compile(r"(?:(?<![A-Za-z\d-])-[$€£¥]?)?\d++(?:[.,]\d++)*+(?:[eE][-+]?\d{1,3}(?!\d))?")
_FRACTION = re.compile(rf"({_NUMBER.pattern})(?:/(\d++)(?![.,]\d))?")
_NO_QUANTITY = re.compile(r"(?<=[A-Za-z^])\d(?![.,]?\d)|(?<=\S) ?\[\d{1,2}\]")  # CO2, m^2, a source's [1]
_LETTER_A = re.compile(r"(?<=[\w:,] )A(?=\s)")


def exact_match(output: JsonValue, expected: JsonValue) -> bool:
    if isinstance(expected, dict | list):
        return _same(_parsed(output), expected, exact_match, whole=True)
    if expected is None:
        return output is None
    if isinstance(expected, int | float) and not isinstance(expected, bool):
        return _equal_numbers(as_number(" ".join(words(text_of(output)))), as_number(expected))
    return words(text_of(output)) == words(text_of(expected))


def f1(output: JsonValue, expected: JsonValue) -> float:
    said, wanted = Counter(words(text_of(output))), Counter(words(text_of(expected)))
    return 2 * (said & wanted).total() / (said.total() + wanted.total())


def contains(output: JsonValue, expected: JsonValue) -> bool:
    text = output if isinstance(output, str) else unescape(text_of(output))
    wanted = " ".join(words(text_of(expected), gap=" "))
    # In "option A is right" the A is no article, and a comma keeps it from being dropped as one.
    return any(f" {wanted} " in f" {' '.join(words(said, gap=' '))} " for said in {text, _LETTER_A.sub("A,", text)})


def matches_pattern(output: JsonValue, expected: JsonValue) -> bool:
    import regex  # unlike `re`, it can give up on a pattern that backtracks without end

    return bool(regex.search(text_of(expected), text_of(output), timeout=SECONDS_PER_PATTERN, concurrent=True))


def last_number(output: JsonValue, expected: JsonValue) -> bool:
    text = plain_numbers(text_of(output))
    if not (numbers := _FRACTION.findall(_NO_QUANTITY.sub(" ", text)) or _FRACTION.findall(text)):
        return False
    said, divisor = as_number(numbers[-1][0]), as_number(numbers[-1][1])
    if said and divisor:
        said = Context(traps=[]).divide(said, divisor)  # an answer of a million digits overflows
    return _equal_numbers(said, as_number(expected))


def json_field(output: JsonValue, expected: JsonValue) -> bool:
    return _same(_parsed(output), expected, exact_match, whole=False)


def has_arguments(arguments: JsonValue, expected: JsonValue) -> bool:
    """Stricter than an answer's words: ana@x.io and an.a@x.io are different people."""
    return _same(arguments, expected, lambda a, b: a == b and isinstance(a, bool) == isinstance(b, bool), whole=False)


def as_number(value: JsonValue) -> Decimal | None:
    text = plain_numbers(text_of(value)).strip().removeprefix("+").lstrip("$€£¥").rstrip("%€ ")
    if not _NUMBER.fullmatch(text) or "," in text or text.count(".") > 1:
        return None
    return Decimal(re.sub("[$€£¥]", "", text))


def _equal_numbers(said: Decimal | None, wanted: Decimal | None) -> bool:
    """Forgives only the last digits of floating-point arithmetic."""
    if said is None or wanted is None:
        return False
    if said == said.to_integral_value() and wanted == wanted.to_integral_value():
        return said == wanted
    return math.isclose(said, wanted, rel_tol=1e-14)


def _same(said: JsonValue, wanted: JsonValue, equal: Callable[[JsonValue, JsonValue], bool], whole: bool) -> bool:
    if isinstance(wanted, dict):
        return (
            isinstance(said, dict)
            and not (whole and len(said) != len(wanted))
            and all(key in said and _same(said[key], value, equal, whole) for key, value in wanted.items())
        )
    if isinstance(wanted, list):
        return (
            isinstance(said, list)
            and len(said) == len(wanted)
            and all(_same(a, b, equal, whole) for a, b in zip(said, wanted, strict=True))
        )
    return not isinstance(said, dict | list) and equal(said, wanted)


def _parsed(output: JsonValue) -> JsonValue:
    """The JSON in a model's text: all of it, or its last fenced block."""
    if not isinstance(output, str):
        return output
    parts = output.split("```")
    for text in (output, *parts[-2:-1]):
        try:
            value: JsonValue = json.loads(text.removeprefix("json").removeprefix("JSON"))
        except (ValueError, RecursionError):
            continue
        return value
    return None


COMPARISONS: dict[str, Callable[[JsonValue, JsonValue], float]] = {
    "exact_match": exact_match,
    "f1": f1,
    "contains": contains,
    "regex": matches_pattern,
    "number": last_number,
    "json_field": json_field,
}
