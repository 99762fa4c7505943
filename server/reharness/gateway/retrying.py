"""Getting one call answered: reserve, send, settle, and try again while that is worth it."""

import math
import random
import re
import time
from collections.abc import Callable, Sequence

import anyio

from reharness.errors import RunInterrupted
from reharness.gateway.budget import NANO, BudgetLimit, BudgetSpent
from reharness.gateway.budget_manager import BudgetManager
from reharness.gateway.budget_store import Reservation, ReservationRequest
from reharness.gateway.call import MALFORMED, Call, is_empty
from reharness.gateway.faults import BadRequest, ProviderFailed, Unavailable
from reharness.sandbox.contract import CallRefused
from reharness_store.replay import Answer

FIRST_CEILING = 4096  # tokens of output that are reserved at first, for a request that sets no limit
LAST_CEILING = 256
ABOUT_THE_LIMIT = re.compile(r"max_\w*tokens|maxOutputTokens|in the completion|tokens must be reduced")
CUT_BY_THE_LIMIT = re.compile(r"could not finish the message", re.I)  # OpenAI, when reasoning used it all up
OUTAGE_SECONDS = 10
MAX_FAILURES = 8  # of one call, rate limits aside
MAX_BILLED_FAILURES = 3


class Abandoned(Exception):
    """No case is waiting for the answer any more."""


class RetryingCall:
    """Gets one call answered within the budget, through a provider's passing faults."""

    def __init__(
        self, call: Call, key: str | None, budget: BudgetManager, budget_limits: Callable[[], Sequence[BudgetLimit]]
    ) -> None:
        self._call, self._key, self._budget, self._budget_limits = call, key, budget, budget_limits
        self._provider = call.provider
        self._price = call.price
        self._asked = call.dialect.output_limit(call.request)
        endpoint = call.provider.endpoint
        self._longest = self._asked or int(endpoint.facts.get("max_output_tokens") or 16 * FIRST_CEILING)
        # Nobody can tell how long a model will reason, and an answer that is cut is paid for twice.
        self._ceiling = self._longest if self._asked or endpoint.reasons else min(FIRST_CEILING, self._longest)
        self._fits_rate_limit = self._has_shrunk = self._has_renamed = False
        self._failures: list[tuple[float, Unavailable]] = []
        self.abandoned = anyio.Event()

    async def run(self) -> tuple[Answer, bool]:
        """Return the answer, and whether it was replayed."""
        while True:
            try:
                async with self._provider.slots:
                    self._check_wanted()
                    if not self._has_shrunk:
                        self._ceiling = min(max(self._ceiling, self._provider.ceiling), self._longest)
                    reservation = await self._budget.admit(self._reservation_request())
                    if isinstance(reservation, Answer):
                        return reservation, True
                    if answer := await self._attempt(reservation):
                        return answer, False
            except Unavailable as fault:
                with anyio.move_on_after(self._delay_after(fault)):
                    await self.abandoned.wait()

    def _check_wanted(self) -> None:
        if self.abandoned.is_set():
            raise Abandoned
        if self._provider.failure:
            raise RunInterrupted(*self._provider.failure.args)

    def _reservation_request(self) -> ReservationRequest:
        budget_limits, model = self._budget_limits(), self._provider.model.model
        if all(budget_limit.cost is None for budget_limit in budget_limits):
            return ReservationRequest(self._key, model, budget_limits)
        if not self._call.priced:
            raise RunInterrupted(
                "A provider-side tool, or a setting under `parameters`, has no known price, so a cap in money cannot "
                "be kept. For a setting, give the model's `input_price` and `output_price`. Or cap calls alone."
            )
        if self._price is None:
            raise RunInterrupted(
                f"The price of {model} is unknown, so a cap in money cannot be kept. Set its `input_price` and "
                "`output_price` (USD for a million tokens) in harness.toml, or cap calls alone."
            )
        return ReservationRequest(self._key, model, budget_limits, self._bound(1), self._bound(self._ceiling))

    def _bound(self, tokens: int) -> int:
        """Return the most that the call can cost with this much output, in nanodollars."""
        assert self._price
        given, each = self._price.max_cost(self._call.size)
        return round((given + each * tokens * self._call.dialect.answers(self._call.request)) * NANO)

    def _affordable(self, reservation: Reservation) -> int | None:
        """Return the limit on output that keeps the call within its reservation, if the request's own does not."""
        wanted = reservation.wanted
        if wanted.most == wanted.least or (self._asked and reservation.usable == wanted.most):
            return None
        return 1 + (reservation.usable - wanted.least) * (self._ceiling - 1) // (wanted.most - wanted.least)

    async def _attempt(self, reservation: Reservation) -> Answer | None:
        """Send once, or return None to try another limit. An answer that our limit cut is paid for, but not used."""
        call, budget = self._call, self._budget
        limit = self._affordable(reservation)
        try:
            self._check_wanted()
            body, seconds = await call.send(limit)
            try:
                fields = call.read(body, is_new=True)
            except MALFORMED:
                raise Unavailable("sent something that is not a model's reply") from None
        except CallRefused as refusal:
            was_cut = limit and CUT_BY_THE_LIMIT.search(str(refusal))
            budget.charge(reservation, reservation.usable / NANO if was_cut else 0)
            if limit and isinstance(refusal, BadRequest) and self._adjust_to(refusal, limit, reservation):
                return None
            raise
        except Exception as fault:
            if isinstance(fault, Unavailable) and fault.maybe_billed:
                budget.charge(reservation, self._price.cost(None) if self._price else None)
            else:
                budget.release(reservation)
            raise
        self._provider.last_answer = time.monotonic()
        if limit and fields.get("truncated") and (limit < self._longest or self._fits_rate_limit):
            budget.charge(reservation, fields["cost"])
            self._raise_ceiling(limit, reservation)
            return None
        answer = Answer(body, seconds)
        budget.charge(reservation, fields["cost"], None if is_empty(fields) else answer)
        return answer

    def _adjust_to(self, rejection: BadRequest, limit: int, reservation: Reservation) -> bool:
        """Change the limit that we set if a rejection is about it, and say whether to try again."""
        words, endpoint = str(rejection), self._provider.endpoint
        if limit < self._ceiling and (self._asked or limit < FIRST_CEILING):
            raise _out_of_money(reservation) from None
        if CUT_BY_THE_LIMIT.search(words) or "budget_tokens" in words:  # it left the model no room to think
            if limit == self._longest and not self._fits_rate_limit:
                return False
            self._raise_ceiling(limit, reservation)
        elif "'max_completion_tokens' instead" in words and not self._has_renamed:
            endpoint.limit_field = "max_completion_tokens"  # a reasoning model under a name that is not listed
            self._has_renamed = True
        elif limit > LAST_CEILING and ABOUT_THE_LIMIT.search(words):
            self._ceiling = self._longest = limit // 2  # the model, or the account's tier, has no room for it
            self._has_shrunk, self._fits_rate_limit = True, rejection.status == 429
        else:
            return False
        return True

    def _raise_ceiling(self, limit: int, reservation: Reservation) -> None:
        """Make more room after our limit cut an answer, for this call and the run's later ones."""
        if limit < self._ceiling:
            raise _out_of_money(reservation) from None
        if self._fits_rate_limit:
            raise RunInterrupted(
                f"The account's tokens a minute leave {self._provider.model.model} too little room to answer under a "
                "cap in money. Raise that limit with the provider, or cap calls alone."
            )
        self._ceiling = min(4 * limit, self._longest)
        self._provider.ceiling = max(self._provider.ceiling, self._ceiling)

    def _delay_after(self, fault: Unavailable) -> float:
        """Return the pause before the next try, or raise RunInterrupted. A provider that answers others gets longer."""
        now, provider = time.monotonic(), self._provider
        self._failures.append((now, fault))
        patience = provider.model.seconds_per_call
        if not fault.rate_limited and not fault.retry_after:
            patience = min(patience, OUTAGE_SECONDS)
        backoff = min(0.25 * 2 ** min(len(self._failures) - 1, 6), patience / 2) * random.uniform(0.5, 1)
        delay = fault.retry_after + backoff
        silent = now - max(self._failures[0][0], provider.last_answer)
        others = sum(not failure.rate_limited for _, failure in self._failures)
        billed = sum(failure.maybe_billed for _, failure in self._failures)
        dead = fault.hung and not provider.last_answer
        if (
            silent + fault.retry_after < patience
            and others < MAX_FAILURES
            and billed < MAX_BILLED_FAILURES
            and not dead
        ):
            return delay
        wait = f" It asks for a pause of {math.ceil(min(fault.retry_after, 1e9))} s." if fault.retry_after else ""
        provider.failure = ProviderFailed(
            f"The model {provider.model.model} {fault.reason}.{wait} {fault.advice} Then try again: answered calls "
            "are kept and will not be paid for again.",
            fault.words,
        )
        raise provider.failure from None


def _out_of_money(reservation: Reservation) -> BudgetSpent:
    assert reservation.tightest
    return BudgetSpent(reservation.tightest, f"${reservation.tightest.cost:g}")
