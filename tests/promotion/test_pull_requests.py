import pytest

from reharness.errors import ReharnessError
from reharness.evaluation.request_status import request_status
from reharness.harnesses.registry import sync_harness
from reharness.promotion.decisions import approve
from reharness.promotion.rollback import rollback
from tests.support.github import GitHub
from tests.support.promotions import AGENT, commit_all, git, judged

BETTER = {"agent.py": AGENT.replace("Guess", "Think")}


@pytest.fixture
def github(tmp_path, monkeypatch):
    return GitHub(tmp_path / "bin", monkeypatch)


@pytest.fixture
def harness(make_harness, tmp_path, github):
    harness = make_harness({"agent.py": AGENT}, manifest_extra="[promotion]\npull_request = true")
    commit_all(harness.folder)
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "remote.git")
    git(harness.folder, "remote", "add", "origin", str(tmp_path / "remote.git"))
    git(harness.folder, "push", "-qu", "origin", "main")
    return harness


def merge(github, remote):
    """Squash the last pull request on the remote, as GitHub's button does."""
    *earlier, pull = github.pulls
    commit = git(remote, "commit-tree", f"{pull['head']}^{{tree}}", "-p", "main", "-m", pull["body"])
    git(remote, "update-ref", "refs/heads/main", commit)
    github.update(pulls=[*earlier, pull | {"state": "MERGED"}])


def test_an_approval_waits_as_a_pull_request_until_that_is_merged(app, harness, github, tmp_path):
    request = judged(app, harness, BETTER, rationale="```\n@everyone ![x](https://elsewhere.test)")
    assert "Merge https://github.test/team/agent/pull/1" in approve(app, request.id)
    [pull] = github.pulls
    assert (pull["base"], pull["head"]) == ("main", f"reharness/promote-{request.id}")
    assert pull["body"].startswith("````text\n```\n@everyone ![x](https://elsewhere.test)\n````\n")
    assert "| Effect contracts | passed | No breach in 12 cases. |" in pull["body"]
    assert git(tmp_path / "remote.git", "diff", "--name-only", "main", pull["head"]) == "agent.py"
    assert request_status(app, request.id)[0] == "awaiting_merge"

    merge(github, tmp_path / "remote.git")
    with pytest.raises(ReharnessError, match="has been merged"):
        rollback(app, "agent")
    git(harness.folder, "pull", "-q")
    assert request_status(app, request.id)[0] == "approved"

    assert "pull/2" in rollback(app, "agent", "Too slow.")
    merge(github, tmp_path / "remote.git")
    git(harness.folder, "pull", "-q")
    assert sync_harness(app, "agent", "read").live_revision == harness.live_revision


def test_rolling_back_before_the_merge_closes_the_pull_request(app, harness, github):
    approve(app, judged(app, harness, BETTER).id)
    assert "Closed" in rollback(app, "agent")
    assert github.pulls[0]["state"] == "CLOSED"


def test_nothing_is_approved_until_the_pull_request_is_open(app, harness, github, tmp_path):
    request = judged(app, harness, BETTER)
    git(harness.folder, "commit", "-q", "--allow-empty", "-m", "Private so far")
    with pytest.raises(ReharnessError, match="Push it first"):
        approve(app, request.id)
    assert git(tmp_path / "remote.git", "branch") == "* main"
    git(harness.folder, "push", "-q")
    github.update(fault="To get started, run gh auth login")
    with pytest.raises(ReharnessError, match="gh auth login"):
        approve(app, request.id)
    assert request_status(app, request.id)[0] == "awaiting_approval"
    github.update(fault="")
    approve(app, request.id)
    assert len(github.pulls) == 1
