"""What must not pass between an agent and a real service: another method on the way in, the key on the way out."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote_plus

SHORTEST_BASE64 = 8  # characters. Fewer would turn up in any reply by chance.

# PHP reads a dot in a name as an underscore.
_OVERRIDE = re.compile(r"\s*([_.]+method|[_.$]*(x[-_])?(http[-_]?method([-_]override)?|method[-_]override))\b", re.I)
_PART_NAME = re.compile(r"""^content-disposition:.*?\bname\s*=\s*["']?([^"';\r\n]*)""", re.I | re.M)
_JSON_TYPE = re.compile(r"application/([\w.-]+\+)?json\s*(;\s*charset=[\w-]+)?", re.I)


def overrides_method(query: str, content_type: str, body: bytes) -> bool:
    """Tell whether a request has a field, such as `_method`, that web frameworks take for its real method."""
    return any(_OVERRIDE.match(name) for name in _field_names(query, content_type, body))


def _field_names(query: str, content_type: str, body: bytes) -> Iterator[str]:
    """Yield the names under each reading of the body, since servers differ in how they take its content type."""
    text = body.decode(errors="replace")
    form = query if _JSON_TYPE.fullmatch(content_type) else f"{query}&{text}"
    yield from (unquote_plus(field.partition("=")[0]) for field in re.split("[&;]", form) if "=" in field)
    yield from _PART_NAME.findall(text)
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(body), dict):
            yield from value


def key_pattern(key: str) -> re.Pattern[bytes]:
    """Match a key as it is and in base64, each also when JSON-escaped or URL-encoded."""
    forms = [key]
    for offset in range(3):  # inside a longer text, the key may start at any byte of a group of three
        data = bytes(offset) + key.encode()
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            # Without the characters at each end, which also hold bits of the key's neighbours.
            if len(core := encode(data)[(4 * offset + 2) // 3 : 4 * len(data) // 3]) >= SHORTEST_BASE64:
                forms.append(core.decode())
    return re.compile("|".join("".join(map(_spellings, form)) for form in dict.fromkeys(forms)).encode())


def _spellings(character: str) -> str:
    # JSON inside JSON, as in an MCP result, is escaped twice.
    code, backslashes = f"(?i:{ord(character):02x})", r"\\{0,3}" * (character in '/"\\')
    return rf"(?:{backslashes}{re.escape(character)}|%(?:25)?{code}|\\{{1,2}}u00{code})"
