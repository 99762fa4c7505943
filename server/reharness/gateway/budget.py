"""Caps on calls and money, and what has been spent under them."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from reharness.app import App
from reharness.core.harness import Harness
from reharness.errors import RunInterrupted
from reharness_store.spending import read_totals

NANO = 10**9


@dataclass(frozen=True)
class BudgetLimit:
    """A cap on all the calls that are ever charged to `scope`. None is no cap."""

    scope: str
    calls: int | None = None
    cost: float | None = None
    name: str = "the budget of this request"
    advice: str = "Start it again with a larger budget."


class Spent(NamedTuple):
    calls: int
    cost: float | None


class BudgetSpent(RunInterrupted):
    """The next call does not fit under a cap."""

    def __init__(self, budget_limit: BudgetLimit, cap: str) -> None:
        super().__init__(
            f"The next model call does not fit in {budget_limit.name} ({cap}). {budget_limit.advice} "
            "Answered calls are kept and will not be paid for again."
        )
        self.budget_limit = budget_limit


def run_scope(run_id: str) -> str:
    return f"run:{run_id}"


def today() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())


def run_limit(harness: Harness, run_id: str) -> BudgetLimit:
    limits = harness.manifest.limits
    advice = "Run it again to go on, or ask the operator to raise `calls_per_run` or `cost_per_run` in harness.toml."
    return BudgetLimit(run_scope(run_id), limits.calls_per_run, limits.cost_per_run, "the budget of one run", advice)


def daily_limits(app: App, harness: Harness, day: str) -> list[BudgetLimit]:
    limits, caller = harness.manifest.limits, app.caller
    wait = "It renews at 00:00 UTC."
    return [
        BudgetLimit(
            f"harness:{day}:{harness.name}",
            limits.calls_per_day,
            limits.cost_per_day,
            "this harness's daily budget",
            f"{wait} Only the operator can raise `calls_per_day` or `cost_per_day` in harness.toml.",
        ),
        BudgetLimit(
            f"caller:{day}:{caller.name}",
            caller.calls_per_day,
            caller.cost_per_day,
            "this token's daily budget",
            f"{wait} Only the operator can issue a token with a larger one.",
        ),
    ]


def spent(app: App, scope: str) -> Spent:
    """Total a scope, with calls under way at what was reserved. The cost is None if any call's is unknown."""
    with app.store.read() as session:
        total = read_totals(session, [scope])[scope]
    return Spent(total.calls, None if total.unpriced else total.nanodollars / NANO)


def left_today(app: App, harness: Harness) -> Spent:
    """Return what this caller may still spend on this harness. The cost is None where money has no cap."""
    budget_limits = daily_limits(app, harness, today())
    with app.store.read() as session:
        totals = read_totals(session, [budget_limit.scope for budget_limit in budget_limits])
    calls = [a.calls - totals[a.scope].calls for a in budget_limits if a.calls is not None]
    costs = [a.cost - totals[a.scope].nanodollars / NANO for a in budget_limits if a.cost is not None]
    return Spent(max(0, min(calls)), max(0, round(min(costs), 9)) if costs else None)
