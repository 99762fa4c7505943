"""Gets each model call reserved before it is sent and settled after, with as little waiting as can be."""

import asyncio
from dataclasses import replace

from reharness.core.batching import Batcher
from reharness.gateway.budget import BudgetSpent
from reharness.gateway.budget_store import BudgetStore, Reservation, ReservationRequest, Settlement, Verdict
from reharness_store.database import Store
from reharness_store.replay import Answer

# A transaction costs more CPU than a call, so calls gather for one: for long, unless that adds to a model's own time.
LONG_REST, SHORT_REST = 0.025, 0.003
INSTANT_ANSWER = 0.05  # seconds. With faster answers, as in a replay, the CPU sets the pace
MOST_SPARE = 64  # what a killed process can waste of a budget
HEADROOM = 4 * MOST_SPARE  # calls before a cap from which none is spare, so that the cap stays exact


class BudgetManager:
    """All that is waiting shares one transaction, so being exact costs little.

    While a slow model answers a call, a spare one is reserved, and the next call waits for no write. Money cannot be
    reserved ahead, since its amount depends on the request.
    """

    def __init__(self, store: Store) -> None:
        self._budget_store, self._reads_at_once = BudgetStore(store), store.is_sqlite
        self._batcher = Batcher(self._budget_store.post, LONG_REST)
        self._lookups = Batcher(self._budget_store.look_up)
        self._settled = asyncio.Event()
        self._last_settlement: asyncio.Future[Verdict] | None = None
        self._failure: BaseException | None = None  # of a settlement
        self._unsaved: dict[str, Answer] = {}  # a lookup may overtake their settlements
        self._spare: list[Reservation] = []
        self._under_way = self._ordered = 0
        self._model_is_slow = self._orders_no_more = False

    async def admit(self, wanted: ReservationRequest) -> Answer | Reservation:
        admitted = await self._admit_on_spare(wanted) or await self._admit_in_turn(wanted)
        if isinstance(admitted, Reservation):
            self._under_way += 1
            self._order_spare(wanted)
        return admitted

    def charge(self, reservation: Reservation, cost: float | None, answer: Answer | None = None) -> None:
        """The call was made. An unknown cost keeps all that was reserved."""
        if answer:
            self._model_is_slow = answer.seconds >= INSTANT_ANSWER
        self._end(Settlement(reservation, 1, cost, answer))

    def release(self, reservation: Reservation) -> None:
        """The provider did no work."""
        self._end(Settlement(reservation, 0, 0, None))

    async def saved(self) -> None:
        """Wait until all that was charged so far is in the store. Raises if any of it could not be saved."""
        if self._last_settlement:
            await asyncio.wait([self._last_settlement])
        if self._failure:
            raise self._failure

    async def close(self) -> None:
        self._under_way = 0  # calls that were cut off stay spent, but their spares do not
        self._keep_spares(0)
        await self._lookups.settle()
        await self._batcher.settle()

    async def _admit_on_spare(self, wanted: ReservationRequest) -> Answer | Reservation | None:
        if self._spare and wanted.key and (answer := self._unsaved.get(wanted.key) or await self._look_up(wanted.key)):
            return answer
        if self._spare and (
            self._failure or self._spare[-1].wanted.budget_limits != wanted.budget_limits
        ):  # as on a new day
            self._keep_spares(0)
        return replace(self._spare.pop(), wanted=wanted) if self._spare else None

    async def _look_up(self, key: str) -> Answer | None:
        """SQLite's readers wait for no one, and one read takes less than the trip to a thread and back."""
        return self._budget_store.look_up([key])[0] if self._reads_at_once else await self._lookups.submit(key)

    async def _admit_in_turn(self, wanted: ReservationRequest) -> Answer | Reservation:
        while not self._failure:
            settled = self._settled
            verdict = await self._batcher.submit(wanted)
            if isinstance(verdict, BudgetSpent):
                if admitted := await self._admit_on_spare(wanted):
                    return admitted
                raise verdict
            if verdict is not None:
                return verdict
            await settled.wait()
        raise self._failure

    def _order_spare(self, like: ReservationRequest) -> None:
        wanted = self._model_is_slow and not self._orders_no_more and all(a.cost is None for a in like.budget_limits)
        if wanted and len(self._spare) + self._ordered < min(self._under_way, MOST_SPARE):
            self._ordered += 1
            self._batcher.submit(replace(like, key=None, leaving=HEADROOM)).add_done_callback(self._receive_spare)

    def _receive_spare(self, order: asyncio.Future[Verdict]) -> None:
        self._ordered -= 1
        if not order.exception() and isinstance(reservation := order.result(), Reservation):
            self._spare.append(reservation)
            self._keep_spares(2 * self._under_way)
        else:
            self._orders_no_more = True

    def _keep_spares(self, most: int) -> None:
        while len(self._spare) > most:
            self._settle(Settlement(self._spare.pop(), 0, 0, None))

    def _end(self, settlement: Settlement) -> None:
        self._under_way -= 1
        self._settle(settlement)
        self._keep_spares(2 * self._under_way)
        self._batcher.rest_seconds = SHORT_REST if self._model_is_slow and not self._spare else LONG_REST

    def _settle(self, settlement: Settlement) -> None:
        """The case goes on meanwhile, so its next claim can share the transaction."""
        self._last_settlement = self._batcher.submit(settlement)
        self._last_settlement.add_done_callback(self._announce)
        if (key := settlement.reservation.wanted.key) and settlement.answer:
            self._unsaved[key] = settlement.answer
            self._last_settlement.add_done_callback(lambda _: self._unsaved.pop(key, None))

    def _announce(self, settlement: asyncio.Future[Verdict]) -> None:
        self._failure = settlement.exception() or self._failure
        self._settled.set()
        self._settled = asyncio.Event()
