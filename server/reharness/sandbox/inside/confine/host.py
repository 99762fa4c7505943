"""Housekeeping of processes and folders, shared by the reaper, the warm process and the server."""

from __future__ import annotations

import contextlib
import os
import sys


def process_groups(session: int) -> dict[int, list[int]]:
    """List a sandbox's processes by group. Each case is one group, and cannot leave it."""
    if sys.platform == "linux":
        names = os.listdir("/proc")
    else:
        with os.popen("/bin/ps -A -o pid=") as listing:
            names = listing.read().split()
    groups: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, names)):
        try:
            if pid and os.getsid(pid) == session:
                groups.setdefault(os.getpgid(pid), []).append(pid)
        except OSError:
            continue
    return groups


def signal_group(group: int, number: int) -> bool:
    """Signal a group, and tell whether any process was there."""
    found = False
    for target in (-group, group):  # only on Linux is the first process bound to stay in its group
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)
            found = True
    return found


def reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def erase(folder: str) -> None:
    import shutil
    import subprocess

    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):  # a case can make folders that are locked, or nested without end
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, folder], stderr=subprocess.DEVNULL, check=False)
