"""Opens and closes pull requests through GitHub's own command, `gh`, under the approver's login."""

import shutil
import subprocess
from pathlib import Path

from reharness.core.git import git
from reharness.errors import ReharnessError

TIMEOUT_SECONDS = 60


def require_published(folder: Path, base: str) -> None:
    """Refuse where a pull request could not be opened, or would publish commits that nobody approved."""
    _require_gh()
    upstream = f"{_remote(folder, base)}/{base}"
    if git(folder, "rev-list", "--count", f"refs/remotes/{upstream}..HEAD", check=False) != "0":
        raise ReharnessError(
            f"{upstream} lacks commits of {base}, which the pull request would include. Push it first."
        )


def open_pull_request(folder: Path, branch: str, base: str, title: str, body: str) -> str:
    """Push a branch and return the address of its pull request. Doing it twice opens one."""
    git(folder, "push", "--quiet", _remote(folder, base), f"refs/heads/{branch}:refs/heads/{branch}")
    if address := gh(folder, "pr", "list", f"--head={branch}", "--json=url", "--jq=.[0].url // empty"):
        return address
    created = gh(
        folder, "pr", "create", f"--head={branch}", f"--base={base}", f"--title={title}", "--body-file=-", input=body
    )
    return created.rpartition("\n")[2]


def withdraw_pull_request(folder: Path, address: str) -> None:
    """Close a pull request. One that is merged already cannot be withdrawn."""
    state = gh(folder, "pr", "view", address, "--json=state", "--jq=.state")
    if state == "MERGED":
        raise ReharnessError(f"{address} has been merged. Pull it into {folder}, then roll back.")
    if state == "OPEN":
        gh(folder, "pr", "close", address, "--comment=The approval was withdrawn in Reharness.")


def gh(folder: Path, *arguments: str, input: str = "") -> str:
    """Run `gh` in a repository, and return what it prints."""
    _require_gh()
    try:
        done = subprocess.run(
            ["gh", *arguments], cwd=folder, input=input, capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise ReharnessError(f"GitHub did not answer `gh` within {TIMEOUT_SECONDS} s. Try again.") from None
    if done.returncode:
        raise ReharnessError(f"`gh {' '.join(arguments[:2])}` failed: {done.stderr.strip()}")
    return done.stdout.strip()


def _require_gh() -> None:
    if not shutil.which("gh"):
        raise ReharnessError("This needs GitHub's command `gh`. Install it, and run `gh auth login`.")


def _remote(folder: Path, branch: str) -> str:
    return git(folder, "config", "--get", f"branch.{branch}.remote", check=False) or "origin"
