"""Reads an owner's folder as a tree, without its cases and its keys."""

import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from reharness.core.case import Case
from reharness.core.constants import KEY_PREFIXES
from reharness.core.harness import Harness
from reharness.core.jsonvalues import strings_in
from reharness.core.manifest import Manifest
from reharness.errors import ReharnessError
from reharness.harnesses.cases.loading import read_cases
from reharness.harnesses.revisions.listing import list_files, would_list
from reharness_policies.rules import Tree, Violation

MAX_TREE_BYTES = 256 << 20

KEY = re.compile(
    f"(?:{'|'.join(map(re.escape, KEY_PREFIXES))})".encode()
    + rb"(?=[\w-]{0,200}[A-Za-z]\d)[\w-]{30}|AKIA(?!\w{9}EXAMPLE)[0-9A-Z]{16}|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
)
PROSE_AND_CODE = {".md", ".rst", ".html", ".txt", ".py"}
FIELD = re.compile(rb"""[^"',;:|<>\t\r\n]{4,}""")  # text between the delimiters of any format


class Questions:
    """The telling text of each case, spelt as it is in JSON and in CSV."""

    def __init__(self, cases: Sequence[Case]) -> None:
        texts = {max(strings_in(case.input), key=len, default="") for case in cases}
        spelt = [
            (json.dumps(t)[1:-1], json.dumps(t, ensure_ascii=False)[1:-1], t.replace('"', '""'))
            for t in sorted(texts)
            if len(t) >= 12
        ]
        questions = [frozenset(spelling.encode(errors="replace") for spelling in spellings) for spellings in spelt]
        self._enough = max(2, min(5, math.ceil(len(questions) / 2)))
        # Searching a file for every question would be slow. So: a sample, and those that one of its fields suggests.
        self._sample = questions[:: len(questions) // 64 + 1]
        self._by_field = defaultdict(list)
        for question in questions:
            for field in {max(FIELD.findall(spelling), key=len, default=b"").strip() for spelling in question}:
                self._by_field[field].append(question)

    def are_listed_in(self, path: str, content: bytes) -> bool:
        """An older, partial or converted copy of the case file. A page of FAQs or a script may quote questions too."""
        if not self._sample or (PurePosixPath(path).suffix in PROSE_AND_CODE and b'"expected"' not in content):
            return False
        fields = set(filter(self._by_field.__contains__, (match[0].strip() for match in FIELD.finditer(content))))
        suspects = {*self._sample, *(question for field in fields for question in self._by_field[field])}
        quoted = (question for question in suspects if any(spelling in content for spelling in question))
        return len(list(islice(quoted, self._enough))) == self._enough


def cases_in(folder: Path, manifest: Manifest) -> list[Case]:
    return read_cases(folder / manifest.cases, manifest.scorer) if manifest.cases else []


def read_tree(folder: Path, manifest: Manifest, cases: Sequence[Case] | None = None) -> dict[str, bytes]:
    paths = list_files(folder, manifest)
    if sum(stat.st_size for stat in paths.values()) > MAX_TREE_BYTES:
        raise ReharnessError(
            f"{folder} holds over {MAX_TREE_BYTES >> 20} MiB. List large data under `[sandbox] data`, or in .gitignore."
        )
    questions = Questions(cases_in(folder, manifest) if cases is None else cases)
    case_file = (folder / manifest.cases).read_bytes() if manifest.cases else None
    tree = {}
    for path in paths:
        require_utf8(folder / path)
        content = (folder / path).read_bytes()
        if case_file and content == case_file:
            continue
        if not _is_corpus(path, manifest) and questions.are_listed_in(path, content):
            continue
        if line := _line_of_key(content):
            raise ReharnessError(
                f"{path}, line {line}, holds what looks like a key, and clients can read a harness's files. Move the "
                "key to the environment or a .env file, or list the file in .gitignore."
            )
        tree[path] = content
    return tree


def require_utf8(path: Path) -> None:
    try:
        str(path).encode()
    except UnicodeEncodeError:
        raise ReharnessError(f"The name {os.fsencode(path)!r} is not UTF-8. Rename it.") from None


def unkeepable(harness: Harness, live: Tree, candidate: Tree, feedback: Sequence[Case]) -> Iterator[Violation]:
    """What would be measured and approved, and then be missing from the live tree or stop its registration."""
    questions = Questions(feedback)  # with hidden cases, a rejection would confirm a guess at one
    for path, content in candidate.items():
        if content == live.get(path):
            continue
        if path not in live and not would_list(harness.folder, harness.manifest, path):
            yield Violation("ignored_path", path, 0, "The folder ignores this path. Give the file another name.")
        elif not _is_corpus(path, harness.manifest) and questions.are_listed_in(path, content):
            message = "It quotes so many cases that it would be left out as a copy of the case file. Quote fewer."
            yield Violation("case_copy", path, 0, message)
        elif line := _line_of_key(content):
            yield Violation("key", path, line, "This looks like a key, and a harness holds none. Remove it.")


def _is_corpus(path: str, manifest: Manifest) -> bool:
    return manifest.corpus is not None and PurePosixPath(path).is_relative_to(manifest.corpus)


def _line_of_key(content: bytes) -> int | None:
    starts = (match.start() for match in KEY.finditer(content))
    return next((content.count(b"\n", 0, at) + 1 for at in starts if not content[at - 1 : at].isalnum()), None)
