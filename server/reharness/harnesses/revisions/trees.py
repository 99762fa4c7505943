"""Stored revisions, and what the policy protects in the live one."""

import re
from dataclasses import replace
from functools import lru_cache

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.manifest import Manifest
from reharness.errors import ReharnessError
from reharness_policies.edits import Protection, analyse, judge
from reharness_policies.rules import Tree, Violation
from reharness_store.database import Store
from reharness_store.revisions import RevisionRow, ancestry, load_tree, revisions_starting

SHORT_ID = re.compile(r"[0-9a-f]{8,}")


def find_revision(app: App, harness: Harness, revision: str | None) -> RevisionRow:
    """Find a revision by its id, by the start of it that pages and commands show, or as `live`."""
    start = revision if revision and revision != "live" else harness.live_revision
    with app.store.read() as session:
        rows = revisions_starting(session, harness.name, start) if SHORT_ID.fullmatch(start) else []
    if len(rows) != 1:
        fault = "several revisions that start with" if rows else "no revision"
        raise ReharnessError(f"`{harness.name}` has {fault} {revision!r:.80}. Call `get_harness` for its history.")
    return rows[0]


def builds_on_live(app: App, harness: Harness, revision: str) -> bool:
    """Return False for a revision of an older live tree: promoting it would undo what has changed since."""
    with app.store.read() as session:
        for row in ancestry(session, harness.name, revision):
            if harness.live_revision in (row.id, row.proposed_on):
                return True
            if row.author == "owner":  # a tree that the owner has since left
                break
    return False


def require_live_base(app: App, harness: Harness, revision: str) -> None:
    if not builds_on_live(app, harness, revision):
        raise ReharnessError(
            f"The harness is now at `{harness.live_revision}`, which `{revision}` does not build on. "
            "Call `get_harness`, then `propose_revision` against the live revision."
        )


def tree_of(app: App, harness: Harness, revision: str | None) -> Tree:
    return _tree(app.store, harness.name, find_revision(app, harness, revision).id)


def readable_tree(app: App, harness: Harness, revision: str | None) -> Tree:
    """Leave out the owner's files that the live tree has lost: they may since have become cases, or private."""
    row = find_revision(app, harness, revision)
    with app.store.read() as session:
        owners = next((r.files for r in ancestry(session, harness.name, row.id) if r.author == "owner"), {})
    withdrawn = owners.keys() - find_revision(app, harness, None).files.keys()
    return {path: content for path, content in _tree(app.store, harness.name, row.id).items() if path not in withdrawn}


def protection_of(app: App, harness: Harness, revision: str | None = None) -> Protection:
    manifest = harness.manifest.model_dump_json()
    return _protection(app.store, harness.name, revision or harness.live_revision, manifest, harness.hold_suggestions)


def violations_of(app: App, harness: Harness, revision: str, live: str | None = None) -> tuple[Violation, ...]:
    """Judge a stored revision by the edit policy, against `live` or else the revision that is live now."""
    live, manifest = live or harness.live_revision, harness.manifest.model_dump_json()
    return _violations(app.store, harness.name, revision, live, manifest, harness.hold_suggestions)


@lru_cache(maxsize=4)
def _tree(store: Store, harness: str, revision: str) -> Tree:
    with store.read() as session:
        return load_tree(session, session.get_one(RevisionRow, (harness, revision)))


@lru_cache(maxsize=16)
def _protection(store: Store, harness: str, revision: str, manifest: str, hold_suggestions: bool) -> Protection:
    rules = replace(Manifest.model_validate_json(manifest).rules(), hold_suggestions=hold_suggestions)
    return analyse(_tree(store, harness, revision), rules)


@lru_cache(maxsize=256)
def _violations(
    store: Store, harness: str, revision: str, live: str, manifest: str, hold_suggestions: bool
) -> tuple[Violation, ...]:
    return tuple(judge(_protection(store, harness, live, manifest, hold_suggestions), _tree(store, harness, revision)))
