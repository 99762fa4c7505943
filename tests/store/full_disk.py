"""Each test mounts a small disk and fills it, so test_full_disk.py runs them in a mount namespace of their own."""

import itertools
import json
import os
import shutil
import subprocess
import tempfile
import threading

import anyio
import pytest

from reharness.app import App
from reharness.diagnosis.listing import list_traces
from reharness.errors import explanation_of
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.cases.splits import load_cases
from reharness.harnesses.registry import register, sync_harness
from reharness.harnesses.revisions.propose import propose_revision
from reharness.harnesses.revisions.trees import tree_of
from reharness.promotion.decisions import approve, find_request
from reharness.promotion.rollback import rollback
from reharness.traces.importing import import_file
from reharness.traces.ingest import Stored
from reharness.training.export import export_history
from reharness_policies.edits import Edit
from reharness_store import audit
from reharness_store.runs import RunRow
from tests.support import one_call
from tests.support.client import run_cli
from tests.support.promotions import AGENT, commit_all, files_in, git, judged
from tests.support.traces import exchange

PAGE = 4096
ADVICE = "Free some space"


class Disk:
    def __init__(self, path):
        self.path, self._filler = path, path / "filler"

    def fill(self, but=0):
        self.free()
        with self._filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.path).free - but)

    def free(self):
        self._filler.unlink(missing_ok=True)

    def failures(self, operation, step=PAGE):
        """Try with ever more room until it works, so that each write gets its turn to fail. Yields with room again."""
        for room in itertools.count(0, step):
            self.fill(but=room)
            try:
                operation()
            except Exception as error:
                assert ADVICE in (explanation_of(error) or repr(error))
            else:
                assert room, "it wrote nothing to this disk"
                return
            finally:
                self.free()
            yield


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", path], check=True)
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture
def app(disk, monkeypatch):
    monkeypatch.setenv("REHARNESS_HOME", str(disk.path / "home"))
    app = App.open()
    yield app
    app.store.close()


@pytest.fixture
def app_elsewhere(tmp_path):
    app = App.open(tmp_path / "elsewhere")
    yield app
    app.store.close()


def assert_sound(app):
    with app.store.read() as session:
        assert session.connection().exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        assert list(audit.broken_entries(session)) == []


def test_creating_the_store(disk):
    assert list(disk.failures(lambda: App.open(disk.path / "new").store.close(), step=16 * PAGE))


def test_registering(app, disk, write_harness):
    folder = write_harness(one_call.FILES, one_call.cases(50))
    assert list(disk.failures(lambda: register(app, folder)))
    assert len(load_cases(app, sync_harness(app, "agent", "read"), "feedback")) == 50
    assert_sound(app)


def test_importing(app, disk, make_harness, tmp_path):
    make_harness(one_call.FILES)
    path = tmp_path / "traces.jsonl"
    path.write_text("".join(json.dumps(exchange(f"Question {n}?", "Yes", n)) + "\n" for n in range(1, 9)))
    assert list(disk.failures(lambda: import_file(app, "agent", path, Stored()), step=4 * PAGE))
    assert len(list_traces(app, "agent").traces) == 8
    assert_sound(app)


async def test_proposing(app, disk, client, make_harness):
    make_harness(one_call.FILES)
    edits = [{"path": "agent.py", "old": "(question)\n", "new": "(question + '?')\n"}]
    disk.fill()
    assert ADVICE in await client.error("propose_revision", harness="agent", rationale="Why.", edits=edits)
    assert len((await client.call("get_harness", harness="agent"))["history"]) == 1
    disk.free()
    assert (await client.call("propose_revision", harness="agent", rationale="Why.", edits=edits))["revision"]


async def test_a_run_whose_store_fills_says_so_and_goes_on(app, disk, client, make_harness, model):
    make_harness(one_call.FILES, one_call.cases(6), "[limits]\ncases_at_once = 1")
    saved = threading.Event()

    def reply(prompt):
        if len(model.prompts) == 4:
            saved.wait(60)
            disk.fill()
        return "ok"

    model.reply = reply
    run = (await client.call("run_evaluation", harness="agent", wait_seconds=0))["run"]
    with anyio.fail_after(60):
        while (await client.call("get_run", run=run, wait_seconds=0.05))["done"] < 3:
            pass
    saved.set()
    assert ADVICE in await client.error("get_run", run=run)
    disk.free()
    with app.store.write() as session:
        session.get_one(RunRow, run).lease_until = 0  # as it will be in ten seconds
    resumed = await client.finish("get_run", run=run)
    assert (resumed["score"], resumed["done"], len(model.prompts)) == (1, 6, 7)
    assert_sound(app)


async def test_a_command_does_not_wait_for_a_store_that_is_full(app, disk, make_harness):
    make_harness(one_call.FILES, one_call.cases(1))
    run = run_evaluation(app, "agent")
    disk.fill()
    with anyio.fail_after(60), pytest.raises(Exception, match=ADVICE):
        await run_to_end(app, run)


WRITER = """\
import tempfile


def answer(question, ctx):
    ctx.llm(question)
    try:
        with tempfile.TemporaryFile() as notes:
            notes.write(bytes(1 << 20))
    except OSError:
        return "sorry"
    return "ok"
"""


@pytest.mark.parametrize("when", ["from the start", "in a case"])
async def test_no_case_is_scored_without_room_for_its_files(
    app_elsewhere, disk, write_harness, model, monkeypatch, when
):
    app = app_elsewhere
    register(app, write_harness({"agent.py": WRITER}, one_call.cases(2), "[limits]\ndisk_mb = 4\ncases_at_once = 1"))
    monkeypatch.setattr(tempfile, "tempdir", str(disk.path))
    if when == "from the start":
        disk.fill()
    model.reply = lambda prompt: disk.fill(but=16 * PAGE) or "ok"
    run = await run_to_end(app, run_evaluation(app, "agent"))
    assert (run.status, run.score, run.done) == ("incomplete", None, 0)
    assert ADVICE in run.message
    disk.free()
    model.reply = lambda prompt: "ok"
    assert (await run_to_end(app, run_evaluation(app, "agent"))).score == 1
    assert list(disk.path.iterdir()) == []


async def test_a_case_that_fills_the_disk_is_not_scored_though_its_files_end_with_it(
    app_elsewhere, disk, write_harness, monkeypatch
):
    app, hoarder = app_elsewhere, "def answer(question):\n    open('notes', 'wb').write(bytes(3 << 20))\n"
    register(app, write_harness({"agent.py": hoarder}, one_call.cases(1), "[limits]\ndisk_mb = 4"))
    monkeypatch.setattr(tempfile, "tempdir", str(disk.path))
    disk.fill(but=5 << 20)
    run = await run_to_end(app, run_evaluation(app, "agent"))
    assert (run.status, run.done) == ("incomplete", 0)


@pytest.mark.parametrize("store", ["app", "app_elsewhere"])
def test_approving_and_rolling_back_leave_the_folder_whole(request, disk, write_harness, store):
    app = request.getfixturevalue(store)
    folder = shutil.move(
        write_harness({"agent.py": AGENT + "P = 'prompt.txt'\n", "prompt.txt": "Guess.\n"}), disk.path / "agent"
    )
    harness = register(app, folder)
    commit_all(folder)
    changes = {
        "agent.py": AGENT + "P = 'prompt.txt'\nimport steps.plan\n",
        "prompt.txt": "Think.\n" * 1000,
        "steps/plan.py": "STEPS = 2\n",
    }
    asked, old = judged(app, harness, changes), files_in(folder)
    new = old | {path: text.encode() for path, text in changes.items()}
    trees = {None: old, "approved": new, "rolled_back": old}
    for decide, decision in [(approve, "approved"), (rollback, "rolled_back")]:
        for _ in disk.failures(lambda decide=decide: decide(app, "agent")):
            assert files_in(folder) in (old, new)
            sync_harness(app, "agent", "read")
            assert files_in(folder) == trees[find_request(app, asked.id).decision]
            if find_request(app, asked.id).decision == decision:  # it was written, and is recorded now
                break
        assert (find_request(app, asked.id).decision, files_in(folder)) == (decision, trees[decision])
        assert tree_of(app, sync_harness(app, "agent", "read"), None).items() <= trees[decision].items()
        git(folder, "fsck", "--strict")
        git(folder, "add", ".")
        git(folder, "commit", "--allow-empty", "-m", "What git had no room for")
    assert_sound(app)


def test_an_approval_that_git_has_no_room_for_says_so(app_elsewhere, disk, write_harness, monkeypatch):
    harness = register(app_elsewhere, write_harness({"agent.py": AGENT}))
    commit_all(harness.folder)
    judged(app_elsewhere, harness, {"agent.py": AGENT + "# new\n"})
    monkeypatch.setattr(tempfile, "tempdir", str(disk.path))
    disk.fill()
    assert "Wrote agent.py, but you need to commit that yourself" in approve(app_elsewhere, "agent")


async def test_exporting(app_elsewhere, disk, write_harness, model):
    app = app_elsewhere
    register(app, write_harness(one_call.FILES, one_call.cases(8)))
    model.reply = lambda prompt: "ok" if prompt.endswith("?") else "no"
    edit = Edit(path="agent.py", old="(question)\n", new="(question + '?')\n")
    for revision in (None, propose_revision(app, "agent", "Ask.", [edit]).revision):
        await run_to_end(app, run_evaluation(app, "agent", revision))
    for _ in disk.failures(lambda: export_history(app, disk.path / "out")):
        assert files_in(disk.path / "out") == {}
    assert len((disk.path / "out/sft.jsonl").read_text().splitlines()) == 1


@pytest.mark.parametrize("command", ["key set openai", "connect cursor --config {}/mcp.json", "init {}/shop"])
def test_a_command_that_writes_files_changes_none(disk, monkeypatch, command):
    if command.startswith("key"):
        monkeypatch.setenv("REHARNESS_HOME", str(disk.path))
    for path, text in {"keys/openai": "old", "mcp.json": '{"mine": 1}', "shop/agent.py": AGENT}.items():
        (disk.path / path).parent.mkdir(exist_ok=True)
        (disk.path / path).write_text(text)
    before, arguments = files_in(disk.path), [word.format(disk.path) for word in command.split()]
    disk.fill(but=PAGE * command.startswith("init"))  # room for the first of its two files
    failed = run_cli(*arguments, input="new")
    disk.free()
    assert failed.returncode == 1
    assert failed.stderr.startswith(f"reharness: The disk of {disk.path}") and ADVICE in failed.stderr
    assert files_in(disk.path) == before
    assert run_cli(*arguments, input="new").returncode == 0
