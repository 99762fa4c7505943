"""A person's word that a change to protected code is deliberate. It names the diff's hash, and no file can give it.

It lets that one diff pass `check` and `compare`. Promotion never reads it.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from reharness.app import App, read_if_stored
from reharness.core.git import git
from reharness.errors import ReharnessError
from reharness.promotion.decisions import clean_note
from reharness.promotion.pull_requests import gh
from reharness_store import audit
from reharness_store.decisions import acknowledgement_of

CODEOWNERS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # in the order in which GitHub looks


def record_acknowledgement(app: App, harness: str, diff_hash: str, reason: str, findings: list[str]) -> None:
    """Log that the caller, who has shown an approver's credential, stands behind a diff."""
    if not app.caller.operator or not app.caller.sees(harness):
        raise ReharnessError(f"That is not the credential of an approver of {harness}.")
    if not (note := clean_note(reason)):
        raise ReharnessError("Give a reason. It is kept in the audit log.")
    with app.store.write() as session:
        audit.record(
            session, app.caller.name, "change_acknowledged", harness, diff=diff_hash, note=note, findings=findings
        )


def acknowledging_approver(harness: str, diff_hash: str) -> str | None:
    """Name the approver who acknowledged a diff in the operator's store, if there is a store."""
    entry = read_if_stored(lambda session: acknowledgement_of(session, harness, diff_hash))
    return entry.actor if entry else None


def acknowledging_owners(folder: Path, base: str, number: int, diff_hash: str, paths: Collection[str]) -> str | None:
    """Name the code owners whose approving reviews of a pull request's last commit name the hash.

    Every path needs one of its owners, by the CODEOWNERS of the commit `base`.
    """
    pull = _api(folder, f"repos/{{owner}}/{{repo}}/pulls/{number}")
    pages = _api(folder, f"repos/{{owner}}/{{repo}}/pulls/{number}/reviews", "--paginate", "--slurp")
    # A comment leaves a reviewer's verdict as it is. Anything else replaces it.
    latest = {r["user"]["login"]: r for page in pages for r in page if r["user"] and r["state"] != "COMMENTED"}
    reviewers = [
        login
        for login, review in latest.items()
        if (review["state"], review["commit_id"]) == ("APPROVED", pull["head"]["sha"])
        and diff_hash in (review["body"] or "")
        and login != pull["user"]["login"]
    ]
    prefix, rules = git(folder, "rev-parse", "--show-prefix"), _ownership(folder, base)
    signed = []
    for path in paths:
        owners = next((owners for pattern, owners in reversed(rules) if _owns(pattern, prefix + path)), [])
        signed.append([login for login in reviewers if any(_is_owner(folder, login, owner) for owner in owners)])
    return ", ".join(sorted({f"@{login}" for logins in signed for login in logins})) if all(signed) else None


def _ownership(folder: Path, base: str) -> list[tuple[str, list[str]]]:
    path = next(
        (path for path in CODEOWNERS if git(folder, "rev-parse", "--verify", f"{base}:{path}", check=False)), None
    )
    lines = git(folder, "cat-file", "blob", f"{base}:{path}").splitlines() if path else []
    rules = [line.partition("#")[0].split() for line in lines]
    return [(words[0], words[1:]) for words in rules if words and not words[0].startswith("!")]


def _owns(pattern: str, path: str) -> bool:
    """Match as .gitignore does, except that `docs/*` takes in no subfolder."""
    spec = GitIgnoreSpec.from_lines([pattern])
    return spec.match_file(path) and not (pattern.endswith("/*") and spec.match_file(path.rpartition("/")[0]))


def _is_owner(folder: Path, login: str, owner: str) -> bool:
    organisation, _, team = owner.removeprefix("@").partition("/")
    if not team:
        return owner.casefold() == f"@{login}".casefold()
    try:
        return bool(_api(folder, f"orgs/{organisation}/teams/{team}/memberships/{login}")["state"] == "active")
    except ReharnessError:
        return False  # no member, or a token that may not read teams


def _api(folder: Path, path: str, *options: str) -> Any:
    return json.loads(gh(folder, "api", path, *options))
