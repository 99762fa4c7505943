"""The process that loads the agent's libraries once, and forks a fresh process for each case."""

from __future__ import annotations

import contextlib
import os
import resource
import select
import site
import socket
import sys
from typing import Any

from . import channel, forking
from .adapt import overlay
from .confine import linux, macos
from .confine.host import reap
from .revision import Revision


def main(settings: dict[str, Any], control: socket.socket, reaper: socket.socket) -> None:
    confinement = (macos if "profile" in settings else linux).Confinement(settings)
    for limit, value in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, settings["disk"])):
        resource.setrlimit(limit, (value, value))
    descriptors = min(1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    listeners = confinement.enter_warm()
    with reaper:
        if listeners:
            socket.send_fds(reaper, [b"+"], listeners)
            os.close(listeners[0])
    channel.send(control.fileno(), {"pid": os.getpid()})
    _silence()
    sys.dont_write_bytecode = True
    del sys.argv[1:]
    os.environ.update(settings["env"])
    forking.note_hooks()
    overlay.install(settings)
    overlay.move_in(settings["warm_scratch"])
    vars(site)["execsitecustomize"] = lambda: None
    site.main()  # installed packages' start-up hooks, now that they are confined
    revision = Revision(settings)
    if settings["libraries"] is None and confinement.confines_import:
        _import_once(revision, control, settings["warm_scratch"])
    revision.preload(settings["libraries"] or [])
    channel.send(control.fileno(), {})
    _fork_cases(control, confinement, revision, settings)


def _import_once(revision: Revision, control: socket.socket, scratch: str) -> None:
    """Import the revision for all cases. If they cannot share that, the server starts over with the libraries alone."""

    def give_up() -> None:
        channel.send(control.fileno(), {"libraries": revision.libraries()})
        os._exit(0)

    channel.before_any_case = give_up
    if not revision.import_is_shareable(scratch):
        give_up()
    channel.before_any_case = None


def _fork_cases(control: socket.socket, confinement: Any, revision: Revision, settings: dict[str, Any]) -> None:
    control.setblocking(True)
    fork = forking.prepare()
    while True:
        asked = select.select([control], [], [], 0.25)[0]
        reap()
        if not asked:
            continue
        name, (control_socket, connection) = channel.receive_fds(control, 8)
        scratch = f"{settings['scratch']}/{name.decode()}"
        pid = fork()
        if pid == 0:
            control.close()
            fault = _enter(confinement, scratch)
            channel.attach(control_socket, connection)
            return channel.finish(error=fault) if fault else revision.run(channel.job)
        with contextlib.suppress(OSError):  # the server may have given the case up
            os.setpgid(pid, pid)
            os.write(control_socket, pid.to_bytes(4, "big"))
        os.close(control_socket)
        os.close(connection)


def _enter(confinement: Any, scratch: str) -> str | None:
    try:
        confinement.enter_case(scratch)
        overlay.move_in(scratch)
    except OSError as error:
        return f"The case could not be confined: {error}"
    return None


def _silence() -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(nothing, fd)
    os.close(nothing)
