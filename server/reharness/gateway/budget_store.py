"""The transaction around model calls: replay or reserve for those to come, save and charge for those that were made."""

from collections.abc import Sequence
from dataclasses import dataclass

from reharness.gateway.budget import NANO, BudgetLimit, BudgetSpent
from reharness_store.database import Store
from reharness_store.replay import Answer, find_answers, save_answers
from reharness_store.spending import Total, read_totals, write_totals


@dataclass(frozen=True)
class ReservationRequest:
    """A call that is about to be made. Money is reserved only under a cap in money."""

    key: str | None  # None is never replayed
    model: str
    budget_limits: Sequence[BudgetLimit]
    least: int = 0  # nanodollars for the shortest answer
    most: int = 0  # and for the longest
    headroom: int = 0  # calls that must still fit under each cap afterwards


@dataclass(frozen=True, eq=False)
class Reservation:
    """Budget that is set aside for a call. It counts as spent until settled, so a killed process cannot overspend."""

    wanted: ReservationRequest
    nanodollars: int
    usable: int  # less the margin for a provider that has billed more than was reckoned
    tightest: BudgetLimit | None  # the cap that left less than was asked for


@dataclass(frozen=True)
class Settlement:
    """What a reserved call came to, and the answer to save for replay."""

    reservation: Reservation
    calls: int
    cost: float | None
    answer: Answer | None


Admission = Answer | Reservation | BudgetSpent | None


class BudgetStore:
    """Keeps the totals under each cap, and the answers for replay, in the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: set[Reservation] = set()  # those with money in them
        self._overrun: dict[str, int] = {}  # by model: the most that a call has cost beyond its reservation

    def look_up(self, keys: list[str]) -> list[Answer | None]:
        with self._store.read() as session:
            saved = find_answers(session, keys)
        return [saved.get(key) for key in keys]

    def post(self, items: list[ReservationRequest | Settlement]) -> list[Admission]:
        """Apply the settlements, then replay or reserve each request, in one transaction."""
        requests = [item for item in items if isinstance(item, ReservationRequest)]
        settlements = [item for item in items if isinstance(item, Settlement)]
        scopes = {
            a.scope
            for wanted in (*requests, *(s.reservation.wanted for s in settlements))
            for a in wanted.budget_limits
        }
        answers = {s.reservation.wanted.key: s.answer for s in settlements if s.reservation.wanted.key and s.answer}
        keys = [wanted.key for wanted in requests if wanted.key]
        self._open -= {settlement.reservation for settlement in settlements}
        still_open = set(self._open)
        with self._store.write() as session:
            if answers:
                save_answers(session, answers)
            saved = find_answers(session, keys) if keys else {}
            totals = read_totals(session, scopes)
            for settlement in settlements:
                self._apply(settlement, totals)
            admissions = [
                saved.get(item.key or "") or self._reserve(item, totals, still_open)
                if isinstance(item, ReservationRequest)
                else None
                for item in items
            ]
            if settlements or any(isinstance(admission, Reservation) for admission in admissions):
                write_totals(session, totals)
        self._open = still_open
        return admissions

    def _apply(self, settlement: Settlement, totals: dict[str, Total]) -> None:
        reservation, wanted = settlement.reservation, settlement.reservation.wanted
        billed = reservation.nanodollars if settlement.cost is None else round(settlement.cost * NANO)
        _add(totals, wanted, settlement.calls - 1, billed - reservation.nanodollars, settlement.cost is None)
        if wanted.most and settlement.answer:
            overrun = 0 if settlement.cost is None else billed - reservation.usable
            self._overrun[wanted.model] = max(self._overrun.get(wanted.model, 0), overrun)

    def _reserve(self, wanted: ReservationRequest, totals: dict[str, Total], still_open: set[Reservation]) -> Admission:
        """Reserve one call, or return BudgetSpent. Return None to ask again after an open reservation settles."""
        margin = self._overrun.get(wanted.model, 0)
        amount, tightest = wanted.most + margin, None
        for budget_limit in wanted.budget_limits:
            total = totals[budget_limit.scope]
            if budget_limit.calls is not None and total.calls + wanted.headroom >= budget_limit.calls:
                return BudgetSpent(budget_limit, f"{budget_limit.calls} calls")
            if budget_limit.cost is not None and wanted.most:
                left = round(budget_limit.cost * NANO) - total.nanodollars
                if still_open and (left < amount or self._on_trial(wanted.model, still_open)):
                    return None
                if left < wanted.least + margin:
                    return BudgetSpent(budget_limit, f"${budget_limit.cost:g}")
                if left < amount:
                    amount, tightest = left, budget_limit
        reservation = Reservation(wanted, amount, amount - margin, tightest)
        _add(totals, wanted, 1, amount, 0)
        if amount:
            still_open.add(reservation)
        return reservation

    def _on_trial(self, model: str, still_open: set[Reservation]) -> bool:
        """Tell whether a model's first call is under way. It goes alone, to show if more is billed than reckoned."""
        return model not in self._overrun and any(reservation.wanted.model == model for reservation in still_open)


def _add(totals: dict[str, Total], wanted: ReservationRequest, calls: int, nanodollars: int, unpriced: int) -> None:
    for scope in {budget_limit.scope for budget_limit in wanted.budget_limits}:
        totals[scope].calls += calls
        totals[scope].nanodollars += nanodollars
        totals[scope].unpriced += unpriced
