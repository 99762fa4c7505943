import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import needs, slow

PRIVATE_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]


@slow
def test_everything_that_writes_on_a_disk_that_is_really_full(tmp_path, monkeypatch):
    monkeypatch.setenv("REHARNESS_TEST_STORE", "sqlite")
    mount = [*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    allowed = shutil.which("unshare") and subprocess.run(mount, capture_output=True).returncode == 0
    needs(allowed, "a private mount namespace (Linux, with user namespaces)")
    tests = [Path(__file__).with_name("full_disk.py"), "-n0", "-p", "no:cacheprovider", "--basetemp", tmp_path / "run"]
    done = subprocess.run([*PRIVATE_MOUNTS, sys.executable, "-m", "pytest", *tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
