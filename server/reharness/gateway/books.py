"""The transaction around model calls: replay or reserve for those to come, save and charge for those that were made."""

from collections.abc import Sequence
from dataclasses import dataclass

from reharness.gateway.budget import NANO, Allowance, BudgetSpent
from reharness_store.database import Store
from reharness_store.replay import Answer, find_answers, save_answers
from reharness_store.spending import Total, read_totals, write_totals


@dataclass(frozen=True)
class Claim:
    """A call that is about to be made. Money is claimed only under a cap in money."""

    key: str | None  # None is never replayed
    model: str
    allowances: Sequence[Allowance]
    least: int = 0  # nanodollars for the shortest answer
    most: int = 0  # and for the longest
    leaving: int = 0  # calls that must still fit under each cap afterwards


@dataclass(frozen=True, eq=False)
class Hold:
    """A reservation. It counts as spent until it is settled, so a killed process cannot overspend."""

    claim: Claim
    nanodollars: int
    usable: int  # less the margin for a provider that has billed more than was reckoned
    tightest: Allowance | None  # the cap that left less than was claimed


@dataclass(frozen=True)
class Settlement:
    hold: Hold
    calls: int
    cost: float | None
    answer: Answer | None


Verdict = Answer | Hold | BudgetSpent | None


class Books:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: set[Hold] = set()  # those that hold money
        self._overrun: dict[str, int] = {}  # by model: the most that a call has cost beyond its claim

    def look_up(self, keys: list[str]) -> list[Answer | None]:
        with self._store.read() as session:
            saved = find_answers(session, keys)
        return [saved.get(key) for key in keys]

    def post(self, items: list[Claim | Settlement]) -> list[Verdict]:
        claims = [item for item in items if isinstance(item, Claim)]
        settlements = [item for item in items if isinstance(item, Settlement)]
        scopes = {a.scope for claim in (*claims, *(s.hold.claim for s in settlements)) for a in claim.allowances}
        answers = {s.hold.claim.key: s.answer for s in settlements if s.hold.claim.key and s.answer}
        keys = [claim.key for claim in claims if claim.key]
        self._open -= {settlement.hold for settlement in settlements}
        still_open = set(self._open)
        with self._store.write() as session:
            if answers:
                save_answers(session, answers)
            saved = find_answers(session, keys) if keys else {}
            totals = read_totals(session, scopes)
            for settlement in settlements:
                self._apply(settlement, totals)
            verdicts = [
                saved.get(item.key or "") or self._reserve(item, totals, still_open)
                if isinstance(item, Claim)
                else None
                for item in items
            ]
            if settlements or any(isinstance(verdict, Hold) for verdict in verdicts):
                write_totals(session, totals)
        self._open = still_open
        return verdicts

    def _apply(self, settlement: Settlement, totals: dict[str, Total]) -> None:
        hold, claim = settlement.hold, settlement.hold.claim
        billed = hold.nanodollars if settlement.cost is None else round(settlement.cost * NANO)
        _add(totals, claim, settlement.calls - 1, billed - hold.nanodollars, settlement.cost is None)
        if claim.most and settlement.answer:
            overrun = 0 if settlement.cost is None else billed - hold.usable
            self._overrun[claim.model] = max(self._overrun.get(claim.model, 0), overrun)

    def _reserve(self, claim: Claim, totals: dict[str, Total], still_open: set[Hold]) -> Verdict:
        """None means: ask again once another call has given back the money that it did not use."""
        margin = self._overrun.get(claim.model, 0)
        amount, tightest = claim.most + margin, None
        for allowance in claim.allowances:
            total = totals[allowance.scope]
            if allowance.calls is not None and total.calls + claim.leaving >= allowance.calls:
                return BudgetSpent(allowance, f"{allowance.calls} calls")
            if allowance.cost is not None and claim.most:
                left = round(allowance.cost * NANO) - total.nanodollars
                if still_open and (left < amount or self._on_trial(claim.model, still_open)):
                    return None
                if left < claim.least + margin:
                    return BudgetSpent(allowance, f"${allowance.cost:g}")
                if left < amount:
                    amount, tightest = left, allowance
        hold = Hold(claim, amount, amount - margin, tightest)
        _add(totals, claim, 1, amount, 0)
        if amount:
            still_open.add(hold)
        return hold

    def _on_trial(self, model: str, still_open: set[Hold]) -> bool:
        """A model's first call goes alone, to show whether its provider bills more than was reckoned."""
        return model not in self._overrun and any(hold.claim.model == model for hold in still_open)


def _add(totals: dict[str, Total], claim: Claim, calls: int, nanodollars: int, unpriced: int) -> None:
    for scope in {allowance.scope for allowance in claim.allowances}:
        totals[scope].calls += calls
        totals[scope].nanodollars += nanodollars
        totals[scope].unpriced += unpriced
