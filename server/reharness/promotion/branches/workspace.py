"""Sets up a base commit and the working tree as two revisions, in a store that lasts for one comparison."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from reharness.app import App, default_home, local_operator, read_if_stored
from reharness.core.case import Case
from reharness.core.git import git, git_bytes
from reharness.core.harness import Harness
from reharness.core.manifest import Manifest, files_under, load_manifest
from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import owners_cases
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.folder import cases_in, read_live_tree
from reharness.promotion.branches.environment import require_base_unchanged
from reharness_store.cases import active_cases
from reharness_store.database import Store
from reharness_store.revisions import save_revision

OPEN_SPLITS = ("feedback", "selection")


@dataclass(frozen=True)
class Workspace:
    """The base as a live harness, and the working tree as a revision of it."""

    app: App
    harness: Harness
    revision: str
    cases: list[Case]
    notes: list[str]


@contextmanager
def open_workspace(folder: Path, commit: str, held: bool, base_python: Path | None = None) -> Iterator[Workspace]:
    """Take the manifest, cases, scorer and world from the base, so that a change cannot choose how it is measured."""
    with tempfile.TemporaryDirectory(prefix="reharness-") as name:
        scratch, home = Path(name).resolve(), default_home()
        base = _export(folder, commit, scratch)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)  # for its keys and locks
        app = App(home, Store(scratch / "store.db", lock=scratch / "store.lock"), local_operator())
        with closing(app.store):
            harness = register(app, base)
            manifest = harness.manifest
            with app.store.read() as session:
                every_case = owners_cases(session, harness.name)
            tree = read_live_tree(folder, manifest, every_case)
            if base_python:  # the sides then differ, even with the same files
                tree["_reharness_environment.py"] = b""
            with app.store.write() as session:
                # Like an operator's baseline, a change that is not held may reach real services.
                about = {
                    "parent": harness.live_revision,
                    "author": "owner" if held else "baseline",
                    "rationale": "The working tree.",
                }
                revision = save_revision(session, harness.name, tree, **about).id
            cases, notes = _open_cases(harness)
            if edited := _edited(folder, base, manifest):
                notes.append(f"Both sides are measured with the base's {', '.join(edited)}, not with this change's.")
            # The interpreter and the data stay where they are: git does not have them.
            harness = harness.model_copy(update={"folder": folder, "reserved_folder": base, "live_python": base_python})
            require_base_unchanged(app, harness, commit)
            yield Workspace(app, harness, revision, cases, notes)


def _export(folder: Path, commit: str, scratch: Path) -> Path:
    """Write out the folder as the commit has it, with the files elsewhere that its manifest names."""
    top, root, index = Path(git(folder, "rev-parse", "--show-toplevel")), scratch / "base", str(scratch / "index")
    base = root / git(folder, "rev-parse", "--show-prefix")
    git(top, "read-tree", commit, index=index)
    root.mkdir()

    def write(paths: list[str]) -> None:
        listed = git_bytes(top, "ls-files", "-z", paths=paths, index=index)
        # As a work tree of its own, or git would convert the files by the change's .gitattributes.
        git(top, f"--work-tree={root}", "checkout-index", "--force", "-z", "--stdin", input=listed, index=index)

    write([os.path.relpath(base, root)])
    for path in load_manifest(base).reserved():
        target = Path(os.path.normpath(base / path))
        if Path(path).is_absolute():
            continue
        if not target.is_relative_to(root):
            raise ReharnessError(f"{path} lies outside the repository. Move it in, or give its absolute path.")
        write([str(target.relative_to(root))])
        # A file that git ignores, such as private cases, is this machine's and no part of the change.
        if not target.exists() and (folder / path).is_file() and git(folder, "check-ignore", "--", path, check=False):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / path, target)
    return base


def _open_cases(harness: Harness) -> tuple[list[Case], list[str]]:
    """Take the cases that the file, or else the operator's store, puts in an open split. The rest may be held out."""
    written = cases_in(harness.folder, harness.manifest)
    splits = _stored_splits(harness.name) | {case.identity(): case.split for case in written if case.split}
    heldout = {case.identity() for case in written if case.split == "heldout"}
    cases = {
        case.key(): case.model_copy(update={"split": splits[case.identity()]})
        for case in written
        if case.identity() not in heldout and splits.get(case.identity()) in OPEN_SPLITS
    }
    advice = "Run `reharness add --write-splits`, and commit the case file to the base."
    if not cases:
        raise ReharnessError(f"The base has no case whose `split` is feedback or selection. {advice}")
    unmarked = sum(case.identity() not in splits for case in written)
    notes = [f"{unmarked} cases have no `split`, so they were left out. {advice}"] if unmarked else []
    if vital := sum(case.must_pass and case.key() not in cases for case in written):
        notes.append(f"{vital} must-pass cases are held out or have no `split`, so they were not run.")
    return list(cases.values()), notes


def _stored_splits(name: str) -> dict[str, str]:
    splits = ("heldout", *OPEN_SPLITS)
    rows = read_if_stored(lambda session: [row for split in splits for row in active_cases(session, name, split)])
    return {row.identity: row.split for row in rows or () if row.origin != "client"}


def _edited(folder: Path, base: Path, manifest: Manifest) -> list[str]:
    def content(path: Path) -> bytes | None:
        return path.read_bytes() if path.is_file() else None

    return [path for path in files_under(base, manifest.reserved()) if content(folder / path) != content(base / path)]
