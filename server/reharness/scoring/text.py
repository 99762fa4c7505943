"""The words of an answer. Only what cannot change its meaning is dropped: letter case, spacing and prose's marks."""

import re
import string
import unicodedata
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from reharness.scoring.numbers import plain_numbers

if TYPE_CHECKING:
    import regex

# Scripts that put no spaces between words count each character as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
THINK, THOUGHT = r"<think(?:ing)?>|\[THINK\]", r"(?:</think(?:ing)?>|\[/THINK\])"

# Thai and Lao have no spaces either, and Korean joins particles to its words.
_ALONE = f"{UNSPACED}\u0e01-\u0e4e\u0e81-\u0ece\uac00-\ud7a3"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_ALONE}]]"
_OPERAND = r"(?:\d|\b[a-z]\b|(?<=\d)[a-z]\b|[()])"
_TOKEN = rf"""
    (?P<word> [{_ALONE}]
      | (?: (?<![a-z\d)-])-(?=\d) | (?<![\w)-])-(?=[a-z]\b(?!\s+[a-z]{{2}})|[a-z]*+\() )?  # -5, -x, but no bullet
        {_LETTER}++ (?: (?<=\d)(?:[.,:/_-]|(?<=\de)-)(?=\d){_LETTER}++ )*+                  # 1.5, 1/2, 3:15
        (?: (?:\+++|\#|-)(?![\w(-]) )?                                                      # C++, C#, AB-
      | (?<={_LETTER})'{_LETTER}++ )                                                        # 's, 't
  | (?P<sign> [<>!=]=|<>|[-=]> | (?<!\w)!(?=[\w(]) | (?<!\.)\.(?=[a-z])
      | (?<={_OPERAND})(?:[-*]|\*\*)(?={_OPERAND}) | (?<={_OPERAND}\ )(?:[-*]|\*\*)(?=\ {_OPERAND}) )
  | (?P<hyphen> (?<={_LETTER})[-_](?={_LETTER}) )
  | (?P<bracket> [\[\](){{}}] )
  | (?P<sign> [[\p{{S}}%‰/&@]--[`|]] | (?<=\w)\#(?=\w) )
  | (?P<mark> \S )
"""
_INITIALS = re.compile(r"(?<![\w.@])[a-z](?:\. ?[a-z](?=\.)){1,12}+\.(?!\w)")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


class Token(NamedTuple):
    """A word, or a character or operator between words."""

    kind: str  # "word", "sign", "hyphen" (inside a compound), "bracket" or "mark"
    text: str


def without_thinking(text: str) -> str:
    """Return what follows a reasoning model's thoughts. Some chat templates write the opening tag themselves."""
    *thoughts, answer = re.split(THOUGHT, text)
    return "" if not thoughts and re.match(rf"\s*({THINK})", text) else answer


def tokens(text: str) -> list[Token]:
    """Split a text, in lower case and with each number in one spelling. Only a blank text has no word or sign."""
    folded = unicodedata.normalize("NFC", text.casefold()).replace("\u2019", "'")
    plain = _INITIALS.sub(lambda initials: re.sub("[. ]", "", initials[0]), plain_numbers(folded))
    found = [Token(str(match.lastgroup), match[0]) for match in _token().finditer(plain)]
    return found if words_among(found) else [Token("word", part) for part in folded.split()]


def words_among(found: list[Token]) -> list[str]:
    return [token.text for token in found if token.kind in ("word", "sign")]


def squad_words(text: str) -> list[str]:
    """Normalise as the SQuAD and HotpotQA benchmarks do: without letter case, ASCII punctuation and articles."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return _ARTICLES.sub(" ", bare).split() or text.lower().split()


@cache
def _token() -> "regex.Pattern[str]":
    import regex  # `re` has no classes for Unicode's marks and symbols

    return regex.compile(_TOKEN, regex.VERBOSE | regex.VERSION1)
