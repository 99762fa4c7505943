"""Registered harnesses, kept in step with their owners' folders."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.hashing import digest
from reharness.core.manifest import HASHED, MANIFEST, Manifest, files_under, load_manifest
from reharness.errors import ReharnessError, is_full_disk
from reharness.harnesses.cases.splits import owners_cases, store_file_cases
from reharness.harnesses.corpus import corpus_files
from reharness.harnesses.revisions.analyses import protection_from_disk
from reharness.harnesses.revisions.checkout import finish_interrupted
from reharness.harnesses.revisions.folder import amounts_to, cases_in, read_live_tree, require_utf8
from reharness.harnesses.revisions.listing import fingerprint
from reharness_policies.access import Scope
from reharness_store import audit
from reharness_store.cases import copy_cases
from reharness_store.database import find
from reharness_store.harnesses import HarnessRow, harness_names, harnesses_in, holds_suggestions
from reharness_store.revisions import RevisionRow, load_tree, save_revision
from reharness_store.runs import cancel_running


def folder_lock(app: App, name: str) -> FileLock:
    """Make the lock for reading or writing a harness's folder, so that no one registers half an approval."""
    return FileLock(app.home / "locks" / f"{name}.lock", is_singleton=True)


def register(app: App, folder: Path) -> Harness:
    folder = folder.expanduser().resolve()
    require_utf8(folder)
    name = load_manifest(folder).name
    with app.store.read() as session:
        row = session.get(HarnessRow, name)
    if row and Path(row.folder) != folder and (Path(row.folder) / MANIFEST).exists():
        raise ReharnessError(f"`{name}` is already the harness in {row.folder}. Change `name` in {folder / MANIFEST}.")
    return _read_folder(app, name, folder)


def unregister(app: App, name: str) -> None:
    """Remove a harness and cancel its runs. Its history stays, or a seen question could become hidden again."""
    with folder_lock(app, _row(app, name).name):
        finish_interrupted(app, name)
        with app.store.write() as session:
            session.delete(session.get_one(HarnessRow, name))
            cancel_running(session, name)
            audit.record(session, app.caller.name, "unregistered", name)


def visible_harnesses(app: App) -> list[str]:
    app.require("read")
    with app.store.read() as session:
        return [name for name in harness_names(session) if app.caller.sees(name)]


def stored_harness(app: App, name: str, scope: Scope) -> Harness:
    """Load the harness as it was last read. One that the caller may not see does not exist."""
    app.require(scope)
    return Harness.model_validate(_row(app, name))


def sync_harness(app: App, name: str, scope: Scope) -> Harness:
    """Store the owner's latest edits to the folder, and return the harness with them."""
    app.require(scope)
    with folder_lock(app, _row(app, name).name):
        return _reopen(app, name, Path(_row(app, name).folder))  # it may have been moved or removed meanwhile


def _reopen(app: App, name: str, folder: Path) -> Harness:
    try:
        return _read_folder(app, name, folder)
    except ReharnessError:
        if not os.path.exists(folder / MANIFEST):  # noqa: PTH110
            raise ReharnessError(
                f"The folder of `{name}` is gone, or has lost its {MANIFEST}. The operator runs `reharness add` on "
                f"its new place, or `reharness remove {name}`."
            ) from None
        if app.caller.operator:
            raise
        # The cause may quote a hidden case or the manifest.
        raise ReharnessError(
            f"The folder of `{name}` was edited and has a fault. Ask the operator to run `reharness doctor`."
        ) from None


def _row(app: App, name: str) -> HarnessRow:
    with app.store.read() as session:
        row = find(session, HarnessRow, name) if app.caller.sees(name) else None
    if row is None:
        advice = "Call `list_harnesses` for the names."
        if app.caller.operator:
            advice = "Run `reharness list` for the names, or `reharness add FOLDER` to register one."
        raise ReharnessError(f"No harness is named {name!r:.80}. {advice}")
    return row


def _read_folder(app: App, name: str, folder: Path) -> Harness:
    with folder_lock(app, name):
        try:
            finish_interrupted(app, name)
            manifest = load_manifest(folder)
            if manifest.name != name:
                raise ReharnessError(
                    f"{folder} is now `{manifest.name}`. Run `reharness add` on it, then `reharness remove {name}`."
                )
            stamp = fingerprint(folder, manifest)
            with app.store.read() as session:
                row = session.get(HarnessRow, name)
            if row is None or (row.fingerprint, row.folder) != (stamp, str(folder)):
                row = _store_folder(app, folder, manifest, stamp)
        except OSError as error:
            if is_full_disk(error):
                raise
            raise ReharnessError(f"Cannot read {error.filename or folder}: {error.strerror}.") from None
    return Harness.model_validate(row)


def _store_folder(app: App, folder: Path, manifest: Manifest, stamp: str) -> HarnessRow:
    cases = cases_in(folder, manifest)
    for case in cases:
        manifest.require_parts_for(case)
    with app.store.read() as session:
        hold_suggestions = holds_suggestions(session, manifest.name, str(folder))
        every_case = owners_cases(session, manifest.name, cases)
        known = session.get(HarnessRow, manifest.name)
        stored = load_tree(session, session.get_one(RevisionRow, (known.name, known.live_revision))) if known else {}
    tree = read_live_tree(folder, manifest, every_case)
    corpus_files(tree, manifest)  # refuses a corpus that is not there
    rules = replace(manifest.rules(), hold_suggestions=hold_suggestions)
    if problems := protection_from_disk(app.home, tree, rules).problems:
        raise ReharnessError("\n".join(f"{MANIFEST}: {problem}" for problem in problems))
    if amounts_to(stored, tree, folder, manifest, every_case):
        tree = stored  # so that no request goes stale
    measuring = [path for path, kind in manifest.reserved().items() if kind in ("scorer", "world")]
    scorers = [(folder / path).read_bytes() for path in files_under(folder, measuring)]
    settings = manifest.model_dump(mode="json", exclude_defaults=True)
    hashed = manifest.model_dump(mode="json", exclude_defaults=True, context=HASHED)
    with app.store.write() as session:
        old = session.get(HarnessRow, manifest.name)
        before = _hashes(old) if old else {}
        if old is None:  # renamed, it keeps the cases that came from clients and traces
            for former in harnesses_in(session, str(folder)):
                copy_cases(session, former, manifest.name)
        live = save_revision(
            session,
            manifest.name,
            tree,
            parent=old.live_revision if old else None,
            author="owner",
            rationale="Edited in the folder." if old else "Registered.",
        )
        row = session.merge(
            HarnessRow(
                name=manifest.name,
                folder=str(folder),
                manifest=settings,
                manifest_hash=digest([hashed, [hashlib.sha256(scorer).hexdigest() for scorer in scorers]]),
                cases_hash=store_file_cases(session, manifest.name, cases),
                live_revision=live.id,
                fingerprint=stamp,
                hold_suggestions=hold_suggestions,
            )
        )
        if changed := {key: value for key, value in _hashes(row).items() if before.get(key) != value}:
            audit.record(session, "owner", "folder_changed" if old else "registered", row.name, **changed)
    return row


def _hashes(row: HarnessRow) -> dict[str, str]:
    return {"revision": row.live_revision, "manifest": row.manifest_hash, "cases": row.cases_hash}
