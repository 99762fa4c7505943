"""The one unconfined process of a sandbox. It runs no revision code, and it ends all the others."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import sys

from . import linux, warm
from .gate import Gate
from .host import erase, process_groups, reap


def main(control: int) -> None:
    settings = json.loads(sys.stdin.buffer.readline())
    ours, theirs = socket.socketpair()
    if sys.platform == "linux":
        linux.adopt_orphans()
    warm_pid = os.fork()
    if warm_pid == 0:
        ours.close()
        os.setpgid(0, 0)
        warm.main(settings, socket.socket(fileno=control), theirs)
    os.close(control)
    theirs.close()
    try:
        listeners = socket.recv_fds(ours, 1, 1)[1]
        if listeners:
            _serve(Gate(listeners[0], warm_pid, settings["processes"]))
        sys.stdin.buffer.read()  # until the server closes it, which even a killed one does
    finally:
        _end_session()
        erase(settings["root"])


def _serve(gate: Gate) -> None:
    """Until the server or the last confined process has gone."""
    poller = select.poll()
    for fd in (0, gate.fd):
        poller.register(fd, select.POLLIN)
    while (ready := poller.poll(250)) in ([], [(gate.fd, select.POLLIN)]):
        if ready:
            gate.answer()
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
