"""Lets a person's deliberate change to protected code pass `check`, on the record."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reharness.cli.options import open_app
from reharness.core.visible import visible
from reharness.errors import ReharnessError

if TYPE_CHECKING:
    from reharness_policies.rules import Violation


@dataclass
class JudgedChange:
    """What the edit policy found in one harness's diff, and who stands behind that diff."""

    harness: str
    diff_hash: str
    violations: "list[Violation]"
    acknowledged_by: str | None = None
    notes: list[str] = field(default_factory=list)


def acknowledge(
    reason: Annotated[str, typer.Option(help="Why protected code changes. Kept in the audit log.")],
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Where to look for harnesses.")] = Path(),
    base: Annotated[str, typer.Option(help="As for `check`.")] = "HEAD",
    staged: Annotated[bool, typer.Option("--staged", help="As for `check`.")] = False,
) -> None:
    """Stand behind a change to protected code with an approver's credential, so that `check` lets that diff pass."""
    from reharness.promotion.acknowledgements import record_acknowledgement
    from reharness.web.tokens import caller_of, find_token

    changes = [one for one in judge_change(folder, base, staged).values() if one.violations and not one.acknowledged_by]
    if not changes:
        typer.echo("There is nothing to acknowledge: `check` passes.")
        return
    if not sys.stdin.isatty():
        raise ReharnessError("A person acknowledges a change at a terminal. No option or piped input does.")
    app = open_app()
    for change in changes:
        findings = [f"{one.path}:{one.line or 1}: {one.message}" for one in change.violations]
        typer.echo(visible("\n  ".join([f"{change.harness}, diff {change.diff_hash}:", *findings])))
        secret = typer.prompt("Approver credential", hide_input=True)
        if (token := find_token(app, secret.strip(), approver=True)) is None:
            raise ReharnessError(
                "That is no approver's credential. `reharness token create NAME --approver` makes one."
            )
        record_acknowledgement(app.acting_as(caller_of(token)), change.harness, change.diff_hash, reason, findings)
        typer.echo(f"{token.name} acknowledged diff {change.diff_hash}. Any further edit needs a new acknowledgement.")


def judge_change(folder: Path, base: str, staged: bool, pull_request: int | None = None) -> dict[str, JudgedChange]:
    """Apply the edit policy to each harness under `folder`, and look for an acknowledgement of what it finds."""
    from reharness.cli.gitdiff import check_changes
    from reharness.core.git import fork_point, git
    from reharness.core.manifest import MANIFEST, parse_manifest
    from reharness.harnesses.revisions.commits import hash_of_diff

    commit, found = fork_point(folder, base), check_changes(folder, base, staged)
    changes = {}
    for home, violations in found.items():
        manifest = git(folder, "cat-file", "blob", f"{commit}:./{home}{MANIFEST}").removeprefix("\ufeff")
        changes[home] = change = JudgedChange(
            parse_manifest(manifest).name, hash_of_diff(folder, home, commit, staged), violations
        )
        if change.violations:
            _find_acknowledgement(change, folder, base, pull_request)
    return changes


def _find_acknowledgement(change: JudgedChange, folder: Path, base: str, pull_request: int | None) -> None:
    from reharness.promotion.acknowledgements import acknowledging_approver, acknowledging_owners

    change.acknowledged_by = acknowledging_approver(change.harness, change.diff_hash)
    if pull_request and not change.acknowledged_by:
        paths = {violation.path for violation in change.violations}
        try:
            change.acknowledged_by = acknowledging_owners(folder, base, pull_request, change.diff_hash, paths)
        except ReharnessError as error:
            change.notes.append(f"The reviews of pull request {pull_request} could not be read. {error}")
    if not change.acknowledged_by:
        change.notes.append(
            "If a person means this change, an approver runs `reharness acknowledge`, or a code owner approves the "
            f"pull request with {change.diff_hash} in the review's text."
        )
