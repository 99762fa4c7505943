"""A machine or container that is short of memory. Its kernel files are stand-ins; the sandbox is real."""

import itertools

import pytest

from reharness.core.tasks import background
from reharness.errors import RunInterrupted, WorkerLost
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness.sandbox import memory
from reharness.sandbox.contract import Job
from reharness.sandbox.ray.runner import Runner
from reharness.sandbox.settings import MB
from tests.support import one_call
from tests.support.sandbox import linux_only, program, run_once

pytestmark = linux_only


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "root" / name).write_text(f"{text}\n")

    monkeypatch.setattr(memory, "ROOT", tmp_path / "root")
    write({"proc/meminfo": "MemFree:  1 kB\nMemAvailable:  921600 kB", "proc/vmstat": "oom_kill 7"})
    return write


def version_2(group, limit):
    stat = f"file {90 * MB}\ninactive_file {10 * MB}\nactive_file {15 * MB}\nslab_reclaimable {5 * MB}"
    files = {"memory.max": limit, "memory.current": 100 * MB, "memory.stat": stat}
    return {f"sys/fs/cgroup/{group}/{name}": text for name, text in files.items()}


def version_1(group, limit):
    stat = f"inactive_file 1\ntotal_inactive_file {10 * MB}\ntotal_active_file {20 * MB}"
    files = {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": 100 * MB, "memory.stat": stat}
    return {f"sys/fs/cgroup/memory/{group}/{name}": text for name, text in files.items()}


@pytest.mark.parametrize(
    ("own", "files", "free"),
    [
        ("0::/", version_2(".", 500 * MB), 430),
        ("0::/pod/app", version_2("pod/app", "max") | version_2("pod", 300 * MB), 230),
        ("0::/user", version_2("user", "max"), 900),
        ("4:memory:/docker/1f\n1:cpu:/\n0::/", version_1(".", 500 * MB), 430),
        ("4:memory:/", version_1(".", 9223372036854771712), 900),
    ],
)
def test_free_memory_is_the_least_that_the_machine_and_each_group_have_left(kernel, own, files, free):
    kernel({"proc/self/cgroup": own, **files})
    assert memory.free_memory() == free * MB


@pytest.mark.parametrize(
    ("own", "files", "kills"),
    [
        ("0::/", {}, 7),
        ("0::/app", version_2("app", "max") | {"sys/fs/cgroup/app/memory.events": "oom 5\noom_kill 2"}, 2),
        (
            "4:memory:/",
            version_1(".", 1) | {"sys/fs/cgroup/memory/memory.oom_control": "oom_kill_disable 0\noom_kill 3"},
            3,
        ),
    ],
)
def test_kills_are_counted_in_the_own_group_where_there_is_one(kernel, own, files, kills):
    kernel({"proc/self/cgroup": own, **files})
    assert memory.kills_for_memory() == kills


async def test_a_case_is_run_again_if_the_kernel_ended_a_process_meanwhile(app, make_harness, model, kernel):
    make_harness(one_call.FILES, one_call.cases(1))
    model.reply = lambda prompt: kernel({"proc/vmstat": "oom_kill 8"}) or "ok"
    run = await run_to_end(app, run_evaluation(app, "agent"))
    assert (run.status, run.usage.calls_paid, run.usage.calls_replayed) == ("finished", 1, 1)


async def test_a_run_that_keeps_running_out_of_memory_is_not_scored(app, make_harness, monkeypatch):
    make_harness(one_call.FILES, one_call.cases(1))
    await run_once("def answer(_): pass")  # the sandbox proves itself while there is room
    monkeypatch.setattr("reharness.sandbox.forkserver.kills_for_memory", itertools.count().__next__)
    run = await run_to_end(app, run_evaluation(app, "agent"))
    assert (run.status, run.score, run.done) == ("incomplete", None, 0)
    assert "ran out of memory" in run.message
    with pytest.raises(RunInterrupted, match="ran out of memory"):
        await run_once("import os\nos.kill(os.getpid(), 9)")


async def test_a_cluster_worker_that_runs_out_of_memory_lets_the_case_be_tried_again(monkeypatch):
    await run_once("def answer(_): pass")
    monkeypatch.setattr("reharness.sandbox.forkserver.kills_for_memory", itertools.count().__next__)
    runner = Runner(program("def answer(_): pass"))
    async with background() as tasks:
        tasks.start_soon(runner.serve)
        await runner.start("case", Job(None))
        while not (events := await runner.events("case", 0)):
            pass
        await runner.close()
    assert isinstance(events[-1][1], WorkerLost)
