import pytest

from tests.traces.builders import ECHO


@pytest.fixture
def harness(make_harness):
    return make_harness(ECHO)
