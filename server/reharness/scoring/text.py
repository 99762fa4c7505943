"""The words of an answer, after the SQuAD benchmark's normalisation but with numbers left whole."""

import re
import unicodedata

from reharness.scoring.numbers import plain_numbers

# Scripts that put no spaces between words count each character as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
THINK, THOUGHT = r"<think(?:ing)?>|\[THINK\]", r"(?:</think(?:ing)?>|\[/THINK\])"

_ARTICLE = re.compile(
    r"(?<![^\W_])(?<![.-])(?<!\w['’_])"
    r"(?!a\s[b-z](?![\w'’-]|\.\w))(?:an?|the\**)\s+(?=\S)"  # but "a b c" is three letters
)
# Thai and Lao have no spaces either, and Korean joins particles to its words.
_UNSPACED = re.compile(f"[{UNSPACED}\u0e01-\u0e4e\u0e81-\u0ece\uac00-\ud7a3]")
_BETWEEN_NUMBERS = re.compile(  # |40|50|, 1990[1], 40%,50%, (1,-2)
    r"(?<=\d)[^\w\s]{0,8}?(?:[|\[\]]|[%*],|,(?=-))(?=[^\w\s]{0,8}\d)"
)
_MARK = re.compile(
    r"""(?P<kept>
        (?<=\d)[^\w\s]++(?=\d) | (?<=\d)_++(?=\d)   # 1.5, 1/2, 3:15
      | (?<![a-z\d-])-(?=\d) | (?<=\de)-(?=\d)     # -5, 1e-5
      | (?<=\d\s)[*/](?=\s\d)                       # 2 * 3
      | (?<=[a-z])\# | (?<=\b[a-z])-(?!\w)          # C#, A-
      | (?<=[a-z])(?<![a-z]{2})-(?=[a-z]\b)         # 2x-y
      | (?<![\w)-])-(?=[a-z]\b(?!\s+[a-z]{2})|[a-z]*+\()  # -x, -sin(x), but not a bullet as in "-I agree"
      | (?<=[a-z)])\^(?=\d)                         # x^2
    ) | [^\w\s] | _""",
    re.VERBOSE,
)


def without_thinking(text: str) -> str:
    """What follows a reasoning model's thoughts. Some chat templates write the opening tag themselves."""
    *thoughts, answer = re.split(THOUGHT, text)
    return "" if not thoughts and re.match(rf"\s*({THINK})", text) else answer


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
    parted = _BETWEEN_NUMBERS.sub(r"\g<0> ", plain_numbers(folded))
    stripped = _MARK.sub(replace, _ARTICLE.sub("", parted))
    return _UNSPACED.sub(r" \g<0> ", stripped).split() or folded.split()
