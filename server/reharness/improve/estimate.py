"""What an improvement run may spend, said before it spends anything."""

from reharness.app import App
from reharness.core.harness import Harness
from reharness.evaluation.runs.kinds import Improvement
from reharness.gateway.prices import TokenUsage, price_of
from reharness.improve.proposer import ATTEMPTS, editable_files, require_files
from reharness_store.results import Totals, totals_of
from reharness_store.runs import recent_runs

RACED_SHARE = 0.45  # of the case runs of a full evaluation; see benchmarks/racing.py
REPORT_TOKENS, REPLY_TOKENS = 3000, 1500  # guesses: a full report, and a short edit after some thought


def estimate(app: App, harness: Harness, plan: Improvement, feedback: int, selection: int) -> str:
    """Describe the spending of all the rounds. `feedback` and `selection` count the cases that one round uses."""
    limits = harness.manifest.limits
    scoring = feedback if plan.rule == "strictly_better" else selection
    each_candidate = feedback + scoring * RACED_SHARE if plan.rule == "race" else scoring
    finals = (2 + len(harness.manifest.promotion.baselines) + plan.trials * RACED_SHARE) * scoring
    runs = round(plan.rounds * (feedback + plan.candidates * each_candidate) + finals)
    proposals = plan.rounds * plan.candidates
    if known := _measured(app, harness, plan.parent):
        price = "cost unknown" if known.cost is None else f"${runs * known.cost / known.done:,.2f}"
        executor = f"{round(runs * known.calls / known.done):,} executor calls before replay, {price}"
    else:
        executor = "calls and cost unknown until the revision has been evaluated"
    rates = harness.manifest.proposer and price_of(harness.manifest.proposer)
    shown, editable = require_files(app, harness, plan.parent), editable_files(app, harness, plan.parent)
    unseen = f" The proposer has room for {len(shown)} of {len(editable)} editable files." * (
        len(shown) < len(editable)
    )
    proposal = TokenUsage(input=REPORT_TOKENS + sum(map(len, shown.values())) // 4, output=REPLY_TOKENS)
    each = f"about ${rates.cost(proposal):.3f} each" if rates else "cost unknown"
    judge = f" and up to {runs:,} judge calls, not priced here" if harness.manifest.scorer == "judge" else ""
    calls = min(limits.calls_per_run, plan.max_calls or limits.calls_per_run)
    money = [cap for cap in (limits.cost_per_run, plan.max_cost) if cap is not None]
    return (
        f"About {runs:,} case runs ({executor}), plus {proposals} to {ATTEMPTS * proposals} proposer calls "
        f"({each}){judge}. It stops at {calls:,} calls{f' or ${min(money):g}' if money else ''} in all, "
        f"or at the daily cap.{unseen}"
    )


def _measured(app: App, harness: Harness, revision: str) -> Totals | None:
    with app.store.read() as session:
        # Not from promotions: even a count of calls would tell about held-out cases.
        runs = [run.id for run in recent_runs(session, harness.name, 20) if run.kind != "promotion"]
        return next((totals for run in runs if (totals := totals_of(session, run, revision)).done), None)
