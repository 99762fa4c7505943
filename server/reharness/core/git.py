"""Runs git in an owner's folder, with none of the owner's hooks."""

import os
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import Any

from reharness.errors import ReharnessError

# A hook would run a revision's code unconfined.
OPTIONS = ("--no-optional-locks", "-c", f"core.hooksPath={os.devnull}")


def in_repository(folder: Path) -> bool:
    """Tell, without starting a process, whether git could have anything to say about a folder."""
    return bool(shutil.which("git")) and any((parent / ".git").exists() for parent in (folder, *folder.parents))


def git_bytes(
    folder: Path,
    *arguments: str,
    paths: Collection[str] = (),
    input: bytes = b"",
    index: str | None = None,
    check: bool = True,
) -> bytes:
    """Run git and return its output. `paths` are names, never patterns. Without `check`, a failure gives nothing."""
    if not shutil.which("git"):
        raise ReharnessError("This needs git, which is not installed.")
    # Inside a hook, git sets these two for its own working folder, which need not be ours.
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    env |= {"GIT_INDEX_FILE": index} if index else {}
    words = ["--literal-pathspecs", *arguments, "--", *paths] if paths else arguments
    done = subprocess.run(["git", *OPTIONS, *words], cwd=folder, env=env, input=input, capture_output=True)
    # A repository that git will not read must not pass for one that ignores nothing and tracks nothing.
    if done.returncode and (check or b"safe.directory" in done.stderr):
        raise ReharnessError(f"Git failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return b"" if done.returncode else done.stdout


def git(folder: Path, *arguments: str, **options: Any) -> str:
    """Run git as `git_bytes` does, and return its output as text, without the final line break."""
    return os.fsdecode(git_bytes(folder, *arguments, **options)).removesuffix("\n")


def fork_point(folder: Path, base: str) -> str:
    """Find the commit at which HEAD left `base`."""
    if commit := git(folder, "merge-base", "--end-of-options", base, "HEAD", check=False):
        return commit
    raise ReharnessError(
        f"Git finds no history that {base} shares with HEAD. Run this in a repository that has fetched the base."
    )
