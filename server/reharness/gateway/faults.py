"""The ways in which a call can fail, by whose fault it is."""

import email.utils
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from reharness.sandbox.contract import CallRefused

# Some providers report these with the status of an ordinary bad request or rate limit.
BAD_KEY = re.compile(r"api.key.(not valid|invalid|expired)|(invalid|incorrect|missing).(\w+.)?api.key", re.I)
NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|billing_hard_limit|insufficient balance|api usage limits", re.I
)
NO_MODEL = re.compile(
    r"model_not_found|model_decommissioned|invalid model|not a valid model|unknown model|LLM Provider NOT provided",
    re.I,
)
NO_ACCESS = re.compile(r"organization has been disabled|location is not supported|FAILED_PRECONDITION")
# What an HTTP 400 says where it is plain whose fault it is. blame.py settles the others by experiment.
OF_THE_REQUEST = re.compile(
    r"context.(length|window|size|limit)|too (long|large|many tokens)|token (count|limit)|max_\w*tokens"
    r"|content.(filter|policy|management)|tool_use_failed|json_validate_failed"
    r"|(unsupported|unknown|unrecognized|invalid|missing required).(parameter|value|schema|type|request argument)",
    re.I,
)
OF_THE_PROVIDER = re.compile(
    r"not (yet )?(loaded|ready)|no models? (is |are )?loaded|(is|still|currently) loading|unloaded|overloaded|capacity"
    r"|unavailable|try again later|internal (server )?error|rate.limit",
    re.I,
)
REQUEST_FAULTS = (400, 413, 422)
BROKEN_OFF = ("error", "abort", "insufficient_system_resource")  # finish reasons, which come with HTTP 200


class Rejected(CallRefused):
    """The provider found fault with the request. Its words may quote a hidden case, so only the case sees them."""

    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Unusable(Exception):
    """A fault that no other attempt can fix. The text follows the model's name, and says what to do."""


@dataclass
class Unavailable(Exception):
    """An attempt that is worth repeating."""

    reason: str  # in our own words, to follow the model's name
    advice: str = "Check that it is up, and that `api_base` in harness.toml is right."
    rate_limited: bool = False
    retry_after: float = 0
    maybe_billed: bool = False
    hung: bool = False


def retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError):
        return max(0, email.utils.parsedate_to_datetime(value).timestamp() - time.time())
    return 0
