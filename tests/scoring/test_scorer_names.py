from reharness.core import manifest
from reharness.improve import setting
from reharness.scoring.answers import COMPARISONS


def test_each_scorer_is_accepted_in_a_manifest_and_described_to_a_proposer():
    assert {*COMPARISONS, "judge"} == set(manifest.SCORERS) == set(setting.SCORERS)
