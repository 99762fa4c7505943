"""Keep on disk how a stored revision's files were sorted, since that reads and indexes every case."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from reharness.core.harness import Harness
from reharness.core.hashing import digest
from reharness.harnesses.cases.splits import owners_cases
from reharness.harnesses.revisions.analyses import save_among_latest
from reharness.harnesses.revisions.folder import Sorting, reserved_scripts, sort_files
from reharness_policies.rules import Tree
from reharness_store.cases import owners_keys_and_splits
from reharness_store.database import Store

FOLDER = "sortings"


def sorting_from_disk(home: Path, store: Store, harness: Harness, revision: str, load: Callable[[], Tree]) -> Sorting:
    """Load the sorting of a revision, or make it from the tree that `load` gives and save it."""
    file = _file(home, store, harness, revision)
    with suppress(OSError, ValueError, TypeError):
        kept, named = json.loads(file.read_bytes())
        return Sorting(frozenset(kept), frozenset(named), {})
    with store.read() as session:
        cases = owners_cases(session, harness.name)
    sorting = sort_files(load(), harness.folder, harness.manifest, cases)
    # A withheld file may only lack a reader that is installed later, and the cases may have changed meanwhile.
    if not sorting.copies and file == _file(home, store, harness, revision):
        save_among_latest(file, json.dumps([sorted(sorting.kept), sorted(sorting.named)]).encode())
    return sorting


def _file(home: Path, store: Store, harness: Harness, revision: str) -> Path:
    """Name a file by all that the sorting depends on. A client's cases are no part of that."""
    with store.read() as session:
        cases = owners_keys_and_splits(session, harness.name)
    scripts = [sha256(script).hexdigest() for script in reserved_scripts(harness.folder, harness.manifest)]
    key = digest([_code_version(), revision, harness.manifest.model_dump_json(), scripts, cases])
    return home / FOLDER / f"{key}.json"


@cache
def _code_version() -> str:
    """Hash the code that sorts and the parser's version: other code finds something else."""
    package = Path(__file__).parents[2]
    sources = sorted(path for part in ("core", "harnesses", "scoring") for path in (package / part).rglob("*.py"))
    return sha256(b"".join(map(Path.read_bytes, sources)) + sys.version.encode()).hexdigest()
