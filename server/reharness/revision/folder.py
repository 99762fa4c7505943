"""Which files of an owner's folder form a revision."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from reharness.cases.files import read_cases
from reharness.cases.model import Case
from reharness.errors import ReharnessError
from reharness.hashing import digest
from reharness.jsonvalues import strings_in
from reharness.manifest import Manifest

MAX_FILES = 20_000
MAX_TREE_BYTES = 256 << 20

NEVER = GitIgnoreSpec.from_lines(
    """
    .git .hg .svn __pycache__ *.pyc node_modules .*_cache .tox *.egg-info .ds_store .reharness
    .env .env.* *.env .envrc .netrc .npmrc .pypirc .git-credentials .ssh .aws id_rsa* id_ecdsa* id_ed25519*
    *.pem *.key *.p12 *.pfx credentials.json secrets.json secrets.toml secrets.yaml secrets.yml
    """.split()  # noqa: SIM905
)
KEY = re.compile(
    rb"(?:sk-|[sr]k_live_|gsk_|xai-|hf_|gh[pousr]_|github_pat_|xox[abpr]-|AIza)(?=[\w-]{0,200}\d)(?=[\w-]{0,200}[A-Za-z]\d)[\w-]{30}"
    rb"|AKIA(?!\w{9}EXAMPLE)[0-9A-Z]{16}|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
)
PROSE_AND_CODE = {".md", ".rst", ".html", ".txt", ".py"}


def cases_in(folder: Path, manifest: Manifest) -> list[Case]:
    return read_cases(folder / manifest.cases, manifest.scorer) if manifest.cases else []


def read_tree(folder: Path, manifest: Manifest, cases: Sequence[Case] | None = None) -> dict[str, bytes]:
    paths = list_files(folder, manifest)
    if sum((folder / path).stat().st_size for path in paths) > MAX_TREE_BYTES:
        raise ReharnessError(
            f"{folder} holds over {MAX_TREE_BYTES >> 20} MiB. List large data under `[sandbox] data`, or in .gitignore."
        )
    questions = _sample_questions(cases_in(folder, manifest) if cases is None else cases)
    case_file = (folder / manifest.cases).read_bytes() if manifest.cases else None
    tree = {}
    for path in paths:
        content = (folder / path).read_bytes()
        if case_file and content == case_file:
            continue
        if not _is_corpus(path, manifest) and _lists_cases(path, content, questions):
            continue
        _refuse_keys(path, content)
        tree[path] = content
    return tree


def fingerprint(folder: Path, manifest: Manifest) -> str:
    """Changes when any file that matters does, without reading one."""
    paths = [*list_files(folder, manifest), *(path for path in manifest.reserved() if (folder / path).exists())]
    stats = [(folder / path).stat() for path in paths]
    return digest([paths, [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]])


def list_files(folder: Path, manifest: Manifest) -> list[str]:
    outside = [*manifest.reserved(), *manifest.sandbox.data]
    skipped = {os.path.relpath((folder / path).resolve(), folder.resolve()) for path in outside} | _git_ignored(folder)
    found = []
    for path in _walk(folder, "", skipped, []):
        found.append(path)
        if len(found) > MAX_FILES:
            raise ReharnessError(
                f"{folder} has over {MAX_FILES} files. List what the agent does not need in .gitignore."
            )
    return sorted(found)


def _walk(folder: Path, prefix: str, skipped: set[str], ignores: list[tuple[str, GitIgnoreSpec]]) -> Iterator[str]:
    # Git is asked too, but a folder that is not a repository may still say what is private.
    if (ignore_file := folder / ".gitignore").is_file():
        lines = ignore_file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        ignores = [*ignores, (prefix, GitIgnoreSpec.from_lines(lines))]
    for entry in list(os.scandir(folder)):
        path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
        if path in skipped or NEVER.match_file(entry.name.lower()):
            continue
        verdicts = [spec.check_file(path[len(base) :] + "/" * is_folder).include for base, spec in reversed(ignores)]
        if next((verdict for verdict in verdicts if verdict is not None), False):
            continue
        if is_folder and not _is_environment_or_store(Path(entry.path)):
            yield from _walk(Path(entry.path), path + "/", skipped, ignores)
        elif entry.is_file(follow_symlinks=False):
            yield path


def _is_environment_or_store(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in ("pyvenv.cfg", "conda-meta", "migration.lock"))


def _git_ignored(folder: Path) -> set[str]:
    if not shutil.which("git") or not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return set()
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    listing = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, check=False).stdout
    return {os.fsdecode(path).rstrip("/") for path in listing.split(b"\0")}


def _is_corpus(path: str, manifest: Manifest) -> bool:
    return manifest.corpus is not None and PurePosixPath(path).is_relative_to(manifest.corpus)


def _sample_questions(cases: Sequence[Case]) -> list[set[bytes]]:
    """The telling text of some cases, spelt as it is in JSON and in CSV."""
    texts = {max(strings_in(case.input), key=len, default="") for case in cases[:: len(cases) // 64 + 1]}
    return [
        {json.dumps(t)[1:-1].encode(), json.dumps(t, ensure_ascii=False)[1:-1].encode(), t.replace('"', '""').encode()}
        for t in texts
        if len(t) >= 12
    ]


def _lists_cases(path: str, content: bytes, questions: list[set[bytes]]) -> bool:
    """An older, partial or converted copy of the case file. A page of FAQs or a script may quote questions too."""
    if not questions or (PurePosixPath(path).suffix in PROSE_AND_CODE and b'"expected"' not in content):
        return False
    quoted = sum(any(spelling in content for spelling in spellings) for spellings in questions)
    return quoted >= max(2, min(5, len(questions) / 2))


def _refuse_keys(path: str, content: bytes) -> None:
    for match in KEY.finditer(content):
        if not content[match.start() - 1 : match.start()].isalnum():
            line = content.count(b"\n", 0, match.start()) + 1
            raise ReharnessError(
                f"{path}, line {line}, holds what looks like a key, and clients can read a harness's files. Move the "
                "key to the environment or a .env file, or list the file in .gitignore."
            )
