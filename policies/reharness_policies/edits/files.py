"""Which files a revision may touch: those that the entry point reaches, and never those that run unconfined."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from reharness_policies.edits import config
from reharness_policies.edits.program import Program
from reharness_policies.rules import Tree

TEXT_SUFFIXES = (
    ".txt",
    ".md",
    ".j2",
    ".jinja",
    ".jinja2",
    ".prompt",
    ".tmpl",
    ".tpl",
    ".rst",
    ".xml",
    *config.SUFFIXES,
)
DATA_SUFFIXES = (*TEXT_SUFFIXES, ".csv", ".tsv", ".jsonl")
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
    """The file and folder names that strings may stand for."""
    short = (text for text in texts if len(text) < 200 and "\n" not in text)
    return {name for text in short for name in text.split("/")[-2:] if name}


def is_named(path: str, names: set[str]) -> bool:
    file = PurePosixPath(path)
    return file.name in names or (file.stem in names and file.suffix in names)


def reached_files(program: Program) -> frozenset[str]:
    """Imported modules, and the data files that they, or their config files, name by file or by folder."""
    tree: Tree = program.tree
    texts = [text for path in program.reached if path in program.modules for text in program.modules[path].quoted]
    data = [path for path in tree if path.endswith(DATA_SUFFIXES) and not runs_unconfined(path)]
    found: set[str] = set()
    while texts:
        names = names_in(texts)
        patterns = {name[1:] for name in names if name.startswith("*.")}
        fresh = [
            path
            for path in data
            if path not in found
            and (
                is_named(path, names)
                or not names.isdisjoint(path.split("/")[-2:-1])
                or ("/" not in path and PurePosixPath(path).suffix in patterns)
            )
        ]
        found.update(fresh)
        texts = []
        for path in (path for path in fresh if path.endswith(config.SUFFIXES)):
            with suppress(ValueError):
                texts += [
                    value
                    for value in config.settings(path, tree[path]).values()
                    if isinstance(value, str) and "." in value
                ]
    return frozenset(found | {path for path in program.reached if not runs_unconfined(path)})
