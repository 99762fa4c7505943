"""An agent's Python files, parsed and never run."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from reharness_policies.rules import Tree

Function = ast.FunctionDef | ast.AsyncFunctionDef
NOT_THE_AGENT = {"test", "tests", "docs", "conftest", "setup", "noxfile", "eval", "evals"}


@dataclass(frozen=True)
class Module:
    path: str
    syntax: ast.Module

    @cached_property
    def name(self) -> str:
        return self.path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    @cached_property
    def imports(self) -> set[str]:
        """Every module that an import here could load, with the packages around it."""
        package = self.name.split(".") + ([""] if self.path.endswith("__init__.py") else [])
        names: list[list[str]] = []
        for node in ast.walk(self.syntax):
            if isinstance(node, ast.Import):
                names += [alias.name.split(".") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = (package[: -node.level] if node.level else []) + (node.module.split(".") if node.module else [])
                names += [[*base, alias.name] for alias in node.names]
        return {".".join(parts[:length]) for parts in names for length in range(1, len(parts) + 1)}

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
    def __init__(self, tree: Tree) -> None:
        self.modules: dict[str, Module] = {}
        self.unparsed: list[str] = []
        for path in sorted(tree):
            file = PurePosixPath(path)
            parts = file.with_suffix("").parts
            if file.suffix != ".py" or NOT_THE_AGENT.intersection(parts) or file.stem.startswith("test_"):
                continue
            try:
                with warnings.catch_warnings(action="ignore"):
                    module = Module(path, ast.parse(tree[path]))
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                self.unparsed.append(path)
            else:
                self.modules[module.name] = module

    def imported_by(self, start: Module) -> list[Module]:
        """The module, then all of the project that it imports."""
        found = {start.name: start}
        for module in (queue := [start]):
            for name in sorted(((module.imports & self.modules.keys()) | self.neighbours(module)) - found.keys()):
                found[name] = self.modules[name]
                queue.append(found[name])
        return queue

    def neighbours(self, module: Module) -> set[str]:
        """What it imports by a bare name from its own subfolder, which works only when it is started from there."""
        package = module.name.rpartition(".")[0]
        return {f"{package}.{name}" for name in module.imports - self.modules.keys()} & self.modules.keys()

    def reached_from(self, module: Module, start: Iterable[ast.AST]) -> list[ast.AST]:
        """The code, and the definitions that it names, at any depth. Going by name alone is enough for a guess."""
        unreached = {n: node for m in reversed(self.imported_by(module)) for n, node in m.definitions.items()}
        for code in (reached := list(start)):
            reached += [unreached.pop(name) for name in names_in(code) if name in unreached]
        return reached


def methods_of(definition: ast.AST) -> dict[str, Function]:
    members = definition.body if isinstance(definition, ast.ClassDef) else []
    return {member.name: member for member in members if isinstance(member, Function)}


def calls_in(code: Iterable[ast.AST]) -> Iterator[ast.Call]:
    return (node for part in code for node in ast.walk(part) if isinstance(node, ast.Call))


def names_in(code: ast.AST) -> set[str]:
    nodes = (node for node in ast.walk(code) if isinstance(node, ast.Name | ast.Attribute))
    return {node.id if isinstance(node, ast.Name) else node.attr for node in nodes}


def callee(call: ast.Call) -> str:
    """As written, less arguments and type parameters: "client.chat.completions.create"."""
    parts: list[str] = []
    node = call.func
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        parts += [node.attr] if isinstance(node, ast.Attribute) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def texts_in(code: ast.AST) -> list[str]:
    return [node.value for node in ast.walk(code) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
