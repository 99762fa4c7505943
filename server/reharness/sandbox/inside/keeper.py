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
from .host import erase, process_groups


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
        signal.signal(signal.SIGCHLD, _reap)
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
    while poller.poll() == [(gate.fd, select.POLLIN)]:
        gate.answer()


def _reap(*_: object) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _end_session() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    while True:
        for group in process_groups(os.getpid()).keys() - {os.getpid()}:
            with contextlib.suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            return
        _reap()
