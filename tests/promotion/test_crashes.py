import itertools
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from reharness.evaluation.request_status import request_status
from reharness.harnesses.registry import sync_harness
from reharness.promotion.decisions import find_request
from reharness.promotion.rollback import rollback
from tests.support import slow
from tests.support.promotions import AGENT, commit_all, files_in, git, judged

OLD = {"agent.py": AGENT + "PROMPT = 'prompt.txt'\n", "prompt.txt": "Guess.\n"}
NEW = {"agent.py": OLD["agent.py"] + "import steps.plan\n", "prompt.txt": "Think.\n", "steps/plan.py": "STEPS = 2\n"}


@contextmanager
def killed_approvals(request):
    command = [sys.executable, Path(__file__).with_name("crash.py"), request.id]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def attempts():
            for step in itertools.count():
                print(step, file=process.stdin, flush=True)
                if (code := int(process.stdout.readline())) == 0:
                    return
                assert code == -signal.SIGKILL
                yield step

        yield attempts()


@slow
def test_kill_9_at_every_step_leaves_the_old_tree_or_the_new(app, make_harness):
    harness = make_harness(OLD)
    folder, request = harness.folder, judged(app, harness, NEW)
    commit_all(folder)
    old = files_in(folder)
    new = old | {path: text.encode() for path, text in NEW.items()}
    outcomes = []
    with killed_approvals(request) as attempts:
        for _ in attempts:
            halfway = files_in(folder) not in (old, new)
            first_said = request_status(app, request.id)
            assert first_said == request_status(app, request.id)
            live = sync_harness(app, "agent", "read").live_revision
            approved = find_request(app, request.id).decision == "approved"
            assert (files_in(folder), live) == ((new, request.revision) if approved else (old, request.live))
            assert git(folder, "status", "--porcelain") == ""
            outcomes.append((halfway, approved))
            if approved:
                rollback(app, "agent")
    assert set(outcomes) == {(False, False), (True, False), (False, True)}
    assert git(folder, "log", "--format=%s").count("Promote") == outcomes.count((False, True)) + 1


def test_an_edit_made_after_the_crash_survives_recovery(app, make_harness):
    harness = make_harness(OLD)
    folder, request = harness.folder, judged(app, harness, NEW)
    old = files_in(folder)
    with killed_approvals(request) as attempts:
        for _ in attempts:
            if (folder / "agent.py").read_text() == NEW["agent.py"]:
                break
        else:
            pytest.fail("no crash fell between two files")
    (folder / "agent.py").write_text(AGENT + "# mine\n")
    sync_harness(app, "agent", "read")
    assert files_in(folder) == old | {"agent.py": (AGENT + "# mine\n").encode()}
