"""Which paths of an owner's folder may be part of a revision."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from reharness.core.git import git, in_repository
from reharness.core.hashing import digest
from reharness.core.manifest import MANIFEST, Manifest, files_under, load_manifest
from reharness.errors import ReharnessError

MAX_FILES = 20_000
MAX_DEPTH = 128
NEVER = GitIgnoreSpec.from_lines(
    """
    .git .hg .svn __pycache__ *.pyc node_modules .*_cache .tox *.egg-info .ds_store .reharness *~ .*.sw? *.bak *.orig
    .env .env.* *.env .envrc .netrc .npmrc .pypirc .git-credentials .ssh .aws id_rsa* id_ecdsa* id_ed25519*
    *.pem *.key *.p12 *.pfx credentials.json secrets.json secrets.toml secrets.yaml secrets.yml
    """.split()  # noqa: SIM905
)

Ignores = list[tuple[str, str]]  # the prefix and the text of each .gitignore above a path


def list_files(folder: Path, manifest: Manifest) -> dict[str, os.stat_result]:
    ignored = _git_paths(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    forced = _git_paths(folder, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    forced |= {str(parent) for path in forced for parent in PurePosixPath(path).parents}
    aside = _identities(folder, [*manifest.reserved(), *manifest.sandbox.data])

    def walk(directory: str, prefix: str, ignores: Ignores) -> Iterator[tuple[str, os.stat_result]]:
        if prefix.count("/") > MAX_DEPTH:
            raise ReharnessError(f"{folder / prefix[:80]}... is over {MAX_DEPTH} folders deep. List it in .gitignore.")
        ignores = _with_ignore_file(ignores, Path(directory), prefix)
        for entry in list(os.scandir(directory)):
            path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            if path in ignored or _is_never_kept(entry.name):
                continue
            if path not in forced and _is_ignored(path, is_folder, ignores):
                continue
            if _identity(stat := entry.stat(follow_symlinks=False)) in aside:
                continue
            if is_folder and not _is_environment_or_store(Path(entry.path)):
                yield from walk(entry.path, path + "/", ignores)
            elif entry.is_file(follow_symlinks=False):
                yield path, stat

    found = dict(islice(walk(str(folder), "", []), MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise ReharnessError(f"{folder} has over {MAX_FILES} files. List what the agent does not need in .gitignore.")
    # A harness in a subfolder has hidden cases of its own.
    for inner in [(folder / path).parent for path in found if path.endswith(f"/{MANIFEST}")]:
        with suppress(ReharnessError):
            aside |= _identities(inner, files_under(inner, load_manifest(inner).reserved()))
    return {path: found[path] for path in sorted(found) if _identity(found[path]) not in aside}


def would_list(folder: Path, manifest: Manifest, path: str) -> bool:
    """Tell whether a file would be listed once it was written to the folder."""
    outside = [(folder / name).resolve() for name in (*manifest.reserved(), *manifest.sandbox.data)]
    prefix = ""
    ignores: Ignores = []
    for name in PurePosixPath(path).parts:
        ignores = _with_ignore_file(ignores, folder / prefix, prefix)
        place = folder / prefix / name
        if place in outside or _is_never_kept(name) or _is_ignored(prefix + name, prefix + name != path, ignores):
            return False
        if os.path.islink(place) or _is_environment_or_store(place):  # noqa: PTH114
            return False
        prefix += f"{name}/"
    # A repository that ignores the whole folder has no say in it.
    return _git_paths(folder, "check-ignore", "-z", "--stdin", feed=f".\0{path}") != {path}


def data_files(folder: Path, manifest: Manifest) -> dict[str, os.stat_result]:
    """List the first files under `[sandbox] data`, without the reserved ones, which a sandbox never gets."""
    aside = _identities(folder, files_under(folder, manifest.reserved()))
    paths = (
        Path(name, path.relative_to(folder / name))
        for name in manifest.sandbox.data
        for path in chain([folder / name], (folder / name).rglob("*"))
    )
    stats = {path.as_posix(): (folder / path).stat() for path in islice(paths, MAX_FILES) if (folder / path).is_file()}
    return {path: stat for path, stat in stats.items() if _identity(stat) not in aside}


def fingerprint(folder: Path, manifest: Manifest) -> str:
    """Hash the sizes and times of all files that matter, without reading one."""
    stats = list_files(folder, manifest) | data_files(folder, manifest)
    reserved = files_under(folder, manifest.reserved())
    stats |= {path: (folder / path).stat() for path in reserved if (folder / path).exists()}
    times = {path: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats.items()}
    return digest([times, manifest.model_dump_json()])  # it may have been edited again since it was read


def _identity(stat: os.stat_result) -> tuple[int, int]:
    """Identify a file by its inode and not by its name, which has many spellings where letter case is ignored."""
    return stat.st_dev, stat.st_ino


def _identities(folder: Path, paths: list[str]) -> set[tuple[int, int]]:
    return {_identity((folder / path).stat()) for path in paths if (folder / path).exists()}


def _with_ignore_file(ignores: Ignores, folder: Path, prefix: str) -> Ignores:
    # Git is asked too, but a folder that is not a repository may still say what is private.
    if not (folder / ".gitignore").is_file():
        return ignores
    return [*ignores, (prefix, (folder / ".gitignore").read_text(encoding="utf-8-sig", errors="replace"))]


@lru_cache(maxsize=256)
def _patterns(ignore_file: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(filter(_is_pattern, ignore_file.splitlines()))


@lru_cache(maxsize=2 * MAX_FILES)  # every operation lists the folder, and matching is most of that work
def _verdict(ignore_file: str, path: str) -> bool | None:
    return _patterns(ignore_file).check_file(path).include


def _is_pattern(line: str) -> bool:
    """Tell whether git can read this line of a .gitignore. It skips the others."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


@lru_cache(maxsize=MAX_FILES)
def _is_never_kept(name: str) -> bool:
    return NEVER.match_file(name.lower())


def _is_ignored(path: str, is_folder: bool, ignores: Ignores) -> bool:
    verdicts = (_verdict(text, path[len(base) :] + "/" * is_folder) for base, text in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _is_environment_or_store(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in ("pyvenv.cfg", "conda-meta", "migration.lock"))


def _git_paths(folder: Path, *arguments: str, feed: str = "") -> set[str]:
    listing = git(folder, *arguments, input=os.fsencode(feed), check=False) if in_repository(folder) else ""
    return {path.rstrip("/") for path in listing.split("\0") if path}
