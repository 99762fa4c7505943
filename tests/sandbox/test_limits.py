"""The contract of every back end: what a case cannot use up. Each test stays small even if its limit fails."""

import asyncio
import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from reharness.core.manifest import Limits
from reharness.errors import RunInterrupted
from reharness.sandbox.contract import CallRefused
from reharness.sandbox.inside.confine.host import process_groups
from reharness.sandbox.scratch import Scratch
from reharness.sandbox.usage import measure, measure_with_ps
from reharness.sandbox.watchdog import Watchdog, Watched
from tests.support.sandbox import BACKENDS, StubHost, agent, linux_only, output_of, run_once

every_backend = pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)

SLEEPING_CHILD = """
    import os, subprocess, time
    def answer(loops, ctx):
        if loops:
            child = subprocess.Popen(["sleep", "30"], start_new_session=True)
            ctx.llm(f"{os.getpid()} {child.pid}")
            end = time.time() + 30
            while time.time() < end:
                time.sleep(0.001)
        return "done"
"""


def assert_gone(pids):
    for pid in map(int, pids):
        with contextlib.suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid)) as process:
            assert select.select([process], [], [], 10)[0], f"process {pid} lives on"


@linux_only
async def test_a_timeout_ends_the_case_and_its_child_and_the_next_case_runs():
    host = StubHost()
    async with agent(SLEEPING_CHILD, limits={"seconds_per_case": 0.5}) as run:
        outcome = await run(True, host)
        assert outcome.timed_out and "0.5 s" in outcome.error and 0.5 < outcome.seconds < 2
        assert_gone(host.prompts[0].split())
        assert (await run(False)).output == "done"


@every_backend
async def test_a_busy_loop_times_out(backend):
    code = "import time\ndef answer(_):\n    while time.process_time() < 10: pass"
    assert (await run_once(code, backend=backend, limits={"seconds_per_case": 0.05})).timed_out


@linux_only
async def test_cancelling_a_case_ends_its_processes():
    host = StubHost()
    async with agent(SLEEPING_CHILD) as run:
        with anyio.CancelScope() as scope:

            async def cancel(messages, options):
                host.prompts.append(messages[0]["content"])
                scope.cancel()

            host.llm = cancel
            await run(True, host)
        assert_gone(host.prompts[0].split())


@linux_only
@pytest.mark.parametrize("everyone", [False, True], ids=["kill -9", "a service is stopped"])
def test_the_servers_death_ends_every_process_and_removes_the_files(tmp_path, everyone):
    server = f"""
import asyncio
from tests.support.sandbox import StubHost, run_once
class Telling(StubHost):
    async def llm(self, messages, options):
        print(messages[0]["content"], flush=True)
asyncio.run(run_once({SLEEPING_CHILD!r}, True, Telling()))
"""
    options = {
        "stdout": subprocess.PIPE,
        "cwd": Path(__file__).parents[2],
        "env": os.environ | {"TMPDIR": str(tmp_path)},
    }
    with subprocess.Popen([sys.executable, "-c", server], **options) as process:
        case = int(process.stdout.readline().split()[0])
        pids = [pid for group in process_groups(os.getsid(case)).values() for pid in group]
        for pid in sorted(pids, reverse=True) * everyone:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        process.kill()
    assert len(pids) == 4  # the reaper, the warm process, the case and its child
    assert_gone(pids)
    assert not list(tmp_path.glob("reharness-*"))


@linux_only
async def test_losing_the_sandbox_is_no_score():
    class Killing(StubHost):
        async def llm(self, messages, options):
            os.kill(int(messages[0]["content"]), signal.SIGKILL)

    code = "import os, time\ndef answer(_, ctx): ctx.llm(str(os.getppid())); time.sleep(10)"
    with pytest.raises(RunInterrupted, match="has gone"):
        await run_once(code, host=Killing())


async def test_a_server_with_many_open_files_still_starts_sandboxes():
    code = "def answer(_): return 'ok'"
    assert await output_of(code) == "ok"  # which raises the limit on open files
    with contextlib.ExitStack() as files:
        for _ in range(1024):
            files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        assert await output_of(code) == "ok"


async def test_the_cases_clock_and_the_clients_stop_while_a_call_queues():
    class Queueing(StubHost):
        since = None

        async def llm(self, messages, options):
            self.since = anyio.current_time()
            await anyio.sleep(0.6)
            return "ok"

        def paused_seconds(self):
            return anyio.current_time() - self.since if self.since else 0

        async def http(self, method, path, body):
            await self.llm([], {})
            return await super().http(method, path, body)

    code = """
        import os, urllib.request
        def answer(_): return urllib.request.urlopen(os.environ["OPENAI_BASE_URL"], b"{}", timeout=0.1).status
    """
    assert await output_of(code, host=Queueing(), limits={"seconds_per_case": 0.3}) == 200


async def test_waiting_for_a_core_is_not_charged():
    code = "import time\ndef answer(_):\n    while time.process_time() < 0.04: pass"
    cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else pytest.skip("needs CPU affinity")
    os.sched_setaffinity(0, cores[:1])
    try:
        async with agent(code, limits={"seconds_per_case": 0.5}) as run:
            outcomes = await asyncio.gather(*(run() for _ in range(20)))
    finally:
        os.sched_setaffinity(0, cores)
    assert [outcome.error for outcome in outcomes] == [None] * 20


@every_backend
@pytest.mark.parametrize("grab", ["bytearray(b'x') * (200 << 20)", "mmap.mmap(-1, 200 << 20); kept.write(b'x' * 9)"])
async def test_memory_is_limited(backend, grab):
    if "mmap" in grab and sys.platform != "linux":
        pytest.skip("untouched pages are no memory")
    code = f"import mmap, time\ndef answer(_):\n    kept = {grab}\n    time.sleep(5)"
    error = (await run_once(code, backend=backend, limits={"memory_mb": 100})).error
    assert error.startswith(("MemoryError", "PermissionError", "Used more than 100 MB"))


@linux_only
async def test_memory_is_counted_across_processes_and_shared_pages_once():
    code = """
        import os, time
        shared = b"x" * (40 << 20)
        def answer(megabytes):
            for _ in range(3):
                if os.fork() == 0:
                    kept = b"x" * (megabytes << 20)
                    time.sleep(10)
                    os._exit(0)
            time.sleep(10 if megabytes else 0.3)
    """
    async with agent(code, limits={"memory_mb": 100}) as run:
        assert "100 MB of memory" in (await run(40)).error
        assert (await run(0)).error is None


@every_backend
async def test_processes_are_limited(backend):
    code = """
        import os, time
        def answer(_):
            for started in range(40):
                try:
                    if os.fork() == 0:
                        time.sleep(10)
                        os._exit(0)
                except OSError:
                    return started
    """
    allowed = 4 if getattr(backend, "gate", False) else 0
    assert await output_of(code, backend=backend, limits={"processes": 5}) == allowed


@linux_only
async def test_a_shell_can_run_long_pipelines_and_a_case_can_end_its_own_child():
    code = """
        import subprocess
        def answer(_):
            child = subprocess.Popen(["sleep", "30"])
            child.kill()
            script = "for n in $(seq 20); do true | true | true | true | echo $n; done"
            return [child.wait(), len(subprocess.check_output(script, shell=True).split())]
    """
    assert await output_of(code) == [-signal.SIGKILL, 20]


FILLS = {
    "one file": "open('f', 'wb').write(bytes(8 << 20))",
    "many files": "for n in range(8): open(str(n), 'wb').write(bytes(1 << 20))",
    "empty files": "for n in range(600): open(str(n), 'w').close()",
    "a locked folder": "os.mkdir('d', 0o300); [open(f'd/{n}', 'wb').write(bytes(1 << 20)) for n in range(8)]",
    "deleted files": "fs = [tempfile.TemporaryFile() for _ in range(8)]; [f.write(bytes(1 << 20)) for f in fs]; spin()",
}


@pytest.mark.parametrize("fill", FILLS.values(), ids=FILLS)
async def test_disk_is_limited(fill):
    if "spin" in fill and sys.platform != "linux":
        pytest.skip("deleted files are counted through /proc")
    code = (
        f"import os, tempfile, time\ndef spin():\n    while time.process_time() < 5: pass\ndef answer(_):\n    {fill}"
    )
    error = (await run_once(code, limits={"disk_mb": 2})).error
    assert "2 MB (disk_mb)" in error or "File too large" in error


async def test_what_a_case_says_is_bounded_and_checked():
    code = """
        import os, socket
        from _reharness import channel
        def answer(statement, ctx):
            exec(statement)
            return "done"
    """
    raw = "os.write(line := channel.new_connection(), {!r}); assert b'refused' in os.read(line, 999)"
    expected = {
        "print('x' * (20 << 20))": None,
        "channel.finish(output='x' * (2 << 20)); os._exit(0)": "over the limit of 1 MB",
        "ctx.llm('x' * (17 << 20))": "more than 16 MB",
        "ctx.search('a', -1)": "CallRefused: `search.k`",
        "lines = [channel.new_connection() for _ in range(300)]": "more than 256 connections",
        "channel.ask('effect', name='made:up')": "not an effect",
        raw.format(b'{"kind": "cost", "value": 0}\n'): None,
        raw.format(b'{"kind": "end", "output": ' + b"[" * 5000 + b"\n"): None,
        raw.format(b"nonsense\r\nmore\r\n\r\n"): "not HTTP",
        raw.format(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999999\r\n\r\n"): "more than 16 MB",
        "os._exit(0)": "without an answer",
        "import ctypes; ctypes.string_at(0)": "without an answer",
    }
    async with agent(code) as run:
        for statement, error in expected.items():
            outcome = await run(statement)
            assert error in str(outcome.error) if error else outcome.output == "done", statement[:80]


async def test_a_refusal_can_be_caught_but_an_interruption_ends_the_case():
    class Failing(StubHost):
        async def llm(self, messages, options):
            raise {"refuse": CallRefused, "interrupt": RunInterrupted}[messages[0]["content"]]("no")

    code = "def answer(prompt, ctx):\n    try: ctx.llm(prompt)\n    except BaseException as error: return str(error)"
    async with agent(code) as run:
        assert (await run("refuse", Failing())).output == "no"
        with pytest.raises(RunInterrupted):
            await run("interrupt", Failing())


@pytest.fixture
def session():
    """Two groups in a session of their own, one of which holds 30 MB more."""
    code = """
import os, sys
for size in (1, 30 << 20):
    if os.fork() == 0:
        os.setpgid(0, 0)
        kept = b"x" * size
        os.write(1, b"%d %d\\n" % (size, os.getpid()))
        break
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True, **pipes) as leader:
        (_, small), (_, large) = sorted(tuple(map(int, leader.stdout.readline().split())) for _ in range(2))
        yield leader.pid, small, large
        for pid in (small, large):
            os.kill(pid, signal.SIGKILL)


async def test_when_memory_is_short_only_the_largest_case_goes_on(session, tmp_path):
    leader, small, large = session
    free = asyncio.Queue()
    for amount in (0, 1 << 40):
        free.put_nowait(amount)
    watchdog = Watchdog(leader, Limits(), free.get_nowait)
    watchdog.groups = {pid: Watched(str(tmp_path), 60, pytest.fail) for pid in (small, large)}
    for frozen in ([True, False], [False, False]):
        watchdog.inspect()
        assert [watched.frozen for watched in watchdog.groups.values()] == frozen
        assert watchdog.crowded == frozen[0]


@linux_only
def test_ps_measures_as_proc_does(session):
    if not Path("/bin/ps").exists():
        pytest.skip("needs ps")
    groups = process_groups(session[0])
    by_ps, by_proc = measure_with_ps(groups)[session[2]], measure(groups)[session[2]]
    assert by_ps.alive and by_ps.resident == pytest.approx(by_proc.resident, rel=0.2)


@linux_only
async def test_an_import_is_held_to_the_disk_limit():
    code = """
        import time
        for n in range(8): open(f"../{n}", "wb").write(bytes(1 << 20))
        while time.process_time() < 5: pass
    """
    assert (await run_once(code, limits={"disk_mb": 2})).error == "At import: Wrote more than 2 MB (disk_mb)."


async def test_cleaning_up_survives_deep_folders():
    code = """
        import os
        def answer(_, ctx):
            ctx.llm(os.getcwd())
            for _ in range(1500):
                os.mkdir("deep", 0o300)
                os.chdir("deep")
    """
    host = StubHost()
    async with agent(code) as run:
        assert (await run(None, host)).error.endswith("(disk_mb).")
        assert not list(Path(host.prompts[0]).parents[1].glob("**/deep"))


async def test_cleaning_up_follows_no_link(tmp_path):
    for path in (tmp_path / "root/tree/agent.py", tmp_path / "root/scratch/warm/x", tmp_path / "live/agent.py"):
        path.parent.mkdir(parents=True)
        path.touch(0o400)
    scratch = Scratch(tmp_path / "root", 1 << 20)
    folder = Path(await scratch.take())
    shutil.rmtree(folder)
    folder.symlink_to(tmp_path / "live")
    await scratch.give_back(str(folder), os.getpid())
    assert (tmp_path / "live/agent.py").stat().st_mode & 0o777 == 0o400


@linux_only
def test_a_case_that_left_a_child_behind_is_not_called_crashed_before_its_answer_is_read():
    with subprocess.Popen(["sh", "-c", "sleep 30 &"], stdout=subprocess.PIPE, process_group=0) as case:
        case.wait()
        endings = []
        watchdog = Watchdog(os.getsid(0), Limits())
        watchdog.groups[case.pid] = Watched("/nonexistent", 60, endings.append)
        watchdog.inspect()
        assert select.select([case.stdout], [], [], 10)[0], "the child still holds the line"
    assert endings == []
