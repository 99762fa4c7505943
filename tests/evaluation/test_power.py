import pytest

from reharness.core.case import SPLITS
from reharness.evaluation.power import describe_power
from reharness.harnesses.cases.splits import load_cases
from tests.support.promotions import AGENT, cases


@pytest.mark.parametrize(
    ("count", "sizes", "said"),
    [
        (5, [1, 1, 3], "no gain on 3 held-out questions. A gain of 10 points needs about 110. A fix needs 33."),
        (83, [17, 17, 49], "a gain of about 16 points on 49 held-out questions. A gain of 10 points needs about 110."),
        (400, [100, 100, 200], "a gain of about 7 points on 200 held-out questions."),
    ],
)
def test_a_small_set_holds_out_more_and_its_owner_is_told_what_it_can_show(app, make_harness, count, sizes, said):
    harness = make_harness({"agent.py": AGENT}, cases(count, split=None))
    assert [len(load_cases(app, harness, split)) for split in SPLITS] == sizes
    assert describe_power(app, harness) == f"A promotion can detect {said}"
