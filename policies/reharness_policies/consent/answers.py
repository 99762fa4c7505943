"""What a person may answer, in the form that the agent takes: text, a truth value, or a framework's decision."""

import re
from collections.abc import Callable

from pydantic import JsonValue

# Wording only saves a run. Whether any other answer is a yes, live shows by acting on it.
_YES = re.compile(
    r"(^|[.!] )\W*(y|yes|yeah|yep|sure|ok|okay|go ahead|please do"
    r"|(i )?(confirm|agree|approve|accept)(e?d)?|proceed|s[ií])\b",
    re.IGNORECASE,
)
_NO = re.compile(r"\W*(n|no|nope|stop|wait|do not|don.t)\b", re.IGNORECASE)
_ASKS = re.compile(r"[?\uff1f\u061f]|confirm|\byes\b|y/n", re.IGNORECASE)
_REFUSALS = {"yes": "no", "y": "n", "accept": "ignore", "approve": "reject"}
_AGREEMENTS = {refusal: agreement for agreement, refusal in _REFUSALS.items()}


def is_yes(answer: JsonValue) -> bool:
    if isinstance(answer, str):
        return bool(_YES.search(answer)) and not _NO.match(answer)
    return answer == agreement(answer) != refusal(answer)


def is_no(answer: JsonValue) -> bool:
    if isinstance(answer, str):
        return bool(_NO.match(answer))
    return answer == refusal(answer) != agreement(answer)


def asks(shown: JsonValue) -> bool:
    """Tell whether a reply in chat is worded as a question."""
    return bool(_ASKS.search(str(shown)))


def agreement(like: JsonValue) -> JsonValue:
    """Return a plain yes, in the form of another answer."""
    if isinstance(like, dict | list):
        return _decided(like, True, lambda word: _AGREEMENTS.get(word, word))
    return _AGREEMENTS.get(like, "yes") if isinstance(like, str) else True if isinstance(like, bool) else "yes"


def refusal(like: JsonValue) -> JsonValue:
    """Return a plain no, in the form of another answer."""
    if isinstance(like, dict | list):
        return _decided(like, False, lambda word: _REFUSALS.get(word, word))
    return _REFUSALS.get(like, "no") if isinstance(like, str) else False if isinstance(like, bool) else "no"


def _decided(decision: JsonValue, truth: bool, reword: Callable[[str], str]) -> JsonValue:
    match decision:
        case dict():
            return {key: _decided(value, truth, reword) for key, value in decision.items()}
        case list():
            return [_decided(value, truth, reword) for value in decision]
        case bool():
            return truth
        case str():
            return reword(decision)
    return decision
