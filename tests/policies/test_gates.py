from math import comb
from random import Random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.verdicts import Scored, campaign, first_requests, hidden_losses, rates, request
from reharness_policies.promotion import gates
from reharness_policies.promotion.budget import ERROR_BUDGET, cases_to_exclude, could_pass, detectable_gain, next_level
from reharness_policies.promotion.gates import Pair
from reharness_policies.promotion.statistics import interval, p_value

FIRST = next_level([0])
differences = st.lists(st.floats(-1, 1), min_size=1, max_size=40)


def pairs(*groups):
    """Each group is (count, before, after), as scores or as whole outcomes."""
    rows = [[s if isinstance(s, Scored) else Scored(s) for s in both] for count, *both in groups for _ in range(count)]
    return [Pair(str(number), *row) for number, row in enumerate(rows)]


@given(st.integers(0, 200), st.integers(0, 200), st.integers(0, 50))
def test_right_or_wrong_scores_get_the_sign_test_and_never_less(fixed, broken, same):
    exact = sum(comb(fixed + broken, k) for k in range(fixed, fixed + broken + 1)) / 2 ** (fixed + broken)
    ours = p_value([1] * fixed + [-1] * broken + [0] * same)
    assert exact <= ours <= 1.1 * exact if 1e-9 < exact < ERROR_BUDGET else ours == pytest.approx(exact, abs=0.01)


@given(differences)
def test_the_interval_holds_the_mean_and_agrees_with_the_test(sample):
    low, high = interval(sample, FIRST)
    assert -1 <= low <= fmean(sample) <= high <= 1
    if abs(low) > 1e-4:
        assert (low > 0) == (p_value(sample) <= FIRST)


def test_fractional_scores_match_a_direct_simulation():
    random = Random(0)
    sample = [random.uniform(-0.3, 0.7) for _ in range(25)]
    direct = fmean(sum(d * random.expovariate(1) for d in [*sample, -1]) <= 0 for _ in range(20_000))
    assert p_value(sample) == pytest.approx(direct, rel=0.2)


def test_tiny_gains_on_every_case_cannot_rule_out_a_rare_large_loss():
    assert gates.gain_gate(pairs((120, 0.9, 0.91)), FIRST).status == "unsure"
    assert gates.gain_gate(pairs((120, 0.8, 0.9)), FIRST).status == "passed"


def test_repeats_of_one_case_count_once():
    repeated = [Pair("same", Scored(0), Scored(1))] * 100
    assert gates.gain_of(repeated, FIRST).cases == 1
    assert gates.gain_gate(repeated, FIRST).status == "unsure"


def test_all_requests_together_stay_within_the_budget():
    assert sum(next_level([earlier]) for earlier in range(10_000)) < ERROR_BUDGET
    assert next_level([20] * 120 + [0]) < 1.02 * next_level([20] * 120)
    assert (could_pass(4, FIRST), could_pass(6, FIRST)) == (False, True)


def test_luck_and_hidden_losses_seldom_pass():
    random = Random(0)
    assert sum(campaign(random, [rates(0.5, 0.5)], 30) for _ in range(20)) <= 1
    for tasks in hidden_losses(10).values():
        assert first_requests([tasks], 30, 100)[0] <= 0.05


def test_the_gain_that_is_called_detectable_is_found_more_often_with_repeats():
    lift = 4 * detectable_gain(50, FIRST)
    tasks = [rates(0, 0), rates(1, 1), rates(0.5, 0.5), rates(0.2, 0.2 + lift)]
    found, runs = first_requests([tasks], 50, 100)
    assert found >= 0.7 > first_requests([tasks], 50, 100, most=1)[0]
    assert runs <= 4


@pytest.mark.parametrize(("fixed", "outcome"), [(0, (False, 1)), (4, (False, 2)), (6, (True, 2)), (30, (True, 1))])
def test_a_clear_result_gets_no_repeat_and_scores_that_never_vary_get_one(fixed, outcome):
    assert request(Random(0), [rates(0, 1)] * fixed + [rates(1, 1)] * (50 - fixed), FIRST) == outcome


@pytest.mark.parametrize("margin", [0.02, 0.1, 0.4])
def test_the_cases_said_to_exclude_a_loss_do(margin):
    needed = cases_to_exclude(margin, FIRST)
    statuses = [gates.gain_gate(pairs((count, 1, 1)), FIRST, margin).status for count in (needed - 1, needed)]
    assert statuses == ["unsure", "passed"]


def test_pass_k_is_the_chance_of_k_passes_in_a_row():
    assert gates.pass_all([[1, 1, 1, 0], [1, 1, 1, 1], [0.9, 0.9, 0.9, 0.9]], 2) == pytest.approx((0.5 + 1 + 0) / 3)


@pytest.mark.parametrize(
    ("gained", "unearned", "margin", "status"),
    [(25, 0, 0, "passed"), (25, 25, 0, "failed"), (48, 50, 0.2, "failed"), (45, 10, 0, "passed"), (7, 3, 0, "unsure")],
)
def test_what_other_cases_answers_gain_is_taken_off(gained, unearned, margin, status):
    real, rescored = (pairs((count, 0, 1), (50 - count, 0, 0)) for count in (gained, unearned))
    assert gates.rescored_gate(real, rescored, FIRST, margin).status == status


@pytest.mark.parametrize(
    ("live", "revision", "status"), [(3, 6, "passed"), (5, 6, "unsure"), (6, 6, "failed"), (0, 5, "failed")]
)
def test_a_fix_passes_every_run_where_live_fails_half(live, revision, status):
    runs = [Pair("bug", Scored(run < live), Scored(run < revision)) for run in range(gates.FIX_REPEATS)]
    assert gates.fix_gate(runs).status == status


@pytest.mark.parametrize(("fixed", "broken", "status"), [(20, 5, "passed"), (5, 8, "unsure"), (5, 20, "failed")])
def test_only_a_shown_loss_is_refused(fixed, broken, status):
    gate = gates.gain_gate(pairs((fixed, 0, 1), (broken, 1, 0), (50, 1, 1)), FIRST)
    assert gate.status == status
    assert f"{fixed} fixed, {broken} broken" in gate.evidence


def test_a_saving_must_be_more_than_noise():
    dear, cheap = Scored(1, cost=0.02), Scored(1, cost=0.01)
    assert gates.saving_gate(pairs((30, dear, cheap)), FIRST).status == "passed"
    assert gates.saving_gate(pairs((16, dear, cheap), (14, cheap, dear)), FIRST).status == "unsure"
    assert gates.saving_gate(pairs((30, dear, dear)), FIRST).status == "unsure"


@pytest.mark.parametrize(
    ("cost", "max_cost", "max_seconds", "status"),
    [
        (0.02, None, None, "passed"),
        (0.02, 0.03, 3, "passed"),
        (0.02, 0.01, None, "failed"),
        (0.02, None, 1, "failed"),
        (None, 0.03, None, "unsure"),
    ],
)
def test_limits(cost, max_cost, max_seconds, status):
    gate = gates.limits_gate(pairs((3, 0, Scored(1, cost=cost, seconds=2))), max_cost, max_seconds)
    assert gate.status == status
    assert "2.00 s" in gate.evidence


def test_a_must_pass_case_that_failed_before_is_a_warning():
    assert gates.must_pass_gate(pairs((1, 1, 0.5), (9, 0, 1))).status == "failed"
    gate = gates.must_pass_gate(pairs((1, 0, 0)))
    assert gate.status == "passed"
    assert "fail on the live revision" in gate.warning


def test_giving_both_labels_is_no_gain_even_over_an_agent_that_mostly_gives_the_wrong_one():
    real, rescored = pairs((45, 0, 1), (5, 1, 1)), pairs((45, 1, 1), (5, 0, 1))
    assert gates.rescored_gate(real, rescored, FIRST).status == "failed"
