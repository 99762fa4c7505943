"""Takes secrets, card numbers, emails and phone numbers out of text.

Every trace is masked as it is indexed, so each pattern runs only if a cheap test finds its telltale.
"""

import re
from collections.abc import Iterable
from typing import TypeVar, cast

from pydantic import JsonValue

from reharness.traces.model import Message, Step, ToolCall, Trace
from reharness.traces.text import text_of

Value = TypeVar("Value", bound=JsonValue)

# Not inside a word. The `n` of an escaped line break, in JSON that is held as text, is no letter.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_KEYS = {
    "sk-": r"[\w-]{16,}",
    "sk_": r"(?:live|test)_\w{10,}",
    "rk_": r"(?:live|test)_\w{10,}",
    "whsec_": r"\w{16,}",
    "gh": r"[pousr]_\w{20,}",
    "github_pat_": r"\w{20,}",
    "glpat-": r"[\w-]{16,}",
    "gsk_": r"\w{20,}",
    "hf_": r"\w{20,}",
    "lsv2_": r"\w{20,}",
    "xox": r"[a-z]-[\w-]{10,}",
    "AKIA": r"[A-Z0-9]{16}",
    "ASIA": r"[A-Z0-9]{16}",
    "AIza": r"[\w-]{30,}",
    "eyJ": r"[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*",
}
_KEY = re.compile(_START + "(?:" + "|".join(prefix + rest for prefix, rest in _KEYS.items()) + ")")
_KEY_TELLTALES = ("sk-", "_", "glpat-", "xox", "AKIA", "ASIA", "AIza", "eyJ")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)", re.DOTALL)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,100}:)[^\s/@]{1,200}(?=@)")
_EMAIL = re.compile(r"(?:(?<![\w.+%\\-])|(?<=\\[nrt])|(?<=\\)(?![nrt]))[\w.+%-]++@[\w-]++(?:\.[\w-]+)*\.[^\W\d_]{2,}")

_NAMES = r"pass(?:word|wd|phrase)|secret|(?:api|access|private|secret)[_ -]?key|token|authorization"
_NAME_TELLTALES = ("passw", "passphrase", "secret", "key", "token", "authorization")
_NAMED = re.compile(
    rf"""(?=[apst])((?:{_NAMES})\\*["']?\s?[:=]\s{{0,3}}|password is:? )"""
    r"""(?:(\\*["'])[^"'\\\n]+|(?!\[|(?:null|none|true|false)\b)(?:(?:bearer|basic) )?[^\s"'\\,;&{}]{4,})""",
    re.IGNORECASE,
)
_BEARER = re.compile(r"([Bb]earer )[\w.~+/=-]{16,}")

_DIGITS = re.compile(r"[0-9](?:[\s().-]{0,3}[0-9]){6}")
_GAP = "([ \u00a0\u202f-])"
# A lookahead, so that a number which fails the checksum does not swallow the start of a card.
_CARD = re.compile(
    rf"{_START}(?<![0-9]\.)(?=([2-6][0-9]{{3}}"
    rf"(?:[0-9]{{9,15}}|{_GAP}[0-9]{{4}}\2[0-9]{{4}}\2[0-9]{{4}}|{_GAP}[0-9]{{6}}\3[0-9]{{4,5}}))(?![A-Za-z0-9]))"
)
_PHONE = re.compile(
    _START + r"(?<![0-9][.-])(?:"
    r"\+[1-9](?:[ .-]?\(?[0-9]\)?){7,14}"  # international
    r"|(?:1[ .-])?(?:\([2-9][0-9]{2}\) ?|[2-9][0-9]{2}[ .-])[0-9]{3}[ .-][0-9]{4}"  # North American
    r"|\(?0[1-9][0-9]{1,3}\)?[ -]?[0-9]{3,4}[ -]?[0-9]{3,4}|0[1-9](?:[ .][0-9]{2}){4}"  # with a trunk prefix
    r")(?![A-Za-z0-9]|[.-][0-9])"
)
_NAMED_PHONE = re.compile(
    r"""((?:phone|mobile|\btel|\bcall(?: me| us)? (?:at|on))(?:[_ ]?number)?(?: is)?[\\"':=. ]{1,8})"""
    r"[0-9](?:[ .-]?[0-9]){6,14}",
    re.IGNORECASE,
)


def mask(text: str) -> str:
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub("[secret]", text)
    if _has_any(text, _KEY_TELLTALES) and _has_any(text, _KEYS):
        text = _KEY.sub("[secret]", text)
    if (":" in text or "=" in text or "assword is" in text) and _has_any(text.lower(), _NAME_TELLTALES):
        text = _NAMED.sub(lambda found: f"{found[1]}{found[2] or ''}[secret]", text)
    if "earer " in text:
        text = _BEARER.sub(r"\1[secret]", text)
    if "@" in text:
        text = _EMAIL.sub("[email]", _URL_PASSWORD.sub(r"\1[secret]", text))
    if _DIGITS.search(text):
        text = _mask_cards(text)
        text = _NAMED_PHONE.sub(r"\1[phone]", _PHONE.sub("[phone]", text))
    return text


def mask_trace(trace: Trace) -> Trace:
    """A copy with nothing that a client may not read. A structured value that holds a secret becomes masked text."""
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

    messages = {id(message): message for step in trace.steps for message in step.messages}
    copies = {
        key: message.model_copy(update={"content": masked(message.content), "tool_calls": calls(message)})
        for key, message in messages.items()
    }
    steps = [
        step.model_copy(
            update={name: masked(getattr(step, name)) for name in ("name", "tools", "input", "output", "error")}
            | {"messages": [copies[id(message)] for message in step.messages], "tool_calls": calls(step)}
        )
        for step in trace.steps
    ]
    fields = ("input", "output", "expected", "evidence", "error", "breaches")
    return trace.model_copy(update={name: masked(getattr(trace, name)) for name in fields} | {"steps": steps})


def _has_any(text: str, telltales: Iterable[str]) -> bool:
    return any(map(text.__contains__, telltales))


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
