"""Reads a provider's error reply, and says whose fault it is."""

import re

import orjson

from reharness.gateway.faults import (
    BAD_KEY,
    NO_ACCESS,
    NO_CREDIT,
    NO_MODEL,
    REQUEST_FAULTS,
    Rejected,
    Unavailable,
    Unusable,
    retry_after,
)
from reharness.gateway.http_client import HttpReply
from reharness.gateway.keys import Key


def classify(reply: HttpReply, sent: str, vendor: str, key: Key | None) -> Unusable | Unavailable | Rejected:
    status, text = reply.status, reply.body.decode(errors="replace")

    def says(pattern: re.Pattern[str]) -> bool:
        # An error may quote the request, and a bank's agent does speak of an insufficient balance.
        return any(status not in REQUEST_FAULTS or match[0] not in sent for match in pattern.finditer(text))

    if status in (401, 403) or (status in (400, 500) and says(BAD_KEY)):
        refused = key.source if key else "a call with no key"
        return Unusable(f"refused {refused} (HTTP {status}). Run `reharness key set {vendor}`")
    if status == 402 or says(NO_CREDIT):
        return Unusable("says that the account is out of credit. Add some with the provider")
    if status == 400 and says(NO_ACCESS):
        return Unusable("is closed to this account or region. Check that with the provider")
    wrong_place = status == 400 and (says(NO_MODEL) or text.lstrip().startswith("<"))  # a web server's own page
    if status < 400 or status in (404, 405, 407, 410) or wrong_place:
        return Unusable(f"was not found (HTTP {status}). Check `model` and `api_base` in harness.toml")
    if status == 429:
        advice = "Wait, or lower `concurrency` for it in harness.toml."
        return Unavailable("keeps refusing calls (HTTP 429)", advice, True, retry_after(reply.headers))
    if status not in REQUEST_FAULTS:
        return Unavailable(f"is failing (HTTP {status})", retry_after=retry_after(reply.headers))
    if key:
        text = text.replace(key.secret, "[key]")
    try:
        error = orjson.loads(text)["error"]
        return Rejected(str(error["message"])[:2000], status, error.get("code"))
    except (ValueError, LookupError, TypeError):
        return Rejected(text[:2000], status)
