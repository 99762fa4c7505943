"""The built-in comparisons of an output with one expected answer."""

import json
import re
from collections import Counter
from collections.abc import Callable

from pydantic import JsonValue

from reharness.core.text import text_of, unescape
from reharness.scoring.numbers import as_number, equal_numbers, last_quantity, without_spaced_groups
from reharness.scoring.phrases import CURRENCIES, compared_tokens, says_the_same, states
from reharness.scoring.text import squad_words, tokens, without_thinking, words_among

SECONDS_PER_PATTERN = 2
_FENCE_LABEL = re.compile(r"\s*(json\w*)?\s*", re.IGNORECASE)


def exact_match(output: JsonValue, expected: JsonValue) -> bool:
    if isinstance(expected, dict | list):
        return _same(_parsed(output), expected, exact_match, whole=True)
    if expected is None:
        return output is None
    if isinstance(expected, int | float) and not isinstance(expected, bool):
        return equal_numbers(as_number(_bare_number(text_of(output))), as_number(expected))
    return says_the_same(text_of(output), text_of(expected))


def f1(output: JsonValue, expected: JsonValue) -> float:
    return _overlap(*map(words_among, compared_tokens(text_of(output), text_of(expected))))


def squad_match(output: JsonValue, expected: JsonValue) -> bool:
    return squad_words(text_of(output)) == squad_words(text_of(expected))


def squad_f1(output: JsonValue, expected: JsonValue) -> float:
    return _overlap(squad_words(text_of(output)), squad_words(text_of(expected)))


def contains(output: JsonValue, expected: JsonValue) -> bool:
    return states(_said(output), text_of(expected))


def matches_pattern(output: JsonValue, expected: JsonValue) -> bool:
    import regex  # unlike `re`, it can give up on a pattern that backtracks without end

    return bool(regex.search(text_of(expected), text_of(output), timeout=SECONDS_PER_PATTERN, concurrent=True))


def last_number(output: JsonValue, expected: JsonValue) -> bool:
    return any(equal_numbers(said, as_number(expected)) for said in last_quantity(_said(output)))


def json_field(output: JsonValue, expected: JsonValue) -> bool:
    return _same(_parsed(output), expected, exact_match, whole=False)


def has_arguments(arguments: JsonValue, expected: JsonValue) -> bool:
    """Tell whether a call has the expected arguments. Unlike an answer's words, values must be exactly equal."""
    return _same(arguments, expected, lambda a, b: a == b and isinstance(a, bool) == isinstance(b, bool), whole=False)


def _overlap(said: list[str], wanted: list[str]) -> float:
    return 2 * (Counter(said) & Counter(wanted)).total() / (len(said) + len(wanted))


def _bare_number(text: str) -> str:
    return " ".join(word for word in words_among(tokens(without_spaced_groups(text))) if word not in CURRENCIES)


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


def _said(output: JsonValue) -> str:
    return without_thinking(output if isinstance(output, str) else unescape(text_of(output)))


def _parsed(output: JsonValue) -> JsonValue:
    """Parse the JSON in a model's text: all of it, its last fenced JSON, or the one object among its words."""
    if not isinstance(output, str):
        return output
    answer = without_thinking(output)
    blocks = [_FENCE_LABEL.sub("", block, count=1) for block in answer.split("```")[1::2]]
    fenced = [block for block in blocks if block.startswith(("{", "["))]
    for text in (output, *fenced[-1:], answer[answer.find("{") : answer.rfind("}") + 1]):
        try:
            value: JsonValue = json.loads(text)
        except (ValueError, RecursionError):
            continue
        return value
    return None


COMPARISONS: dict[str, Callable[[JsonValue, JsonValue], float]] = {
    "exact_match": exact_match,
    "f1": f1,
    "squad_match": squad_match,
    "squad_f1": squad_f1,
    "contains": contains,
    "regex": matches_pattern,
    "number": last_number,
    "json_field": json_field,
}
