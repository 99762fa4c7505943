"""Which files a revision may touch: those that the entry point reaches, and never those that run unconfined."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from reharness_policies.edits import config
from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.flows import keys_read
from reharness_policies.edits.source.program import Program
from reharness_policies.rules import Tree

_TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".prompt", ".tmpl", ".tpl")
TEXT_SUFFIXES = (".txt", ".md", ".rst", ".xml", *_TEMPLATE_SUFFIXES, *config.SUFFIXES)
DATA_SUFFIXES = (*TEXT_SUFFIXES, ".csv", ".tsv", ".jsonl")
_INCLUDE = re.compile(r"""\{%[-+]?\s*(?:include|extends|import|from)\s+["']([^"']+)""")
JINJA_COMMENT = re.compile(r"\{#(?:(?!\{#).)*?#\}", re.DOTALL)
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
    """Imported modules, and the data files that they, their settings or templates name, by file or by folder."""
    tree = program.tree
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
        texts = _included(tree, fresh)
        for path in (path for path in fresh if path.endswith(config.SUFFIXES)):
            with suppress(ValueError):
                values = config.settings(path, tree[path]).values()
                texts += [value for value in values if isinstance(value, str) and "." in value]
    return frozenset(found | {path for path in program.reached if not runs_unconfined(path)})


def loaded_texts(program: Program) -> set[str]:
    """The prompt files that the code names one by one, and those that these include."""
    names = names_in(text for path in program.reached & program.modules.keys() for text in program.modules[path].quoted)
    files, found = [path for path in program.tree if path.endswith(TEXT_SUFFIXES)], set[str]()
    while fresh := [path for path in files if path not in found and is_named(path, names)]:
        found.update(fresh)
        names = names_in(_included(program.tree, fresh))
    return found


def _included(tree: Tree, paths: list[str]) -> list[str]:
    texts = (tree[path].decode(errors="replace") for path in paths if path.endswith(TEXT_SUFFIXES))
    return [name for text in texts for name in _INCLUDE.findall(JINJA_COMMENT.sub("", text))]


def holds_records(program: Program, path: str) -> bool:
    """JSON does, unless it is named as settings, or loaded once and read by fixed keys. Records state no rules."""
    if not path.endswith(".json") or says.is_settings(path):
        return False
    loads = [step for name in {path, PurePosixPath(path).name} for step in program.quoting(name)]
    steps = [s for load in loads for s in (load.inside if isinstance(load.node, ast.With) else [load])]
    holders = [program.stored_by(step) for step in steps]
    if len(holders) != 1 or len(holders[0]) != 1:
        return True
    return not all(ref.stores or all(keys_read(program, ref)) for ref in program.references(holders[0][0]))
