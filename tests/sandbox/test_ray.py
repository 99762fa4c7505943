import itertools
import os
import signal
import subprocess
import threading
from importlib.util import find_spec

import anyio
import pytest

from reharness_store.results import results_of
from tests.support import fees, needs, one_call, slow
from tests.support.client import connect_stdio

needs(find_spec("ray"), "the extra `ray`")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Two nodes that stay on loopback."""
    # Without this file, a head asks the cloud providers' metadata addresses where it is.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("USAGE_STATS_ENABLED", "ENABLE_WINDOWS_OR_OSX_CLUSTER", "ENABLE_UV_RUN_RUNTIME_ENV"):
        monkeypatch.setenv(f"RAY_{name}", "0")
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
        monkeypatch.setenv("RAY_ADDRESS", cluster.address)
        yield cluster
    finally:
        cluster.shutdown()


def kill_node(cluster):
    """The workers too, which would otherwise outlive their node for long enough to finish."""
    (node,) = cluster.worker_nodes
    raylet = node.all_processes["raylet"][0].process.pid
    workers = subprocess.check_output(["pgrep", "-P", str(raylet)]).split()
    for pid in (raylet, *workers):
        os.kill(int(pid), signal.SIGKILL)


@slow
async def test_a_cluster_gives_the_local_results_and_survives_a_lost_node(app, cluster, make_harness, model):
    def outcomes(run):
        with app.store.read() as session:
            return sorted((r.case, r.score, r.error, r.breaches, r.calls, r.effects) for r in results_of(session, run))

    files, cases, manifest = fees.harness()
    make_harness(files, cases, manifest, name="here")
    make_harness(files, cases, f'backend = "ray"\n{manifest}', name="there")
    make_harness(one_call.FILES, one_call.cases(12), 'backend = "ray"', name="interrupted")
    model.reply = fees.reply
    async with connect_stdio() as tools:
        here, there = [await tools.finish("run_evaluation", harness=name) for name in ("here", "there")]
        assert (there["status"], there["score"]) == ("finished", 0.5), there["message"]
        assert outcomes(there["run"]) == outcomes(here["run"])

        order, all_asked, killed = itertools.count(1), threading.Event(), threading.Event()

        def hold(prompt):
            if next(order) == 12:
                all_asked.set()
            return killed.wait(60) and "ok"

        model.prompts.clear()
        model.reply = hold
        run = await tools.call("run_evaluation", harness="interrupted", wait_seconds=0)
        assert await anyio.to_thread.run_sync(all_asked.wait, 60)
        kill_node(cluster)
        killed.set()
        run = await tools.finish("get_run", run=run["run"])
    assert (run["status"], run["score"], run["done"], len(model.prompts)) == ("finished", 1, 12, 12), run["message"]
    assert run["usage"]["calls_without_replay"] == 12
    assert run["usage"]["calls_replayed"] > 0, "no case was on the lost node"


@slow
async def test_a_wrong_token_is_named(cluster, make_harness, monkeypatch):
    make_harness(one_call.FILES, one_call.cases(1), 'backend = "ray"')
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    async with connect_stdio() as tools:
        run = await tools.finish("run_evaluation", harness="agent")
    assert (run["status"], "ray get-auth-token" in run["message"]) == ("incomplete", True), run["message"]
