import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.racing import run_race, simulate
from reharness_policies.selection import Race, best_candidate, lead, lead_needed, shows_gain, strictly_better


def raced(scores, breaches=None):
    """`breaches` maps an entrant to the position at which it breaches."""
    race = Race(list(scores), len(next(iter(scores.values()))))
    while heat := race.next_heat():
        names, positions = heat
        barred = [name for name in names if (breaches or {}).get(name) in positions]
        race.record({name: [scores[name][p] for p in positions] for name in names}, barred)
    return race


def test_the_gym_rule_keeps_the_parent_on_a_tie():
    assert strictly_better("p", {"a": [0, 1], "p": [1, 0]}) == "p"
    assert strictly_better("p", {"p": [0.3, 0], "a": [0.1, 0.2]}) == "p"
    assert strictly_better("p", {"p": [1, 0], "a": [1, 0.1]}) == "a"


def test_the_qa_rule_takes_a_worse_candidate_unless_there_is_none():
    assert best_candidate("p", {"p": [1, 1], "a": [0, 0], "b": [0, 1]}) == "b"
    assert best_candidate("p", {}) == "p"


def test_a_broken_entrant_costs_one_heat_and_equals_run_to_the_end():
    race = raced({"first": [1] * 64, "broken": [0] * 64, "twin": [1] * 64})
    assert (race.leader, [len(row) for row in race.scores.values()]) == ("first", [64, 4, 64])


def test_those_dropped_behind_a_barred_leader_come_back():
    race = raced(
        {"honest": [0] * 4 + [1] * 60, "cheat": [1] * 64, "accomplice": [1] * 64}, {"cheat": 9, "accomplice": 10}
    )
    assert race.leader == "honest"


def test_lead_is_paired():
    assert lead([1, 0.5], [0.75, 0.25]) == (0.25, 0)
    assert lead([1], [0]) == (1, float("inf"))


@given(st.data(), st.integers(1, 6), st.integers(1, 30))
def test_any_race_ends_with_an_unbarred_winner_that_beat_the_survivors(data, entrants, cases):
    row = st.lists(st.sampled_from([0, 0.3, 1]), min_size=cases, max_size=cases)
    scores = {str(n): data.draw(row) for n in range(entrants)}
    race = raced(scores, data.draw(st.dictionaries(st.sampled_from(list(scores)), st.integers(0, cases))))
    assert (race.leader is None) == (race.barred == set(scores))
    assert race.leader not in race.barred
    assert all(row == scores[name][: len(row)] for name, row in race.scores.items())
    assert all(lead(race.scores[race.leader], race.scores[name])[0] >= 0 for name in race.running)


def test_the_race_picks_as_well_as_the_full_protocol_for_under_45_percent():
    draw, runs, lost = random.Random(2), 0, 0
    for _ in range(600):
        truth, scores = simulate(0.65, draw)
        race = run_race(scores)
        runs += sum(map(len, race.scores.values())) / 600
        lost += (truth[best_candidate("", scores)] - truth[race.leader]) / 600
    assert runs <= 0.45 * 512
    assert lost <= 0.005


@pytest.mark.parametrize(
    ("gaps", "lines", "shown"),
    [
        ([1] * 11, 0, None),  # too few cases
        ([1] * 8 + [0] * 8, 0, True),
        ([1] + [0] * 63, 0, False),  # one case
        ([1] * 6 + [-1] * 3 + [0] * 55, 10, True),
        ([1] * 6 + [-1] * 3 + [0] * 55, 300, False),
        ([-1] + [0] * 11, 0, None),
        ([-1, -1] + [0] * 10, 0, False),  # behind by more than a standard error
        ([1, -1] * 15, 0, None),
        ([1, -1] * 16, 0, False),  # level at half the cases
        ([0] * 32, 0, None),
    ],
)
def test_a_longer_change_needs_a_wider_lead(gaps, lines, shown):
    assert shows_gain(gaps, 64, lead_needed(lines, points=0)) is shown


def test_lines_past_a_readable_size_cost_more():
    gaps = [1] * 2 + [0] * 62
    assert shows_gain(gaps, 64, lead_needed(76, points=0))
    assert not shows_gain(gaps, 64, lead_needed(76, points=0, excess_lines=76))
