import os

import pytest

slow = pytest.mark.skipif(not os.environ.get("REHARNESS_TEST_ALL"), reason="slow: set REHARNESS_TEST_ALL")


def needs(available, reason):
    """Skip for a user who lacks a heavy dependency. CI installs them all, so there it is a failure."""
    if not available:
        if os.environ.get("REHARNESS_TEST_ALL"):
            pytest.fail(f"needs {reason}")
        pytest.skip(f"needs {reason}", allow_module_level=True)
