"""What each name in the modules of an agent means. Names are resolved on demand."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from reharness_policies.edits.source.layout import Layout
from reharness_policies.edits.source.memory import cached_method
from reharness_policies.edits.source.modules import Module
from reharness_policies.edits.source.syntax import Import, Ref, Scope, Step, Symbol, last_name, links
from reharness_policies.rules import Tree

BUILTIN_METHODS = {name for kind in (str, list, dict, set, re.Pattern, re.Match) for name in dir(kind)}
_REPLY_PARTS = {"choices", "message", "function", "completions", "responses", "messages", "tool_calls", "usage"}


class Program(Layout):
    def __init__(self, tree: Tree, entrypoint: str, also: Iterable[str], parsed: Mapping[str, Module]) -> None:
        super().__init__(tree, entrypoint, also, parsed)
        # These three are filled before their answers are known, since definitions may go in a circle.
        self._resolved: dict[Ref, tuple[Symbol, ...]] = {}
        self._through: dict[Symbol, tuple[Symbol, ...]] = {}
        self._lineages: dict[Symbol, set[Symbol]] = {}

    # Definitions

    def scopes(self) -> Iterator[Scope]:
        return (scope for module in self.modules.values() for group in module.scopes.values() for scope in group)

    def steps(self) -> Iterator[Step]:
        return (step for module in self.modules.values() for step in module.steps)

    def functions(self) -> Iterator[Scope]:
        return (scope for scope in self.scopes() if scope.function)

    @cached_property
    def handed_around(self) -> list[Scope]:
        """The functions that are decorated or used as values, and so may be called without being named."""
        return [
            scope
            for scope in self.functions()
            if (not scope.receiver and any("cache" not in last_name(d) for d in scope.decorators))
            or any(not ref.step.call_of(ref.node) for ref in self.references(scope.symbol))
        ]

    def bindings(self, symbol: Symbol) -> list[Step]:
        module = self.modules.get(symbol.path)
        return module.bindings.get(symbol, []) if module else []

    def imports(self, symbol: Symbol) -> list[Import]:
        module = self.modules.get(symbol.path)
        return module.imports.get(symbol, []) if module else []

    @cached_method
    def bodies(self, symbol: Symbol) -> list[Scope]:
        """The functions or classes defined under this name."""
        return [s.inner for s in self.bindings(symbol) if s.inner and s.inner.symbol == symbol]

    def homes(self, symbol: Symbol) -> list[Scope]:
        """The module, classes or functions whose variable it is."""
        module = self.modules.get(symbol.path)
        return module.scopes.get(symbol.scope, []) if module else []

    @cached_method
    def is_local(self, symbol: Symbol) -> bool:
        return any(scope.function for scope in self.homes(symbol))

    @cached_method
    def values(self, symbol: Symbol) -> list[tuple[Step, ast.expr]]:
        nodes = [(step, step.node) for step in self.bindings(symbol)]
        return [(s, n.value) for s, n in nodes if isinstance(n, (ast.Assign, ast.AnnAssign)) and n.value]

    def find(self, name: str) -> Symbol | None:
        """The definition that "module:Class.method" names, behind any re-export."""
        module, _, qualified = name.partition(":")
        path = module if module in self.tree else self.file_of(module)
        if path not in self.modules:
            return None
        first, *rest = qualified.split(".")
        found = self.through_imports(Symbol(path, "", first))[-1]
        for part in rest:
            owners = [found, *sorted(self.lineage(found))]
            members = [Symbol(owner.path, owner.qualified, part) for owner in owners]
            found = next((member for member in members if self.bindings(member)), members[0])
        return found if self.bindings(found) else None

    def name_of(self, symbol: Symbol) -> str:
        return f"{self.module_name(symbol.path)}:{symbol.qualified}"

    # Names

    def through_imports(self, symbol: Symbol) -> tuple[Symbol, ...]:
        """The symbol, and those that it is imported from."""
        if symbol not in self._through:
            found: tuple[Symbol, ...] = (symbol,)
            self._through[symbol] = found
            stars = [] if symbol.scope else self.imports(symbol._replace(name="*"))
            for imported in (*self.imports(symbol), *stars):
                place = self.locate(symbol.path, imported.module)
                if imported.name and place.startswith("/") and (path := self._file_at(place[1:])):
                    name = symbol.name if imported.name == "*" else imported.name
                    found += tuple(s for s in self.through_imports(Symbol(path, "", name)) if self.bindings(s))
            self._through[symbol] = tuple(dict.fromkeys(found))
        return self._through[symbol]

    def origin(self, step: Step, node: ast.AST) -> str | None:
        """What an expression names: "/stem" for a module of the tree, a dotted name for a library's or a builtin."""
        ref = step.refs.get(node)
        if ref is None:
            return None
        if ref.base is not None:
            base = self.origin(step, ref.base)
            if base is None or not base.startswith("/"):
                return base and f"{base}.{ref.name}"
            if submodule := self._submodule(base, ref.name):
                return submodule
        symbols = self.resolve(ref)
        for symbol in reversed(symbols):
            for imported in self.imports(symbol):
                place = self.locate(symbol.path, imported.bound_module)
                if not imported.name:
                    return place
                if not place.startswith("/"):
                    return f"{place}.{imported.name}"
                if submodule := self._submodule(place, imported.name):
                    return submodule
        if ref.base is None and "@" not in ref.name and not symbols[0].scope and not any(map(self.bindings, symbols)):
            stars = [i.module for i in self.imports(Symbol(step.scope.path, "", "*"))]
            outside = [module for module in stars if self.locate(step.scope.path, module) == module]
            return f"{outside[-1] if outside and ref.name not in dir(builtins) else 'builtins'}.{ref.name}"
        return None

    def _submodule(self, package: str, name: str) -> str | None:
        stem = f"{package}/{name}".lstrip("/")
        own = Symbol(self._file_at(package[1:]) or "", "", name)
        exported = (
            self.bodies(own)
            or self.values(own)
            or any(i.module.strip(".") and i.module.endswith(f".{name}") for i in self.imports(own))
        )
        return f"/{stem}" if not exported and (self._file_at(stem) or stem in self._folders) else None

    def resolve(self, ref: Ref) -> tuple[Symbol, ...]:
        """Everything in the tree that a mention may mean."""
        if ref not in self._resolved:
            self._resolved[ref] = ()
            self._resolved[ref] = self._resolve(ref)
        return self._resolved[ref]

    def meanings(self, step: Step, node: ast.AST) -> tuple[Symbol, ...]:
        return self.resolve(step.refs[node]) if node in step.refs else ()

    def bodies_of(self, step: Step, node: ast.AST) -> list[Scope]:
        return [body for symbol in self.meanings(step, node) for body in self.bodies(symbol)]

    def values_of(self, step: Step, node: ast.AST) -> list[tuple[Step, ast.expr]]:
        return [value for symbol in self.meanings(step, node) for value in self.values(symbol)]

    @cached_method
    def callees(self, step: Step, call: ast.Call) -> list[Scope]:
        return self.bodies_of(step, call.func)

    @cached_method
    def methods_picked(self, step: Step, call: ast.Call) -> list[Symbol]:
        """The methods, or a module's functions, that a `getattr` with a computed name may give."""
        if self.origin(step, call.func) != "builtins.getattr" or call in step.refs or not call.args:
            return []
        kin = [kin for owner in self._classes(step, call.args[0]) for kin in (owner, *sorted(self.lineage(owner)))]
        homes = [body for owner in kin for body in self.bodies(owner)]
        place = self.origin(step, call.args[0]) or ""
        if place.startswith("/") and (path := self._file_at(place[1:])):
            homes += self.homes(Symbol(path, "", ""))
        methods = [at.inner.symbol for home in homes for at in home.steps if at.inner]
        return [method for method in methods if not method.name.startswith("__")]

    def functions_called(self, step: Step) -> list[Scope]:
        return [callee for call in step.calls for callee in self.callees(step, call) if callee.function]

    def stored_by(self, step: Step) -> list[Symbol]:
        return [symbol for ref in step.stored for symbol in self.resolve(ref)]

    @cached_method
    def inputs(self, callee: Scope) -> tuple[Scope, list[str]]:
        """The scope whose variables a call fills, and their names in order: parameters, or a record's fields."""
        if callee.is_class:
            family = self.members_of(callee.symbol, "__init__")
            own = [m for m in family if (m.path, m.scope) == (callee.path, callee.name)]
            initialisers = [body for member in own or family for body in self.bodies(member)]
            if not initialisers:
                return callee, [last_name(s.node.target) for s in callee.steps if isinstance(s.node, ast.AnnAssign)]
            callee = initialisers[0]
        return callee, callee.parameters[1:] if callee.receiver else callee.parameters

    def _resolve(self, ref: Ref) -> tuple[Symbol, ...]:
        scope = ref.step.scope
        if ref.base is None:
            owner = scope if "@" in ref.name else scope.owner(ref.name)
            found = self.through_imports(Symbol(scope.path, owner.name, ref.name))
            # A class body reads the outer variable until it has set its own.
            return found + (self.through_imports(Symbol(scope.path, "", ref.name)) if owner.is_class else ())
        if base := self.origin(ref.step, ref.base):
            path = self._file_at(base[1:]) if base.startswith("/") else None
            return self.through_imports(Symbol(path, "", ref.name)) if path in self.modules and path else ()
        members = self.members(ref.name)
        if not members:
            return ()
        if known := {m for c in self._classes(ref.step, ref.base) for m in self.members_of(c, ref.name)}:
            return tuple(m for m in members if m in known)
        if ref.name in BUILTIN_METHODS:
            # Too common to guess from the name alone, unless the receiver is named after the class.
            receiver = last_name(ref.base).lower().strip("_")
            return tuple(m for m in members if len(receiver) > 1 and m.scope.lower().endswith(receiver))
        if not ref.stores and self._is_foreign(ref.step, ref.base):
            return tuple(m for m in members if self.bodies(m) and ref.name not in ("create", "parse"))
        wraps = isinstance(ref.base, ast.Attribute) and last_name(ref.base.value) == scope.receiver
        return tuple(m for m in members if not (wraps and m == scope.symbol))  # `self.api.pay()` in `pay` is another.

    def _is_foreign(self, step: Step, node: ast.AST) -> bool:
        """Whether an object is part of a model's reply, a caught error, or the result of a process or request."""
        makers = [self.origin(at, links(value)[-1]) for at, value in self.values_of(step, node)]
        is_made_outside = bool(makers) and all(m and m.startswith(("subprocess", "requests", "httpx")) for m in makers)
        caught = [at.node for symbol in self.meanings(step, node) for at in self.bindings(symbol)]
        is_error = bool(caught) and all(isinstance(handler, ast.ExceptHandler) for handler in caught)
        return is_made_outside or is_error or not _REPLY_PARTS.isdisjoint(map(last_name, links(node)))

    @cached_method
    def members(self, name: str) -> list[Symbol]:
        """The methods and attributes of this name, in any class."""
        return [s for module in self.modules.values() for s in module.members.get(name, ())]

    @cached_method
    def members_of(self, owner: Symbol, name: str) -> list[Symbol]:
        """Those in a class, its bases and its heirs."""
        family = {owner, *self.lineage(owner)}
        homes = ((member, self.homes(member)[0].symbol) for member in self.members(name))
        return [member for member, home in homes if home in family or owner in self.lineage(home)]

    def _classes(self, step: Step, node: ast.AST, depth: int = 0) -> list[Symbol]:
        """The classes that an expression is known to be an instance of; none when it is not known."""
        if step.scope.receiver and last_name(node) in (step.scope.receiver, "super") and len(links(node)) < 3:
            return [step.scope.header.scope.symbol] if step.scope.header else []
        symbols = self.meanings(step, node.func if isinstance(node, ast.Call) else node)
        if classes := [s for s in symbols if any(body.is_class for body in self.bodies(s))]:
            return classes
        if depth > 2 or isinstance(node, ast.Call):
            return []
        found = [self._classes(at, value, depth + 1) for at, value in self.values_of(step, node)]
        return [c for classes in found for c in classes] if all(found) else []

    def heirs(self, symbol: Symbol) -> list[Symbol]:
        return [
            scope.symbol
            for module in self.modules.values()
            for scope in module.classes
            if symbol in self.lineage(scope.symbol)
        ]

    def lineage(self, symbol: Symbol) -> set[Symbol]:
        if symbol not in self._lineages:
            self._lineages[symbol] = found = set()
            for header in self.bindings(symbol):
                for base in header.node.bases if isinstance(header.node, ast.ClassDef) else ():
                    for parent in self.meanings(header, base.value if isinstance(base, ast.Subscript) else base):
                        found |= {parent, *self.lineage(parent)} if self.bodies(parent) else set()
        return self._lineages[symbol]

    @cached_method
    def references(self, symbol: Symbol) -> list[Ref]:
        if self.is_local(symbol):
            refs = [ref for home in self.homes(symbol) for ref in home.mentions.get(symbol.name, ())]
        else:
            names = [symbol.name]
            for name in names:
                names += sorted(self._aliases.get(name, set()).difference(names))
            refs = [ref for name in names for ref in self.mentions(name)]
        return [ref for ref in refs if symbol in self.resolve(ref)]

    def mentions(self, name: str) -> list[Ref]:
        return self._mentions.get(name, [])

    @cached_property
    def _mentions(self) -> dict[str, list[Ref]]:
        found: dict[str, list[Ref]] = defaultdict(list)
        for module in self.modules.values():
            for name, refs in module.mentions.items():
                found[name] += refs
        return found

    def labelled(self, label: str) -> list[Step]:
        return [step for module in self.modules.values() for step in module.labelled.get(label, ())]

    def quoting(self, text: str) -> list[Step]:
        return [step for module in self.modules.values() for step in module.quoted.get(text, ())]
