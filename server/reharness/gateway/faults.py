"""The ways in which a call can fail, by whose fault it is."""

import email.utils
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from reharness.errors import ReharnessError, RunInterrupted
from reharness.sandbox.contract import CallRefused

# What an HTTP 400 says where it is plain whose fault it is. blame.py settles the others by experiment.
OF_THE_REQUEST = re.compile(
    r"context.(length|window|size|limit)|(?<!took )too (long|large|many tokens)|token (count|limit)|max_\w*tokens"
    r"|content.(filter|policy|management)|tool_use_failed|json_validate_failed"
    r"|(unsupported|unknown|unrecognized|invalid|missing required).(parameter|value|schema|type|request argument)",
    re.I,
)
OF_THE_PROVIDER = re.compile(
    r"not (yet )?(loaded|ready)|no models? (is |are )?loaded|(is|still|currently) loading|unloaded|overloaded"
    r"|(over|at|no) capacity|(service|server|model|temporarily|currently) (is )?unavailable"
    r"|try again later|internal (server )?error|rate.limit",
    re.I,
)
LACKS_SETTING = re.compile(
    r"unsupported|not support|(unknown|unrecognized|invalid).(parameter|value|request arg)", re.I
)
BROKEN_OFF = ("error", "abort", "insufficient_system_resource")  # finish reasons, which come with HTTP 200


class BadRequest(CallRefused):
    """The provider found fault with the request. Its words may quote a hidden case, so only the case sees them."""

    def __init__(self, message: str, status: int = 400, code: str | None = None, body: str = "") -> None:
        super().__init__(message)
        self.status, self.code, self.body = status, code, body
        self.dialect: str | None = None  # the path of the one that `body` is in, where the request was forwarded


class OwnCallRejected(ReharnessError):
    """The provider found fault with one call of the judge's, the proposer's or another of our own."""


class NotSpoken(Exception):
    """The server lacks an API that its model has. The request has to be translated after all."""


class ProviderFailed(RunInterrupted):
    """A model cannot be used. Its `words` may quote a hidden case, so they are not part of the message."""

    def __init__(self, message: str, words: str = "") -> None:
        super().__init__(message + " `reharness doctor` shows the provider's own words." * bool(words))
        self.summary, self.words = message, words


@dataclass
class Unusable(Exception):
    """A fault that no other attempt can fix."""

    reason: str  # to follow the model's name, with what to do
    words: str = ""


@dataclass
class Unavailable(Exception):
    """An attempt that is worth repeating."""

    reason: str  # in our own words, to follow the model's name
    advice: str = "Check that it is up, and that `api_base` in harness.toml is right."
    rate_limited: bool = False
    retry_after: float = 0
    maybe_billed: bool = False
    hung: bool = False
    words: str = ""  # the provider's own


def retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError):
        return max(0, email.utils.parsedate_to_datetime(value).timestamp() - time.time())
    return 0
