"""Reads an owner's folder as a tree, without its cases and its keys."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from reharness.cases.files import read_cases
from reharness.cases.model import Case
from reharness.errors import ReharnessError
from reharness.jsonvalues import strings_in
from reharness.manifest import Manifest
from reharness.revision.listing import list_files, would_list
from reharness_policies.rules import Tree, Violation

MAX_TREE_BYTES = 256 << 20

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
        if line := _line_of_key(content):
            raise ReharnessError(
                f"{path}, line {line}, holds what looks like a key, and clients can read a harness's files. Move the "
                "key to the environment or a .env file, or list the file in .gitignore."
            )
        tree[path] = content
    return tree


def unkeepable(folder: Path, manifest: Manifest, live: Tree, candidate: Tree) -> Iterator[Violation]:
    """What would be measured and approved, and then be missing from the live tree or stop its registration."""
    for path, content in candidate.items():
        if path not in live and not would_list(folder, manifest, path):
            yield Violation("ignored_path", path, 0, "The folder ignores this path. Give the file another name.")
        elif content != live.get(path) and (line := _line_of_key(content)):
            yield Violation("key", path, line, "This looks like a key, and a harness holds none. Remove it.")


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


def _line_of_key(content: bytes) -> int | None:
    starts = (match.start() for match in KEY.finditer(content))
    return next((content.count(b"\n", 0, at) + 1 for at in starts if not content[at - 1 : at].isalnum()), None)
