import random

from reharness_policies.promotion.watch import Sums, mean_shift, rate_shift


def shares(hits, traces, hours=range(1)):
    return {hour: Sums(traces, hits, hits) for hour in hours}


def test_repeated_looks_raise_few_false_alarms_and_find_a_doubled_rate():
    chance = random.Random(0)

    def hour(rate):
        return shares(sum(chance.random() < rate for _ in range(100)), 100)[0]

    def alarms(rate, looks):
        before, after = {n: hour(0.1) for n in range(10)}, {}
        for number in range(10, 10 + looks):
            after[number] = hour(rate)
            if rate_shift(before, after, 0.03).direction == "worse":
                return True
        return False

    assert sum(alarms(0.1, 30) for _ in range(100)) <= 5
    assert sum(alarms(0.2, 5) for _ in range(100)) >= 90


def test_one_rare_event_or_a_handful_of_traces_shows_nothing():
    assert rate_shift(shares(10, 10_000), shares(1, 20), 0.03).direction == "unclear"
    assert rate_shift(shares(0, 1000), shares(0, 1000), 0.03).direction == "unclear"
    assert rate_shift(shares(0, 1000), shares(19, 19), 0.03) is None


def test_an_hour_like_those_before_the_release_is_no_regression():
    peak = shares(300, 2000, [50])
    assert rate_shift(shares(200, 2000, range(48)), peak, 0.03).direction == "worse"
    swinging = shares(100, 2000, range(0, 48, 2)) | shares(300, 2000, range(1, 48, 2))
    assert rate_shift(swinging, peak, 0.03).direction == "unclear"


def test_a_rise_in_cost_that_the_approver_was_shown_is_no_regression():
    before, after = {0: Sums(100, 100, 101)}, {1: Sums(100, 200, 401)}
    assert mean_shift(before, after, 0.005).direction == "worse"
    assert mean_shift(before, after, 0.005, expected=2).direction == "unclear"
