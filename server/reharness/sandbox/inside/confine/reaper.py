"""The one unconfined process of a sandbox. It runs no revision code, and it ends all the others."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import sys
from typing import Any

from .. import forkserver
from . import linux
from .host import erase, process_groups, reap
from .seccomp_notify import SyscallListener


def main(inherited: int, root: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager sends it to every process at once
    control = os.dup(inherited)  # a busy server's number can be too high for `select`
    os.close(inherited)
    try:
        if (line := sys.stdin.buffer.readline()).endswith(b"\n"):
            _fork_and_serve(json.loads(line), control)
    finally:
        _end_session()
        erase(root)


def _fork_and_serve(settings: dict[str, Any], control: int) -> None:
    ours, theirs = socket.socketpair()
    if sys.platform == "linux":
        linux.adopt_orphans()
    warm_pid = os.fork()
    if warm_pid == 0:
        try:
            ours.close()
            os.setpgid(0, 0)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            forkserver.main(settings, socket.socket(fileno=control), theirs)
        except Exception as error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(0)
    os.close(control)
    theirs.close()
    if listeners := socket.recv_fds(ours, 1, 1)[1]:
        _serve(SyscallListener(listeners[0], warm_pid, settings["processes"]))
    sys.stdin.buffer.read()  # until the server closes it, which even a killed one does


def _serve(listener: SyscallListener) -> None:
    """Answer system calls until the server or the last confined process has gone."""
    poller = select.poll()
    for fd in (0, listener.fd):
        poller.register(fd, select.POLLIN)
    while (ready := poller.poll(250)) in ([], [(listener.fd, select.POLLIN)]):
        if ready:
            listener.answer()
        reap()  # not in a signal handler, which could interrupt an answer and leave its caller waiting


def _end_session() -> None:
    while True:
        for group in process_groups(os.getpid()).keys() - {os.getpid()}:
            with contextlib.suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            return
        reap()
