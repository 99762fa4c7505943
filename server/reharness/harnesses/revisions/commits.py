"""Commits in an owner's repository. They are built beside the owner's index, and run none of the owner's hooks."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from reharness.errors import ReharnessError

UNDER_WAY = ("index.lock", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
# A hook would run the revision's code unconfined.
OPTIONS = ("--literal-pathspecs", "--no-optional-locks", "-c", f"core.hooksPath={os.devnull}")
STAND_IN = ("-c", "user.name=Reharness", "-c", "user.email=reharness@localhost")


def is_tracked(folder: Path) -> bool:
    """False too for a folder that merely lies inside a repository."""
    return bool(shutil.which("git") and _git(folder, "ls-tree", "HEAD", check=False))


def require_committed(folder: Path, paths: Collection[str]) -> None:
    git_dir = Path(_git(folder, "rev-parse", "--absolute-git-dir"))
    if busy := [name for name in UNDER_WAY if (git_dir / name).exists()]:
        raise ReharnessError(f"Git is in the middle of something ({git_dir / busy[0]}). Finish that, then try again.")
    if changed := _git(folder, "status", "--porcelain", "--untracked-files=all", "--", *paths):
        raise ReharnessError(f"Nothing was written, because of uncommitted work:\n{changed}\nCommit it and try again.")


def commit_to_head(folder: Path, files: Mapping[str, bytes | None], message: str) -> str:
    """Commit exactly `files` (None deletes one). Doing it twice makes one commit."""
    head = _git(folder, "rev-parse", "HEAD")
    commit = _commit(folder, head, files, message)
    _git(folder, "update-ref", "-m", message.partition("\n")[0], "HEAD", commit, head)
    _git(folder, "reset", "--quiet", commit, "--", *files)
    return commit


def commit_to_branch(folder: Path, files: Mapping[str, bytes | None], message: str, branch: str) -> None:
    commit = _commit(folder, _git(folder, "rev-parse", "HEAD"), files, message)
    existing = _git(folder, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}^{{tree}}", check=False)
    if not existing:
        _git(folder, "update-ref", f"refs/heads/{branch}", commit, "")
    elif existing != _git(folder, "rev-parse", f"{commit}^{{tree}}"):
        raise ReharnessError(f"The branch {branch} exists and holds something else. Rename it and try again.")


def _commit(folder: Path, parent: str, files: Mapping[str, bytes | None], message: str) -> str:
    prefix = _git(folder, "rev-parse", "--show-prefix")
    entries = []
    for path, content in files.items():
        if content is None:
            mode, blob = "0", "0" * len(parent)
        else:
            mode = _git(folder, "ls-tree", parent, "--", path)[:6] or "100644"
            blob = _git(folder, "hash-object", "-w", "--stdin", f"--path={path}", input=content)
        entries.append(os.fsencode(f"{mode} {blob}\t{prefix}{path}\0"))
    with tempfile.TemporaryDirectory() as scratch:
        index = f"{scratch}/index"
        _git(folder, "read-tree", parent, index=index)
        _git(folder, "update-index", "-z", "--index-info", input=b"".join(entries), index=index)
        tree = _git(folder, "write-tree", index=index)
    if tree == _git(folder, "rev-parse", f"{parent}^{{tree}}"):
        return parent
    identity = () if _git(folder, "var", "GIT_COMMITTER_IDENT", check=False) else STAND_IN
    return _git(folder, *identity, "commit-tree", tree, "-p", parent, input=message.encode())


def _git(folder: Path, *arguments: str, input: bytes = b"", index: str | None = None, check: bool = True) -> str:
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    env |= {"GIT_INDEX_FILE": index} if index else {}
    done = subprocess.run(["git", *OPTIONS, *arguments], cwd=folder, env=env, input=input, capture_output=True)
    if done.returncode and check:
        raise ReharnessError(f"Git failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")
