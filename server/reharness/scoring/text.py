"""The words of an answer, after the SQuAD benchmark's normalisation but with numbers left whole."""

import re
import unicodedata

# Scripts that put no spaces between words count each character as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"

_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"))
_ARTICLE = re.compile(r"(?<![\w.'’-])(?!a\s[b-z](?![\w'’-]|\.\w))(?:an?|the)\s+(?=\S)")  # but "a b c" is three letters
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})++(?!,?\d)")
_BARE_POINT = re.compile(r"(?<![\w.)\]])\.(?=\d)")
_SPARE_ZEROS = re.compile(r"(?<![\w.])(\d++)(?:\.00?|(\.[1-9])0)(?!\.?\d)")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_MARK = re.compile(
    r"""(?P<kept>
        (?<=\d)[^\w\s]++(?=\d) | (?<=\d)_++(?=\d)   # 1.5, 1/2, 3:15
      | (?<![a-z\d-])-(?=[$€£¥]?\d) | (?<=\de)-(?=\d)  # -5, 1e-5
      | (?<=\d\s)[*/](?=\s\d)                       # 2 * 3
      | (?<=[a-z])\# | (?<=\b[a-z])-(?!\w)          # C#, A-
    ) | [^\w\s] | _""",
    re.VERBOSE,
)


def plain_numbers(text: str) -> str:
    """The same text with one spelling of minus, no commas between thousands, and 0.5 for .5 and 0.50."""
    text = _GROUPED.sub(lambda number: number[0].replace(",", ""), text.translate(_DASHES).replace("{,}", ","))
    return _SPARE_ZEROS.sub(r"\1\2", _BARE_POINT.sub("0.", text))


def words(text: str, gap: str = "") -> list[str]:
    """Without letter case, articles and punctuation, which becomes `gap`. Only a blank text has no words."""

    def replace(mark: re.Match[str]) -> str:
        if mark["kept"]:
            return mark[0]
        kind = unicodedata.category(mark[0])
        if kind[0] in "PC" or mark[0] in "$`|~^":
            return gap
        return gap + mark[0] + gap if kind[0] == "S" and mark[0] != "+" else mark[0]

    folded = unicodedata.normalize("NFC", text.casefold())
    stripped = _MARK.sub(replace, _ARTICLE.sub("", plain_numbers(folded)))
    return _UNSPACED.sub(r" \g<0> ", stripped).split() or folded.split()
