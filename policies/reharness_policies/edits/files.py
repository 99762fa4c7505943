"""Work out which files a revision may touch: those that the entry point reaches, and none that runs unconfined."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress

from reharness_policies.edits import config
from reharness_policies.edits.patterns.libraries import SDK_PACKAGES
from reharness_policies.edits.source import Layout
from reharness_policies.rules import Tree

_TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".prompt", ".tmpl", ".tpl")
TEXT_SUFFIXES = (".txt", ".md", ".rst", ".xml", *_TEMPLATE_SUFFIXES, *config.SUFFIXES)
DATA_SUFFIXES = (*TEXT_SUFFIXES, ".csv", ".tsv", ".jsonl")
_MAX_SETTINGS_BYTES = 100_000  # A larger file holds records, and names no other file.
_INCLUDE = re.compile(r"""\{%[-+]?\s*(?:include|extends|import|from)\s+["']([^"']+)""")
JINJA_COMMENT = re.compile(r"\{#(?:(?!\{#).)*?#\}", re.DOTALL)
_MARKER = re.compile(rb"(?:#|//|<!--)[ \t]*reharness:[ \t]*(protect|end)\b")
_DOCUMENTATION = re.compile(r"(^|/)(docs?/|website/|(readme|history|change\w*|licen[cs]e|contributing)[^/]*$)", re.I)
_UNCONFINED = re.compile(
    r"(^|/)(\.[^/]+|tests?|__pycache__|site-packages|node_modules)(/|$)"
    r"|(^|/)(conftest|setup|noxfile|sitecustomize|usercustomize|fabfile|test_[^/]*|[^/]*_test)\.py$"
    r"|(^|/)((requirements|constraints)[^/]*(/.*)?\.txt|(pyproject|harness|uv|pixi|tox)\.toml|package(-lock)?\.json"
    r"|(docker-)?compose[^/]*\.ya?ml|environment\.ya?ml|[^/]*pipelines?\.ya?ml)$",
    re.IGNORECASE,
)


def runs_unconfined(path: str) -> bool:
    return bool(_UNCONFINED.search(path))


def names_in(texts: Iterable[str]) -> set[str]:
    """Collect the file and folder names that strings may stand for."""
    short = (text for text in texts if len(text) < 200 and "\n" not in text)
    return {name for text in short for name in text.split("/")[-2:] if name}


def is_named(path: str, names: set[str]) -> bool:
    file = path.rpartition("/")[2]
    stem, _, suffix = file.rpartition(".")
    return file in names or (stem in names and f".{suffix}" in names)


def reached_files(layout: Layout) -> frozenset[str]:
    """List the imported modules, and the data files that they, their settings or templates name, by file or folder."""
    tree = layout.tree
    texts = {text for path in layout.reached & layout.outlines.keys() for text in layout.outlines[path].strings}
    data = [path for path in tree if path.endswith(DATA_SUFFIXES) and not runs_unconfined(path)]
    found: set[str] = set()
    while texts:
        names = names_in(texts)
        fresh = [path for path in data if path not in found and _is_meant(path, names)]
        found.update(fresh)
        texts = set(included(tree, fresh))
        for path in (
            path for path in fresh if path.endswith(config.SUFFIXES) and len(tree[path]) < _MAX_SETTINGS_BYTES
        ):
            with suppress(ValueError):
                values = config.settings(path, tree[path]).values()
                texts |= {value for value in values if isinstance(value, str) and "." in value}
    return frozenset(found | {path for path in layout.reached if not runs_unconfined(path)})


def _is_meant(path: str, names: set[str]) -> bool:
    folder, _, file = path.rpartition("/")
    is_globbed = not folder and f"*.{file.rpartition('.')[2]}" in names
    return is_named(path, names) or folder.rpartition("/")[2] in names or is_globbed


def included(tree: Tree, paths: Iterable[str]) -> list[str]:
    """List the names of the templates that some files include."""
    texts = (tree[path].decode(errors="replace") for path in paths if path.endswith(TEXT_SUFFIXES) and path in tree)
    return [name for text in texts if "{%" in text for name in _INCLUDE.findall(JINJA_COMMENT.sub("", text))]


def may_hold_prompts(path: str) -> bool:
    return path.endswith(".py") or "prompt" in path or not _DOCUMENTATION.search(path)


def shadowed(live: Layout, path: str) -> str | None:
    """Name the module that a new file would be imported in place of."""
    stem = path.removesuffix(".py").removesuffix("/__init__")
    for root in live.roots[:3]:
        first = stem.removeprefix(root).partition("/")[0]
        place = live.locate("", first)
        is_library = first in live.outside_packages | sys.stdlib_module_names or SDK_PACKAGES.fullmatch(first)
        is_root = stem.startswith(root) and not (root and f"{root}__init__.py" in live.tree)
        if is_root and (place != f"/{root}{first}" if place.startswith("/") else is_library):
            return first
    return stem if live.file_at(stem) else None


def regions(source: bytes) -> list[tuple[int, int]]:
    """List first and last lines, from `reharness: protect` to `reharness: end` or else to the end of the file."""
    found, start = [], None
    lines = source.splitlines() if b"reharness:" in source else []
    for number, line in enumerate(lines, 1):
        if marker := _MARKER.search(line):
            if marker[1] == b"protect":
                start = start or number
            elif start:
                found.append((start, number))
                start = None
    return [*found, (start, len(lines))] if start else found


def marked_text(source: bytes) -> list[list[bytes]]:
    return [source.splitlines()[start - 1 : end] for start, end in regions(source)]
