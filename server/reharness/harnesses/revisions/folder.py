"""Reads an owner's folder as a tree: what the agent may read, without hidden questions and keys."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from reharness.core.case import Case
from reharness.core.constants import KEY_PREFIXES
from reharness.core.harness import Harness
from reharness.core.jsonvalues import strings_in
from reharness.core.manifest import Manifest, files_under
from reharness.errors import ReharnessError
from reharness.harnesses.cases.loading import read_cases
from reharness.harnesses.cases.quoting import HiddenQuestions
from reharness.harnesses.cases.unpacking import NO_READER, Unsearchable
from reharness.harnesses.revisions.listing import data_files, list_files, would_list
from reharness.harnesses.revisions.reach import in_corpus, reach_of
from reharness_policies.rules import Tree, Violation

MAX_TREE_BYTES = 256 << 20
MAX_SEARCHED_DATA_BYTES = 64 << 20

KEY = re.compile(
    f"(?:{'|'.join(map(re.escape, KEY_PREFIXES))})".encode()
    + rb"(?=[\w-]{0,200}[A-Za-z]\d)[\w-]{30}|AKIA(?!\w{9}EXAMPLE)[0-9A-Z]{16}|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
)


class FolderFiles(Mapping[str, bytes]):
    """The listed files of a folder. Each is read once, when first asked for, so an unread log may be of any size."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self._stats = folder, list_files(folder, manifest)
        self._contents: dict[str, bytes] = {}
        self._room = MAX_TREE_BYTES
        for path in self._stats:
            require_utf8(folder / path)

    def __getitem__(self, path: str) -> bytes:
        if path not in self._contents:
            self._room -= self._stats[path].st_size
            if self._room < 0:
                advice = "List large data under `[sandbox] data`, or in .gitignore."
                raise ReharnessError(f"{self._folder} holds over {MAX_TREE_BYTES >> 20} MiB. {advice}")
            self._contents[path] = (self._folder / path).read_bytes()
        return self._contents[path]

    def __contains__(self, path: object) -> bool:
        return path in self._stats

    def __iter__(self) -> Iterator[str]:
        return iter(self._stats)

    def __len__(self) -> int:
        return len(self._stats)


@dataclass(frozen=True)
class Sorting:
    """An owner's files, sorted by who may have them."""

    kept: frozenset[str]  # a revision's sandbox gets these
    named: frozenset[str]  # the agent's code names these
    copies: Mapping[str, str]  # it might read these, but they hold hidden questions or may, each with the evidence


def cases_in(folder: Path, manifest: Manifest) -> list[Case]:
    return read_cases(folder / manifest.cases, manifest.scorer) if manifest.cases else []


def reserved_scripts(folder: Path, manifest: Manifest) -> list[bytes]:
    """Read the Python files that are no part of a revision but may use its files, such as the scorer."""
    scripts = (folder / path for path in files_under(folder, manifest.reserved()) if path.endswith(".py"))
    return [script.read_bytes() for script in scripts if script.is_file()]


def sort_files(files: Tree, folder: Path, manifest: Manifest, cases: Sequence[Case]) -> Sorting:
    """Sort a folder's or a stored revision's files. `cases` are all that the owner ever gave, with their splits."""
    reserved, scorers = manifest.reserved(), reserved_scripts(folder, manifest)
    reach = reach_of(files, manifest, scorers, (text for case in cases for text in strings_in(case.input)))
    kept = frozenset(path for path in reach.kept if not any(map(PurePosixPath(path).is_relative_to, reserved)))
    hidden = HiddenQuestions(cases)
    quoted = {path: _evidence(hidden, files[path]) for path in sorted(kept) if not in_corpus(path, manifest)}
    copies = {path: evidence for path, evidence in quoted.items() if evidence}
    return Sorting(kept.difference(copies), reach.named, copies)


def read_live_tree(folder: Path, manifest: Manifest, cases: Sequence[Case]) -> dict[str, bytes]:
    """Read the files of a live revision. Refuse a folder whose agent reads hidden questions."""
    files = FolderFiles(folder, manifest)
    sorting = sort_files(files, folder, manifest, cases)
    read = {path: evidence for path, evidence in sorting.copies.items() if path in sorting.named}
    if read := read or dict(_copies_in_data(folder, manifest, cases)):
        listed = "".join(f"\n  {path}, {evidence}" for path, evidence in list(read.items())[:10])
        raise ReharnessError(
            f"The agent reads files that hold the questions of hidden cases:{listed}\nTake the questions out of these "
            'files, or give those cases the split "feedback". Documents that it should search belong in `corpus`.'
        )
    return _without_keys(files, sorted(sorting.kept))


def amounts_to(stored: Tree, tree: Tree, folder: Path, manifest: Manifest, cases: Sequence[Case]) -> bool:
    """Tell whether a stored revision differs from a tree only by files that are withheld from it."""
    if len(stored) == len(tree) or any(stored.get(path) != content for path, content in tree.items()):
        return stored == tree
    return sort_files(stored, folder, manifest, cases).kept == tree.keys()


def read_tree(folder: Path, manifest: Manifest) -> dict[str, bytes]:
    """Read every listed file, for the operator's own use."""
    files = FolderFiles(folder, manifest)
    return _without_keys(files, files)


def require_utf8(path: Path) -> None:
    try:
        str(path).encode()
    except UnicodeEncodeError:
        raise ReharnessError(f"The name {os.fsencode(path)!r} is not UTF-8. Rename it.") from None


def unkeepable(harness: Harness, live: Tree, candidate: Tree) -> Iterator[Violation]:
    """Find what would be measured, and then fail to be written, be missing from the live tree or stop registration."""
    for path, content in candidate.items():
        if content == live.get(path):
            continue
        if path not in live and (
            not would_list(harness.folder, harness.manifest, path) or os.path.lexists(harness.folder / path)
        ):
            yield Violation(
                "ignored_path", path, 0, "The folder keeps this path to itself. Give the file another name."
            )
        elif line := _line_of_key(content):
            yield Violation("key", path, line, "This looks like a key, and a harness holds none. Remove it.")


def _copies_in_data(folder: Path, manifest: Manifest, cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
    """Search `[sandbox] data` for hidden questions, the smallest files first."""
    if files := data_files(folder, manifest):
        hidden, room = HiddenQuestions(cases), MAX_SEARCHED_DATA_BYTES
        for path in sorted(files, key=lambda path: files[path].st_size):
            room -= files[path].st_size
            is_searched = room >= 0 and not in_corpus(path, manifest)
            if is_searched and (evidence := _evidence(hidden, (folder / path).read_bytes(), is_data=True)):
                yield path, evidence


def _evidence(hidden: HiddenQuestions, content: bytes, is_data: bool = False) -> str:
    """Say why a file may give hidden cases away, if it may. The operator vouches for `data` that has no reader."""
    try:
        ids = hidden.cases_in(content)
    except Unsearchable as fault:
        if fault.kind not in NO_READER.values():
            return f"possibly. {fault}"
        return "" if is_data else f"possibly. {fault} If it holds none, list it under `[sandbox] data`."
    return f"such as {', '.join(ids)[:200]}" if ids else ""


def _without_keys(files: Tree, paths: Iterable[str]) -> dict[str, bytes]:
    tree = {path: files[path] for path in paths}
    for path, content in tree.items():
        if line := _line_of_key(content):
            raise ReharnessError(
                f"{path}, line {line}, holds what looks like a key, and clients can read a harness's files. Move the "
                "key to the environment or a .env file, or list the file in .gitignore."
            )
    return tree


def _line_of_key(content: bytes) -> int | None:
    starts = (match.start() for match in KEY.finditer(content))
    return next((content.count(b"\n", 0, at) + 1 for at in starts if not content[at - 1 : at].isalnum()), None)
