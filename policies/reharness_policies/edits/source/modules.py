"""Index one Python file. The result depends on the file alone, so revisions share what they do not change."""

import ast
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from reharness_policies.edits.source.reparse import FunctionText, parse_changes, shareable
from reharness_policies.edits.source.syntax import (
    BLOCKS,
    COMPREHENSIONS,
    DEFINITIONS,
    IMPORTS,
    Import,
    Ref,
    Scope,
    Step,
    Symbol,
    last_name,
    string_of,
)

MAX_NESTING = 100

_LEAVES = ("ctx", "op", "ops", "id", "attr", "arg", "kind", "type_comment", "conversion")

_Binding = tuple[Step, str, Import | None]


class Module:
    """Raises SyntaxError for a file that cannot be analysed."""

    def __init__(self, path: str, source: bytes, earlier: "Module | None" = None) -> None:
        """Functions that are as in the `earlier` version are shared with it, and keep its line numbers."""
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
        self._bound: list[_Binding] = []
        self._bound_in: dict[Scope, list[_Binding]] = dict(earlier._bound_in) if earlier else {}
        body, self._shared = parse_changes(source, earlier.function_texts if earlier else [])
        for node in body:
            self._add(node, self.top, None, "")
        for step, name, imported in self._bound:
            symbol = Symbol(path, step.scope.owner(name).name, name)
            self.bindings[symbol].append(step)
            if imported:
                self.imports[symbol].append(imported)
        self.imported = [imported for group in self.imports.values() for imported in group]
        self.classes = [step.inner for step in self.steps if step.inner and step.inner.is_class]
        for symbol in self.bindings:
            if self.scopes[symbol.scope][0].is_class:
                self.members[symbol.name].append(symbol)

    @cached_property
    def function_texts(self) -> list[FunctionText]:
        return list(shareable(self.top, self.source))

    def steps_naming(self, is_wanted: Callable[[str], object]) -> list[Step]:
        """The steps with a name, attribute, keyword or key of the wanted kind."""
        named = [ref.step for name, refs in self.mentions.items() if is_wanted(name) for ref in refs]
        named += [step for label, steps in self.labelled.items() if is_wanted(label) for step in steps]
        return list(dict.fromkeys(named))

    def _add(self, node: ast.AST, scope: Scope, parent: Step | None, branch: str) -> None:
        shared = self._shared.get(node)
        node = shared.function if shared and shared.function else node
        step = Step(scope, node, parent, branch, len(scope.steps), parts=_head(node))
        if len(step.ancestors) > 2 * MAX_NESTING:
            raise SyntaxError("it is nested too deeply")
        scope.steps.append(step)
        for part in step.parts:
            self._scan(step, part, {}, 0)
        self._index(step)
        if isinstance(node, DEFINITIONS):
            self._bind(step, node.name)
            step.inner = self._share(shared) if shared else self._define(step, node)
        elif isinstance(node, IMPORTS):
            self._import(step, node)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            scope.outer.update(dict.fromkeys(node.names, isinstance(node, ast.Global)))
        elif node not in step.parts:
            if isinstance(node, ast.ExceptHandler) and node.name:
                self._bind(step, node.name)
            for block in BLOCKS:
                for child in getattr(node, block, ()):
                    self._add(child, scope, step, block)
        step.last = len(scope.steps) - 1

    def _define(self, step: Step, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> Scope:
        inner = Scope(self.path, f"{step.scope.name}.{node.name}".lstrip("."), step)
        inner.names.update(inner.parameters)
        self.scopes[inner.name].append(inner)
        start = len(self._bound)
        for child in node.body:
            self._add(child, inner, None, "")
        if inner.function:
            self._bound_in[inner] = self._bound[start:]
        return inner

    def _share(self, function: Scope) -> Scope:
        self.scopes[function.name].append(function)
        self._bound += self._bound_in[function]
        for step in function.all_steps():
            self._index(step)
            if step.inner:
                self.scopes[step.inner.name].append(step.inner)
        return function

    def _index(self, step: Step) -> None:
        self.steps.append(step)
        for ref in step.refs.values():
            self.mentions[ref.name].append(ref)
            if ref.stores and isinstance(ref.base, ast.Name) and ref.base.id == step.scope.receiver:
                self.bindings[Symbol(self.path, step.scope.symbol.scope, ref.name)].append(step)
        for text in step.strings:
            self.quoted[text].append(step)
        for label, _, _ in step.labels:
            self.labelled[label].append(step)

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
        step.refs[node] = Ref(step, node, name, base, stores)
        if stores and base is None:
            self._bind(step, name)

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
            return
        if isinstance(node, ast.Attribute):
            self._mention(step, node, node.attr, node.value)
        elif isinstance(node, ast.Call):
            step.calls.append(node)
            if last_name(node.func) == "getattr" and len(node.args) > 1 and (name := string_of(node.args[1])):
                self._mention(step, node, name, node.args[0])
            step.labels += [(keyword.arg, node, keyword.value) for keyword in node.keywords if keyword.arg]
        elif isinstance(node, ast.Dict):
            entries = zip(map(string_of, node.keys), node.values, strict=True)
            step.labels += [(key, node, value) for key, value in entries if key]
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


def _head(node: ast.AST) -> list[ast.AST]:
    if not (hasattr(node, "body") or isinstance(node, ast.Match)):
        return [node]
    parts: list[ast.AST] = []
    for name, value in ast.iter_fields(node):
        if name not in BLOCKS:
            parts += [part for part in (value if isinstance(value, list) else [value]) if isinstance(part, ast.AST)]
    return parts
