"""Whether a text still holds a piece of evidence, word for word or closely reworded."""

import re
from functools import cached_property
from itertools import pairwise

from reharness.core.text import unescape
from reharness.scoring.numbers import plain_numbers
from reharness.scoring.text import UNSPACED

_WORD = re.compile(r"\d+(?:[.,]\d+)*(?![^\W_])|[^\W_]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_UNSPACED = re.compile(f"([{UNSPACED}])")
_ARTICLES = frozenset({"a", "an", "the"})
_FILLERS = _ARTICLES | frozenset(
    re.findall(r"\w+", "and are as at be by for from has have he in is it its of on or our s she that this to was we")
)
_NEGATIONS = frozenset({"no", "not", "non", "never", "cannot", "t", "unless", "except", "without", "only"})
LONG = 20_000  # characters
REWORDED = 0.75  # the share of a passage's words that a rewording keeps


def words_of(text: str) -> list[str]:
    """Split a text into words, in lower case and with each number in one spelling."""
    spaced = unescape(text) if text.isascii() else _UNSPACED.sub(r" \1 ", unescape(text))
    return [word if word.isalnum() else plain_numbers(word) for word in _WORD.findall(spaced.casefold())]


def sentences_of(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]


class Text:
    """A text with its words, stems and sentences, each worked out once."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def words(self) -> list[str]:
        words = words_of(self.text)
        return [word for word in words if word not in _ARTICLES] or words

    @cached_property
    def line(self) -> str:
        return f" {' '.join(self.words)} "

    @cached_property
    def stems(self) -> set[str]:
        return _stems(self.words)

    @cached_property
    def anchors(self) -> set[str]:
        """Collect the numbers, names and negations, which no faithful rewording drops."""
        names = [word.casefold() for word in _WORD.findall(self.text) if word[0].isupper()]
        return _stems(names + [word for word in self.words if word in _NEGATIONS or not word.isalpha()]) & self.stems

    @cached_property
    def sentences(self) -> list["Text"]:
        return [Text(sentence) for sentence in sentences_of(self.text)]

    @cached_property
    def pairs(self) -> set[tuple[str, str]]:
        return set(pairwise(self.words))

    def quotes(self, other: "Text") -> bool:
        """Tell whether this holds the other's words in order, whatever the case, spacing and punctuation."""
        return bool(other.words) and other.line in self.line

    def keeps(self, sentence: "Text") -> bool:
        """Tell whether a sentence is kept. A long text must quote it, since searching it for each would be slow."""
        if len(self.text) > LONG:
            return sentence.stems <= self.stems and sentence.pairs <= self.pairs
        return self.conveys(sentence)

    def conveys(self, evidence: "Text", answer: "Text | None" = None) -> bool:
        """Tell whether this quotes or rewords the evidence. `answer` is a part that a rewording must keep."""
        if len(evidence.text) > 20 and evidence.text in self.text:
            return True
        if self.quotes(evidence):
            return True
        needed = evidence.anchors | (answer.stems if answer else set())

        def rewords(stems: set[str]) -> bool:
            return needed <= stems and len(evidence.stems & stems) >= REWORDED * len(evidence.stems)

        if len(evidence.stems) < 3 or not rewords(self.stems):
            return False
        # The words must stand together: scattered over the question and other passages, they say nothing.
        width, sentences = len(evidence.sentences), self.sentences
        starts = range(0, len(sentences), max(1, width // 4))
        return any(rewords(set().union(*(part.stems for part in sentences[at : at + width]))) for at in starts)


def _stems(words: list[str]) -> set[str]:
    return {word[:6].removesuffix("s") if word.isalpha() else word for word in words if word not in _FILLERS}
