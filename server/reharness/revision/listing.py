"""Which paths of an owner's folder may be part of a revision."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from reharness.errors import ReharnessError
from reharness.hashing import digest
from reharness.manifest import Manifest

MAX_FILES = 20_000
NEVER = GitIgnoreSpec.from_lines(
    """
    .git .hg .svn __pycache__ *.pyc node_modules .*_cache .tox *.egg-info .ds_store .reharness
    .env .env.* *.env .envrc .netrc .npmrc .pypirc .git-credentials .ssh .aws id_rsa* id_ecdsa* id_ed25519*
    *.pem *.key *.p12 *.pfx credentials.json secrets.json secrets.toml secrets.yaml secrets.yml
    """.split()  # noqa: SIM905
)

Ignores = list[tuple[str, GitIgnoreSpec]]  # each .gitignore above a path, with the prefix that it applies under


def list_files(folder: Path, manifest: Manifest) -> list[str]:
    ignored = _git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    found = list(islice(_walk(folder, "", _set_aside(folder, manifest) | ignored, []), MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise ReharnessError(f"{folder} has over {MAX_FILES} files. List what the agent does not need in .gitignore.")
    return sorted(found)


def would_list(folder: Path, manifest: Manifest, path: str) -> bool:
    """Whether a file would be listed once it was written to the folder."""
    prefix, set_aside = "", _set_aside(folder, manifest)
    ignores: Ignores = []
    for name in PurePosixPath(path).parts:
        ignores = _with_ignore_file(ignores, folder / prefix, prefix)
        place = folder / prefix / name
        if prefix + name in set_aside or _is_ignored(prefix + name, prefix + name != path, ignores):
            return False
        if os.path.islink(place) or _is_environment_or_store(place):  # noqa: PTH114
            return False
        prefix += f"{name}/"
    # A repository that ignores the whole folder has no say in it.
    return _git(folder, "check-ignore", "-z", "--stdin", feed=f".\0{path}") != {path}


def fingerprint(folder: Path, manifest: Manifest) -> str:
    """Changes when any file that matters does, without reading one."""
    paths = [*list_files(folder, manifest), *(path for path in manifest.reserved() if (folder / path).exists())]
    stats = [(folder / path).stat() for path in paths]
    return digest([paths, [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]])


def _set_aside(folder: Path, manifest: Manifest) -> set[str]:
    outside = [*manifest.reserved(), *manifest.sandbox.data]
    return {os.path.relpath((folder / path).resolve(), folder.resolve()) for path in outside}


def _walk(folder: Path, prefix: str, skipped: set[str], ignores: Ignores) -> Iterator[str]:
    ignores = _with_ignore_file(ignores, folder, prefix)
    for entry in list(os.scandir(folder)):
        path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
        if path in skipped or _is_ignored(path, is_folder, ignores):
            continue
        if is_folder and not _is_environment_or_store(Path(entry.path)):
            yield from _walk(Path(entry.path), path + "/", skipped, ignores)
        elif entry.is_file(follow_symlinks=False):
            yield path


def _with_ignore_file(ignores: Ignores, folder: Path, prefix: str) -> Ignores:
    # Git is asked too, but a folder that is not a repository may still say what is private.
    if not (folder / ".gitignore").is_file():
        return ignores
    lines = (folder / ".gitignore").read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return [*ignores, (prefix, GitIgnoreSpec.from_lines(lines))]


def _is_ignored(path: str, is_folder: bool, ignores: Ignores) -> bool:
    if NEVER.match_file(path.rpartition("/")[2].lower()):
        return True
    verdicts = (spec.check_file(path[len(base) :] + "/" * is_folder).include for base, spec in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _is_environment_or_store(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in ("pyvenv.cfg", "conda-meta", "migration.lock"))


def _git(folder: Path, *arguments: str, feed: str = "") -> set[str]:
    if not shutil.which("git") or not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return set()
    done = subprocess.run(["git", *arguments], cwd=folder, input=os.fsencode(feed), capture_output=True, check=False)
    return {os.fsdecode(path).rstrip("/") for path in done.stdout.split(b"\0") if path}
