"""Whatever git has checked out, the record says what happened, and a revision that is live can be rolled back."""

import pytest

from reharness.errors import ReharnessError
from reharness.harnesses.registry import sync_harness
from reharness.promotion.decisions import approve, find_request
from reharness.promotion.review_report import review_report
from reharness.promotion.rollback import rollback
from tests.support.promotions import AGENT, commit_all, git, judged

BETTER = {"agent.py": AGENT.replace("Guess", "Think")}


@pytest.fixture
def harness(make_harness):
    harness = make_harness({"agent.py": AGENT})
    commit_all(harness.folder)
    return harness


@pytest.fixture
def on_branches(make_harness):
    harness = make_harness({"agent.py": AGENT}, manifest_extra="[promotion]\nbranch = true")
    commit_all(harness.folder)
    return harness


def agent(harness):
    return (harness.folder / "agent.py").read_bytes().decode()


@pytest.mark.parametrize(
    ("away", "cause"),
    [
        ("checkout -b older HEAD~", "approved on the branch main"),
        ("checkout -b newer", "approved on the branch main"),
        ("checkout --detach HEAD~", "detached HEAD"),
        ("checkout --detach", "detached HEAD"),
        ("checkout HEAD~ -- agent.py", "uncommitted work"),
    ],
)
def test_a_rollback_that_would_leave_the_revision_on_its_branch_is_refused(app, harness, away, cause):
    request = judged(app, harness, BETTER)
    approve(app, request.id)
    git(harness.folder, *away.split())
    with pytest.raises(ReharnessError, match=cause):
        rollback(app, "agent")
    assert find_request(app, request.id).decision == "approved"
    git(harness.folder, "checkout", "--force", "main")
    rollback(app, "agent")
    assert agent(harness) == AGENT


def test_an_approval_is_rolled_back_on_each_branch_that_it_reached(app, harness):
    git(harness.folder, "checkout", "-b", "feature")
    approve(app, judged(app, harness, BETTER).id)
    git(harness.folder, "checkout", "main")
    with pytest.raises(ReharnessError, match="Switch to feature"):
        rollback(app, "agent")
    git(harness.folder, "merge", "feature")
    for branch in ("feature", "main"):
        git(harness.folder, "checkout", branch)
        rollback(app, "agent")
        assert agent(harness) == AGENT
    with pytest.raises(ReharnessError, match="no approval"):
        rollback(app, "agent")


def test_rollbacks_come_to_an_end_though_one_approval_undid_another(app, harness):
    for files in (BETTER, {"agent.py": AGENT}):
        approve(app, judged(app, sync_harness(app, "agent", "read"), files).id)
    for source in (BETTER["agent.py"], AGENT):
        rollback(app, "agent")
        assert agent(harness) == source
    with pytest.raises(ReharnessError, match="no approval"):
        rollback(app, "agent")


def test_a_renamed_branch_is_found_by_the_approvals_commit(app, harness):
    approve(app, judged(app, harness, BETTER).id)
    git(harness.folder, "branch", "-m", "production")
    git(harness.folder, "checkout", "-b", "older", "HEAD~")
    with pytest.raises(ReharnessError, match="is on production"):
        rollback(app, "agent")


def test_approval_makes_no_commit_on_a_detached_head(app, harness):
    git(harness.folder, "checkout", "--detach")
    with pytest.raises(ReharnessError, match="detached HEAD"):
        approve(app, judged(app, harness, BETTER).id)
    assert agent(harness) == AGENT


def test_line_endings_that_git_converted_are_not_the_owners_work(app, harness):
    approve(app, judged(app, harness, BETTER | {"new.txt": "One.\n"}).id)
    git(harness.folder, "config", "core.autocrlf", "true")
    git(harness.folder, "rm", "-rqf", ".")
    git(harness.folder, "reset", "--hard")
    rollback(app, "agent")
    assert agent(harness) == AGENT.replace("\n", "\r\n")
    assert git(harness.folder, "status", "--porcelain") == git(harness.folder, "diff", "HEAD~2") == ""


def test_a_change_of_line_endings_alone_is_written_and_undone(app, harness):
    approve(app, judged(app, harness, {"agent.py": AGENT.replace("\n", "\r\n")}).id)
    assert "\r\n" in agent(harness)
    rollback(app, "agent")
    assert agent(harness) == AGENT


def test_a_decision_on_a_branch_waits_for_its_merge(app, on_branches):
    folder, request = on_branches.folder, judged(app, on_branches, BETTER)

    def label():
        return review_report(app, request.id).status.label

    for again in ("", "-2"):
        approve(app, request.id, "Once more.")
        git(folder, "checkout", f"reharness/promote-{request.id}{again}")
        assert label() == "awaiting merge"
        git(folder, "checkout", "main")
        git(folder, "merge", f"reharness/promote-{request.id}{again}")
        assert label() == "approved"
        rollback(app, "agent")
        assert label() == "rollback awaiting merge"
        with pytest.raises(ReharnessError, match="being rolled back already"):
            rollback(app, "agent")
        git(folder, "merge", f"reharness/roll-back-{request.id}{again}")
        assert (label(), agent(on_branches)) == ("rolled back", AGENT)


def test_the_owners_edit_is_no_merge_and_hides_none(app, on_branches):
    folder, request = on_branches.folder, judged(app, on_branches, BETTER)
    approve(app, request.id)
    (folder / "agent.py").write_text(AGENT + "# mine\n")
    git(folder, "commit", "-qam", "Mine")
    assert review_report(app, request.id).status.label == "awaiting merge"
    git(folder, "merge", f"reharness/promote-{request.id}")
    assert review_report(app, request.id).status.label == "approved"


def test_a_withdrawn_branch_that_is_merged_after_all_can_be_rolled_back(app, on_branches):
    request = judged(app, on_branches, BETTER)
    approve(app, request.id)
    assert "Delete the branch" in rollback(app, "agent")
    git(on_branches.folder, "merge", f"reharness/promote-{request.id}")
    assert "Committed to the branch reharness/roll-back" in rollback(app, "agent")
