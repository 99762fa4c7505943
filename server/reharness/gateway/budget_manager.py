"""Gets each model call reserved before it is sent and settled after, with as little waiting as can be."""

from dataclasses import replace

import anyio
from anyio.abc import TaskGroup

from reharness.core.batching import Batch, Batcher
from reharness.gateway.budget import BudgetSpent
from reharness.gateway.budget_store import Admission, BudgetStore, Reservation, ReservationRequest, Settlement
from reharness_store.database import Store
from reharness_store.replay import Answer

# A transaction costs more CPU than a call, so calls gather for one: for long, unless that adds to a model's own time.
LONG_REST, SHORT_REST = 0.025, 0.003
INSTANT_ANSWER = 0.05  # seconds. With faster answers, as in a replay, the CPU sets the pace
MAX_PRERESERVED = 64  # what a killed process can waste of a budget
HEADROOM = 4 * MAX_PRERESERVED  # calls before a cap from which none is reserved ahead, so that the cap stays exact

Transaction = Batch[ReservationRequest | Settlement, Admission]


class BudgetManager:
    """Reserves and settles calls. All that is waiting shares one transaction, so being exact costs little.

    While a slow model answers a call, another is reserved ahead, and the next call waits for no write. Money cannot be
    reserved ahead, since its amount depends on the request.
    """

    def __init__(self, store: Store, tasks: TaskGroup) -> None:
        self._budget_store, self._reads_at_once = BudgetStore(store), store.is_sqlite
        self._batcher = Batcher(self._budget_store.post, tasks, LONG_REST, self._after_transaction)
        self._lookups = Batcher(self._budget_store.look_up, tasks)
        self._settled = anyio.Event()
        self._last_settlement: Transaction | None = None
        self._failure: Exception | None = None  # of a settlement
        self._unsaved: dict[str, Answer] = {}  # a lookup may overtake their settlements
        self._prereserved: list[Reservation] = []
        self._under_way = self._being_prereserved = 0
        self._model_is_slow = self._near_a_cap = False

    async def admit(self, wanted: ReservationRequest) -> Answer | Reservation:
        """Return the saved answer to a call, or else reserve it. Raise BudgetSpent if it does not fit."""
        admitted = await self._admit_prereserved(wanted) or await self._admit_in_turn(wanted)
        if isinstance(admitted, Reservation):
            self._under_way += 1
            self._prereserve(wanted)
        return admitted

    def charge(self, reservation: Reservation, cost: float | None, answer: Answer | None = None) -> None:
        """Settle a call that was made. An unknown cost keeps all that was reserved."""
        if answer:
            self._model_is_slow = answer.seconds >= INSTANT_ANSWER
        self._end(Settlement(reservation, 1, cost, answer))

    def release(self, reservation: Reservation) -> None:
        """Give back the reservation of a call on which the provider did no work."""
        self._end(Settlement(reservation, 0, 0, None))

    async def saved(self) -> None:
        """Wait until all that was charged so far is in the store. Raise if any of it could not be saved."""
        if self._last_settlement and not self._last_settlement.done.is_set():
            await self._last_settlement.done.wait()
        if self._failure:
            raise self._failure

    async def close(self) -> None:
        """Give back what was reserved ahead, and finish writing. Calls that were cut off stay spent."""
        self._under_way = 0
        self._trim_prereserved(0)
        await self._lookups.settle()
        await self._batcher.settle()

    async def _admit_prereserved(self, wanted: ReservationRequest) -> Answer | Reservation | None:
        ready = self._prereserved
        if ready and wanted.key and (answer := self._unsaved.get(wanted.key) or await self._look_up(wanted.key)):
            return answer
        if ready and (self._failure or ready[-1].wanted.budget_limits != wanted.budget_limits):  # as on a new day
            self._trim_prereserved(0)
        return replace(ready.pop(), wanted=wanted) if ready else None

    async def _look_up(self, key: str) -> Answer | None:
        # SQLite's readers wait for no one, and one read takes less than the trip to a thread and back.
        return self._budget_store.look_up([key])[0] if self._reads_at_once else await self._lookups.submit(key)

    async def _admit_in_turn(self, wanted: ReservationRequest) -> Answer | Reservation:
        while not self._failure:
            settled = self._settled
            admission = await self._batcher.submit(wanted)
            if isinstance(admission, BudgetSpent):
                if admitted := await self._admit_prereserved(wanted):
                    return admitted
                raise admission
            if admission is not None:
                return admission
            await settled.wait()
        raise self._failure

    def _prereserve(self, like: ReservationRequest) -> None:
        useful = self._model_is_slow and not self._near_a_cap and all(cap.cost is None for cap in like.budget_limits)
        if useful and len(self._prereserved) + self._being_prereserved < min(self._under_way, MAX_PRERESERVED):
            self._being_prereserved += 1
            self._batcher.add(replace(like, key=None, headroom=HEADROOM))

    def _trim_prereserved(self, most: int) -> None:
        while len(self._prereserved) > most:
            self._settle(Settlement(self._prereserved.pop(), 0, 0, None))

    def _end(self, settlement: Settlement) -> None:
        self._under_way -= 1
        self._settle(settlement)
        self._trim_prereserved(2 * self._under_way)
        self._batcher.rest_seconds = SHORT_REST if self._model_is_slow and not self._prereserved else LONG_REST

    def _settle(self, settlement: Settlement) -> None:
        # The case goes on meanwhile, so its next reservation can share the transaction.
        self._last_settlement = self._batcher.add(settlement)
        if (key := settlement.reservation.wanted.key) and settlement.answer:
            self._unsaved[key] = settlement.answer

    def _after_transaction(self, batch: Transaction) -> None:
        """Keep what was reserved ahead, and wake the calls that wait for money to be given back."""
        has_settled = False
        for item, admission in zip(batch.items, batch.results or [None] * len(batch.items), strict=True):
            if isinstance(item, Settlement):
                has_settled = True
                self._unsaved.pop(item.reservation.wanted.key or "", None)
            elif item.headroom:
                self._being_prereserved -= 1
                if isinstance(admission, Reservation):
                    self._prereserved.append(admission)
                else:
                    self._near_a_cap = True
        self._trim_prereserved(2 * self._under_way)
        if has_settled:
            self._failure = batch.error or self._failure
            self._settled.set()
            self._settled = anyio.Event()
