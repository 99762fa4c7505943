"""Tells a provider's fault from the request's, where the reply does not: an HTTP 400, or an answer with nothing in it.

Wording settles the plain cases. The rest is settled by experiment: the provider is sent a request that it has answered
before. Only a request that keeps failing while that one succeeds is at fault.
"""

import re
import time
from collections.abc import Awaitable, Callable, Iterator

import anyio

from reharness.errors import RunInterrupted
from reharness.gateway.call import MALFORMED, Call, is_empty
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.dialects.embeddings import EMBEDDINGS
from reharness.gateway.faults import OF_THE_PROVIDER, OF_THE_REQUEST, BadRequest, Unavailable
from reharness.gateway.provider import Provider
from reharness.gateway.retrying import RetryingCall
from reharness_store.replay import Answer

PATIENCE_SECONDS = 10
STRIKES = 3  # refusals or empty replies to one request from a provider that works, after which they are the request's


class Health:
    """What one run has learnt about whether a model works."""

    def __init__(self, provider: Provider) -> None:
        self.control: Call | None = None  # the shortest request that it has answered
        self.outage_wordings: set[str] = set()
        self._provider = provider
        self._testing = anyio.Lock()
        self._worked = self._failed = 0.0

    async def was_down(self, since: float, works: Callable[[], Awaitable[bool]]) -> bool:
        """Wait until the model is seen to work, and say whether it has failed the test since then."""
        asked = time.monotonic()
        async with self._testing:  # one test serves all the calls that are in doubt
            pauses = self.pauses()
            while self._worked < asked:
                started = time.monotonic()
                if await works():
                    self._worked = started
                else:
                    self._failed = time.monotonic()
                    await anyio.sleep(next(pauses))
        return self._failed > since

    def pauses(self) -> Iterator[float]:
        """Yield the waits between tries, and stop the run when they are used up."""
        provider = self._provider
        for halvings in range(7, 0, -1):
            yield min(provider.model.seconds_per_call, PATIENCE_SECONDS) / 2**halvings
        provider.failure = RunInterrupted(
            f"The model {provider.model.model} refuses requests, or answers nothing, through no fault of theirs. "
            "Check that it is loaded and up, with `reharness doctor`, then try again."
        )
        raise provider.failure


class VettedCall:
    """Gets a call answered as `RetryingCall` does, and lets no outage pass for an answer or for a bad request."""

    def __init__(
        self, call: Call, key: str | None, health: Health, start: Callable[[Call, str | None], RetryingCall]
    ) -> None:
        self._call, self._key, self._health, self._start = call, key, health, start
        self.abandoned = anyio.Event()

    async def run(self) -> tuple[Answer, bool]:
        """Return the answer, and whether it was replayed. A `BadRequest` from here is the request's own fault."""
        call, health = self._call, self._health
        pauses, wordings, strikes = health.pauses(), set(), 0
        while True:
            sent = time.monotonic()
            try:
                answer, replayed = await self._send(call, self._key)
            except BadRequest as rejection:
                is_plain = self._says(OF_THE_REQUEST, rejection) and not self._says(OF_THE_PROVIDER, rejection)
                if is_plain or rejection.status in (403, 413, 429):
                    raise
                wordings.add(_wording(rejection))
                await anyio.sleep(next(pauses))
                if not await health.was_down(sent, self._control_works) and not self._names_an_outage(rejection):
                    strikes += 1
                    if strikes == STRIKES:
                        raise
                continue
            health.outage_wordings |= wordings  # the same request was answered, so they were not about it
            if _is_sound(call, answer):
                if health.control is None or call.size < health.control.size:
                    health.control = call
                return answer, replayed
            if replayed:  # earlier releases saved such replies
                self._key = f"{self._key}+"
                continue
            await anyio.sleep(next(pauses))
            strikes += not await health.was_down(sent, self._control_works)
            if strikes == STRIKES:
                return answer, False

    async def _send(self, call: Call, key: str | None) -> tuple[Answer, bool]:
        attempts = self._start(call, key)
        attempts.abandoned = self.abandoned
        return await attempts.run()

    async def _control_works(self) -> bool:
        control = self._health.control or _plainest(self._call)
        try:
            return _is_sound(control, (await self._send(control, None))[0])
        except BadRequest as rejection:
            self._health.outage_wordings.add(_wording(rejection))
            return False

    def _names_an_outage(self, rejection: BadRequest) -> bool:
        return _wording(rejection) in self._health.outage_wordings or self._says(OF_THE_PROVIDER, rejection)

    def _says(self, pattern: re.Pattern[str], rejection: BadRequest) -> bool:
        """Search the provider's own words, leaving out what it quotes from the request."""
        request = str([self._call.request.get(name) for name in ("messages", "input", "contents", "prompt")])
        return any(match[0] not in request for match in pattern.finditer(f"{rejection.code} {rejection}"))


def _is_sound(call: Call, answer: Answer) -> bool:
    try:
        return not is_empty(call.read(answer.body))
    except (Unavailable, BadRequest, *MALFORMED):
        return False


def _plainest(like: Call) -> Call:
    if like.dialect.embeds:
        return Call.prepare(like.provider, EMBEDDINGS, {"input": "OK"}, [])
    return Call.prepare(like.provider, CHAT, {"messages": [{"role": "user", "content": "Say OK."}]}, [])


def _wording(rejection: BadRequest) -> str:
    return re.sub(r"\w*\d\w*", "", str(rejection))  # without request ids and times
