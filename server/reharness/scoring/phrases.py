"""Tells whether a text says the same as an expected phrase, or states it among other things."""

import re
from itertools import takewhile

from reharness.scoring.numbers import TAG, without_spaced_groups
from reharness.scoring.text import Token, tokens, words_among

CURRENCIES = frozenset("$€£¥₹")
OPERATORS = frozenset("+-*/^=<>")
NEGATIONS = {"not", "no", "non", "never", "cannot", "'t", "without", "neither", "nor", "!=", "≠", "¬", "!"}
NEGATIONS |= {"nicht", "kein", "keine", "pas", "não", "niet", "不", "非", "未", "没", "无"}
BOUNDS = frozenset(["<", ">", "<=", ">=", "<>", "≤", "≥"])
# Words that a negation reaches across, as in "cannot be refunded" and "no longer valid".
BRIDGES = frozenset("a an the be been being yet longer currently fully 是 * _ $ € £".split())  # noqa: SIM905
# After a hyphen these make another word of the one before, unlike the ends of "Paris-based" and "14-day".
OTHER_ENDS = re.compile(
    r"free|less|one|two|three|four|five|six|seven|eight|nine|hundred|thousand|thirds?|half|.|.*\d.*"
)
_ARTICLE_A = re.compile(r"\ba(?= \w)|(?:^|(?<=[.!?] ))A(?= (?!is|was|and|or)[a-z]{2})", re.MULTILINE)


def compared_tokens(said: str, wanted: str) -> tuple[list[Token], list[Token]]:
    """Split both texts. A currency sign counts only where both have one."""
    both = tokens(said), tokens(wanted)
    if all(CURRENCIES.intersection(words_among(side)) for side in both):
        return both
    first, second = ([token for token in side if token.text not in CURRENCIES] for side in both)
    return (first, second) if words_among(first) and words_among(second) else both


def says_the_same(said: str, wanted: str) -> bool:
    """Compare two texts, with or without their hyphens and the spaces in their numbers."""
    first, second = compared_tokens(said, wanted)
    if _spelt(first) == _spelt(second):
        return True
    first, second = compared_tokens(without_spaced_groups(said), without_spaced_groups(wanted))
    return _spelt(first, hyphen="") == _spelt(second, hyphen="")


def states(said: str, wanted: str) -> bool:
    """Tell whether the phrase stands in the text: whole, not as part of another word or number, and not negated."""
    if wanted.strip() in ("A", "a") and said.strip() != wanted.strip():  # a choice, and not the article
        said = _ARTICLE_A.sub("an", said)
    if not TAG.search(wanted):
        said = TAG.sub(" | ", said)
    text, phrase = compared_tokens(without_spaced_groups(said), without_spaced_groups(wanted))
    sought = words_among(phrase)
    places = [place for place, token in enumerate(text) if token.kind in ("word", "sign")]
    words = words_among(text)
    starts = (n for n, word in enumerate(words) if word == sought[0] and words[n : n + len(sought)] == sought)
    return any(_stands_alone(text, places[n], places[n + len(sought) - 1]) for n in starts)


def _spelt(found: list[Token], hyphen: str = " ") -> str:
    """Join the words and signs. Brackets count in a formula or a list of numbers."""
    words = words_among(found)
    is_formula = not OPERATORS.isdisjoint(words) or sum(word[-1].isdigit() for word in words) > 1
    kept = ("word", "sign", "hyphen", "bracket") if is_formula else ("word", "sign", "hyphen")
    return " ".join("\0" if token.kind == "hyphen" else token.text for token in found if token.kind in kept).replace(
        " \0 ", hyphen
    )


def _stands_alone(text: list[Token], first: int, last: int) -> bool:
    before, after = text[max(0, first - 8) : first][::-1], text[last + 1 : last + 3]
    if before and (before[0].kind == "hyphen" or before[0] in (Token("sign", "."), Token("sign", "@"))):
        return False
    if after[1:] and after[0].kind == "hyphen" and OTHER_ENDS.fullmatch(after[1].text):
        return False
    bridges = list(takewhile(lambda token: token.text in BRIDGES, before))
    reaching = before[len(bridges) :]
    if not reaching or reaching[0].kind == "mark":
        return True
    is_bounded = reaching[0].text in BOUNDS and text[first].text[-1].isdigit() and reaching != [Token("sign", ">")]
    return not (is_bounded or reaching[0].text in NEGATIONS)
