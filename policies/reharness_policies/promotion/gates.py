"""The gates of a promotion. Each is a pure function from measurements to a finding with its evidence."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import comb
from statistics import fmean
from typing import Literal, Protocol

from reharness_policies.promotion.budget import usual_cases_needed
from reharness_policies.promotion.statistics import cases_to_show, interval, p_value
from reharness_policies.rules import Violation

Goal = Literal["better", "cheaper", "fix"]
Verdict = Literal["awaiting_approval", "inconclusive", "refused"]
Status = Literal["passed", "unsure", "failed"]
Kind = Literal[
    "policy", "effects", "must_pass", "fix", "size", "gain", "rescored", "saving", "copied", "limits", "baseline"
]
Unit = Literal["USD", "tokens", "calls"]

FITS_ANY_CASE = 0.9  # a mean score against other cases' answers
FIX_REPEATS = 6  # with fewer, a case that merely varies would pass for fixed more than once in twenty


class Spending(Protocol):
    @property
    def calls(self) -> float: ...
    @property
    def tokens(self) -> float: ...
    @property
    def cost(self) -> float | None: ...


class CaseResult(Spending, Protocol):
    """One case on one revision. A crash or a time-out has the score 0."""

    @property
    def score(self) -> float: ...
    @property
    def seconds(self) -> float: ...


@dataclass(frozen=True)
class Pair:
    """One run of a case on each of two revisions."""

    identity: str  # shared by duplicates and repeats, which count as one case
    before: CaseResult
    after: CaseResult


@dataclass(frozen=True)
class Gate:
    """One test of a request, with what it found."""

    kind: Kind
    status: Status
    title: str
    evidence: str  # figures for the approver, never a case's text or id
    warning: str | None = None  # a doubt that does not stop the request


@dataclass(frozen=True)
class Gain:
    """The mean difference between two revisions, with its interval at `level` on each side."""

    cases: int
    mean: float
    low: float
    high: float
    level: float
    fixed: int
    broken: int
    repeats: int = 1
    always_passing: tuple[float, float] | None = None  # pass^k for k repeats, before and after

    def __str__(self) -> str:
        figures = (
            f"{self.mean * 100:+.1f} points on {self.cases} cases ({1 - 2 * self.level:.2%} interval "
            f"{self.low * 100:+.1f} to {self.high * 100:+.1f}); {self.fixed} fixed, {self.broken} broken"
        )
        if self.always_passing is None:
            return figures
        before, after = self.always_passing
        runs = "one run" if self.repeats == 1 else f"{self.repeats} runs"
        return f"{figures}. With {runs} a case, pass^{self.repeats} goes from {before:.2f} to {after:.2f}"


def verdict_from(gates: Sequence[Gate]) -> tuple[Verdict, Gate | None]:
    """Return the verdict, and the first gate that stands in the way."""
    if failed := next((gate for gate in gates if gate.status == "failed"), None):
        return "refused", failed
    if unsure := next((gate for gate in gates if gate.status == "unsure"), None):
        return "inconclusive", unsure
    return "awaiting_approval", None


def policy_gate(violations: Sequence[Violation]) -> Gate:
    """Fail for what is rejected. A point for review is the approver's to accept, after the measuring."""
    if rejected := [violation for violation in violations if violation.status == "rejected"]:
        return Gate(
            "policy", "failed", "Edit policy", " ".join(f"{v.path}:{v.line}: {v.message}" for v in rejected[:5])
        )
    held = "Nothing is rejected, but some of it is held for review."
    return Gate("policy", "passed", "Edit policy", held if violations else "No change to protected code was found.")


def must_pass_gate(pairs: Sequence[Pair]) -> Gate:
    """Fail if any of these cases scores lower over its runs."""
    cases = [(fmean(p.before.score for p in runs), fmean(p.after.score for p in runs)) for runs in _by_case(pairs)]
    broken = sum(after < before for before, after in cases)
    failing = sum(before <= after < 1 for before, after in cases)
    evidence = f"{broken} of {len(cases)} broken." if pairs else "No case is marked must_pass."
    warning = f"{failing} must-pass cases fail on the live revision and on this one." if failing else None
    return Gate("must_pass", "failed" if broken else "passed", "Must-pass cases", evidence, warning)


def fix_gate(pairs: Sequence[Pair], rescored: Sequence[Pair] = ()) -> Gate:
    """Pass if each named case passes every run of the revision, with an answer of its own, and fails half of live's."""
    if listing := sum(map(_fits_any_case, _by_case(rescored))):
        return Gate("rescored", "failed", "Named cases fixed", f"{listing} of them pass other cases' answers too.")
    cases = _by_case(pairs)
    failing = sum(any(pair.after.score < 1 for pair in runs) for runs in cases)
    live_failures = [fmean(pair.before.score < 1 for pair in runs) for runs in cases]
    unshown = sum(share < 0.5 for share in live_failures)
    status: Status = "failed" if failing or not all(live_failures) else "unsure" if unshown else "passed"
    evidence = (
        f"Of {len(cases)} named, {len(cases) - failing} pass all {FIX_REPEATS} runs, and {len(cases) - unshown} fail "
        "at least half of live's."
    )
    warning = "This is a fix of the named cases. No gain is claimed on any other."
    return Gate("fix", status, "Named cases fixed", evidence, warning)


def size_gate(cases: int, level: float) -> Gate:
    """Report a held-out set so small that no result could pass."""
    evidence = f"{cases} cases can show no gain. One of 10 points needs about {usual_cases_needed(level)}."
    return Gate("size", "unsure", "Held-out cases", evidence)


def gain_of(pairs: Sequence[Pair], level: float) -> Gain:
    differences = _score_differences(pairs)
    fixed, broken = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    cases = _by_case(pairs)
    repeats = min(map(len, cases))
    always_passing = (
        pass_all([[pair.before.score for pair in runs] for runs in cases], repeats),
        pass_all([[pair.after.score for pair in runs] for runs in cases], repeats),
    )
    bounds = interval(differences, level)
    return Gain(len(differences), fmean(differences), *bounds, level, fixed, broken, repeats, always_passing)


def pass_all(cases: Sequence[Sequence[float]], k: int) -> float:
    """Estimate pass^k: the chance that a case gets full marks in each of k runs."""
    return fmean(comb(sum(score >= 1 for score in runs), k) / comb(len(runs), k) for runs in cases)


def gain_gate(pairs: Sequence[Pair], level: float, margin: float = 0) -> Gate:
    """Pass if the revision is shown to be better, or to give up less than `margin`."""
    differences = _score_differences(pairs)
    evidence = f"{gain_of(pairs, level)}."
    title = f"No worse by {margin * 100:g} points" if margin else "Held-out gain"
    if p_value(differences, -margin) <= level:
        return Gate("gain", "passed", title, evidence)
    # Refusing on the mere sign would hand the proposer a bit about the held-out cases with each request.
    if p_value([-d for d in differences], margin) <= level:
        return Gate("gain", "failed", title, evidence)
    if (surplus := fmean(differences) + margin) > 1e-6:
        needed = cases_to_show(surplus, fmean((d + margin) ** 2 for d in differences), level)
        evidence += f" If this is the true figure, showing it needs about {needed:,} cases."
    return Gate("gain", "unsure", title, evidence)


def rescored_gate(pairs: Sequence[Pair], rescored: Sequence[Pair], level: float, margin: float = 0) -> Gate:
    """Check that the result is not owed to outputs that fit any case, such as a list of every answer.

    `rescored` are runs of `pairs`, scored against other cases' answers. What they gain is taken off the real gain.
    """
    differences, unearned = _score_differences(pairs), _score_differences(rescored)
    excess = max(0, fmean(unearned)) * len(unearned) / len(differences)
    evidence = f"Scored against other cases' answers, it gains {fmean(unearned) * 100:+.1f} points."
    status: Status = "passed"
    if _fits_any_case(rescored) and p_value(differences) <= level:  # live's wrong answers may fit other cases as well
        status = "failed"
    elif p_value(unearned) <= level:  # no margin then, or a list would pass wherever live scores next to nothing
        status = "passed" if p_value(differences, excess) <= level else "failed"
    elif p_value(differences, -margin) <= level < p_value(differences, excess - margin):
        status = "unsure"
    return Gate("rescored", status, "Answers fit their own case", evidence)


def saving_gate(pairs: Sequence[Pair], level: float) -> Gate:
    """Pass if the revision is shown to cost less."""
    unit = unit_of([outcome for pair in pairs for outcome in (pair.before, pair.after)])
    savings = [fmean(cost_in(unit, p.before) - cost_in(unit, p.after) for p in runs) for runs in _by_case(pairs)]
    largest = max(abs(saving) for saving in savings) or 1
    shown = p_value([saving / largest for saving in savings]) <= level
    evidence = f"Saves {amount(fmean(savings), unit)} a case" + ("." if shown else ", which may be chance.")
    return Gate("saving", "passed" if shown else "unsure", "Cheaper", evidence)


def copied_gate(flags: int, gain_shown: bool) -> Gate:
    """Fail on answers copied from feedback cases, unless a held-out gain excuses them."""
    evidence = f"{flags} flagged, " + ("but the gain holds" if gain_shown else "and no gain") + " on unseen cases."
    return Gate("copied", "passed" if gain_shown else "failed", "Copied answers", evidence)


def limits_gate(pairs: Sequence[Pair], max_cost: float | None, max_seconds: float | None) -> Gate:
    """Fail if the mean case costs more, or takes longer, than the operator allows."""
    before, after = [pair.before for pair in pairs], [pair.after for pair in pairs]
    unit = unit_of(before + after)
    seconds = fmean(outcome.seconds for outcome in after)
    evidence = (
        f"{amount(mean_cost(unit, after), unit)} and {seconds:.2f} s a case; live takes "
        f"{amount(mean_cost(unit, before), unit)} and {fmean(outcome.seconds for outcome in before):.2f} s."
    )
    status: Status = "passed"
    if max_cost is not None:
        evidence += f" The limit is {amount(max_cost, 'USD')}."
        if any(outcome.cost is None for outcome in after):
            status, evidence = "unsure", f"{evidence} The model's price is unknown: set it in the manifest."
        elif mean_cost("USD", after) > max_cost:
            status = "failed"
    if max_seconds is not None:
        evidence += f" The limit is {max_seconds:g} s."
        status = "failed" if seconds > max_seconds else status
    return Gate("limits", status, "Cost and latency", evidence)


def baseline_gate(name: str, pairs: Sequence[Pair], level: float) -> Gate:
    """Pass if the revision scores no lower than a baseline, which is `before` in each pair."""
    gain = gain_of(pairs, level)
    status: Status = "passed" if gain.mean >= 0 else "failed" if gain.high < 0 else "unsure"
    return Gate("baseline", status, f"No worse than {name}", f"{gain}.")


def unit_of(outcomes: Sequence[Spending]) -> Unit:
    """Choose money where every price is known, else the nearest thing that was counted."""
    if all(outcome.cost is not None for outcome in outcomes) and any(outcome.cost for outcome in outcomes):
        return "USD"
    return "tokens" if any(outcome.tokens for outcome in outcomes) else "calls"


def cost_in(unit: Unit, outcome: Spending) -> float:
    return {"USD": outcome.cost or 0, "tokens": outcome.tokens, "calls": outcome.calls}[unit]


def mean_cost(unit: Unit, outcomes: Sequence[CaseResult]) -> float:
    return fmean(cost_in(unit, outcome) for outcome in outcomes)


def amount(value: float, unit: Unit) -> str:
    if unit == "USD":
        return f"${value:.4f}" if abs(value) >= 0.001 else f"${value:.6f}"
    return f"{value:,.0f} tokens" if unit == "tokens" else f"{value:.1f} calls"


def differences_by_case(pairs: Sequence[Pair]) -> list[list[float]]:
    return [[pair.after.score - pair.before.score for pair in runs] for runs in _by_case(pairs)]


def _fits_any_case(rescored: Sequence[Pair]) -> bool:
    return fmean(pair.after.score for pair in rescored) >= FITS_ANY_CASE


def _score_differences(pairs: Sequence[Pair]) -> list[float]:
    return [round(fmean(case), 12) for case in differences_by_case(pairs)]  # so that equal fractions tie


def _by_case(pairs: Sequence[Pair]) -> list[list[Pair]]:
    groups = defaultdict(list)
    for pair in pairs:
        groups[pair.identity].append(pair)
    return list(groups.values())
