"""Numbers as models write them: grouped, in LaTeX, as fractions, with units and sources beside them."""

import math
import re
import unicodedata
from decimal import Context, Decimal

from pydantic import JsonValue

from reharness.core.text import text_of

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN = _FULL_WIDTH | dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), ord("-"))
_CLAUSE_COMMA = re.compile("(?<=[0-9])\uff0c")  # Chinese puts no space after it
_SIGNED_CURRENCY = re.compile(r"(?<![A-Za-z\d-])-(\\?[$€£¥])(?=\.?\d)")
_DECIMAL_COMMA = re.compile(
    r"(?<![\d.,])([1-9]\d{0,2}(?:\.\d{3})++|[1-9]\d{0,2}(?:[\u00a0\u2009\u202f]\d{3})++),(?=\d++(?![.,]\d))"
)
_GROUPED = re.compile(  # 1,200 in the ways of English, India, Germany, SI, Switzerland, code and LaTeX
    r"(?<![\d.,_'’])[1-9]\d{0,2}(?:(?:,\d{3})++(?!,?\d)|(?<!\d{3})(?:,\d\d(?=,))++,\d{3}(?!,?\d)"
    r"|(?:\.\d{3}){2,}+(?!\.?\d)"
    r"|(?:(?:[\u00a0\u2009\u202f'’_]|\\,|,\\!)\d{3})++(?!\d))"
)
_LIST = re.compile(r"(?<![\d,])\d++(?:,(?!0\d)\d++){2,}+")
_BARE_POINT = re.compile(r"(?<![\w.)\]])\.(?=\d)")
_SPARE_ZEROS = re.compile(r"(?<![\w.])(\d++)(?:\.00?|(\.[1-9])0)(?!\.?\d)")

_NUMBER = re.compile(r"(?:(?<![A-Za-z\d-])-)?\d++(?:[.,]\d++)*+(?:[eE][-+]?\d{1,3}(?!\d))?")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_QUANTITY = re.compile(
    r"(?P<before>√|/ ?|(?:[≠≤≥<]|[!<>]=|(?<=[^-=\n])>|\\[nlg]eq?|\bnot|n't) ?[$€£¥]?)?"
    rf"(?P<number>{_NUMBER.pattern})"
    r"(?:(?: (?P<part>\d++))? ?/ ?(?P<divisor>-?\d++(?:\.\d++)?+)(?![.,]\d))?"
    r"(?P<after>\^(?:-?\d++|[({]?[a-np-z]\b)| ?(?:π|\\pi\b))?"
    rf"(?:(?:[ *-]|\\text\{{)++(?P<scale>(?ai:{'|'.join(_SCALES)})))?"
)
_NO_QUANTITY = re.compile(
    r"(?<=[A-Za-z])(?<!\d[eE])\d(?![.,]?\d)|(?<=[A-Za-z}])\^-?\d"  # CO2, m^2
    r"|(?<=\S) ?\[\d{1,2}(?:, ?\d{1,2})*+\]|\[\^\d++\]|【[^【】†]*+†[^【】]*+】|https?://\S++"  # sources
)
_SPACED = re.compile(r"(?<![A-Za-z\d.,:/^])[1-9]\d{0,2}(?: \d{3}){1,8}+(?![\d/])(?:,(?=\d\d?\b))?")
_LONE_COMMA = re.compile(r"(?<![\d.,])(\d++),(?=\d++(?![.,]\d))")  # 12,50: thousands are gone by then
TAG = re.compile(r"</?[A-Za-z][\w-]*+>")
_BRACED = r"\{((?:[^{}]|\{[^{}]*+\})*+)\}"
_BOXED = re.compile(rf"\\boxed{_BRACED}")
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴-⁹]+")
_VULGAR_FRACTION = re.compile("(?<=\\d) ?([¼-¾⅐-⅞])|[¼-¾⅐-⅞]")
_NOTATION = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        (r"(?<=\d) ?(?=\\[dt]?frac)", " "),
        (rf"\\[dt]?frac{_BRACED}{_BRACED}", r"\1/\2"),
        (r"\\[dt]?frac(\d)(\d)", r"\1/\2"),
        (r"\\sqrt ?\{?", "√"),
        (r"\^[{(]([-+]?\d++)[})]", r"^\1"),
        (r"(?<=\d) ?(?:\\times|\\cdot|[×x*·]) ?10\^(?=[-+]?\d)", "e"),
    ]
]


def plain_numbers(text: str) -> str:
    """Spell digits and minus one way, ungroup thousands, and write 0.5 for .5 and 0.50."""
    text = _CLAUSE_COMMA.sub(", ", text).translate(_PLAIN).replace("{,}", ",")
    text = _DECIMAL_COMMA.sub(lambda number: _digits_of(number) + ".", text)
    text = _GROUPED.sub(_digits_of, _SIGNED_CURRENCY.sub(r"\1-", text))
    text = _LIST.sub(lambda numbers: numbers[0].replace(",", ", "), text)
    return _SPARE_ZEROS.sub(r"\1\2", _BARE_POINT.sub("0.", text))


def without_spaced_groups(text: str) -> str:
    """Read `1 200` as 1200, and `1 200,50` as 1200.50. Elsewhere a plain space parts two numbers."""
    return _SPACED.sub(lambda number: number[0].replace(" ", "").replace(",", "."), text)


def as_number(value: JsonValue) -> Decimal | None:
    text = plain_numbers(text_of(value)).strip().removeprefix("+").lstrip("$€£¥").rstrip("%€ ")
    if not _NUMBER.fullmatch(text) or "," in text or text.count(".") > 1:
        return None
    return Decimal(text)


def last_quantity(text: str) -> list[Decimal]:
    """List what the last number may mean: "2 million" is also 2. Part of √2, 2^10, 2π, x/2 or x < 2 means nothing."""
    text = plain_numbers(text)
    if boxed := _BOXED.findall(text):
        text = boxed[-1].replace("- ", "-")
    text = _LONE_COMMA.sub(r"\1.", without_spaced_groups(_in_plain_notation(TAG.sub("\n", text))))
    found = list(_QUANTITY.finditer(_NO_QUANTITY.sub(" ", text))) or list(_QUANTITY.finditer(text))
    if not found or any(found[-1].group("before", "after")) or (value := as_number(found[-1]["number"])) is None:
        return []
    part, divisor, scale = found[-1].group("part", "divisor", "scale")
    exact = Context(traps=[])  # an answer of a million digits overflows, and a divisor may be 0
    if part:
        value = exact.add(value, exact.divide(Decimal(part), Decimal(divisor)).copy_sign(value))
    elif divisor:
        value = exact.divide(value, Decimal(divisor))
    return [value, exact.multiply(value, _SCALES[scale.lower()])] if scale else [value]


def equal_numbers(said: Decimal | None, wanted: Decimal | None) -> bool:
    """Compare two numbers, forgiving only the last digits of floating-point arithmetic."""
    if said is None or wanted is None:
        return False
    if said == said.to_integral_value() and wanted == wanted.to_integral_value():
        return said == wanted
    return math.isclose(said, wanted, rel_tol=1e-14)


def _digits_of(number: re.Match[str]) -> str:
    return re.sub(r"\D", "", number[0])


def _in_plain_notation(text: str) -> str:
    def spelt_out(marks: str) -> str:
        return unicodedata.normalize("NFKC", marks).replace("\u2044", "/").replace("\u2212", "-")

    text = _SUPERSCRIPT.sub(lambda found: "^" + spelt_out(found[0]), text)
    text = _VULGAR_FRACTION.sub(lambda found: " " + spelt_out(found[1]) if found[1] else spelt_out(found[0]), text)
    for pattern, plain in _NOTATION:
        text = pattern.sub(plain, text)
    return text
