"""Takes secrets, card numbers, emails and phone numbers out of text.

Every trace is masked as it is indexed, so each pattern runs only if a cheap test finds its telltale.
"""

import re
from collections import defaultdict
from functools import cache
from typing import TypeVar, cast

from pydantic import JsonValue

from reharness.core.constants import KEY_PREFIXES
from reharness.core.text import clip, text_of
from reharness.core.trace import Message, Step, ToolCall, Trace
from reharness.traces.packing import pack, unpack

Value = TypeVar("Value", bound=JsonValue)

# Not inside a word. The `n` of an escaped line break, in JSON that is held as text, is no letter.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
# Without a capital or a digit it is a name, such as hf_hub_download_file.
_KEY = re.compile(
    rf"{_START}(?:(?:{'|'.join(map(re.escape, KEY_PREFIXES))})(?=[\w-]{{0,60}}[A-Z0-9])[\w-]{{14,}}(?:\.[\w-]{{20,}})*"
    r"|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*)"
)
_KEY_TELLTALES = (*KEY_PREFIXES, "AKIA", "ASIA", "eyJ")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)", re.DOTALL)
_URL_PASSWORD = re.compile(r"""(://[^\s:/@]{0,100}:)[^\s/@]{1,200}(?:@[^\s/@"',]{1,100})?(?=@)""")
_EMAIL = re.compile(
    r"(?:(?<![\w.+%\\-])|(?<=\\[nrt])|(?<=\\)(?![nrt]))(?:[\w.+-]++|%(?!40))++(?:@|%40)"
    r"(?!\dx\.(?:png|jpg|webp))[\w-]++(?:\.[\w-]+)*\.[^\W\d_]{2,}"
)

_NAMES = (
    r"pass(?:word|wd|phrase)|pwd(?!=/)|(?:api|access|account|private|secret)[_ -]?key|(?<!max_)token"
    r"|(?!(?-i:(?<=[a-z] )Secret: ))secret"  # but not in a title
    r"""|authorization(?![\\"':= ]+(?!basic|bearer|digest|token)(?-i:[A-Za-z][a-z]{,11})(?![\w=+/-]))"""  # or "needed"
)
_NAME_TELLTALES = ("passw", "passphrase", "pwd", "secret", "key", "token", "authorization")
_NAMED = re.compile(
    rf"""(?=[apst])((?:{_NAMES})(?:\\*["']|\*\*)?\s{{0,3}}[:=](?:\*\*)?\s{{0,3}}|password is:? )"""
    r"""(?:(\\{0,7}["'])(?:(?!\2)(?:\\.|.)){1,2000}+"""
    r"""|(?!\[|(?:null|none|true|false)\b)(?:(?:bearer|basic|token) )?[^\s"'\\,;&{}]{4,})""",
    re.IGNORECASE,
)
_LEADS = ("Bearer ", "bearer ", "Cookie: ", "cookie: ", "?key=", "&key=", "&sig=", "hooks.slack.com/services/")
_LED = re.compile(rf"({'|'.join(map(re.escape, _LEADS))})[\w.~+/=%-]{{16,}}")
_CARD_CODE = re.compile(r"""(cv[cv]2?(?: is)?[\\"':= ]{1,8})[0-9]{3,4}(?![0-9])""", re.IGNORECASE)

_GAP = "[ .\u00a0\u202f\u2010-\u2013-]"
_DIGITS = re.compile(r"[0-9](?:[\s()./\u2010-\u2013-]{0,3}[0-9]){6}")
# A lookahead, so that a number which fails the checksum does not swallow the start of a card.
_CARD = re.compile(
    rf"{_START}(?<![0-9]\.)(?=((?:2[2-7]|[3-6][0-9])[0-9]{{2}}"
    rf"(?:[0-9]{{9,15}}|(?:{_GAP}{{1,3}}[0-9]{{4}}){{3}}|{_GAP}[0-9]{{6}}{_GAP}[0-9]{{4,5}}))(?![A-Za-z0-9]))"
)
_PHONE = re.compile(
    rf"{_START}(?<![0-9][.-])(?:"
    rf"(?:\+|00(?=[1-9][0-9]{{0,2}} ))[1-9](?:(?:{_GAP}|/)?\(?[0-9]\)?){{7,14}}"  # international
    rf"|(?:1{_GAP})?(?:\([2-9][0-9]{{2}}\){_GAP}?[0-9]{{3}}{_GAP}?|[2-9][0-9]{{2}}{_GAP}[0-9]{{3}}{_GAP})[0-9]{{4}}"
    r"|\(?0[1-9][0-9]{1,3}\)?[ -]?[0-9]{3,4}[ -]?[0-9]{3,4}|0[1-9](?:[ .][0-9]{2}){4}"  # with a trunk prefix
    r")(?![A-Za-z0-9]|[.-][0-9])"
)
_SIGNED_AMOUNT = re.compile(r"\+(?:[0-9]{1,9}|[0-9]{2,}\.[0-9]+)")
_NAMES_AN_ID = re.compile(
    r"(?:order|invoice|booking|account|tracking|isbn|upc|sku|ref(?:erence)?|(?<![a-z])id)[ _]?(?:number|no)?\W{0,6}\Z",
    re.I,
)
_NAMED_PHONE = re.compile(
    r"((?:phone|mobile|whatsapp|\b(?:tel|tel[eé]fono?|cell|fax|my number|call(?: me| us)? (?:at|on)))"
    r"""(?:[_ ]?(?:number|no))?(?: is)?[\\"':=. ]{1,8})"""
    r"(?![0-9]{4}-[0-9]{2}-[0-9]{2}(?![0-9-])|[0-9]{1,2}[.-][0-9]{1,2}[.-](?:19|20)[0-9]{2}\b)"  # a date
    rf"\(?[0-9](?:\)?{_GAP}?[0-9]){{6,14}}",
    re.IGNORECASE,
)


def mask(text: str) -> str:
    """Replace secrets, cards, email addresses and phone numbers with a word for their kind."""
    lower = text.lower()
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub("[secret]", text)
    if _has_any(text, _KEY_TELLTALES):
        text = _KEY.sub("[secret]", text)
    if (":" in text or "=" in text or "password is" in lower) and _has_any(lower, _NAME_TELLTALES):
        text = _NAMED.sub(lambda found: f"{found[1]}{found[2] or ''}[secret]", text)
    if _has_any(text, _LEADS):
        text = _LED.sub(r"\1[secret]", text)
    if "@" in text or "%40" in text:
        text = _EMAIL.sub("[email]", _URL_PASSWORD.sub(r"\1[secret]", text))
    if "cv" in lower:
        text = _CARD_CODE.sub(r"\1[card]", text)
    if _DIGITS.search(text):
        text = _NAMED_PHONE.sub(r"\1[phone]", _PHONE.sub(_mask_phone, _mask_cards(text)))
    return text


def preview(value: JsonValue, size: int) -> str:
    """Mask a value, then shorten it. In the other order, the cut could leave half of a secret."""
    return clip(mask(text_of(value)), size)


def mask_trace(trace: Trace) -> Trace:
    """Copy a trace without what a client may not read. A structured value with a secret becomes masked text."""
    done: dict[str, str] = {}

    def masked(value: Value) -> Value:
        if isinstance(value, list):
            return cast(Value, [masked(item) for item in value])
        text = text_of(value)
        if text not in done:
            done[text] = mask(text)
        return value if done[text] == text else cast(Value, done[text])

    def calls(holder: Message | Step) -> list[ToolCall]:
        return [ToolCall(id=c.id, name=masked(c.name), arguments=masked(c.arguments)) for c in holder.tool_calls]

    def message(real: Message) -> Message:
        return real.model_copy(update={"content": masked(real.content), "tool_calls": calls(real)})

    def argument(name: str, value: JsonValue) -> JsonValue:
        return value if masked({name: value}) == {name: value} else "[masked]"

    packed = pack(trace)
    steps = [
        step.model_copy(
            update={name: masked(getattr(step, name)) for name in ("name", "tools", "input", "output", "error")}
            | {"messages": list(map(message, step.messages)), "tool_calls": calls(step)}
        )
        for step in packed.trace.steps
    ]
    fields = (
        "input",
        "output",
        "expected",
        "evidence",
        "must_say",
        "error",
        "wrong_effects",
        "wrong_state",
        "breaches",
    )
    update = {name: masked(getattr(trace, name)) for name in fields} | {"steps": steps}
    if trace.expected_effects:
        update["expected_effects"] = [
            effect.model_copy(update={"arguments": {key: argument(key, v) for key, v in effect.arguments.items()}})
            for effect in trace.expected_effects
        ]
    packed.trace = trace.model_copy(update=update)
    return unpack(packed)


def _has_any(text: str, telltales: tuple[str, ...]) -> bool:
    return any(sign in text and any(map(text.__contains__, group)) for sign, group in _by_sign(telltales).items())


@cache
def _by_sign(telltales: tuple[str, ...]) -> dict[str, list[str]]:
    """Group texts by their last character that is no small letter. One character is found many times faster."""
    groups = defaultdict(list)
    for telltale in telltales:
        groups[next((sign for sign in reversed(telltale) if not sign.islower() and sign != " "), "")].append(telltale)
    return groups


def _mask_phone(found: re.Match[str]) -> str:
    is_id = found[0].isdigit() and _NAMES_AN_ID.search(found.string, max(0, found.start() - 25), found.start())
    return found[0] if is_id or _SIGNED_AMOUNT.fullmatch(found[0]) else "[phone]"


def _mask_cards(text: str) -> str:
    kept, end = [], 0
    for found in _CARD.finditer(text):
        if _passes_luhn(found[1]):
            kept += [text[end : found.start()]] if found.start() >= end else []
            end = found.end(1)
    return "[card]".join([*kept, text[end:]])


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
