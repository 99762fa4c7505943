"""Judge what changed in a git repository since a base commit, by the base's manifests."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from reharness.app import default_home
from reharness.core.git import fork_point, git, git_bytes
from reharness.core.manifest import MANIFEST, parse_manifest
from reharness.errors import ReharnessError
from reharness.harnesses.revisions.analyses import protection_from_disk
from reharness.harnesses.revisions.listing import NEVER
from reharness_policies.edits import judge
from reharness_policies.edits.files import runs_unconfined
from reharness_policies.rules import Rules, Violation

_FILE_MODES = ("100644", "100755")


def check_changes(folder: Path, base: str, staged: bool) -> dict[str, list[Violation]]:
    """List the violations of each harness under `folder`, by its folder. Paths are relative to `folder`."""
    commit = fork_point(folder, base)
    blobs = {
        path: fields[2]
        for fields, path in _entries(git(folder, "ls-tree", "-rz", commit))
        if fields[0] in _FILE_MODES and not NEVER.match_file(path.lower())
    }
    homes = [path.removesuffix(MANIFEST) for path in blobs if PurePosixPath(path).name == MANIFEST]
    if not homes:
        raise ReharnessError(
            f"{base} has no {MANIFEST} under {folder.resolve()}. Commit the manifest first: it sets the rules."
        )
    changes, links = _changes(folder, commit, staged)
    verdicts = {}
    for home in homes:
        old = _read_blobs(
            folder, {path.removeprefix(home): blob for path, blob in blobs.items() if path.startswith(home)}
        )
        edited = {path.removeprefix(home): content for path, content in changes.items() if path.startswith(home)}
        found = _judge(old, edited) + [
            Violation("path", path.removeprefix(home), 0, "A revision holds plain files only, no links or submodules.")
            for path in links
            if path.startswith(home) and not runs_unconfined(path.removeprefix(home))
        ]
        verdicts[home] = [replace(violation, path=home + violation.path) for violation in found]
    return verdicts


def _judge(old: dict[str, bytes], edited: dict[str, bytes | None]) -> list[Violation]:
    """Judge the agent's own files and the manifest's rules. The rest of a commit is the owner's business."""
    rules = _rules(old[MANIFEST])
    live = {path: content for path, content in old.items() if path not in rules.reserved}
    protection = protection_from_disk(default_home(), live, rules)
    if protection.problems:
        raise ReharnessError(f"The base cannot be protected: {' '.join(protection.problems)} Fix that first.")
    candidate = {p: c for p, c in (live | edited).items() if c is not None and p not in rules.reserved}
    found = [violation for violation in judge(protection, candidate) if violation.rule != "not_editable"]
    if MANIFEST in edited and not ((manifest := edited[MANIFEST]) and _protects_as_much(_rules(manifest), rules)):
        message = "This moves the entry point, drops a protection or releases a detection. Adding one is free."
        found.append(Violation("manifest", MANIFEST, 0, message))
    return found


def _rules(manifest: bytes) -> Rules:
    return parse_manifest(manifest.decode("utf-8-sig", errors="replace")).rules()


def _protects_as_much(new: Rules, old: Rules) -> bool:
    lists = [
        (old.symbols, new.symbols),
        (old.keys, new.keys),
        (old.passages, new.passages),
        (new.released, old.released),
    ]
    return (
        new.entrypoint == old.entrypoint
        and all(set(fewer) <= set(more) for fewer, more in lists)
        and all(path in new.paths for path in old.paths)
        and all(path in old.paths for path in new.paths if path.startswith("!"))
        and all(effect in new.effects for effect in old.effects)
        and all(new.denials.get(guard) == denial for guard, denial in old.denials.items())
    )


def _changes(folder: Path, commit: str, staged: bool) -> tuple[dict[str, bytes | None], list[str]]:
    """Read the new contents, None for a deleted file; and the paths that became something other than a file."""
    options = ("--raw", "-z", "--no-abbrev", "--no-renames", "--relative", *["--cached"] * staged)
    fields = git(folder, "diff", *options, commit).split("\0")
    entries = {path: header.split() for header, path in zip(fields[::2], fields[1::2], strict=False)}
    deleted = [path for path, header in entries.items() if header[4] == "D"]
    if staged:
        contents = _read_blobs(
            folder, {path: header[3] for path, header in entries.items() if header[1] in _FILE_MODES}
        )
    else:
        untracked = git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
        entries |= {path: [] for path in untracked if not NEVER.match_file(path.lower())}
        files = [path for path in entries if (folder / path).is_file() and not (folder / path).is_symlink()]
        contents = {path: (folder / path).read_bytes() for path in files}
    links = [path for path in entries if path not in contents and path not in deleted]
    return {**dict.fromkeys(deleted), **contents}, links


def _entries(listing: str) -> Iterator[tuple[list[str], str]]:
    for entry in listing.split("\0")[:-1]:
        header, _, path = entry.partition("\t")
        yield header.split(), path


def _read_blobs(folder: Path, blobs: dict[str, str]) -> dict[str, bytes]:
    names = "".join(f"{blob}\n" for blob in blobs.values())
    output = io.BytesIO(git_bytes(folder, "cat-file", "--batch", input=names.encode()))
    return {path: output.read(int(output.readline().split()[2]) + 1)[:-1] for path in blobs}
