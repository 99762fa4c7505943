"""A syntax tree that knows its parents and labels, and the text by which two versions of a node are compared."""

import ast
import re
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from reharness_policies.edits.source.modules import Statement

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
COLLECTIONS = (ast.List, ast.Tuple, ast.Set)
SQL = re.compile(
    r"\s*\(?((select|with\s+\w+\s+as)\s[\s\S]*\bfrom|insert\s+(or \w+ )?into|update\s+\S+\s+set|delete\s+from)\s", re.I
)
MUTATORS = re.compile(r"append\w*|extend|insert|remove|pop\w*|clear|(\w+_)?update|add|discard|setdefault|__\w+item__")

_CODE = re.compile(r"\w\s*(==|!=|=)\s*['\"{?%:$@]|\b(WHERE|AND|OR|eq)\b.*[={]|\\[sdwb]|^\^")
PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{[^{}\s]*\}|%[-.\d]*[sdfr]|%\(\w+\)\w|\$[a-z_]\w*")
_DOCUMENTING = ("help", "description", "detail", "summary", "about", "rich_help_panel", "metavar", "title")
_MATCHING = ("startswith", "endswith", "match", "search", "fullmatch", "compile", "findall", "finditer", "split", "sub")


class Write(NamedTuple):
    """A change to a value, or to the `fields` below it. It is plain if `value` takes that place whole."""

    statement: "Statement"
    fields: tuple[str, ...]
    value: "Node"
    is_plain: bool


class Node:
    """A piece of syntax. `field` is its place in its parent, and `label` its keyword or key there (`*` if it spreads).

    `node["func"]` gives a child, or a false node if there is none. `await` is left out of the tree.
    """

    __slots__ = ("_path", "children", "field", "kind", "label", "parent", "statement", "syntax", "text")
    statement: "Statement"

    def __init__(self, syntax: Any, parent: "Node | None" = None, field: str = "", label: str = "") -> None:
        self.syntax, self.kind, self.field, self.label = syntax, type(syntax), field, label
        self.parent: Node = parent if parent is not None else NOTHING if syntax is not None else self
        self.children: list[Node] = []
        self._path: list[str] | None = None
        self.text: str = syntax.value if self.kind is ast.Constant and type(syntax.value) is str else ""

    def __bool__(self) -> bool:
        return self.syntax is not None

    def __getitem__(self, field: str) -> "Node":
        for child in self.children:
            if child.field == field:
                return child
        return NOTHING

    def all(self, *fields: str) -> list["Node"]:
        return [child for child in self.children if child.field in fields]

    def is_a(self, *kinds: type) -> bool:
        return self.kind in kinds

    def has_operator(self, *kinds: type) -> bool:
        return isinstance(self.syntax.ops[0] if self.kind is ast.Compare else getattr(self.syntax, "op", None), kinds)

    def walk(self) -> list["Node"]:
        for node in (found := [self]):
            found += node.children
        return found

    def climb(self) -> Iterator["Node"]:
        """Yield the node and each one around it, as far as its statement."""
        node = self
        while node:
            yield node
            node = node.parent

    @property
    def arguments(self) -> list["Node"]:
        return self.all("args", "keywords") if self.kind is ast.Call else []

    @property
    def call(self) -> "Node":
        """Give the call of this node, if it is called."""
        return self.parent if self.field == "func" else NOTHING

    @property
    def constant(self) -> object:
        return self.syntax.value if self.kind is ast.Constant else ...

    @property
    def is_literal(self) -> bool:
        return not any(node.kind is ast.Name for node in self.walk())

    @property
    def is_stored(self) -> bool:
        return isinstance(getattr(self.syntax, "ctx", None), (ast.Store, ast.Del))

    @property
    def template(self) -> str:
        """Give a string or f-string as text, with `{}` for each value."""
        return "".join(part.text or "{}" for part in self.children) if self.kind is ast.JoinedStr else self.text

    @property
    def access(self) -> "tuple[Node, str] | None":
        """Split `a.b`, `a["b"]`, `a.get("b")` or `getattr(a, "b")` into `a` and "b". A computed field is `*`."""
        if self.kind is ast.Attribute:
            return self.children[0], self.syntax.attr
        if self.kind is ast.Subscript:
            return self.children[0], self.children[1].text or "*"
        if self.kind is ast.Call and self.syntax.args:
            func, first, *rest = self.children
            if getattr(func.syntax, "attr", "") in ("get", "pop", "getenv", "setdefault") and first.text:
                return func.children[0], first.text
            if getattr(func.syntax, "id", "") == "getattr" and rest and rest[0].text:
                return first, rest[0].text
        return None

    @property
    def path(self) -> list[str]:
        """List the names in a chain of fields and calls, as in `client.chat.completions.create()`."""
        if self._path is None:
            base, name = self.access or (NOTHING, getattr(self.syntax, "id", "*"))
            base = base or (self.children[0] if self.kind in (ast.Call, ast.Starred, ast.NamedExpr) else NOTHING)
            self._path = (base.path if base else []) + [name] * (name != "*")
        return self._path

    @property
    def name(self) -> str:
        if self.kind is ast.Name or self.kind is ast.Attribute:
            return str(self.syntax.id if self.kind is ast.Name else self.syntax.attr)
        return "".join(self.path[-1:])

    def outermost(self) -> "tuple[Node, tuple[str, ...]]":
        """Give the longest chain of field reads that starts here, and its fields. A method is no field."""
        outer = self.parent.call if self.parent.kind is ast.Attribute and self.parent.call else self.parent
        if (access := outer.access) and access[0] is self:
            node, fields = outer.outermost()
            return node, (access[1], *fields)
        return self, ()

    def write(self) -> Write | None:
        """Give the change that the statement makes to the value named here, if it makes one."""
        node, fields = self.outermost()
        if node.is_stored:
            return Write(self.statement, fields, *node._assigned())
        if node.kind is ast.Call and fields and node["func"].name == "setdefault":
            return Write(self.statement, fields, node, False)
        if node.parent.kind is ast.Attribute and node.parent.call and MUTATORS.fullmatch(node.parent.name):
            return Write(self.statement, (*fields, "*"), node.parent.call, False)
        return None

    def _assigned(self) -> "tuple[Node, bool]":
        parent = self.parent
        if not parent.is_a(ast.Tuple, ast.List, ast.Starred):
            given = parent["value"] or parent["context_expr"]
            return given or parent["iter"], bool(given) and parent.kind is not ast.AugAssign
        value, is_plain = parent._assigned()
        if is_plain and value.kind is ast.Tuple and len(value.children) == len(parent.children):
            return value.children[parent.children.index(self)], True
        return value, False

    def local_source(self) -> "Node":
        """Give what a comprehension draws this name from, or the parameters of the lambda that takes it."""
        for inner in self.climb():
            outer = inner.parent
            if outer.kind in COMPREHENSIONS:
                for loop in outer.all("generators"):
                    if self.name in (n.name for n in loop["target"].walk()) and loop["iter"] not in self.climb():
                        return loop["iter"]
            elif outer.kind is ast.Lambda and any(getattr(n.syntax, "arg", 0) == self.name for n in outer.walk()):
                return outer["args"]
        return NOTHING


NOTHING = Node(None)


def is_code(text: str) -> bool:
    return bool(SQL.match(text) or (len(text) < 300 and _CODE.search(text)))


def spell(node: Node, wording: bool | None = False, omitted: Container[Node] = ()) -> str:
    """Write a node so that layout, annotations and the wording of messages make no difference.

    Long prose is always left out, but for the values that it shows. With `wording`, short phrases are too.
    With None, everything is kept but the `omitted` nodes.
    """
    if node.kind is ast.Name or not node:
        return node.name
    children = [child for child in node.children if child not in omitted] if omitted else node.children
    if wording is not None:
        text = node.template
        is_phrase = " " in text.strip() or text.rstrip().endswith((".", "?", "!", ":", ">"))
        if (text.count(" ") >= 3 or (wording and is_phrase)) and not is_code(text):
            shown = [spell(part, True) for part in children if not part.text] or PLACEHOLDER.findall(node.text)
            return f"Text({','.join(sorted(set(shown)))})"
        children = [c for c in children if c.field not in ("annotation", "returns") and c.label not in _DOCUMENTING]
        is_matched = node.is_a(ast.Compare, ast.MatchValue) or (node.kind is ast.Call and node.name in _MATCHING)
        wording = None if is_matched else node.is_a(ast.Raise, ast.Return) or (wording and node.kind not in COLLECTIONS)
    values = (getattr(node.syntax, name, None) for name in node.kind._fields if name not in ("ctx", "kind", "simple"))
    plain = [v for value in values for v in (value if type(value) is list else [value]) if not _is_subtree(v)]
    parts = [type(v).__name__ if isinstance(v, ast.AST) else repr(v) for v in plain]
    parts += [f"{child.label or child.field[:3]}={spell(child, wording, omitted)}" for child in children]
    return f"{node.kind.__name__.removeprefix('Ann')}({','.join(parts)})"


def _is_subtree(value: object) -> bool:
    return value is None or (isinstance(value, ast.AST) and bool(value._fields or value._attributes))
