"""The statements in which a candidate differs from the live revision."""

import ast
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import TypeVar

from reharness_policies.edits.source import Codebase, Scope, Statement
from reharness_policies.rules import Violation

Found = TypeVar("Found", bound=Hashable)


class Change:
    """Two revisions, compared scope by scope. A module that is newly imported counts as added."""

    def __init__(self, live: Codebase, candidate: Codebase) -> None:
        self.live, self.candidate = live, candidate
        old, new = live.layout, candidate.layout
        self.scopes: list[tuple[Scope | None, Scope | None]] = []  # those that differ: before, after
        self.stale: set[str] = set()  # the keys of all that may now mean something else; see `Memory`
        for path in sorted({*old.outlines, *new.outlines}):
            is_same = path in old.outlines and path in new.outlines and old.tree[path] == new.tree[path]
            if (
                is_same
                and old.tree.keys() != new.tree.keys()
                and set(old.imported_files(path)) != set(new.imported_files(path))
            ):
                self.stale.update(f"={name}" for name in new.module(path).top.bindings)
            before, after = (s.module(path).scopes if path in s.outlines and not is_same else {} for s in (old, new))
            pairs = [(before.get(name), after.get(name)) for name in after | before]
            self.scopes += [(one, other) for one, other in pairs if _shape(one) != _shape(other)]
        self.removed = [statement for one, other in self.scopes for statement in _only_in(one, other)]
        self.added = [statement for one, other in self.scopes for statement in _only_in(other, one)]
        self.moved = {s.exact_text for s in self.removed} & {s.exact_text for s in self.added}
        changed = {*self.added, *self.removed}
        for pair in (pair for pair in self.scopes if _shape(pair[0], changed) != _shape(pair[1], changed)):
            self.stale.update(scope.key for scope in pair if scope)
        for statement in (*self.added, *self.removed):
            binds = not statement.scope.is_function or statement.scope.outer_names or statement.target.access
            self.stale.update(key for name in _names(statement) - {""} for key in (name, f"={name}" if binds else name))
        imports = [s for s in (*self.added, *self.removed) if s.is_a(ast.Import, ast.ImportFrom)]
        rebound = sorted({(statement.scope.path, name) for statement in imports for name in _names(statement)})
        # Before and after: the changed statements, and those whose names an import now binds otherwise.
        self.touched = [
            list(
                dict.fromkeys(
                    own
                    + [
                        n.statement
                        for p, name in rebound
                        if p in side.outlines
                        for n in side.module(p).mentions.get(name, ())
                    ]
                )
            )
            for own, side in ((self.removed, old), (self.added, new))
        ]

    def gained(
        self, find: Callable[[Codebase, Statement], Iterable[Found]], lost: bool = False
    ) -> Iterator[tuple[Statement, Found]]:
        """Yield what `find` gives more often in the candidate's changed statements than in the live ones, or less."""
        sides = [(self.live, self.touched[0]), (self.candidate, self.touched[1])]
        (code, statements), (other, others) = sides if lost else reversed(sides)
        known = Counter(found for statement in others for found in find(other, statement))
        for statement in statements:
            for found in find(code, statement):
                known[found] -= 1
                yield from [(statement, found)] * (known[found] < 0)


def _shape(scope: Scope | None, changed: Container[Statement] = ()) -> object:
    """Spell a scope, but for the `changed` definitions: what depends on one has looked up its name."""
    kept = [s for s in scope.statements if not (s in changed and _only_defines(s))] if scope else []
    return scope and (scope.header.exact_text, [(s.exact_text, s.branch, s.last - s.index) for s in kept])


def _only_defines(statement: Statement) -> bool:
    """Tell whether a statement gives a name of its module a plain function or a literal, and does nothing else."""
    if statement.scope.header or statement.outer or statement.calls:
        return False
    if statement.is_a(ast.FunctionDef, ast.AsyncFunctionDef):
        return not statement.all("decorator_list")
    is_one_name = [target.kind for target in statement.all("targets", "target")] == [ast.Name]
    return statement.is_a(ast.Assign, ast.AnnAssign) and is_one_name and statement["value"].is_literal


def _only_in(scope: Scope | None, other: Scope | None) -> Iterator[Statement]:
    """Yield the statements that have no partner. Of several alike, those that kept their place are paired first."""
    own, others = (side.statements if side else [] for side in (scope, other))
    left, places = Counter(statement.exact_text for statement in others), set(map(_place, others))
    spare = []
    for statement in sorted(own, key=lambda statement: _place(statement) not in places):
        left[statement.exact_text] -= 1
        spare += [statement] * (left[statement.exact_text] < 0)
    yield from sorted(spare, key=lambda statement: statement.index)


def _place(statement: Statement) -> tuple[str, ...]:
    above = statement.scope.statements[statement.index - 1].exact_text if statement.index else ""
    return statement.exact_text, above, *(branch + outer.exact_text for outer, branch in statement.ancestors())


def _names(statement: Statement) -> set[str]:
    found = {
        getattr(node.syntax, field, None) for node in statement.walk() for field in ("id", "attr", "name", "asname")
    }
    texts = {text for node in statement.nodes for text in (node.label, node.text, node.text[2:].replace("-", "_"))}
    return (
        {name.partition(".")[0] for name in found if name}
        | texts
        | set(getattr(statement.syntax, "names", ()) if not statement.nodes else ())
    )


def violation(statement: Statement, rule: str, message: str, is_sure: bool = False) -> Violation:
    return Violation(rule, statement.scope.path, statement.line, message, "rejected" if is_sure else "needs_review")
