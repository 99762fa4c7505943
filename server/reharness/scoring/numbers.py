"""Numbers as models write them: grouped, in LaTeX, as fractions, with units and sources beside them."""

import math
import re
import unicodedata
from decimal import Context, Decimal

from pydantic import JsonValue

from reharness.traces.text import text_of

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN = _FULL_WIDTH | dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), ord("-"))
_GROUPED = re.compile(  # 1,200 in the ways of English, SI, Switzerland, code and LaTeX
    r"(?<![\d.,_'’])[1-9]\d{0,2}(?:(?:,\d{3})++(?!,?\d)"
    r"|(?:(?:[\u00a0\u2009\u202f'’_]|\\,|,\\!)\d{3})++(?!\d))"
)
_LIST = re.compile(r"(?<![\d,])\d++(?:,(?!0\d)\d++){2,}+")
_BARE_POINT = re.compile(r"(?<![\w.)\]])\.(?=\d)")
_SPARE_ZEROS = re.compile(r"(?<![\w.])(\d++)(?:\.00?|(\.[1-9])0)(?!\.?\d)")

_NUMBER = re.compile(r"(?:(?<![A-Za-z\d-])-[$€£¥]?)?\d++(?:[.,]\d++)*+(?:[eE][-+]?\d{1,3}(?!\d))?")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_QUANTITY = re.compile(
    rf"(?P<root>√)?(?P<number>{_NUMBER.pattern})(?:(?: (?P<part>\d++))? ?/ ?(?P<divisor>\d++)(?![.,]\d))?"
    rf"(?P<power>\^-?\d++)?(?: (?P<scale>(?ai:{'|'.join(_SCALES)})))?"
)
_NO_QUANTITY = re.compile(
    r"(?<=[A-Za-z])(?<!\d[eE])\d(?![.,]?\d)|(?<=[A-Za-z}])\^-?\d"  # CO2, m^2
    r"|(?<=\S) ?\[\d{1,2}(?:, ?\d{1,2})*+\]|\[\^\d++\]|【[^【】†]*+†[^【】]*+】|https?://\S++"  # sources
)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*+\})*+)\}")
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴-⁹]+")
_VULGAR_FRACTION = re.compile("(?<=\\d) ?([¼-¾⅐-⅞])|[¼-¾⅐-⅞]")
_NOTATION = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        (r"\\(?=\$)", ""),
        (r"(?<=\d) ?(?=\\[dt]?frac)", " "),
        (r"\\[dt]?frac\{([^{}]*+)\}\{([^{}]*+)\}", r"\1/\2"),
        (r"\\sqrt ?\{?", "√"),
        (r"\^[{(]([-+]?\d++)[})]", r"^\1"),
        (r"(?<=\d) ?(?:\\times|\\cdot|[×x*·]) ?10\^(?=[-+]?\d)", "e"),
    ]
]


def plain_numbers(text: str) -> str:
    """The same text with one spelling of digits and of minus, thousands not grouped, and 0.5 for .5 and 0.50."""
    text = _GROUPED.sub(lambda number: re.sub(r"\D", "", number[0]), text.translate(_PLAIN).replace("{,}", ","))
    text = _LIST.sub(lambda numbers: numbers[0].replace(",", ", "), text)
    return _SPARE_ZEROS.sub(r"\1\2", _BARE_POINT.sub("0.", text))


def as_number(value: JsonValue) -> Decimal | None:
    text = plain_numbers(text_of(value)).strip().removeprefix("+").lstrip("$€£¥").rstrip("%€ ")
    if not _NUMBER.fullmatch(text) or "," in text or text.count(".") > 1:
        return None
    return Decimal(re.sub("[$€£¥]", "", text))


def last_quantity(text: str) -> list[Decimal]:
    """What the last number may mean. "2 million" is also 2, in millions. A root or a power is not worked out."""
    text = plain_numbers(text)
    text = _in_plain_notation((_BOXED.findall(text) or [text])[-1])
    found = list(_QUANTITY.finditer(_NO_QUANTITY.sub(" ", text))) or list(_QUANTITY.finditer(text))
    if not found or found[-1]["root"] or found[-1]["power"] or (value := as_number(found[-1]["number"])) is None:
        return []
    part, divisor, scale = found[-1].group("part", "divisor", "scale")
    exact = Context(traps=[])  # an answer of a million digits overflows, and a divisor may be 0
    if part:
        value = exact.add(value, exact.divide(Decimal(part), Decimal(divisor)).copy_sign(value))
    elif divisor:
        value = exact.divide(value, Decimal(divisor))
    return [value, exact.multiply(value, _SCALES[scale.lower()])] if scale else [value]


def equal_numbers(said: Decimal | None, wanted: Decimal | None) -> bool:
    """Forgives only the last digits of floating-point arithmetic."""
    if said is None or wanted is None:
        return False
    if said == said.to_integral_value() and wanted == wanted.to_integral_value():
        return said == wanted
    return math.isclose(said, wanted, rel_tol=1e-14)


def _in_plain_notation(text: str) -> str:
    def spelt_out(marks: str) -> str:
        return unicodedata.normalize("NFKC", marks).replace("\u2044", "/").replace("\u2212", "-")

    text = _SUPERSCRIPT.sub(lambda found: "^" + spelt_out(found[0]), text)
    text = _VULGAR_FRACTION.sub(lambda found: " " + spelt_out(found[1]) if found[1] else spelt_out(found[0]), text)
    for pattern, plain in _NOTATION:
        text = pattern.sub(plain, text)
    return text
