"""The operator's rules for scores from Langfuse and LangSmith, whose scale and direction are each project's own."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from reharness.errors import ReharnessError
from reharness.traces.spans import Rating

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "=": operator.eq}
_RULE = re.compile(r"\s*([^<>=!]+?)\s*(>=|<=|>|<|==?)\s*([^<>=\s].*?)\s*")


@dataclass(frozen=True)
class PassRule:
    """Says which values of one named score pass."""

    name: str
    sign: str
    bound: float | str

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _RULE.fullmatch(text)
        if not found or (isinstance(_value(found[3]), str) and found[2][0] != "="):
            raise ReharnessError(f"{text!r} is not a rule. Write it like 'accuracy>=0.8' or 'verdict=correct'.")
        return cls(found[1].casefold(), found[2].replace("==", "="), _value(found[3]))

    def passes(self, value: float | str) -> bool:
        given = _value(value)
        if isinstance(given, str) != isinstance(self.bound, str):
            raise ValueError(f"the score {self.name} is {value!r:.40}, which cannot be compared with {self.bound!r}")
        return bool(_COMPARISONS[self.sign](given, self.bound))


def score_of(rating: Rating, rules: Sequence[PassRule]) -> float | None:
    """Return 1 for a rating that meets all its rules, 0 for one that does not, and None for one that has no rule."""
    verdicts = [rule.passes(rating.value) for rule in rules if rule.name == rating.name.casefold()]
    return float(all(verdicts)) if verdicts else None


def _value(written: float | str) -> float | str:
    text = str(written).casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text
