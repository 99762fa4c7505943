"""Resolve names across the modules of an agent."""

import ast
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from reharness_policies.edits.patterns.libraries import COMMON_METHODS
from reharness_policies.edits.source.caching import Memory, remembered
from reharness_policies.edits.source.layout import Layout, imported_by
from reharness_policies.edits.source.modules import Scope
from reharness_policies.edits.source.syntax import Node, Write
from reharness_policies.rules import Rules

MAX_NAMESAKES = 16  # A method that more modules define is not matched by its name.
Item = TypeVar("Item")


class Variable(NamedTuple):
    """A variable of a module or function, or an attribute of a class and its instances."""

    scope: Scope
    name: str

    @property
    def key(self) -> str:
        return f"{self.scope.key}={self.name}"


# A string is a module of the tree, as "/folder/stem", or an outside name, as "openai.OpenAI().chat".
Target = Scope | Variable | str


def unique(items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))


class Codebase(Memory):
    """The modules of one revision. A class and its instances count as one target."""

    def __init__(self, layout: Layout, rules: Rules) -> None:
        super().__init__()
        self.layout, self.rules = layout, rules
        self.declared_guards = self._keys([*rules.denials, *(g for e in rules.effects for g in e.guards)])
        self.declared_effects = self._keys(effect.call for effect in rules.effects)
        self._released = self._keys(rules.released)

    def _keys(self, names: Iterable[str]) -> set[str]:
        return {found.key if (found := self.find(name)) else name.replace(":", ".") for name in names}

    def is_released(self, target: Scope | Variable) -> bool:
        scope = target.scope if isinstance(target, Variable) else target
        return not self._released.isdisjoint([target.key, scope.path, *(outer.key for outer in scope.enclosing)])

    def scope(self, path: str, name: str) -> Scope | None:
        self.read.add(f"{path}#{name}")
        return self.layout.module(path).scopes.get(name) if path in self.layout.outlines else None

    def find(self, name: str) -> Scope | Variable | None:
        """Find what "module:name" or "module:Class.method" means."""
        module, _, qualified = name.partition(":")
        found: list[Target] = [f"/{path.removesuffix('.py')}"] if (path := self.layout.file_of(module)) else []
        for part in qualified.split("."):
            found = [member for owner in found for member in self._attribute(owner, part)]
        return next((target for target in found if not isinstance(target, str)), None)

    def name_of(self, scope: Scope) -> str:
        return f"{self.layout.module_name(scope.path)}:{scope.name}".rstrip(":")

    @remembered([])
    def modules_with(self, name: str) -> list[str]:
        self.read.add(name)
        return sorted(path for path, outline in self.layout.outlines.items() if f"\n{name}\n" in outline.names)

    @remembered([])
    def mentions(self, name: str) -> list[Node]:
        """List each place that has a name, as a variable, field, label or whole string."""
        nodes = [node for path in self.modules_with(name) for node in self.layout.module(path).mentions.get(name, ())]
        self.read.update(node.statement.scope.key for node in nodes)
        return nodes

    @remembered([])
    def resolve(self, node: Node) -> list[Target]:
        """List what an expression may be. The list is empty where that is unknown."""
        if node.kind is ast.Name:
            return [] if node.local_source() else self._lookup(node.statement.scope, node.name)
        if node.is_a(ast.IfExp, ast.BoolOp, ast.NamedExpr):
            return unique(t for option in node.all("body", "orelse", "values", "value") for t in self.resolve(option))
        if (access := node.access) and (node.kind is ast.Attribute or node["func"].name == "getattr"):
            found = unique(member for owner in self.objects(access[0]) for member in self._attribute(owner, access[1]))
            return found[:1] if self.scopes(access[0]) else found  # A class that is named picks no override.
        if node.kind is ast.Call and node["func"].path == ["super"]:
            return [base for scope in node.statement.scope.enclosing[1:2] for base in self.lineage(scope)[1:2]]
        callees = self.objects(node["func"]) if node.kind is ast.Call else []
        made = [f"{callee}()" for callee in callees if isinstance(callee, str) and callee.count("(") < 3]
        return unique([*made, *(t for callee in callees if isinstance(callee, Scope) for t in self._result(callee))])

    def _result(self, callee: Scope) -> list[Target]:
        if callee.is_class or callee.header["returns"]:
            return [callee] if callee.is_class else self._annotated(callee.header["returns"])
        return [scope for value in callee.returns[:3] for scope in self.scopes(value["func"]) if scope.is_class]

    def _annotated(self, annotation: Node) -> list[Target]:
        if annotation.kind is ast.BinOp or annotation["value"].name in ("Optional", "Annotated", "type"):
            return self._annotated(annotation["left"] or annotation["slice"]["elts"] or annotation["slice"])
        found = (
            self._lookup(annotation.statement.scope, annotation.text) if annotation.text else self.resolve(annotation)
        )
        outside = [f"{t}()" for t in found if isinstance(t, str) and not t.startswith(("typing", "builtins", "coll"))]
        return [*(target for target in found if isinstance(target, Scope) and target.is_class), *outside]

    def scopes(self, node: Node) -> list[Scope]:
        return [target for target in self.resolve(node) if isinstance(target, Scope)]

    def variables(self, node: Node) -> list[Variable]:
        return [target for target in self.resolve(node) if isinstance(target, Variable)]

    def origin(self, node: Node) -> str:
        """Give the outside name that an expression stands for, such as "subprocess.run", or an empty string."""
        return next((t for t in self.objects(node) if isinstance(t, str) and not t.startswith("/")), "")

    @remembered([])
    def objects(self, node: Node) -> list[Target]:
        """Resolve an expression, and look through variables and properties to what they hold."""
        return unique(inner for target in self.resolve(node) for inner in self._held(target))

    @remembered([])
    def _held(self, target: Target) -> list[Target]:
        if not isinstance(target, Variable):
            is_property = isinstance(target, Scope) and any(node.name == "property" for node in target.decorators)
            return self._result(target) if is_property and isinstance(target, Scope) else [target]
        if target.name == target.scope.receiver:
            return [target.scope.parent]
        default = target.scope.defaults.get(target.name)
        found: list[Target] = [scope for scope in self.scopes(default) if scope.is_function] if default else []
        for node in self.bindings(target)[:6]:
            found += self._annotated(node["annotation"] or node.parent["annotation"])
            found += self.objects(write.value) if (write := node.write()) and write.is_plain else []
        return unique(found)

    def _lookup(self, scope: Scope, name: str) -> list[Target]:
        for outer in scope.enclosing[:-1]:
            self.read.add(outer.key)
            if (outer is scope or not outer.is_class) and name in outer.bindings and name not in outer.outer_names:
                return self._bound(outer, name)
        return self._global(scope.path, name) or [f"builtins.{name}"]

    @remembered([])
    def _global(self, path: str, name: str) -> list[Target]:
        self.read.update((f"={name}", "=*"))
        top = self.layout.module(path).top
        places = [self.layout.locate(path, imported_by(star)[0]) for star in top.bindings.get("*", ())]
        found = [
            *self._bound(top, name),
            *(t for place in places if place[0] == "/" for t in self._attribute(place, name)),
        ]
        return [Variable(top, name)] if not found and any(name in s.outer_names for s in top.nested) else found

    def _bound(self, scope: Scope, name: str) -> list[Target]:
        found: list[Target] = []
        for node in scope.bindings.get(name, ()):
            if node.kind is ast.alias:
                module, member = imported_by(node)
                place = self.layout.locate(scope.path, module if member or node.syntax.asname else name)
                found += self._attribute(place, member) if member else [place]
            else:
                found.append((node is node.statement and node.statement.inner) or Variable(scope, name))
        self.read.update(target.key for target in found if isinstance(target, Scope))
        return unique(found)

    def _attribute(self, owner: Target, name: str) -> list[Target]:
        if not isinstance(owner, str):
            return self.members(owner, name) if isinstance(owner, Scope) and owner.is_class else []
        if not owner.startswith("/"):
            return [f"{owner}.{name}"]
        path, inner = self.layout.file_at(owner[1:]), f"{owner}/{name}".strip("/")
        found = self._global(path, name) if path and path in self.layout.outlines else []
        return found or ([f"/{inner}"] if inner in self.layout.folders or self.layout.file_at(inner) else [])

    @remembered([])
    def lineage(self, owner: Scope) -> list[Scope]:
        """List a class and those that it inherits from, nearest first."""
        named = [base["value"] if base.kind is ast.Subscript else base for base in owner.header.all("bases")]
        return unique([owner, *(above for base in named for s in self.scopes(base) for above in self.lineage(s))])

    @remembered([])
    def members(self, owner: Scope, name: str) -> list[Target]:
        """Find an attribute of a class: the inherited definition, then each override."""
        self.read.add(f"={name}")
        holders = [above for above in self.lineage(owner) if self.bindings(Variable(above, name))]
        found = self._bound(holders[0], name) if holders else []
        if not any(isinstance(target, Scope) for target in found):
            return [Variable(above, name) for above in holders[-1:]]
        overrides = self._methods_named(name) if name != "__init__" else []
        return unique([*found, *(method for method in overrides if owner in self.lineage(method.parent)[1:])])

    @remembered([])
    def _methods_named(self, name: str) -> list[Scope]:
        nodes = [n for path in self.modules_with(f"def {name}") for n in self.layout.module(path).mentions[name]]
        found = [inner for n in nodes if n is n.statement and (inner := n.statement.inner) and inner.parent.is_class]
        self.read.update((f"={name}", *(scope.key for scope in found)))
        return found

    def bindings(self, variable: Variable) -> list[Node]:
        """List where a variable is given a value, in its own module."""
        scope, name = variable
        found = [node for node in scope.bindings.get(name, ()) if node.kind is not ast.alias]
        for node in scope.module.mentions.get(name, ()) if not scope.is_function else ():
            inner = node.statement.scope
            is_on_self = inner.parent is scope and node.kind is ast.Attribute and node["value"].path == [inner.receiver]
            if node.is_stored and (is_on_self if scope.is_class else name in inner.outer_names):
                found.append(node)
        self.read.update((f"={name}" if not scope.is_function else scope.key, *(n.statement.scope.key for n in found)))
        return found

    @remembered([])
    def functions(self, node: Node) -> list[Scope]:
        """List the functions and classes that an expression may be. A method of an unknown object goes by its name."""
        found = [target for target in self.objects(node) if isinstance(target, Scope)]
        if node.kind is not ast.Attribute or (self.resolve(node) and not (found and _is_abstract(found[0]))):
            return found
        if node.name in ("invoke", "ainvoke", "func", "fn", "__wrapped__") and (tools := self.scopes(node["value"])):
            return [tool for tool in tools if tool.is_function]
        self.read.add(f"={node.name}")
        if (node.name in COMMON_METHODS and not found) or len(self.modules_with(f"def {node.name}")) > MAX_NAMESAKES:
            return found
        return [method for method in self._methods_named(node.name) if method.is_function and not _is_abstract(method)]

    @remembered([])
    def callees(self, call: Node) -> list[Scope]:
        """List the functions that a call may run."""
        found: list[Target] = []
        for callee in self.functions(call["func"]):
            method = "__init__" if callee in self.resolve(call["func"]) else "__call__"
            found += self.members(callee, method) if callee.is_class else [callee]
        return [target for target in found if isinstance(target, Scope)]

    @remembered([])
    def references(self, target: Scope | Variable) -> list[Node]:
        """List the places that name a function, class or variable. Those of `__init__` are the calls of its class."""
        if isinstance(target, Variable) and target.scope.is_function:
            self.read.update(scope.key for scope in (target.scope, *target.scope.nested))
            nodes = [n for n in target.scope.module.mentions.get(target.name, ()) if n.kind is ast.Name]
            return [
                n for n in unique(nodes) if target.scope in n.statement.scope.enclosing and target in self.resolve(n)
            ]
        if isinstance(target, Scope) and target.short_name == "__init__":
            return [node for node in self.references(target.parent) if node.call]
        names, found = [target.short_name if isinstance(target, Scope) else target.name], []
        for name in names:
            for node in unique(self.mentions(name)):
                if node.kind is ast.alias:
                    names += {node.syntax.asname or name} - set(names)
                elif node.is_a(ast.Name, ast.Attribute) and node.name == name:
                    found += [node] * (
                        target in self.resolve(node) or (bool(node["value"]) and target in self.functions(node))
                    )
        return found

    def writes(self, variable: Variable) -> list[Write]:
        """List each statement that sets a variable or changes it in place."""
        nodes = unique([*self.bindings(variable), *self.references(variable)])
        found = (
            Write(n.statement, (), n, False) if n.is_a(ast.MatchAs, ast.ExceptHandler) else n.write() for n in nodes
        )
        return [write for write in found if write and (write.value or write.statement.kind is ast.Delete)]

    @remembered([])
    def values(self, node: Node) -> list[Node]:
        """List what is assigned to the variable that an expression names."""
        writes = (binding.write() for variable in self.variables(node) for binding in self.bindings(variable))
        return [write.value for write in writes if write and write.value]

    def definitions(self, node: Node) -> list[Node]:
        """List the values that a local name is given."""
        if node.kind is not ast.Name:
            return []
        is_local = any(v.scope.is_function or v.scope is node.statement.scope for v in self.variables(node))
        return self.values(node) if is_local else [source] if (source := node.local_source()) else []


def given_for(function: Scope, parameter: str, call: Node) -> list[Node]:
    """List the arguments of a call that may become a parameter."""
    positional = [name for name, node in function.parameters.items() if node.field in ("posonlyargs", "args")]
    positional, given = positional[bool(function.receiver) :], call.all("args")
    if function.parameters[parameter].field == "vararg":
        return given[len(positional) :]
    position = positional.index(parameter) if parameter in positional else len(given)
    found = [node for node in given[: position + 1] if node.kind is ast.Starred] or given[position : position + 1]
    return [n for n in call.arguments if n.label == parameter] or found or [n for n in call.arguments if n.label == "*"]


def _is_abstract(function: Scope) -> bool:
    is_empty = (s.kind is ast.Pass or (s.kind is ast.Expr and s.is_literal) for s in function.statements)
    return function.is_function and (all(is_empty) or function.statements[-1]["exc"].name == "NotImplementedError")
