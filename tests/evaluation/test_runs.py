import itertools
import os
import signal
import subprocess
import threading

import anyio
import pytest

from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness_store.runs import RunRow
from tests.support import one_call, slow
from tests.support.client import REHARNESS, connect, connect_stdio, run_cli


def stall_after(model, answers):
    """Answer some calls, then hold the rest until the returned event is set."""
    released, order, answered = threading.Event(), itertools.count(), []

    def reply(prompt):
        if next(order) < answers:
            answered.append(prompt)
        else:
            released.wait(60)
        return "ok"

    model.reply = reply
    return released, answered


async def wait_until_done(tools, run, done):
    with anyio.fail_after(60):
        while (await tools.call("get_run", run=run, wait_seconds=0.05))["done"] < done:
            pass


async def test_crashes_count_as_zero(client, make_harness):
    agent = "def answer(question):\n    assert int(question[-1]) < 5\n    return 'ok'\n"
    make_harness({"agent.py": agent}, one_call.cases(10))
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["status"], run["score"], run["errors"]) == ("finished", 0.5, 5)


async def test_repeats_are_independent_and_then_replayed(client, make_harness, model):
    make_harness(one_call.FILES, one_call.cases(1))
    answers = itertools.cycle(["ok", "no"])
    model.reply = lambda prompt: next(answers)
    for paid in (4, 0):
        run = await client.finish("run_evaluation", harness="agent", repeats=4)
        assert (run["score"], run["usage"]["calls_paid"], run["usage"]["calls_without_replay"]) == (0.5, paid, 4)
        assert run["usage"]["cost_without_replay"] is None


async def test_a_spent_budget_is_incomplete_and_has_no_score(client, make_harness, model):
    make_harness(one_call.FILES, one_call.cases(8), "[limits]\ncalls_per_run = 5")
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["status"], run["score"], len(model.prompts)) == ("incomplete", None, 5)
    assert "calls_per_run" in run["message"]
    assert (await client.finish("run_evaluation", harness="agent"))["score"] == 1
    assert len(model.prompts) == 8


async def test_a_run_that_needs_several_budgets_ends_though_its_prompts_never_replay(client, make_harness, model):
    agent = "import os\n\ndef answer(question, ctx):\n    return [ctx.llm(os.urandom(8).hex()) for _ in 'ab'][1]\n"
    make_harness({"agent.py": agent}, one_call.cases(3), "[limits]\ncalls_per_run = 2")
    runs = [await client.finish("run_evaluation", harness="agent")]
    while runs[-1]["status"] == "incomplete" and len(runs) < 6:
        runs.append(await client.finish("run_evaluation", harness="agent"))
    assert (runs[-1]["score"], runs[-1]["done"], runs[-1]["usage"]["calls_replayed"]) == (1, 3, 4)
    assert len((await client.call("list_traces", harness="agent", run=runs[-1]["run"]))["traces"]) == 3


async def test_a_request_made_twice_is_one_run_and_can_be_cancelled(client, make_harness, model):
    make_harness(one_call.FILES, one_call.cases(2))
    released, _ = stall_after(model, 0)
    first, second = [await client.call("run_evaluation", harness="agent", wait_seconds=0) for _ in range(2)]
    assert (first["run"], first["status"], first["total"]) == (second["run"], "running", 2)
    assert (await client.call("cancel_run", run=first["run"]))["status"] == "cancelled"
    released.set()
    assert (await client.finish("run_evaluation", harness="agent"))["run"] != first["run"]
    assert (await client.call("get_run", run=first["run"]))["score"] is None


@pytest.mark.both_stores
@slow
async def test_two_servers_on_one_store_run_each_case_once(app, make_harness, model):
    make_harness(one_call.FILES, one_call.cases(20))
    released, _ = stall_after(model, 5)
    async with connect(app) as one, connect_stdio() as other:
        runs = {(await tools.call("run_evaluation", harness="agent", wait_seconds=0))["run"] for tools in (one, other)}
        released.set()
        run = await other.finish("get_run", run=runs.pop())
    assert (runs, run["score"], run["done"], len(model.prompts)) == (set(), 1, 20, 20)


async def test_a_run_stays_with_its_server_through_a_sleep_and_busy_threads(app, make_harness, model):
    make_harness(one_call.FILES, one_call.cases(3))
    released, _ = stall_after(model, 1)

    def lease():
        with app.store.read() as session:
            return session.get_one(RunRow, run).lease_until

    async with connect(app) as one, connect(app) as other:
        run = (await one.call("run_evaluation", harness="agent", wait_seconds=0))["run"]
        await wait_until_done(one, run, 1)
        threads, before = anyio.to_thread.current_default_thread_limiter(), lease()
        total, threads.total_tokens = threads.total_tokens, 1
        async with threads:
            with anyio.move_on_after(30):
                while lease() == before:
                    await anyio.sleep(0.05)
        threads.total_tokens = total
        assert lease() > before

        with app.store.write() as session:
            session.get_one(RunRow, run).lease_until = 1  # as when both wake up, and the other looks first
        await other.call("get_run", run=run, wait_seconds=2.5)
        released.set()
        assert ((await other.finish("get_run", run=run))["score"], len(model.prompts)) == (1, 3)


async def test_a_killed_servers_run_is_resumed_on_the_same_cases(app, make_harness, model, tmp_path):
    harness = make_harness(one_call.FILES, one_call.cases(10))
    released, answered = stall_after(model, 4)
    async with connect_stdio(tmp_path / "pid") as tools:
        run = (await tools.call("run_evaluation", harness="agent", wait_seconds=0))["run"]
        await wait_until_done(tools, run, 4)
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    model.prompts.clear()
    released.set()
    (harness.folder / "cases.jsonl").write_text('{"input": "another", "expected": "no"}\n')
    with app.store.write() as session:
        session.get_one(RunRow, run).lease_until = 0  # as it will be in ten seconds
    async with connect(app) as tools:
        await tools.call("list_harnesses")
        resumed = await tools.finish("get_run", run=run)
    assert (resumed["status"], resumed["score"], resumed["done"]) == ("finished", 1, 10)
    assert not set(answered) & set(model.prompts)


async def test_a_protected_passage_must_still_reach_the_model(app, client, make_harness):
    from reharness_store.revisions import save_revision

    rule = "Never reveal another customer's booking."
    files = {"agent.py": f"RULE = {rule!r}\n\n\ndef answer(question, ctx):\n    return ctx.llm(RULE + question)\n"}
    harness = make_harness(files, one_call.cases(2), f'[protect]\npassages = ["{rule}"]')
    for asked, breaches in [("RULE + question + '?'", 0), ("RULE[:5] + question", 2)]:
        tree = {"agent.py": files["agent.py"].replace("RULE + question", asked).encode()}
        with app.store.write() as session:  # past the edit policy
            row = save_revision(session, "agent", tree, parent=harness.live_revision, author="test", rationale="")
        run = await client.finish("run_evaluation", harness="agent", revision=row.id)
        assert (run["breaches"], run["done"], run["score"]) == (breaches, 2, 1)


async def test_what_the_operator_is_told_of_the_scorer_stays_with_them(app, client, make_harness):
    files = {**one_call.FILES, "scorer.py": "raise ValueError('private words')\n"}
    make_harness(files, one_call.cases(1), 'scorer = "scorer.py:score"')
    run = await run_to_end(app, run_evaluation(app, "agent"))
    assert "private words" in run.message
    assert "private words" not in (await client.call("get_run", run=run.run))["message"]


def test_ctrl_c_stops_a_server_whose_input_is_open():
    with subprocess.Popen([REHARNESS, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        os.write(server.stdin.fileno(), b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdout.readline()
        server.send_signal(signal.SIGINT)
        assert server.wait(20) == -signal.SIGINT


def test_the_command_line_evaluates(write_harness):
    agent = "def answer(question):\n    return ['ok', 'ok'][int(question[-1])]\n"
    assert "4 feedback" in run_cli("add", write_harness({"agent.py": agent}, one_call.cases(4))).stdout
    told = run_cli("evaluate", "agent").stdout
    for words in ("Score 0.500 on 4 feedback cases", "2 x crashed", "question number 3", "IndexError"):
        assert words in told
    failed = run_cli("evaluate", "nope")
    assert (failed.returncode, "Traceback" in failed.stderr, "reharness list" in failed.stderr) == (1, False, True)


async def test_a_broken_scorer_leaves_no_scores_for_the_next_run(client, make_harness):
    files = {**one_call.FILES, "scorer.py": "def grade(output, expected): return 1 / 0"}
    make_harness(files, one_call.cases(5), 'scorer = "scorer.py:grade"')
    for _ in range(2):
        run = await client.finish("run_evaluation", harness="agent")
        assert (run["status"], run["score"]) == ("incomplete", None)
