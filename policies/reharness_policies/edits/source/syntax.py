"""Python code as scopes of steps, and the names that they mention."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
TRIES = (ast.Try, ast.TryStar)
IMPORTS = (ast.Import, ast.ImportFrom)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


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

    @property
    def sets_up(self) -> bool:
        """Whether it is a module, a class or an initialiser."""
        return not self.function or self.symbol.name in ("__init__", "__post_init__")

    @cached_property
    def symbol(self) -> Symbol:
        scope, _, name = self.name.rpartition(".")
        return Symbol(self.path, scope, name)

    @property
    def decorators(self) -> list[ast.expr]:
        return self.function.decorator_list if self.function else []

    @cached_property
    def returns(self) -> list[tuple[Step, ast.expr]]:
        return [(step, step.returned) for step in self.steps if step.returned]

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
        return None if "staticmethod" in map(last_name, self.decorators) else self.parameters[0]

    @cached_property
    def mentions(self) -> dict[str, list[Ref]]:
        """By name, those of nested scopes included."""
        found: dict[str, list[Ref]] = {}
        for ref in (ref for step in self.all_steps() for ref in step.refs.values()):
            found.setdefault(ref.name, []).append(ref)
        return found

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
    def nodes(self) -> tuple[ast.AST, ...]:
        """Every node of the step itself, without the blocks under it."""
        return (*self.parts, *self.above)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(ref.name for ref in self.refs.values())

    @cached_property
    def stored(self) -> list[Ref]:
        return [ref for ref in self.refs.values() if ref.stores]

    @cached_property
    def lines(self) -> tuple[int, int]:
        nodes = [node for node in (self.node, *self.nodes) if hasattr(node, "lineno")]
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
    def raises(self) -> bool:
        return isinstance(self.node, (ast.Raise, ast.Assert))

    @property
    def returned(self) -> ast.expr | None:
        return self.node.value if isinstance(self.node, ast.Return) else None

    @property
    def returns_text(self) -> bool:
        text = string_of(self.returned) or ""
        return isinstance(self.returned, ast.JoinedStr) or " " in text or text.endswith((".", "!"))

    @property
    def refuses(self) -> bool:
        """Whether it leaves with an error or a message."""
        is_error = self.returned and any(label in ("error", "refused", "reason") for label, _, _ in self.labels)
        return self.raises or self.returns_text or bool(is_error)

    @property
    def handles_error(self) -> bool:
        return any(branch == "handlers" for _, branch in self.ancestors)

    @property
    def is_docstring(self) -> bool:
        return isinstance(self.node, ast.Expr) and isinstance(self.node.value, ast.Constant)

    @property
    def inside(self) -> list[Step]:
        return self.scope.steps[self.index + 1 : self.last + 1]

    @property
    def children(self) -> list[Step]:
        return [step for step in self.inside if step.parent is self]

    def label_of(self, node: ast.AST) -> str:
        """The keyword or dictionary key whose value this is."""
        return next((label for label, _, value in self.labels if value is node), "")

    def compares_by(self, *operators: type[ast.cmpop]) -> bool:
        return any(isinstance(op, operators) for node in self.nodes for op in getattr(node, "ops", ()))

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

    def discards(self, call: ast.Call) -> bool:
        """Whether the step is just this call, so that nothing reads its result."""
        return isinstance(self.node, ast.Expr) and all(isinstance(n, (ast.Expr, ast.Await)) for n in self.climb(call))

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

    @property
    def only_describes(self) -> bool:
        """Whether it is in an annotation that runs nothing."""
        step = self.step
        annotation = getattr(step.node, "annotation", None) or getattr(step.node, "returns", None)
        if annotation is None or not step.within(self.node, annotation):
            return False
        return not any(isinstance(outer, (ast.Call, ast.NamedExpr)) for outer in step.climb(self.node))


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


def holder_name(node: ast.AST | None) -> str:
    """The name that an attribute or entry is taken from: `b` for `a.b.c`."""
    return last_name(getattr(node, "value", None))


def parts_of(node: ast.AST) -> list[ast.expr]:
    """The arguments of a call, or the keys, values or elements of a collection."""
    if isinstance(node, ast.Call):
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def terms_of(condition: ast.AST) -> list[ast.AST]:
    """The conditions that must all hold. Another one beside them can only narrow the result."""
    match condition:
        case ast.BinOp(op=ast.BitAnd()) | ast.Call(func=ast.Name(id="and_")):
            return [term for part in parts_of(condition) for term in terms_of(part)]
    return [condition]


def links(node: ast.AST) -> list[ast.AST]:
    """`a.b[c](d)` as its chain of expressions, from the whole down to `a`."""
    chain = [node]
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call, ast.Await)):
        node = node.func if isinstance(node, ast.Call) else node.value
        chain.append(node)
    return chain


def sets_entry(node: ast.AST | None) -> bool:
    """Whether it is the `a[b]` of an assignment or a `del`."""
    return isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)


def string_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
