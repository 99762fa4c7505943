"""An agent's Python files, parsed and never run."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from reharness_policies.edits.source import Layout
from reharness_policies.rules import Tree

Function = ast.FunctionDef | ast.AsyncFunctionDef
SEARCH_BUDGET = 300_000  # definitions followed, over all entry points; a large project's search is cut to its share
NOT_THE_AGENT = {"test", "tests", "docs", "conftest", "setup", "noxfile", "eval", "evals"}


@dataclass(frozen=True)
class SourceFile:
    """One parsed file of the agent."""

    path: str
    syntax: ast.Module
    imports: frozenset[str]  # every module that an import here could load, with the packages around it

    @cached_property
    def name(self) -> str:
        return self.path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    @cached_property
    def definitions(self) -> dict[str, Function | ast.ClassDef]:
        return {node.name: node for node in self.syntax.body if isinstance(node, Function | ast.ClassDef)}

    @cached_property
    def assignments(self) -> dict[str, ast.expr]:
        found = {}
        for node in self.syntax.body:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    found[name] = value
        return found


class Project:
    """The modules of a folder, but for its tests and docs. The edit policy parses them and resolves their imports."""

    def __init__(self, tree: Tree) -> None:
        paths = [path for path in sorted(tree) if path.endswith(".py") and not _is_for_developers(path)]
        self.layout = Layout({path: tree[path] for path in paths}, "", paths, {}, {})
        self.unparsed = sorted(self.layout.broken)
        self._by_path = {path: self._module(path) for path in paths if path in self.layout.outlines}
        self.modules = {module.name: module for module in self._by_path.values()}
        self._imported = {path: self._imported_directly(module) for path, module in self._by_path.items()}
        self._most_reached = SEARCH_BUDGET // max(1, sum(len(module.definitions) for module in self.modules.values()))
        self._definitions: dict[str, dict[str, Function | ast.ClassDef]] = {}

    def _module(self, path: str) -> SourceFile:
        names = [f"{module}.{name}".rstrip(".").split(".") for module, name in self.layout.outlines[path].imports]
        imports = frozenset(".".join(parts[: end + 1]) for parts in names if parts[0] for end in range(len(parts)))
        return SourceFile(path, self.layout.module(path).syntax, imports)

    def _imported_directly(self, module: SourceFile) -> list[str]:
        beside = (self.modules[name].path for name in self.neighbours(module))
        return sorted({*self.layout.imported_files(module.path), *beside} & self._by_path.keys())

    def imported_by(self, start: SourceFile) -> list[SourceFile]:
        """List the module, then all of the project that it imports."""
        found = {start.path: start}
        for path in (queue := [start.path]):
            fresh = [other for other in self._imported[path] if other not in found]
            found |= {other: self._by_path[other] for other in fresh}
            queue += fresh
        return list(found.values())

    def neighbours(self, module: SourceFile) -> set[str]:
        """Name what it imports by a bare name from its own subfolder, which works only if it is started there."""
        package = module.name.rpartition(".")[0]
        return {f"{package}.{name}" for name in module.imports - self.modules.keys()} & self.modules.keys()

    def reached_from(self, module: SourceFile, start: Iterable[ast.AST]) -> list[ast.AST]:
        """List the code and the definitions that it names, at any depth. Names alone are enough for a guess."""
        if module.path not in self._definitions:
            modules = reversed(self.imported_by(module))
            self._definitions[module.path] = {name: node for m in modules for name, node in m.definitions.items()}
        definitions, seen = self._definitions[module.path], set[str]()
        for code in (reached := list(start)):
            if len(reached) > self._most_reached:
                break
            fresh = names_in(code) - seen
            seen |= fresh
            reached += [definitions[name] for name in sorted(definitions.keys() & fresh)]
        return reached


def _is_for_developers(path: str) -> bool:
    file = PurePosixPath(path)
    return bool(NOT_THE_AGENT.intersection(file.with_suffix("").parts)) or file.stem.startswith("test_")


def methods_of(definition: ast.AST) -> dict[str, Function]:
    members = definition.body if isinstance(definition, ast.ClassDef) else []
    return {member.name: member for member in members if isinstance(member, Function)}


def calls_in(code: Iterable[ast.AST]) -> Iterator[ast.Call]:
    return (call for part in code for call in _contents(part).calls)


def names_in(code: ast.AST) -> set[str]:
    return _contents(code).names


def words_in(code: ast.AST) -> set[str]:
    """Collect the names and the keywords that some code has."""
    return _contents(code).words


class _Contents(NamedTuple):
    calls: list[ast.Call]
    names: set[str]
    words: set[str]
    texts: list[str]


@lru_cache(maxsize=1 << 15)
def _contents(code: ast.AST) -> _Contents:
    """Walk some code once: each possible entry point asks again about all that it reaches."""
    found = _Contents([], set(), set(), [])
    for node in ast.walk(code):
        if isinstance(node, ast.Name | ast.Attribute):
            found.names.add(node.id if isinstance(node, ast.Name) else node.attr)
        elif isinstance(node, ast.Call):
            found.calls.append(node)
            found.words.update(keyword.arg for keyword in node.keywords if keyword.arg)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.texts.append(node.value)
    found.words.update(found.names)
    return found


def callee(call: ast.Call) -> str:
    """Spell what is called, less arguments and type parameters: "client.chat.completions.create"."""
    parts: list[str] = []
    node = call.func
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        parts += [node.attr] if isinstance(node, ast.Attribute) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def texts_in(code: ast.AST) -> list[str]:
    return _contents(code).texts
