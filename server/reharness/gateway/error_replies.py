"""Reads a provider's error reply, and says whose fault it is and what to do."""

import re
from typing import Any

import orjson

from reharness.gateway.faults import BadRequest, Unavailable, Unusable, retry_after
from reharness.gateway.http_client import HttpReply
from reharness.gateway.keys import Key

REQUEST_FAULTS = (400, 413, 422)
# Providers report these with the status of something else.
BAD_KEY = re.compile(r"api.key.(not valid|invalid|expired)|(invalid|incorrect|missing).(\w+.)?api.key", re.I)
NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|billing_hard_limit|insufficient balance|api usage limits", re.I
)
NO_MODEL = re.compile(
    r"model_not_found|model_decommissioned|invalid model|not a valid model|unknown model|LLM Provider NOT provided",
    re.I,
)
NO_ACCESS = re.compile(r"organization has been disabled|location is not supported|FAILED_PRECONDITION")
FLAGGED = re.compile(r"flagged_input|input was flagged|requires moderation", re.I)  # OpenRouter, with HTTP 403
TOO_LARGE = re.compile(r"request too large|tokens must be reduced", re.I)  # OpenAI, with a 429 that never clears


def classify(reply: HttpReply, sent: str, key: Key | None, key_command: str) -> Unusable | Unavailable | BadRequest:
    """Turn an error reply into a fault of the account or manifest, a passing one, or one of the request `sent`."""
    status, text = reply.status, reply.body[: 1 << 20].decode(errors="replace")
    if key:
        text = text.replace(key.secret, "[key]")
    words, code = _words_in(text)

    def says(pattern: re.Pattern[str]) -> bool:
        # An error may quote the request, and a bank's agent does speak of an insufficient balance.
        return any(status not in REQUEST_FAULTS or match[0] not in sent for match in pattern.finditer(text))

    if (status == 403 and says(FLAGGED)) or (status == 429 and says(TOO_LARGE)):
        return BadRequest(words, status, code, text)
    if status == 401 or (status in (400, 403, 500) and says(BAD_KEY)) or (status == 403 and not key):
        refused = key.source if key else "a call with no key"
        return Unusable(f"refused {refused} (HTTP {status}). Run {key_command}", words)
    if status == 402 or says(NO_CREDIT):
        return Unusable("says that the account is out of credit. Add some with the provider", words)
    if status == 403 or (status == 400 and says(NO_ACCESS)):
        advice = "Check with the provider that the key may use this model"
        return Unusable(f"is closed to this account, project or region (HTTP {status}). {advice}", words)
    wrong_place = status == 400 and (says(NO_MODEL) or text.lstrip().startswith("<"))  # a web server's own page
    if status < 400 or status in (404, 405, 407, 410) or wrong_place:
        return Unusable(f"was not found (HTTP {status}). Check `model` and `api_base` in harness.toml", words)
    wait = retry_after(reply.headers)
    if status == 429:
        advice = "Wait, or lower `concurrency` for it in harness.toml."
        return Unavailable("keeps refusing calls (HTTP 429)", advice, True, wait, words=words)
    if status == 529:
        return Unavailable("is overloaded (HTTP 529)", "Wait for the provider to recover.", True, wait, words=words)
    if status not in REQUEST_FAULTS:
        return Unavailable(f"is failing (HTTP {status})", retry_after=wait, words=words)
    return BadRequest(words, status, code, text)


def _words_in(text: str) -> tuple[str, Any]:
    """Return an error's message and code. Ollama's `error` is the message itself."""
    try:
        error = orjson.loads(text)["error"]
        return (error[:2000], None) if isinstance(error, str) else (str(error["message"])[:2000], error.get("code"))
    except (ValueError, LookupError, TypeError):
        return text[:2000], None
