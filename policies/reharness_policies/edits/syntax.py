"""One Python file as scopes of steps. It depends on the file alone, so revisions share what they do not change."""

from __future__ import annotations

import ast
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

MAX_NESTING = 100

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
TRIES = (ast.Try, ast.TryStar)
IMPORTS = (ast.Import, ast.ImportFrom)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_LEAVES = ("ctx", "op", "ops", "id", "attr", "arg", "kind", "type_comment", "conversion")


class Symbol(NamedTuple):
    """A name in a scope. Attributes set on `self` belong to the class's scope, like methods."""

    path: str
    scope: str
    name: str

    @property
    def qualified(self) -> str:
        return f"{self.scope}.{self.name}" if self.scope else self.name


@dataclass(eq=False)
class Scope:
    path: str
    name: str  # qualified; empty for the module
    header: Step | None
    steps: list[Step] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    outer: dict[str, bool] = field(default_factory=dict)  # declared global (True) or nonlocal (False)

    @cached_property
    def function(self) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
        return self.header.node if self.header and isinstance(self.header.node, FUNCTIONS) else None

    @property
    def is_class(self) -> bool:
        return self.header is not None and self.function is None

    @cached_property
    def symbol(self) -> Symbol:
        scope, _, name = self.name.rpartition(".")
        return Symbol(self.path, scope, name)

    @cached_property
    def parameters(self) -> list[str]:
        if not self.function:
            return []
        given = self.function.args
        return [a.arg for a in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg) if a]

    @cached_property
    def receiver(self) -> str | None:
        """The name of `self` or `cls`."""
        if not (self.function and self.header and self.header.scope.is_class and self.parameters):
            return None
        return None if "staticmethod" in map(last_name, self.function.decorator_list) else self.parameters[0]

    def contains(self, symbol: Symbol) -> bool:
        return symbol.path == self.path and f"{symbol.scope}.".startswith(f"{self.name}.")

    def all_steps(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            if step.inner:
                yield from step.inner.all_steps()

    def owner(self, name: str) -> Scope:
        """The scope whose variable `name` means here."""
        scope, is_global = self, False
        while scope.header:
            is_global = is_global or scope.outer.get(name, False)
            visible = scope is self or not scope.is_class
            if visible and not is_global and name in scope.names and name not in scope.outer:
                break
            scope = scope.header.scope
        return scope


@dataclass(eq=False)
class Step:
    """A simple statement, or the head of a compound one."""

    scope: Scope
    node: ast.AST
    parent: Step | None
    branch: str  # which block of the parent holds it
    index: int
    last: int = 0  # the index of the last step inside it
    inner: Scope | None = None
    parts: list[ast.AST] = field(default_factory=list)
    above: dict[ast.AST, ast.AST] = field(default_factory=dict)
    refs: dict[ast.AST, Ref] = field(default_factory=dict)
    calls: list[ast.Call] = field(default_factory=list)
    strings: list[str] = field(default_factory=list)
    labels: list[tuple[str, ast.AST, ast.expr]] = field(default_factory=list)  # keywords and dictionary entries
    _dumps: dict[ast.AST, str] = field(default_factory=dict)

    @cached_property
    def lines(self) -> tuple[int, int]:
        nodes = [node for node in (self.node, *self.parts, *self.above) if hasattr(node, "lineno")]
        start = min(getattr(node, "lineno", 0) for node in nodes)
        ends = [getattr(node, "end_lineno", 0) for node in nodes if node is not self.node or node in self.parts]
        return start, max([getattr(self.node, "lineno", start), *ends])

    @cached_property
    def text(self) -> str:
        """What the step does, whatever its layout and comments."""
        name = getattr(self.node, "name", "")
        return f"{type(self.node).__name__} {name} {' '.join(map(self.dump, self.parts))}"

    @cached_property
    def ancestors(self) -> list[tuple[Step, str]]:
        """The compound statements around it, innermost first, each with the block that holds it."""
        return [(self.parent, self.branch), *self.parent.ancestors] if self.parent else []

    @cached_property
    def loops(self) -> list[Step]:
        return [step for step, branch in self.ancestors if isinstance(step.node, LOOPS) and branch == "body"]

    @cached_property
    def is_exit(self) -> bool:
        if isinstance(self.node, ast.Expr) and isinstance(self.node.value, ast.Call):
            return last_name(self.node.value.func) in ("exit", "_exit", "abort", "quit")
        return isinstance(self.node, (ast.Return, ast.Raise, ast.Break, ast.Continue, ast.Assert))

    @property
    def is_docstring(self) -> bool:
        return isinstance(self.node, ast.Expr) and isinstance(self.node.value, ast.Constant)

    @property
    def inside(self) -> list[Step]:
        return self.scope.steps[self.index + 1 : self.last + 1]

    def dump(self, node: ast.AST) -> str:
        if node not in self._dumps:
            self._dumps[node] = ast.dump(node, annotate_fields=False)
        return self._dumps[node]

    def holds(self, other: Step) -> bool:
        return self.scope is other.scope and self.index <= other.index <= self.last

    def climb(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.above:
            node = self.above[node]
            yield node

    def within(self, node: ast.AST, outer: ast.AST) -> bool:
        return node is outer or outer in self.climb(node)

    def refs_in(self, node: ast.AST) -> list[Ref]:
        return [ref for ref in self.refs.values() if self.within(ref.node, node)]

    def call_of(self, node: ast.AST) -> ast.Call | None:
        parent = self.above.get(node)
        return parent if isinstance(parent, ast.Call) and parent.func is node else None


@dataclass(eq=False, slots=True)
class Ref:
    """One mention of a variable or, with a `base`, of an attribute."""

    step: Step
    node: ast.AST
    name: str
    base: ast.expr | None
    stores: bool


class Import(NamedTuple):
    step: Step
    module: str  # with leading dots when relative
    name: str | None  # None for `import module`
    alias: str

    @property
    def bound_module(self) -> str:
        """`import a.b` binds `a`."""
        return self.module if self.name or self.alias else self.module.partition(".")[0]


def last_name(node: ast.AST | None) -> str:
    """The name that an expression ends in: `c` for `a.b.c`, `a.c(x)` and `a["c"]`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=str(name)), *_]):
            return name
        case ast.Call(func=inner) | ast.Await(value=inner) | ast.Subscript(value=inner):
            return last_name(inner)
    return ""


def links(node: ast.AST) -> list[ast.AST]:
    """`a.b[c](d)` as its chain of expressions, from the whole down to `a`."""
    chain = [node]
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call, ast.Await)):
        node = node.func if isinstance(node, ast.Call) else node.value
        chain.append(node)
    return chain


def string_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


class Module:
    """Raises SyntaxError for a file that cannot be analysed."""

    def __init__(self, path: str, source: bytes) -> None:
        self.path, self.source = path, source
        self.top = Scope(path, "", None)
        self.scopes: dict[str, list[Scope]] = defaultdict(list, {"": [self.top]})
        self.steps: list[Step] = []
        self.bindings: dict[Symbol, list[Step]] = defaultdict(list)
        self.imports: dict[Symbol, list[Import]] = defaultdict(list)
        self.mentions: dict[str, list[Ref]] = defaultdict(list)
        self.labelled: dict[str, list[Step]] = defaultdict(list)
        self.quoted: dict[str, list[Step]] = defaultdict(list)
        self.members: dict[str, list[Symbol]] = defaultdict(list)
        self._bound: list[tuple[Step, str, Import | None]] = []
        try:
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(source).body
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "it is nested too deeply") from None
        for node in body:
            self._add(node, self.top, None, "")
        for step, name, imported in self._bound:
            symbol = Symbol(path, step.scope.owner(name).name, name)
            self.bindings[symbol].append(step)
            if imported:
                self.imports[symbol].append(imported)
        self.classes = [step.inner for step in self.steps if step.inner and step.inner.is_class]
        for symbol in self.bindings:
            if self.scopes[symbol.scope][0].is_class:
                self.members[symbol.name].append(symbol)

    def steps_naming(self, is_wanted: Callable[[str], object]) -> list[Step]:
        """The steps with a name, attribute, keyword or key of the wanted kind."""
        named = [ref.step for name, refs in self.mentions.items() if is_wanted(name) for ref in refs]
        return named + [step for label, steps in self.labelled.items() if is_wanted(label) for step in steps]

    def _add(self, node: ast.AST, scope: Scope, parent: Step | None, branch: str) -> None:
        step = Step(scope, node, parent, branch, len(scope.steps), parts=_head(node))
        if len(step.ancestors) > 2 * MAX_NESTING:
            raise SyntaxError("it is nested too deeply")
        scope.steps.append(step)
        self.steps.append(step)
        for part in step.parts:
            self._scan(step, part, {}, 0)
        if isinstance(node, DEFINITIONS):
            self._bind(step, node.name)
            inner = step.inner = Scope(self.path, f"{scope.name}.{node.name}".lstrip("."), step)
            inner.names.update(inner.parameters)
            self.scopes[inner.name].append(inner)
            for child in node.body:
                self._add(child, inner, None, "")
        elif isinstance(node, IMPORTS):
            self._import(step, node)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            scope.outer.update(dict.fromkeys(node.names, isinstance(node, ast.Global)))
        elif node not in step.parts:
            if isinstance(node, ast.ExceptHandler) and node.name:
                self._bind(step, node.name)
            for block in _BLOCKS:
                for child in getattr(node, block, ()):
                    self._add(child, scope, step, block)
        step.last = len(scope.steps) - 1

    def _import(self, step: Step, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            if isinstance(node, ast.Import):
                self._bind(step, name, Import(step, alias.name, None, alias.asname or ""))
            else:
                self._bind(step, name, Import(step, "." * node.level + (node.module or ""), alias.name, name))

    def _bind(self, step: Step, name: str, imported: Import | None = None) -> None:
        step.scope.names.add(name)
        self._bound.append((step, name, imported))

    def _mention(self, step: Step, node: ast.AST, name: str, base: ast.expr | None) -> None:
        stores = not isinstance(getattr(node, "ctx", None), ast.Load | None)
        step.refs[node] = ref = Ref(step, node, name, base, stores)
        self.mentions[name].append(ref)
        if stores and base is None:
            self._bind(step, name)
        elif stores and isinstance(base, ast.Name) and base.id == step.scope.receiver:
            self.bindings[Symbol(self.path, step.scope.symbol.scope, name)].append(step)

    def _scan(self, step: Step, node: ast.AST, private: dict[str, str], depth: int) -> None:
        """`private` renames the variables of lambdas and comprehensions, which hide no others outside them."""
        if depth > MAX_NESTING:
            raise SyntaxError("it is nested too deeply")
        inner, outside = private, list[ast.AST]()
        if isinstance(node, ast.Name):
            self._mention(step, node, private.get(node.id, node.id), None)
            return
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                step.strings.append(node.value)
                self.quoted[node.value].append(step)
            return
        if isinstance(node, ast.Attribute):
            self._mention(step, node, node.attr, node.value)
        elif isinstance(node, ast.Call):
            step.calls.append(node)
            if last_name(node.func) == "getattr" and len(node.args) > 1 and (name := string_of(node.args[1])):
                self._mention(step, node, name, node.args[0])
            for keyword in node.keywords:
                self._label(step, keyword.arg, node, keyword.value)
        elif isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                self._label(step, string_of(key), node, value)
        elif isinstance(node, COMPREHENSIONS):
            targets = [n for g in node.generators for n in ast.walk(g.target) if isinstance(n, ast.Name)]
            inner = private | {n.id: f"{n.id}@{step.index}" for n in targets if isinstance(n.ctx, ast.Store)}
            first = node.generators[0]
            step.above.update(dict.fromkeys([first.iter, first.target, *first.ifs], first) | {first: node})
            self._scan(step, first.iter, private, depth + 1)
            for part in (first.target, *first.ifs):
                self._scan(step, part, inner, depth + 1)
        elif isinstance(node, ast.Lambda):
            given = [a for a in ast.iter_child_nodes(node.args) if isinstance(a, ast.arg)]
            inner, outside = private | {a.arg: f"{a.arg}@{step.index}" for a in given}, [node.args]
        elif isinstance(node, ast.arg):
            # Annotations only describe, unless they run something.
            if not any(isinstance(n, (ast.Call, ast.NamedExpr)) for n in ast.walk(node)):
                return
        elif isinstance(node, ast.pattern) and (name := getattr(node, "name", None) or getattr(node, "rest", None)):
            self._bind(step, name)
        for attribute in node._fields:
            if attribute not in _LEAVES:
                content = getattr(node, attribute, None)
                for child in content if isinstance(content, list) else (content,):
                    if isinstance(child, ast.AST) and child not in step.above:
                        step.above[child] = node
                        self._scan(step, child, private if child in outside else inner, depth + 1)

    def _label(self, step: Step, label: str | None, holder: ast.AST, value: ast.expr) -> None:
        if label:
            step.labels.append((label, holder, value))
            self.labelled[label].append(step)


def _head(node: ast.AST) -> list[ast.AST]:
    if not (hasattr(node, "body") or isinstance(node, ast.Match)):
        return [node]
    parts: list[ast.AST] = []
    for name, value in ast.iter_fields(node):
        if name not in _BLOCKS:
            parts += [part for part in (value if isinstance(value, list) else [value]) if isinstance(part, ast.AST)]
    return parts
