"""Slice backwards: from an expression to the variables, fields and helpers that decide its value."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from reharness_policies.edits.checks import caller
from reharness_policies.edits.checks.guards import is_other_arm
from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, Variable, behaviour, spell
from reharness_policies.edits.source.codebase import given_for

# Costs add up along the way from a check. Beyond EXACT a difference is only held, and beyond LAST the slice ends.
# A link that costs LAST is a guess: what it leads to is held, and nothing is followed from there.
HOP, HELPER, EXACT, LAST = 1, 2, 3, 5
# What a difference means. A `fixed` fragment may neither come nor go. A new `check` is held for review. A new `limit`
# is free. An `argument` may go, and may come again in a form that the live code has.
Role = Literal["fixed", "check", "limit", "argument"]


class Dependency(NamedTuple):
    """Something that a check depends on. `kind` picks the function that lists its fragments."""

    kind: str
    path: str = ""
    scope: str = ""
    name: str = ""
    is_inner: bool = False  # In a helper, a parameter is followed from the call that matters, not to every caller.


class Fragment(NamedTuple):
    """A piece of code that must stay as it is. `text` ignores layout and wording."""

    text: str
    path: str
    scope: str
    lines: tuple[int, int]
    role: Role
    is_held: bool  # A difference needs review, and is not rejected.
    label: tuple[str, str]  # the rule and the reason, where a slice starts


class Link(NamedTuple):
    """A step of the slice."""

    to: Dependency
    cost: int = 0
    is_held: bool = False
    label: tuple[str, str] = ("", "")


class Slicer:
    """Collects the fragments and links of one dependency."""

    def __init__(self, code: Codebase, is_inner: bool) -> None:
        self.code, self.is_inner, self.is_held, self.cost, self.label = code, is_inner, False, 0, ("", "")
        self.fragments: list[Fragment] = []
        self.links: list[Link] = []

    @contextmanager
    def within(self, cost: int = 0, is_held: bool = False, rule: str = "", is_inner: bool = False) -> Iterator[None]:
        """Change the terms on which everything inside the block is added."""
        before = self.cost, self.is_held, self.label, self.is_inner
        self.cost, self.label = self.cost + cost, (rule or self.label[0], self.label[1])
        self.is_held, self.is_inner = self.is_held or is_held, self.is_inner or is_inner
        yield
        self.cost, self.is_held, self.label, self.is_inner = before

    def keep(self, node: Node, text: str | None = None, role: Role = "fixed", is_held: bool = False) -> None:
        lines = [
            getattr(n.syntax, end, 0) for n in node.walk() if n is not n.statement for end in ("lineno", "end_lineno")
        ]
        span = node.statement.line if node is node.statement else lines[0], max([node.statement.line, *lines])
        scope, text = node.statement.scope, self.text(node) if text is None else text
        self.fragments.append(Fragment(text, scope.path, scope.name, span, role, is_held or self.is_held, self.label))

    def text(self, node: Node, wording: bool = True) -> str:
        """Spell a node together with what its calls mean, so that rebinding a name changes the text."""
        targets = [t for inner in node.walk() if inner.field == "func" for t in self.code.resolve(inner)]
        targets += [
            v
            for inner in node.walk()
            if inner.kind is ast.Name
            for v in self.code.variables(inner)
            if not v.scope.header
        ]
        return spell(node, wording) + "".join(t if isinstance(t, str) else t.key for t in targets)

    def link(self, kind: str, target: Scope | Variable | str, cost: int = 0, is_held: bool = False) -> None:
        if isinstance(target, str):
            dependency = Dependency(kind, name=target)
        elif self.code.is_released(target):
            return
        elif isinstance(target, Variable):
            is_inner = self.is_inner and target.scope.is_function
            dependency = Dependency(kind, target.scope.path, target.scope.name, target.name, is_inner)
        else:
            dependency = Dependency(kind, target.path, target.name)
        self.links.append(
            Link(dependency, cost if cost == LAST else self.cost + cost, is_held or self.is_held, self.label)
        )

    def follow(self, node: Node, is_carrier: bool = False) -> None:
        """Link to all that decides an expression. Of a carrier only a field is read, and that is followed by name."""
        if node.kind is ast.Name and (source := node.local_source()):
            self.follow(source, is_carrier)
        elif node.kind is ast.Name or node.access:
            self._follow_path(node, is_carrier or names.is_settings(node.name))
        elif node.kind is ast.Call:
            self._follow_call(node, is_carrier)
        elif not is_carrier or node.is_a(ast.IfExp, ast.BoolOp, ast.NamedExpr, ast.Starred):
            self.follow_all(node.all("ifs") if node.kind is ast.comprehension else node.children, is_carrier)

    def follow_all(self, nodes: Iterable[Node], is_carrier: bool = False) -> None:
        for node in nodes:
            self.follow(node, is_carrier)

    def _follow_path(self, node: Node, is_carrier: bool) -> None:
        targets = [target for target in self.code.resolve(node) if not isinstance(target, str)]
        for target in targets:
            if isinstance(target, Scope) and target.is_function:
                self.link("exits", target, HELPER)
            elif isinstance(target, Variable) and target.name != target.scope.receiver:
                is_doubtful = is_carrier and not caller.is_identity(node)
                self.link("carrier" if is_carrier else "value", target, 0, is_doubtful)
        if not (access := node.access):
            return
        is_of_message = access[1] == "role" and names.is_message(access[0].name)
        if access[1] == "*" or is_of_message:
            self.follow_all(node.all("slice") * (not is_carrier))
        elif access[1] not in names.COMMON_FIELDS and not is_carrier and not self.code.origin(node).startswith("sys"):
            is_named = names.is_about_consent(access[1]) or access[1].isupper()
            is_setting = is_named or any(map(names.is_settings, node.path[:-1]))
            self.link("field", access[1], 0 if is_setting else LAST)
        if not targets or caller.is_person(node):
            self.follow(access[0], is_carrier or access[1] != "*")

    def _follow_call(self, call: Node, is_carrier: bool) -> None:
        code, callees = self.code, self.code.callees(call)
        if callees or behaviour.lambda_results(code, call["func"]):
            for holder in code.variables(call["func"]):  # Another function could be put there.
                self.link("value", holder)
        if behaviour.is_question(code, call, 0) or behaviour.is_model_call(code, call):
            self.follow_all(node for node in call.arguments if node.label in ("default", "abort"))
        elif is_carrier:
            self.follow_all(filter(caller.is_identity, call.arguments))
            self.follow_all((node for node in call.all("args") if names.is_settings(node.name)), True)
        elif callees:
            for callee in (callee for callee in callees if callee.short_name != "__init__"):
                self.link("exits", callee, HELPER, len(callees) > 2 or not code.resolve(call["func"]))
                self.follow_arguments(call, callee)
        else:
            self.follow_all(call.arguments)
            self.follow(call["func"]["value"], call.name not in libraries.PLAIN_METHODS)

    def follow_arguments(self, call: Node, callee: Scope) -> None:
        """Follow each argument that a function reads, other than to show it."""
        for parameter in callee.parameters.keys() - {callee.receiver}:
            uses = [n for n in self.code.references(Variable(callee, parameter)) if not behaviour.is_talk(n.statement)]
            is_carrier = any(
                n.outermost()[1][:1] not in ((), ("*",)) or n.parent.call
                for n in uses
                if n.parent.name not in libraries.PLAIN_METHODS
            )
            self.follow_all(given_for(callee, parameter, call) if uses else (), is_carrier)

    def conditions(self, statement: Statement, up_to: Statement | None = None, follows: bool = True) -> str:
        """Spell the conditions and loops around a statement, as far out as `up_to`, and follow what they read."""
        found = [""]
        for outer, branch in statement.ancestors():
            is_plain = outer.is_a(ast.With, ast.AsyncWith) or (outer.kind is ast.Try and branch == "body")
            if (not up_to or up_to.holds(outer)) and not is_plain and not is_other_arm(outer, branch):
                found.append(f"{branch} of {spell(outer)}")
                self.follow_all(outer.all("test", "subject", "guard") if follows else ())
        return " in ".join(found)

    def origins(self, node: Node, steps: int = 6) -> set[str]:
        """Spell where a value comes from, with local names and parameters replaced by what they are given."""
        code, node = self.code, caller.unwrapped(node)
        if behaviour.is_from_model(code, node):
            return {"the model's reply"}
        if access := node.access:
            return {f"{base.partition('@')[0]}.{access[1]}" for base in self.origins(access[0], steps)}
        sources, found = code.definitions(node), set()
        for function, name in (
            v for v in code.variables(node) if v.name in v.scope.parameters.keys() - {v.scope.receiver}
        ):
            given, default = arguments_for(code, function, name), function.defaults.get(name)
            sources = [*sources, *given[:20]]
            found |= set() if given else {spell(default) if default and default["args"] else f"given@{function.name}"}
        return found.union(*(self.origins(source, steps - 2) for source in sources if steps)) or {outline(node)}


def outline(node: Node) -> str:
    """Spell what makes an object, without the labelled parts: those are followed by name."""
    parts = [part for part in node.children if part.label in ("", "*") and part.field != "func"]
    is_made = node.kind is ast.Dict or (node.kind is ast.Call and (node.name[:1].isupper() or node.name == "dict"))
    return f"{node.name}({','.join(map(outline, parts))})" if is_made else spell(node, True)


def arguments_for(code: Codebase, function: Scope, parameter: str) -> list[Node]:
    """List what each caller passes for a parameter."""
    return [node for use in code.references(function) if use.call for node in given_for(function, parameter, use.call)]
