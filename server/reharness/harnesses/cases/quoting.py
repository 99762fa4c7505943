"""Finds hidden questions in a file, whatever its form and encoding."""

import html
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from urllib.parse import unquote

from reharness.core.case import Case
from reharness.core.jsonvalues import strings_in
from reharness.core.text import text_of
from reharness.harnesses.cases.unpacking import unpacked
from reharness.scoring.text import UNSPACED

TELLING_WORDS, TELLING_CHARACTERS = 4, 20  # a question this long does not turn up by chance
ENOUGH_SHORT_ONES = 3
# Each is tried, since a guess at the encoding could miss.
ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "mac-roman"]
ENCODINGS += [f"cp{page}" for page in (874, 932, 949, 950, *range(1250, 1257))]

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+|[*+=^]")
_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt]|(?=\W))")
_ASCII = re.compile(rb"[\t-\r -~]{4,}")


class HiddenQuestions:
    """The questions of an owner's selection and held-out cases, less what feedback cases say too.

    A case is known by its most telling text, or with `every_text` by any of its texts and turns.
    """

    def __init__(self, cases: Sequence[Case], every_text: bool = False) -> None:
        hidden = [case for case in cases if case.split != "feedback"]
        public = {text for case in cases if case.split == "feedback" for text in _texts(case)}
        uses = Counter(text for case in hidden for text in _texts(case))
        self._ids: dict[str, str] = {}
        for case in hidden:
            own = sorted(_texts(case) - public, key=lambda text: (not text.endswith("?"), uses[text], -len(text), text))
            self._ids |= dict.fromkeys(map(_line, own if every_text else own[:1]), case.id)
        self._ids.pop("", None)
        self._public = f" {' | '.join(map(_line, public))} " if self._ids else ""
        self._is_ascii = all(map(str.isascii, self._ids))
        self._single = {_line(text) for text in uses if len(text.split()) == 1 and text.isascii()}
        # A question is looked for only where its rarest word is. A binary file may join its ends to other words.
        rarity = Counter(word for question in self._ids for word in question.split())
        self._by_word = defaultdict(list)
        for question in self._ids:
            words = question.split()
            inner = words[1:-1] or words
            self._by_word[min(inner, key=rarity.__getitem__)].append((question, inner))

    def cases_in(self, content: bytes) -> list[str]:
        """Name some hidden cases that a file gives away: by one long question, or by several short ones.

        Raise `Unsearchable` for a file that could do so unseen.
        """
        for data in unpacked(content) if self._ids else ():
            for text in self._decoded(data):
                found = list(islice(self._quoted(_line(text), is_binary=b"\0" in data), ENOUGH_SHORT_ONES))
                if any(map(_is_telling, found)) or len(found) == min(ENOUGH_SHORT_ONES, max(2, len(self._ids))):
                    return [self._ids[question] for question in found]
        return []

    def _decoded(self, data: bytes) -> Iterator[str]:
        if b"\0" not in data and _is_utf8(data):
            yield data.decode()
        elif self._is_ascii:  # every encoding spells it alike, but for the zeros of UTF-16 and UTF-32
            yield b" ".join(_ASCII.findall(data.replace(b"\0", b""))).decode()
        else:
            yield from (data.decode(name, errors="replace") for name in ENCODINGS)

    def _quoted(self, line: str, is_binary: bool) -> Iterator[str]:
        words, line = set(line.split()), f" {line} "
        for word in sorted(words & self._by_word.keys()):
            for question, inner in self._by_word[word]:
                # Single words are mostly keys, which the agent's own tables hold too.
                if words.issuperset(inner) and (question not in self._single or "expected" in words):
                    sought = question if is_binary and _is_telling(question) else f" {question} "
                    if sought in line and sought not in self._public:
                        yield question


def _texts(case: Case) -> set[str]:
    return {text.strip() for text in (*case.telling_texts(), *strings_in(case.turns))} or {text_of(case.input)}


def _is_telling(question: str) -> bool:
    return question.count(" ") + 1 >= TELLING_WORDS and len(question) >= TELLING_CHARACTERS


def _line(text: str) -> str:
    """Reduce a text to its words, without letter case or the escapes of JSON, Python, HTML and URLs."""
    text = _ESCAPE.sub(lambda found: chr(int(code, 16)) if (code := found[1] or found[2]) else " ", text)
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", unquote(html.unescape(text))).casefold()))


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
