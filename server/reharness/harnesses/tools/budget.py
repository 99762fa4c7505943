"""The budget that is left, in steps too coarse to tell what a run on hidden cases spent."""

from reharness.app import App
from reharness.core.harness import Harness
from reharness.gateway.budget import daily_limits, left_today, today
from reharness.harnesses.tools.models import Budget

BUDGET_STEPS = 20


def budget_left(app: App, harness: Harness) -> Budget:
    """Round down what the caller may still spend today, and add the limits of a case and a run."""
    left, caps = left_today(app, harness), daily_limits(app, harness, today())
    calls = _rounded_down(left.calls, min(cap.calls for cap in caps if cap.calls is not None))
    cost = left.cost and _rounded_down(left.cost, min(cap.cost for cap in caps if cap.cost is not None))
    limits = harness.manifest.limits.model_dump(include={"seconds_per_case", "calls_per_case", "calls_per_run"})
    return Budget(**limits, calls_left_today=int(calls), cost_left_today=cost)


def _rounded_down(left: float, cap: float) -> float:
    return left and round(int(left * BUDGET_STEPS / cap + 1e-9) * cap / BUDGET_STEPS, 9)
