import random
from types import SimpleNamespace

from reharness_policies.promotion.gates import Pair
from reharness_policies.promotion.regression import RETESTS, cases_to_retest, regression_gate


def fails(chance, rates):
    """Play one comparison. `rates` has each case's chance of passing, on the base and with the change."""

    def pair(case):
        scores = (float(chance.random() < rate) for rate in rates[case])
        return Pair(str(case), *(SimpleNamespace(score=score) for score in scores))

    first = [pair(case) for case in range(len(rates))]
    retests = [pair(int(case)) for case in sorted(cases_to_retest(first)) for _ in range(RETESTS)]
    return regression_gate(first, retests).status == "failed"


def test_a_sampled_model_seldom_fails_against_itself_and_a_real_loss_is_found():
    chance = random.Random(0)
    same = [(rate, rate) for rate in [0.5] * 15 + [0.95] * 35]
    assert sum(fails(chance, same) for _ in range(200)) <= 10
    assert sum(fails(chance, same[:-6] + [(0.95, 0.05)] * 6) for _ in range(50)) >= 45


def test_a_trade_of_one_case_for_another_is_no_regression():
    assert not fails(random.Random(0), [(1, 0), (0, 1), (1, 1)])
    assert fails(random.Random(0), [(1, 0), (1, 1), (1, 1)])
