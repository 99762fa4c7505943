"""Commits in an owner's repository. They are built beside the owner's index, and run none of the owner's hooks."""

import hashlib
import os
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from reharness.core.git import git, git_bytes, in_repository
from reharness.errors import ReharnessError
from reharness.harnesses.revisions.listing import NEVER

UNDER_WAY = ("index.lock", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
BRANCH_PREFIX = "reharness/"
BRANCH_TRAILER = "Reharness-Branch"
STAND_IN = ("-c", "user.name=Reharness", "-c", "user.email=reharness@localhost")


def is_tracked(folder: Path) -> bool:
    """Tell whether git tracks files of this folder. Merely lying inside a repository does not count."""
    return bool(in_repository(folder) and git(folder, "ls-tree", "HEAD", check=False))


def current_branch(folder: Path) -> str | None:
    """Name the branch that is checked out. There is none on a detached HEAD, or outside a repository."""
    head = git(folder, "symbolic-ref", "--quiet", "HEAD", check=False) if in_repository(folder) else ""
    return head.removeprefix("refs/heads/") or None


def require_branch(folder: Path) -> str:
    if branch := current_branch(folder):
        return branch
    raise ReharnessError(
        f"Nothing was written: {folder} is on a detached HEAD, where a commit is easily lost. Switch to a branch."
    )


def has_branch(folder: Path, branch: str) -> bool:
    return bool(git(folder, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}", check=False))


def on_home_branch(folder: Path, home: str | None) -> bool:
    """Tell whether the folder is on `home` or on the repository's main line, which `home` may have joined."""
    here = current_branch(folder)
    if here is None or here.startswith(BRANCH_PREFIX):
        return False
    if home is None or here == home or not has_branch(folder, home):
        return True
    default = git(folder, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", check=False)
    return default == f"refs/remotes/origin/{here}" if default else here in ("main", "master")


def is_merged(folder: Path, branch: str) -> bool:
    """Tell whether HEAD's history has the commit of one of our branches, even rebased or squashed."""
    return bool(git(folder, "log", "-1", "--format=%H", f"--grep=^ *{BRANCH_TRAILER}: {branch}\r*$", check=False))


def branch_elsewhere_with(folder: Path, trailer: str) -> str | None:
    """Name a local or remote branch that has a commit with this trailer, where HEAD's history has none."""
    search = ("log", "-1", "--format=%S", "--fixed-strings", f"--grep={trailer}")
    if git(folder, *search, "HEAD"):
        return None
    theirs = (f"--exclude={BRANCH_PREFIX}*", "--branches", f"--exclude=*/{BRANCH_PREFIX}*", "--remotes")
    return git(folder, *search, *theirs) or None


def require_committed(folder: Path, paths: Collection[str]) -> None:
    git_dir = Path(git(folder, "rev-parse", "--absolute-git-dir"))
    if busy := [name for name in UNDER_WAY if (git_dir / name).exists()]:
        raise ReharnessError(f"Git is in the middle of something ({git_dir / busy[0]}). Finish that, then try again.")
    if changed := git(folder, "status", "--porcelain", "--untracked-files=all", paths=paths):
        raise ReharnessError(f"Nothing was written, because of uncommitted work:\n{changed}\nCommit it and try again.")


def commit_to_head(folder: Path, files: Mapping[str, bytes | None], message: str) -> str:
    """Commit exactly `files` (None deletes one). Doing it twice makes one commit."""
    head = git(folder, "rev-parse", "HEAD")
    commit = _commit(folder, head, files, message)
    git(folder, "update-ref", "-m", message.partition("\n")[0], "HEAD", commit, head)
    git(folder, "reset", "--quiet", commit, paths=files)
    return commit


def commit_to_branch(folder: Path, files: Mapping[str, bytes | None], message: str, branch: str) -> None:
    commit = _commit(folder, git(folder, "rev-parse", "HEAD"), files, message)
    existing = git(folder, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}^{{tree}}", check=False)
    if not existing:
        git(folder, "update-ref", f"refs/heads/{branch}", commit, "")
    elif existing != git(folder, "rev-parse", f"{commit}^{{tree}}"):
        raise ReharnessError(f"The branch {branch} exists and holds something else. Rename it and try again.")


def hash_of_diff(folder: Path, home: str, commit: str, staged: bool) -> str:
    """Hash what changed under `folder / home` since a commit. Staging or committing that does not change the hash."""
    within = [home or "."]
    with tempfile.TemporaryDirectory() as scratch:
        index = None if staged else f"{scratch}/index"
        if index:
            changed = git(folder, "diff", "--name-only", "-z", "--no-renames", "--relative", commit, paths=within)
            new = git(folder, "ls-files", "-z", "--others", "--exclude-standard", paths=within).split("\0")[:-1]
            changed += "".join(f"{path}\0" for path in new if not NEVER.match_file(path.lower()))
            git(folder, "read-tree", commit, index=index)
            update = ("update-index", "--info-only", "--add", "--remove", "--replace", "-z", "--stdin")
            git(folder, *update, input=os.fsencode(changed), index=index)
        listing = git_bytes(folder, "diff-index", "--cached", "-z", commit, paths=within, index=index)
    return hashlib.sha256(listing).hexdigest()[:40]


def _commit(folder: Path, parent: str, files: Mapping[str, bytes | None], message: str) -> str:
    prefix = git(folder, "rev-parse", "--show-prefix")
    entries = []
    for path, content in files.items():
        if content is None:
            mode, blob = "0", "0" * len(parent)
        else:
            mode = git(folder, "ls-tree", parent, paths=[path])[:6] or "100644"
            blob = git(folder, "hash-object", "-w", "--stdin", f"--path={path}", input=content)
        entries.append(os.fsencode(f"{mode} {blob}\t{prefix}{path}\0"))
    with tempfile.TemporaryDirectory() as scratch:
        index = f"{scratch}/index"
        git(folder, "read-tree", parent, index=index)
        git(folder, "update-index", "-z", "--index-info", input=b"".join(entries), index=index)
        tree = git(folder, "write-tree", index=index)
    if tree == git(folder, "rev-parse", f"{parent}^{{tree}}"):
        return parent
    identity = () if git(folder, "var", "GIT_COMMITTER_IDENT", check=False) else STAND_IN
    return git(folder, *identity, "commit-tree", tree, "-p", parent, input=message.encode())
