from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reharness.sandbox.backends import Backend, this_machine
from reharness.sandbox.confined import Confined, confine
from reharness.sandbox.contract import Program
from reharness.sandbox.probe import prove


@asynccontextmanager
async def open_sandbox(program: Program, backend: Backend | None = None) -> AsyncIterator[Confined]:
    """Open a program's sandbox, or raise ReharnessError where none works.

    A revision that cannot be imported fails each case instead.
    """
    backend = backend or this_machine()
    await prove(backend, program.python)
    async with confine(program, backend) as sandbox:
        yield sandbox
