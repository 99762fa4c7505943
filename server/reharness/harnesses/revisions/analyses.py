"""Keep the edit policy's analysis of a tree on disk, so that later processes need not repeat it."""

import hashlib
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import reharness_policies
from reharness.core.atomic import write_atomically
from reharness_policies.edits import Protection, analyse
from reharness_policies.rules import Rules, Tree

FOLDER = "analyses"
MAX_KEPT = 32


def protection_from_disk(home: Path, tree: Tree, rules: Rules) -> Protection:
    """Load the analysis of a tree, or make and save it. Nothing is saved where Reharness has no home yet."""
    file = home / FOLDER / f"{_key(tree, rules)}.json"
    with suppress(OSError):
        return analyse(tree, rules, file.read_bytes())
    protection = analyse(tree, rules)
    if not protection.problems:
        save_among_latest(file, protection.save())
    return protection


def save_among_latest(file: Path, content: bytes) -> None:
    """Write a file of a cache, and delete all but the latest in its folder."""
    with suppress(OSError):  # A full or read-only disk only costs time.
        file.parent.mkdir(exist_ok=True)
        write_atomically(file, content)
        for old in sorted(file.parent.glob("*.json"), key=lambda path: path.stat().st_mtime)[:-MAX_KEPT]:
            old.unlink()


def _key(tree: Tree, rules: Rules) -> str:
    digest = hashlib.sha256(_policy_version() + repr(rules).encode(errors="replace"))
    for path, content in sorted(tree.items()):
        digest.update(f"{path!a} {len(content)}\n".encode())
        digest.update(content)
    return digest.hexdigest()


@cache
def _policy_version() -> bytes:
    """Hash the policy's own source and the parser's version: another policy finds something else."""
    sources = sorted(Path(reharness_policies.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + sys.version.encode()).digest()
