"""Stored revisions: what the sandbox and a client get of them, and what the policy protects."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.manifest import Manifest
from reharness.errors import ReharnessError
from reharness.harnesses.revisions.analyses import protection_from_disk
from reharness.harnesses.revisions.folder import Sorting
from reharness.harnesses.revisions.reach import in_corpus
from reharness.harnesses.revisions.sortings import sorting_from_disk
from reharness_policies.edits import Protection, judge
from reharness_policies.rules import Tree, Violation
from reharness_store.database import Store
from reharness_store.revisions import RevisionRow, ancestry, load_tree, revisions_starting
from reharness_store.runs import ended_searches

SHORT_ID = re.compile(r"[0-9a-f]{8,}")


def find_revision(app: App, harness: Harness, revision: str | None) -> RevisionRow:
    """Find a revision by its id, by the start of it that pages and commands show, or as `live` or `best`."""
    if revision == "best":
        revision = _latest_best(app, harness)
    start = revision if revision and revision != "live" else harness.live_revision
    with app.store.read() as session:
        rows = revisions_starting(session, harness.name, start) if SHORT_ID.fullmatch(start) else []
    if len(rows) != 1:
        fault = "several revisions that start with" if rows else "no revision"
        raise ReharnessError(f"`{harness.name}` has {fault} {revision!r:.80}. Call `get_harness` for its history.")
    return rows[0]


def _latest_best(app: App, harness: Harness) -> str:
    with app.store.read() as session:
        if searches := ended_searches(session, harness.name, harness.live_revision):
            return str(searches[0].report["best"])
    raise ReharnessError("No search or comparison has named a `best` since the live revision last changed.")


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


class _TreeKey(NamedTuple):
    """Names a stored tree, less the files that are withheld from it."""

    store: Store
    harness: str
    revision: str
    withheld: frozenset[str] = frozenset()


def tree_of(app: App, harness: Harness, revision: str | None) -> Tree:
    """Load a revision as the sandbox and the policy get it.

    It may have been stored with files that the agent does not read, or whose questions have become hidden since.
    """
    return _tree(_key(app, harness, find_revision(app, harness, revision).id))


def readable_tree(app: App, harness: Harness, revision: str | None) -> Tree:
    """Load what a client may read of a revision: the files that the live agent reaches, and any that clients added."""
    revision = find_revision(app, harness, revision).id
    live = tree_of(app, harness, None).keys()
    named = _sorting(app.home, app.store, harness.model_dump_json(), harness.live_revision).named
    reached = live & (
        named | protection_of(app, harness).editable | {p for p in live if in_corpus(p, harness.manifest)}
    )
    owners = live | _base(app.store, harness, revision)[1]
    return {
        path: data for path, data in tree_of(app, harness, revision).items() if path in reached or path not in owners
    }


def with_withheld(app: App, harness: Harness, tree: Tree) -> dict[str, bytes]:
    """Complete an edited tree for storing. Without live's withheld files, its approval would delete them."""
    stored = _tree(_TreeKey(app.store, harness.name, harness.live_revision))
    return {**{path: stored[path] for path in _key(app, harness, harness.live_revision).withheld}, **tree}


def protection_of(app: App, harness: Harness, revision: str | None = None) -> Protection:
    key = _key(app, harness, revision or harness.live_revision)
    return _protection(app.home, key, harness.manifest.model_dump_json(), harness.hold_suggestions)


def violations_of(app: App, harness: Harness, revision: str, live: str | None = None) -> tuple[Violation, ...]:
    """Judge a stored revision by the edit policy, against `live` or else the revision that is live now."""
    keys = _key(app, harness, revision), _key(app, harness, live or harness.live_revision)
    return _violations(app.home, *keys, harness.manifest.model_dump_json(), harness.hold_suggestions)


def _key(app: App, harness: Harness, revision: str) -> _TreeKey:
    return _TreeKey(
        app.store, harness.name, revision, _withheld(app.home, app.store, harness.model_dump_json(), revision)
    )


def _base(store: Store, harness: Harness, revision: str) -> tuple[str, set[str]]:
    """Find the id and the paths of the tree from the owner's folder that a revision was made from."""
    with store.read() as session:
        for row in ancestry(session, harness.name, revision):
            if row.author == "owner" or row.id == harness.live_revision:
                break
        return row.id, set(row.files)


@lru_cache(maxsize=256)
def _withheld(home: Path, store: Store, setup: str, revision: str) -> frozenset[str]:
    """Judge by the owner's trees alone. Naming a file must not fetch it, and writing a guess must not confirm it."""
    harness = Harness.model_validate_json(setup)
    base, paths = _base(store, harness, revision)
    with store.read() as session:
        files, live = (
            session.get_one(RevisionRow, (harness.name, id)).files for id in (revision, harness.live_revision)
        )
    then, now = _sorting(home, store, setup, base), _sorting(home, store, setup, harness.live_revision)
    unread = (paths - then.kept - now.kept) | then.copies.keys()
    return frozenset(
        path for path in files if path in unread or (path not in now.kept and files[path] == live.get(path))
    )


@lru_cache(maxsize=16)
def _sorting(home: Path, store: Store, setup: str, revision: str) -> Sorting:
    harness = Harness.model_validate_json(setup)
    return sorting_from_disk(home, store, harness, revision, lambda: _tree(_TreeKey(store, harness.name, revision)))


@lru_cache(maxsize=4)
def _tree(key: _TreeKey) -> Tree:
    with key.store.read() as session:
        stored = load_tree(session, session.get_one(RevisionRow, (key.harness, key.revision)))
    return {path: content for path, content in stored.items() if path not in key.withheld}


@lru_cache(maxsize=16)
def _protection(home: Path, key: _TreeKey, manifest: str, hold_suggestions: bool) -> Protection:
    rules = replace(Manifest.model_validate_json(manifest).rules(), hold_suggestions=hold_suggestions)
    return protection_from_disk(home, _tree(key), rules)


@lru_cache(maxsize=256)
def _violations(
    home: Path, key: _TreeKey, live: _TreeKey, manifest: str, hold_suggestions: bool
) -> tuple[Violation, ...]:
    return tuple(judge(_protection(home, live, manifest, hold_suggestions), _tree(key)))
