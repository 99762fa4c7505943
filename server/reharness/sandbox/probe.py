"""A back end proves itself on this machine, with this interpreter, before it runs a revision."""

import os
import socket
import sys
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import anyio

from reharness.core.manifest import Limits
from reharness.errors import ReharnessError
from reharness.sandbox.backends import Backend, this_machine
from reharness.sandbox.confined import NoHost, confine
from reharness.sandbox.contract import Job, Program
from reharness.sandbox.view import INSIDE

T = TypeVar("T")
_proven: set[tuple[Backend, Path | None]] = set()


def probe(python: Path | None = None) -> None:
    """Test the sandbox, and raise ReharnessError if none works here."""
    wait_for(prove(this_machine(), python))


def wait_for(work: Coroutine[object, object, T]) -> T:
    """Run a coroutine in a thread of its own, since the caller may be inside an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(anyio.run, lambda: work).result()


async def prove(backend: Backend, python: Path | None) -> None:
    if (backend, python) in _proven:
        return
    tree = {"selftest.py": (INSIDE / "selftest.py").read_bytes()}
    program = Program(tree, "selftest:run", Limits(disk_mb=1), python)
    async with confine(program, backend) as sandbox:
        file = sandbox.root / "private"
        file.touch()
        # A socket's path must be short, which only on macOS the temporary folder is sure to be.
        unix = f"\0{sandbox.root.name}" if sys.platform == "linux" else str(sandbox.root / "socket")
        with (
            socket.create_server(("127.0.0.1", 0)) as tcp,
            socket.socket(type=socket.SOCK_DGRAM) as udp,
            socket.socket(socket.AF_UNIX) as named,
        ):
            udp.bind(("127.0.0.1", 0))
            named.bind(unix)
            named.listen()
            ports = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
            outcome = await sandbox.run(Job({"file": str(file), "unix": unix, "pid": os.getpid(), **ports}), NoHost())
    if outcome.output != "":
        fault = outcome.error or f"a case could {outcome.output}"
        raise ReharnessError(f"The sandbox failed its own test, so nothing is evaluated: {fault}. See docs/sandbox.md.")
    _proven.add((backend, python))
