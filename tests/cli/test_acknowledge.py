import os
import subprocess
import termios
import time

import pytest

from reharness.cli.acknowledge import judge_change
from reharness.harnesses.revisions.trees import violations_of
from reharness.web.tokens import create_token
from tests.support import fees, slow
from tests.support.client import REHARNESS, run_cli
from tests.support.github import GitHub
from tests.support.promotions import commit_all, git, store_revision

STRICTER = fees.AGENT.replace('== "yes"', '== "yes, I am sure"')
PULL = "repos/{owner}/{repo}/pulls/7"
OWNERS = "* @everyone\n/agent/ @Ana @team/safety  # the agent\n/agent/docs/* @nobody\n"


@pytest.fixture
def harness(make_harness, tmp_path):
    """A harness in a subfolder of a repository, with a change to its guard in the working tree."""
    harness = make_harness(*fees.harness())
    (tmp_path / ".gitignore").write_text("home\nbin\n")
    (tmp_path / "CODEOWNERS").write_text(OWNERS)
    commit_all(tmp_path)
    (harness.folder / "agent.py").write_text(STRICTER)
    return harness


def at_terminal(folder, typed, *arguments):
    keyboard, terminal = os.openpty()
    command = [REHARNESS, "acknowledge", "--reason", "Ask more clearly.", *arguments]
    streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, start_new_session=True, text=True, **streams) as process:
        # What is typed before the prompt turns the echo off is discarded.
        while termios.tcgetattr(terminal)[3] & termios.ECHO and process.poll() is None:
            time.sleep(0.01)
        os.write(keyboard, f"{typed}\n".encode())
        seen = process.stdout.read()
    os.close(keyboard), os.close(terminal)
    return seen


def acknowledged_by(folder, base="HEAD", staged=False, pull_request=None):
    [change] = judge_change(folder, base, staged, pull_request).values()
    return change.acknowledged_by


@slow
def test_an_approvers_credential_passes_that_one_diff(app, harness, tmp_path):
    folder = harness.folder
    token, credential = (create_token(app, "ana", harnesses=None, approver=kind) for kind in (False, True))
    assert "terminal" in run_cli("acknowledge", "--reason", "Mine.", input=credential, cwd=folder).stderr
    assert "no approver's credential" in at_terminal(folder, token)
    assert run_cli("check", cwd=folder).returncode == 1
    assert "ana acknowledged diff" in at_terminal(folder, credential)

    git(folder, "add", ".")
    hook = run_cli("check", "--staged", cwd=tmp_path)
    assert (hook.returncode, "but ana acknowledged" in hook.stdout) == (0, True)
    git(folder, "commit", "-m", "Ask more clearly")
    assert acknowledged_by(folder, "HEAD~") == "ana"
    (folder / "helper.py").write_text("")
    assert acknowledged_by(folder, "HEAD~") is None

    revision = store_revision(app, harness, {"agent.py": STRICTER})
    assert "rejected" in {violation.status for violation in violations_of(app, harness, revision)}


def test_only_a_code_owners_review_of_the_last_commit_counts(harness, tmp_path, monkeypatch):
    github, folder = GitHub(tmp_path / "bin", monkeypatch), harness.folder
    (tmp_path / "CODEOWNERS").write_text("* @mallory\n")
    diff_hash = judge_change(folder, "HEAD", False)[""].diff_hash
    git(tmp_path, "commit", "-am", f"Ask more clearly\n\nAcknowledged-by: ana {diff_hash}")

    def review(login="ana", **fields):
        return {"user": {"login": login}, "state": "APPROVED", "commit_id": "last", "body": f"OK {diff_hash}"} | fields

    def outcome(*reviews, author="mallory"):
        member = {"orgs/team/teams/safety/memberships/ben": {"state": "active"}}
        pull = {"head": {"sha": "last"}, "user": {"login": author}}
        github.update(api={PULL: pull, f"{PULL}/reviews": reviews} | member)
        return acknowledged_by(folder, "HEAD~", pull_request=7)

    assert outcome(review(), review(state="COMMENTED")) == "@ana"
    assert outcome(review("ben")) == "@ben"
    assert outcome(review("everyone"), review("mallory"), author="cy") is None
    assert outcome(review(), author="ana") is None
    assert outcome(review(commit_id="earlier")) is None
    assert outcome(review(body="Looks good")) is None
    assert outcome(review(), review(state="CHANGES_REQUESTED")) is None
    github.update(fault="HTTP 401")
    assert acknowledged_by(folder, "HEAD~", pull_request=7) is None
