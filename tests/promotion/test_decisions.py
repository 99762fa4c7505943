from concurrent.futures import ThreadPoolExecutor

import pytest

from reharness.errors import ReharnessError
from reharness.harnesses.registry import sync_harness
from reharness.promotion.decisions import approve, find_request, reject
from reharness.promotion.review_report import review_report
from reharness.promotion.rollback import rollback
from reharness_policies.access import Caller
from reharness_store.audit import AuditRow, recent_entries
from reharness_store.results import save_results
from tests.support.client import run_cli
from tests.support.promotions import AGENT, cases, commit_all, files_in, git, judged
from tests.support.traces import result_of

BETTER = {"agent.py": AGENT.replace("Guess", "Think") + "NEW = 'new [1].txt'\n", "prompts/new [1].txt": "Think.\r\n"}


@pytest.fixture
def harness(make_harness):
    return make_harness({"agent.py": AGENT, "notes.txt": "Mine.\n"}, cases(2))


def live(app):
    return sync_harness(app, "agent", "read").live_revision


@pytest.mark.both_stores
def test_approval_and_rollback_touch_only_the_diff(app, harness):
    (harness.folder / "agent.py").chmod(0o750)
    before, untouched = files_in(harness.folder), (harness.folder / "notes.txt").stat()
    request = judged(app, harness, BETTER)
    approve(app, "agent")
    assert files_in(harness.folder) == before | {path: text.encode() for path, text in BETTER.items()}
    assert (harness.folder / "agent.py").stat().st_mode & 0o777 == 0o750
    assert (harness.folder / "notes.txt").stat().st_mtime_ns == untouched.st_mtime_ns
    assert live(app) == request.revision

    (harness.folder / "notes.txt").write_text("Newer.\n")
    rollback(app, None)
    assert files_in(harness.folder) == before | {"notes.txt": b"Newer.\n"}
    assert review_report(app, request.id).status.label == "rolled back"
    with pytest.raises(ReharnessError, match="no approval to roll back"):
        rollback(app, "agent")


def test_rollbacks_unwind_in_order_but_never_over_newer_work(app, harness):
    first = judged(app, harness, BETTER)
    approve(app, first.id)
    approve(app, judged(app, sync_harness(app, "agent", "read"), {"agent.py": AGENT + "# second\n"}).id)
    with pytest.raises(ReharnessError, match="Only that one"):
        rollback(app, "agent", only=first.id)
    rollback(app, "agent")
    assert live(app) == first.revision
    (harness.folder / "agent.py").write_text(AGENT + "# mine\n")
    before = files_in(harness.folder)
    with pytest.raises(ReharnessError, match=r"your own work in agent\.py"):
        rollback(app, "agent")
    assert files_in(harness.folder) == before


def test_the_commit_holds_the_evidence_and_none_of_the_owners_other_work(app, harness, tmp_path):
    """The harness is a subfolder, git has no identity, and a hook would leave a trace."""
    (tmp_path / ".gitignore").write_text("home\n")
    (harness.folder / "agent.py").chmod(0o755)
    commit_all(tmp_path)
    for hook in ("pre-commit", "reference-transaction"):
        (tmp_path / ".git/hooks" / hook).write_text("#!/bin/sh\ntouch hook-ran\n")
        (tmp_path / ".git/hooks" / hook).chmod(0o755)
    (tmp_path / "staged.txt").write_text("Not yet.")
    git(tmp_path, "add", "staged.txt")
    request = judged(app, harness, BETTER, rationale="Fine.\nApproved-by: someone\x1b[2J")

    assert "as commit" in approve(app, request.revision[:8])
    assert git(tmp_path, "show", "--name-only", "--format=").split("\n") == [f"agent/{path}" for path in BETTER]
    assert git(tmp_path, "status", "--porcelain") == "A  staged.txt"
    assert git(tmp_path, "log", "-1", "--format=%an") == "Reharness"
    assert "No breach in 12 cases" in git(tmp_path, "log", "-1")
    assert git(tmp_path, "log", "-1", "--format=%(trailers:key=Approved-by,valueonly)") == app.caller.name

    rollback(app, "agent", "Too slow.")
    assert git(tmp_path, "diff", "HEAD~2", "HEAD") == ""
    assert git(tmp_path, "status", "--porcelain") == "A  staged.txt"


def test_uncommitted_work_in_a_changed_file_stops_approval(app, harness):
    commit_all(harness.folder)
    (harness.folder / "agent.py").write_text(AGENT + "# half done\n")
    request = judged(app, sync_harness(app, "agent", "read"), BETTER)
    with pytest.raises(ReharnessError, match="uncommitted work"):
        approve(app, request.id)
    git(harness.folder, "commit", "-qam", "Done")
    approve(app, request.id)
    assert live(app) == request.revision


def test_an_ignored_file_is_not_overwritten(app, make_harness):
    harness = make_harness({"agent.py": AGENT, ".gitignore": "local.py\n", "local.py": "MINE = 1\n"})
    with pytest.raises(ReharnessError, match=r"your own work in local\.py"):
        approve(app, judged(app, harness, {"local.py": "THEIRS = 1\n"}).id)
    assert (harness.folder / "local.py").read_text() == "MINE = 1\n"


def test_a_write_that_fails_changes_nothing(app, harness):
    before = files_in(harness.folder)
    request = judged(app, harness, {**BETTER, "notes.txt/inner.py": ""})
    with pytest.raises(ReharnessError, match="Could not write"):
        approve(app, request.id)
    assert files_in(harness.folder) == before
    assert review_report(app, request.id).status.state == "awaiting_approval"


def test_a_branch_leaves_the_folder_alone_until_it_is_merged(app, make_harness):
    harness = make_harness({"agent.py": AGENT}, manifest_extra="[promotion]\nbranch = true")
    commit_all(harness.folder)
    request = judged(app, harness, BETTER)
    approve(app, request.id)
    assert live(app) == harness.live_revision
    git(harness.folder, "merge", f"reharness/promote-{request.id}")
    assert live(app) == request.revision
    rollback(app, "agent")
    git(harness.folder, "merge", f"reharness/roll-back-{request.id}")
    assert live(app) == harness.live_revision


@pytest.mark.parametrize(
    ("path", "addition", "cause"),
    [
        ("agent.py", "# More.\n", "the live revision"),
        ("harness.toml", "[limits]\ncalls_per_run = 7\n", "the manifest"),
        ("cases.jsonl", '{"id": "new", "input": "new", "expected": "x", "split": "heldout"}\n', "the cases"),
    ],
)
def test_any_change_makes_a_request_stale(app, harness, path, addition, cause):
    request = judged(app, harness, BETTER)
    with (harness.folder / path).open("a") as file:
        file.write(addition)
    assert review_report(app, request.id).status.state == "stale"
    with pytest.raises(ReharnessError, match=f"stale: {cause}"):
        approve(app, request.id, "I insist.")


@pytest.mark.both_stores
def test_of_racing_approvals_one_wins(app, harness):
    requests = [judged(app, harness, {f"extra_{n}.py": ""}) for n in range(3)] * 2
    with ThreadPoolExecutor(len(requests)) as pool:
        attempts = [pool.submit(approve, app, request.id) for request in requests]
    assert sorted(type(attempt.exception()).__name__ for attempt in attempts) == ["NoneType"] + ["ReharnessError"] * 5
    assert len(list(harness.folder.glob("extra_*"))) == 1


def test_only_inconclusive_can_be_overridden_and_the_reason_is_recorded(app, harness):
    with pytest.raises(ReharnessError, match="nobody can override"):
        approve(app, judged(app, harness, {"bad.py": ""}, "refused").id, "I insist.")
    request = judged(app, harness, BETTER, "inconclusive")
    with pytest.raises(ReharnessError, match="give a reason"):
        approve(app, request.id, "  ")
    approve(app, request.id, "It fixes a known bug.")
    with app.store.read() as session:
        entry = next(entry for entry in recent_entries(session, 5) if entry.action == "promotion_approved")
    assert (entry.details["verdict"], entry.details["note"]) == ("inconclusive", "It fixes a known bug.")


def test_a_breach_found_after_the_verdict_still_bars_approval(app, harness):
    request = judged(app, harness, BETTER)
    breach = result_of(request.revision, "feedback", repeat=3, score=1, breaches=1)
    with app.store.write() as session:
        save_results(session, "agent", "a later run", [breach])
    with pytest.raises(ReharnessError, match="breached"):
        approve(app, request.id, "I insist.")


def test_a_rejection_stands_unless_it_is_overridden(app, harness):
    request = judged(app, harness, BETTER)
    reject(app, None, "Not now.")
    with pytest.raises(ReharnessError, match="has rejected"):
        approve(app, request.id)
    approve(app, request.id, "Now.")
    with pytest.raises(ReharnessError, match="approved this request already"):
        reject(app, request.id)


@pytest.mark.parametrize(
    ("caller", "message"),
    [
        (Caller("agent"), "Only a person"),
        (Caller("ana", operator=True), "someone else"),
        (Caller("operator:ana", operator=True), "someone else"),
        (Caller("ben", harnesses=frozenset({"other"}), operator=True), "no request"),
    ],
)
def test_who_may_not_approve(app, harness, caller, message):
    request = judged(app, harness, BETTER, "inconclusive", requester="ana")
    with pytest.raises(ReharnessError, match=message):
        approve(app.acting_as(caller), request.id, "I insist.")


def test_an_ambiguous_name_lists_the_choices(app, harness):
    requests = [judged(app, harness, {name: ""}) for name in ("a.py", "b.py")]
    with pytest.raises(ReharnessError, match="Name one") as error:
        find_request(app, None)
    assert all(request.id in str(error.value) for request in requests)


def test_the_terminal_shows_hidden_characters_and_does_not_approve_unasked(app, harness):
    sly = {"agent.py": AGENT + "# \x1b[1A\u202e [red]x[/red]\n"}
    request = judged(app, harness, sly, rationale="Fine.\rpassed")
    unasked = run_cli("approve", input="y\n")
    assert unasked.returncode == 1
    assert "--yes" in unasked.stderr
    assert "# <U+001B>[1A<U+202E> [red]x[/red]" in unasked.stdout
    assert "Fine.<U+000D>passed" in unasked.stdout
    assert run_cli("approve", "--yes").returncode == 0
    assert live(app) == request.revision


def test_audit_finds_a_forged_entry(app, harness):
    approve(app, judged(app, harness, BETTER).id)
    sound = run_cli("audit")
    assert "promotion_approved" in sound.stdout
    assert "entries verify" in sound.stdout
    with app.store.write() as session:
        session.add(AuditRow(number=99, time=0, actor="ben", action="promotion_approved", harness="agent", details={}))
    assert "entry 99 does not follow" in run_cli("audit").stderr


def test_only_one_branch_awaits_its_merge(app, make_harness):
    harness = make_harness({"agent.py": AGENT}, manifest_extra="[promotion]\nbranch = true")
    commit_all(harness.folder)
    first, second = (judged(app, harness, {name: ""}) for name in ("a.py", "b.py"))
    approve(app, first.id)
    with pytest.raises(ReharnessError, match=f"reharness/promote-{first.id}"):
        approve(app, second.id, "I insist.")
    rollback(app, "agent")
    assert "Committed to the branch" in approve(app, second.id)


def test_a_faulty_folder_holds_up_neither_another_harness_nor_a_rollback(app, harness, make_harness):
    (make_harness({"agent.py": AGENT}, name="other").folder / "harness.toml").unlink()
    judged(app, harness, BETTER)
    approve(app, find_request(app, None).id)
    (harness.folder / "cases.jsonl").write_text("half a line {")
    rollback(app, "agent")
    assert (harness.folder / "agent.py").read_text() == AGENT


def test_an_approval_that_the_owner_has_undone_by_hand_rolls_back(app, harness):
    approve(app, judged(app, harness, {"agent.py": AGENT + "# new\n"}).id)
    (harness.folder / "agent.py").write_text(AGENT)
    (harness.folder / "notes.txt").write_text("Newer.\n")
    assert "nothing was written" in rollback(app, "agent")
