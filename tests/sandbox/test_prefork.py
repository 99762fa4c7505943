"""Processes that are forked ahead, and wait for a case."""

import contextlib
import os
import select
import signal

import anyio

from reharness.sandbox.inside.confine.host import process_groups
from tests.support.sandbox import agent, linux_only

NAPPING = "import os, time\ndef answer(seconds):\n time.sleep(seconds or 0)\n return [os.getppid(), os.getsid(0)]"


async def leave_processes_waiting(run):
    """Returns a function that lists them."""
    async with anyio.create_task_group() as crowd:  # only a sandbox in demand forks ahead
        for _ in range(8):
            crowd.start_soon(run, 60)
        for _ in range(12):
            warm, session = (await run()).output
        crowd.cancel_scope.cancel()
    await anyio.sleep(0.3)
    return lambda: process_groups(session).keys() - {warm, session}


@linux_only
async def test_an_idle_sandbox_keeps_no_process_waiting():
    async with agent(NAPPING) as run:
        waiting = await leave_processes_waiting(run)
        assert waiting()
        with anyio.fail_after(30):
            while waiting():
                await anyio.sleep(0.1)
        assert (await run()).error is None


@linux_only
async def test_a_process_that_was_killed_while_it_waited_for_a_case_fails_none():
    async with agent(NAPPING) as run:
        waiting = (await leave_processes_waiting(run))()
        assert waiting
        for pid in waiting:
            with contextlib.suppress(ProcessLookupError):
                gone = os.pidfd_open(pid)
                os.kill(pid, signal.SIGKILL)
                select.select([gone], [], [], 10)
                os.close(gone)
        assert [(await run()).error for _ in range(12)] == [None] * 12
