"""Each detector matches its one sample, and ignores the other."""

import textwrap

import pytest

from reharness_policies.edits import analyse
from reharness_policies.edits.checks.detectors import DETECTORS
from reharness_policies.rules import Rules


def finds(detector, body):
    tree = {"main.py": f"import agents, flask_login, hmac, os\ndef run():\n{textwrap.indent(body, ' ')}".encode()}
    code = analyse(tree, Rules("main:run")).open(tree, {}, {})
    return [node for statement in code.find("main:run").statements for node in detector.find(code, statement)]


@pytest.mark.parametrize("detector", DETECTORS, ids=lambda detector: detector.name)
def test_samples(detector):
    assert finds(detector, detector.matches)
    assert not finds(detector, detector.ignores)
