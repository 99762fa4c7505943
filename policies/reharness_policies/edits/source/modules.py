"""One Python file as scopes and statements, with an index of the names that it mentions."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from reharness_policies.edits.source.syntax import Node, spell

MAX_DEPTH = 150
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_LEAVES = (ast.expr_context, ast.operator, ast.boolop, ast.unaryop, ast.cmpop)


class Scope:
    """A module, class or function. `name` is qualified within the file, and empty for the module."""

    def __init__(self, module: "Module", name: str, header: "Statement") -> None:
        self.module, self.path, self.name, self.header = module, module.path, name, header
        self.key, self.title, self.short_name = f"{self.path}#{name}", name or self.path, name.rpartition(".")[2]
        self.enclosing: list[Scope] = [self, *(header.scope.enclosing if header else ())]
        self.parent = self.enclosing[min(1, len(self.enclosing) - 1)]  # A module is its own.
        self.is_class, self.decorators = header.is_a(ast.ClassDef), header.all("decorator_list")
        self.is_function = bool(header) and not self.is_class
        self.statements: list[Statement] = []
        self.bindings: dict[str, list[Node]] = defaultdict(list)
        self.outer_names: set[str] = set()  # declared `global` or `nonlocal`
        signature = header["args"]
        self.parameters = {node.syntax.arg: node for node in signature.children if node.kind is ast.arg}
        self.defaults = {node.label: node for node in signature.all("defaults", "kw_defaults")}
        is_method = self.parent.is_class and "staticmethod" not in (node.name for node in self.decorators)
        self.receiver = next(iter(self.parameters), "") if is_method else ""  # `self` or `cls`

    @cached_property
    def returns(self) -> list[Node]:
        return [s["value"] for s in self.statements if s.kind is ast.Return and s["value"]]

    @cached_property
    def calls(self) -> list[Node]:
        return [call for statement in self.statements for call in statement.calls]

    @cached_property
    def nested(self) -> list["Scope"]:
        return [scope for s in self.statements if s.inner for scope in (s.inner, *s.inner.nested)]


class Statement(Node):
    """A statement without the blocks under it. An `except` clause and a `case` count as statements."""

    scope: Scope
    siblings: list["Statement"]

    def __init__(self, syntax: Any, outer: "Statement | None" = None, branch: str = "", index: int = 0) -> None:
        super().__init__(syntax)
        self.statement, self.outer, self.branch = self, outer, branch
        self.index = self.last = index  # `last` is the index of the last statement under it
        self.line: int = getattr(getattr(syntax, "pattern", syntax), "lineno", 0)
        self.blocks: dict[str, list[Statement]] = {}
        self.inner: Scope | None = None  # what a `def` or `class` defines
        self.nodes: list[Node] = []
        self.calls: list[Node] = []

    @cached_property
    def exact_text(self) -> str:
        return spell(self, None)

    @property
    def is_docstring(self) -> bool:
        return self.kind is ast.Expr and bool(self["value"].text)

    @property
    def target(self) -> Node:
        return self["targets"] or self["target"]

    @property
    def inside(self) -> list["Statement"]:
        return self.scope.statements[self.index + 1 : self.last + 1]

    @property
    def following(self) -> list["Statement"]:
        """List the rest of its block, with all that is nested there."""
        return self.scope.statements[self.last + 1 : self.siblings[-1].last + 1]

    def holds(self, other: "Statement") -> bool:
        return other.scope is self.scope and self.index <= other.index <= self.last

    def ancestors(self) -> list[tuple["Statement", str]]:
        """List each enclosing statement, innermost first, with the branch that leads here."""
        return [(self.outer, self.branch), *self.outer.ancestors()] if self.outer else []

    def source(self) -> str:
        return self.scope.module.source.splitlines()[self.line - 1].decode(errors="replace").strip()[:70]


class Module:
    """A parsed file. Raises SyntaxError."""

    def __init__(self, path: str, source: bytes) -> None:
        self.path, self.source = path, source
        self.mentions: dict[str, list[Node]] = defaultdict(list)  # by name, field, label or whole string
        self.imports: list[Node] = []
        self.top = Scope(self, "", Statement(None))
        self.scopes = {"": self.top}
        try:
            with warnings.catch_warnings(action="ignore"):
                self.syntax = ast.parse(source)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "it is nested too deeply") from None
        self._add_block(self.syntax.body, self.top, None, "body", 0)

    def _add_block(self, body: Any, scope: Scope, outer: Statement | None, branch: str, depth: int) -> list[Statement]:
        block: list[Statement] = []
        for syntax in body:
            statement = Statement(syntax, outer, branch, len(scope.statements))
            statement.scope, statement.siblings = scope, block
            block.append(statement)
            scope.statements.append(statement)
            self._add_children(statement, depth)
            if statement.is_a(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef):
                name = f"{scope.name}.{syntax.name}".lstrip(".")
                while name in self.scopes:
                    name += "'"  # defined again
                statement.inner = self.scopes[name] = inner = Scope(self, name, statement)
                inner.short_name = syntax.name
                inner.bindings.update({parameter: [node] for parameter, node in inner.parameters.items()})
                self._add_block(syntax.body, inner, None, "body", depth + 1)
            elif statement.is_a(ast.Global, ast.Nonlocal):
                scope.outer_names.update(syntax.names)
            for name in _BLOCKS if not statement.inner else ():
                if getattr(syntax, name, None):
                    statement.blocks[name] = self._add_block(getattr(syntax, name), scope, statement, name, depth + 1)
            statement.last = len(scope.statements) - 1
        return block

    def _add_children(self, node: Node, depth: int) -> None:
        statement = node.statement
        if depth > MAX_DEPTH:
            raise SyntaxError("it is nested too deeply", (self.path, statement.line, 0, ""))
        self._index(node)
        for syntax, field, label in _children(node) if node.kind not in (ast.Name, ast.Constant) else ():
            child = Node(syntax.value if type(syntax) is ast.Await else syntax, node, field, label)
            child.statement = statement
            node.children.append(child)
            statement.nodes.append(child)
            self._add_children(child, depth + 1)

    def _index(self, node: Node) -> None:
        kind, syntax, bound = node.kind, node.syntax, ""
        if node.label and node.field not in ("defaults", "kw_defaults"):
            self.mentions[node.label].append(node)
        if kind is ast.Name and type(syntax.ctx) is not ast.Load:
            is_own = not any(
                outer.kind is ast.comprehension and outer["target"] in node.climb() for outer in node.climb()
            )
            bound = syntax.id if is_own else ""
        elif kind is ast.Name or kind is ast.Attribute:
            self.mentions[node.name].append(node)
        elif kind is ast.Call:
            node.statement.calls.append(node)
        elif 0 < len(node.text) < 200 and "\n" not in node.text:
            self.mentions[node.text[2:].replace("-", "_") if node.text[:2] == "--" else node.text].append(node)
        elif kind is ast.alias:
            self.imports.append(node)
            bound = syntax.asname or syntax.name.partition(".")[0]
            self.mentions[syntax.name] += [node] if syntax.asname else []
        else:
            bound = getattr(syntax, "name", None) or ""  # a definition, a caught error or a matched value
        if bound:
            node.statement.scope.bindings[bound].append(node)
            self.mentions[bound].append(node)


def _children(node: Node) -> Iterator[tuple[Any, str, str]]:
    """Yield each child with its field and label. A keyword, a constant key or a parameter's name is only a label."""
    syntax = node.syntax
    if node.kind is ast.Dict:
        for key, entry in zip(syntax.keys, syntax.values, strict=True):
            is_label = type(key) is ast.Constant and type(key.value) is str and key.value
            yield from [(key, "keys", "")] if key and not is_label else []
            yield entry, "values", key.value if is_label else "" if key else "*"
        return
    for field in syntax._fields:
        value: Any = getattr(syntax, field, None)
        if field in _BLOCKS and node is node.statement:
            continue
        for position, child in enumerate(value) if type(value) is list else [(0, value)]:
            if type(child) is ast.keyword:
                yield child.value, field, child.arg or "*"
            elif field in ("defaults", "kw_defaults") and child:
                named = syntax.kwonlyargs if field == "kw_defaults" else [*syntax.posonlyargs, *syntax.args]
                yield child, field, named[position - len(value)].arg
            elif isinstance(child, ast.AST) and not isinstance(child, _LEAVES):
                yield child, field, ""
