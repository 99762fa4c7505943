"""Imports the revision with its guards, effects and tools replaced where they are defined.

A tool loses its body, an effect all but its checks, and a guard gains an innermost decorator. So no `from` import, no
framework and no call at import ever holds the original.
"""

from __future__ import annotations

import ast
import builtins
import functools
import importlib
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import Any, Callable

from .adapt import determinism
from .bodies import Inseparable, behind_checks
from .intercept import instead, stand_in

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
FRAMEWORKS = ("agents:RunState", "pydantic_ai:")  # they call their approvals themselves


class Loader:
    """Imports the revision's modules, with stand-ins for its guards, effects and recorded tools."""

    def __init__(self, tree: str, roots: list[str], watched: dict[str, str]) -> None:
        self.tree = tree
        self.imports: dict[str, None] = {}  # every module that the loaded files name, inside functions too
        self._roots = roots
        self._watched = watched  # "module:function" -> "guard", "effect" or "tool"
        self._replaced: set[str] = set()
        self.compiled: dict[str, CodeType] = {}

    def install(self, adapt: Callable[[ModuleType], None]) -> None:
        """Take over imports. `adapt` sees each library module once it has loaded."""
        get_code, exec_module = SourceFileLoader.get_code, SourceFileLoader.exec_module

        def get_our_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self.compile(loader.path) if self.owns(loader.path) else get_code(loader, name)

        def exec_and_adapt(loader: SourceFileLoader, module: ModuleType) -> None:
            exec_module(loader, module)
            self._replace_attributes(module.__name__, module)
            if not self.owns(loader.path):
                adapt(module)

        SourceFileLoader.get_code = get_our_code  # type: ignore[method-assign, assignment]
        SourceFileLoader.exec_module = exec_and_adapt  # type: ignore[method-assign, assignment]
        vars(builtins)["__stand_in__"] = lambda name: functools.partial(stand_in, self._watched[name], name)
        vars(builtins).update(__instead__=instead, __clock__=determinism.clock)
        for name, module in list(sys.modules.items()):
            if isinstance(module, ModuleType):
                self._replace_attributes(name, module)
                adapt(module)

    def require_watched(self) -> None:
        """Fail for a name that does not exist, which must not leave the real function in place."""
        for name in self._watched:
            module = name.partition(":")[0]
            stems = [f"{root}/{module.replace('.', '/')}" for root in self._roots]
            if not any(os.path.exists(stem + ending) for stem in stems for ending in (".py", "/__init__.py")):
                try:
                    self._replace_attributes(module, importlib.import_module(module))
                except ModuleNotFoundError:
                    raise self._missing(name) from None

    def _missing(self, name: str) -> ImportError:
        return ImportError(f"The {self._watched[name]} {name} does not exist. Correct its name in harness.toml.")

    def owns(self, path: str) -> bool:
        return path.startswith(self.tree + "/")

    def compile(self, path: str) -> CodeType:
        if path not in self.compiled:
            with open(path, "rb") as file:
                syntax = ast.parse(file.read(), path)
            for node in ast.walk(syntax):
                self._note_imports(node)
                determinism.use_run_clock(node)
            for name in self._watched:
                module, _, qualified = name.partition(":")
                if module in self._module_names(path) and _decorate(syntax, qualified.split("."), name, self._watched):
                    self._replaced.add(name)
            self.compiled[path] = compile(ast.fix_missing_locations(syntax), path, "exec", dont_inherit=True)
        return self.compiled[path]

    def _module_names(self, path: str) -> list[str]:
        stem = path.removesuffix(".py").removesuffix("/__init__")
        return [os.path.relpath(stem, root).replace("/", ".") for root in self._roots]

    def _note_imports(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import):
            self.imports.update(dict.fromkeys(alias.name for alias in node.names))
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            self.imports[node.module] = None

    def _replace_attributes(self, module_name: str, module: ModuleType) -> None:
        """Replace what the revision's source does not define: a library's function, or an inherited method."""
        for name, kind in self._watched.items():
            if name.startswith(module_name + ":") and name not in self._replaced:
                *path, last = name.partition(":")[2].split(".")
                try:
                    owner: Any = functools.reduce(getattr, path, module)
                    function = getattr(owner, last)
                except AttributeError:
                    raise self._missing(name) from None
                if getattr(function, "_stands_in_for", None) == name:
                    continue
                replacement: Any = stand_in(kind, name, function)
                if isinstance(owner, type) and _takes_no_instance(owner, last):
                    replacement = staticmethod(replacement)
                setattr(owner, last, replacement)


def _takes_no_instance(owner: type, attribute: str) -> bool:
    import inspect

    return isinstance(inspect.getattr_static(owner, attribute, None), (staticmethod, classmethod))


def _decorate(scope: ast.AST, path: list[str], name: str, kinds: dict[str, str]) -> bool:
    """Wrap each definition of `path` in this scope, whatever branch it stands in. Tell whether there was one."""
    found = False
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            if node.name == path[0] and path[1:]:
                found |= _decorate(node, path[1:], name, kinds)
            elif node.name == path[0] and isinstance(node, FUNCTIONS):
                if kinds[name] == "guard":
                    guard = _deciding_function(node)
                    guard.decorator_list.append(ast.copy_location(_stand_in_for(name), guard))
                else:
                    _replace_body(node, name, kinds)
                found = True
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if node.value and any(isinstance(target, ast.Name) and [target.id] == path for target in targets):
                node.value = ast.Call(_stand_in_for(name), [node.value], [])
                found = True
        elif not isinstance(node, ast.expr):
            found |= _decorate(node, path, name, kinds)
    return found


def _replace_body(function: ast.FunctionDef | ast.AsyncFunctionDef, name: str, kinds: dict[str, str]) -> None:
    keywords = function.args.kwarg and function.args.kwarg.arg
    parameters = (node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg))
    arguments = ", ".join(f"{parameter!r}: {parameter}" for parameter in parameters)
    source = f"__given__ = {{{arguments}}}; return __instead__({kinds[name]!r}, {name!r}, __given__, {keywords!r})"
    given, call = ast.increment_lineno(ast.parse(source), function.lineno - 1).body
    docstring = function.body[:1] if ast.get_docstring(function) else []
    guards = (guard for guard, kind in kinds.items() if kind == "guard" and not guard.startswith(FRAMEWORKS))
    askers = {"input", "interrupt", *(guard.replace(":", ".").rpartition(".")[2] for guard in guards)}
    try:
        body = behind_checks(function.body, call, askers) if kinds[name] == "effect" else [call]
    except Inseparable:
        raise ImportError(
            f"The effect {name} holds a check that cannot be told from its work. In harness.toml, name the function "
            "that it calls after the check as the effect."
        ) from None
    function.body = [*docstring, given, *body]


def _deciding_function(guard: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.FunctionDef | ast.AsyncFunctionDef:
    """Find the function that decides. In a guard that is a decorator, it is the one returned."""
    returned = [
        node.value.id for node in guard.body if isinstance(node, ast.Return) and isinstance(node.value, ast.Name)
    ]
    inner = [node for node in guard.body if isinstance(node, FUNCTIONS) and node.name in returned]
    return _deciding_function(inner[0]) if inner else guard


def _stand_in_for(name: str) -> ast.Call:
    return ast.Call(ast.Name("__stand_in__", ast.Load()), [ast.Constant(name)], [])
