"""Other machines, as far as this one can stand in for them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from reharness.errors import ReharnessError
from reharness.sandbox.backends import Landlock, Seatbelt
from reharness.sandbox.probe import prove
from tests.support import slow
from tests.support.sandbox import linux_only

pytestmark = linux_only
REPOSITORY = Path(__file__).parents[2]

# Stands in for a host that has a seccomp filter of its own around the server.
UNDER_A_FILTER = """
import asyncio, ctypes, struct, sys
from reharness.errors import ReharnessError
from reharness.sandbox.inside.confine.syscalls import numbers
from tests.support.sandbox import run_once

refused, flags = map(int, sys.argv[1:])
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, refused), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
libc.prctl(38, 1, 0, 0, 0)
assert libc.syscall(numbers()["seccomp"], 1, flags, struct.pack("HP", len(rules), ctypes.addressof(code))) >= 0
try:
    print(asyncio.run(run_once("import os\\ndef answer(_): return os.fork()")).error)
except ReharnessError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("refused", "flags", "message"),
    [(444, 0, "needs Landlock"), (446, 0, "could not start"), (9999, 8, "BlockingIOError")],
    ids=["no Landlock", "Landlock refused", "the listener is taken"],
)
def test_a_lesser_kernel_is_refused_or_allows_less(refused, flags, message):
    command = [sys.executable, "-c", UNDER_A_FILTER, str(refused), str(flags)]
    assert message in subprocess.check_output(command, cwd=REPOSITORY, text=True)


async def test_a_back_end_that_does_not_confine_fails_the_probe():
    class Leaky(Landlock):
        def settings(self, readable, listable):
            return super().settings([*readable, "/tmp"], listable)

    with pytest.raises(ReharnessError, match="could read a private file"):
        await prove(Leaky(1), None)
    with pytest.raises(ReharnessError, match="could not start"):
        await prove(Seatbelt(), None)


def test_a_path_stays_text_in_a_seatbelt_profile():
    profile = Seatbelt().settings(['/a") (allow default) ("\\'], [])["profile"]
    assert r'(subpath "/a\") (allow default) (\"\\")' in profile


@slow
def test_the_contract_holds_for_an_ordinary_user_too():
    if os.getuid():
        pytest.skip("this whole run is an ordinary user's")
    path = os.pathsep.join(entry for entry in sys.path if not entry.startswith(sys.base_prefix))
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": REPOSITORY, "capture_output": True}
    nobody["env"] = {"PYTHONPATH": path, "PATH": "/usr/bin:/bin", "USER": "reharness-test"}
    nobody["env"] |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "anyio.pytest_plugin"}
    for python in (sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"):
        try:
            subprocess.run([python, "-c", "import _pytest"], check=True, **nobody)
        except (OSError, subprocess.CalledProcessError):
            continue
        tests = ["tests/sandbox/test_walls.py", "tests/sandbox/test_limits.py", "-k", "native or disk_is"]
        options = ["-p", "no:cacheprovider", "-o", "addopts=--import-mode=importlib"]
        done = subprocess.run([python, "-m", "pytest", *options, *tests], text=True, **nobody)
        assert done.returncode == 0, done.stdout
        return
    pytest.skip("no interpreter here is open to other users")
