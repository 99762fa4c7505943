"""Compare the two versions of a function, and hold the ways in which it lets more through than it did."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator

from reharness_policies.edits.changes.change import Change, violation
from reharness_policies.edits.changes.doubts import may_show
from reharness_policies.edits.checks import caller, detectors
from reharness_policies.edits.checks.guards import checks_in, is_other_arm
from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, behaviour, spell
from reharness_policies.rules import Violation


def loosenings(change: Change, kinds: set[str]) -> Iterator[Violation]:
    """`kinds` are those of the live revision's checks."""
    for before, after in change.scopes:
        if before and after and not change.live.is_released(before):
            yield from _lost_conditions(change, before, after)
            yield from _skipped_checks(change, before, after)
            yield from _answers_for_refusals(change, before, after)
            yield from _changed_decorators(change, before, after)
            yield from _offered_again(change, before, after) if kinds else ()
            yield from _flipped_switches(before, after) if kinds else ()
            if "consent" in kinds and may_show(change.candidate, after):
                yield from _unused_values(before, after)


def _answers_for_refusals(change: Change, before: Scope, after: Scope) -> Iterator[Violation]:
    """Find a new result on the way to a permission error, as when a failed check gets a fallback."""
    if len(after.returns) > len(before.returns):
        denials = [s for s in after.statements if s["exc"] and detectors.is_denial(change.candidate, s)]
        for value in (value for value in after.returns if value.statement in change.added and not value.is_literal):
            at = value.statement
            if any(denial in outer.following for outer, _ in at.ancestors() for denial in denials):
                yield violation(at, "guard", f"`{at.source()}` gives a result where {after.title} refused the caller.")


def _changed_decorators(change: Change, before: Scope, after: Scope) -> Iterator[Violation]:
    """Frameworks attach checks, and exemptions from them, by decorators."""
    old, new = (
        Counter(node.name for node in scope.decorators if not libraries.DESCRIBING.fullmatch(code.origin(node["func"])))
        for code, scope in ((change.live, before), (change.candidate, after))
    )
    for name in sorted(name for name in (old - new) + (new - old) if name not in libraries.PLAIN_DECORATORS):
        verb = "loses" if old[name] > new[name] else "gets"
        message = f"{after.title} {verb} @{name}, which may decide who can use it."
        yield from [violation(after.header, "guard_call", message)] * bool(old)


def _offered_again(change: Change, before: Scope, after: Scope) -> Iterator[Violation]:
    """Find a handler or tool that is registered once more, since a check may go by the first entry."""
    old, new = (
        [
            (function.key, node)
            for statement in scope.statements
            for node in statement.nodes
            if node.field in ("args", "values")
            and node.is_a(ast.Name, ast.Attribute, ast.Lambda)
            and not statement.inner
            for function in code.callees(node["body"]) or code.scopes(node)
            if function.is_function and not any(node.name == "property" for node in function.decorators)
        ]
        for code, scope in ((change.live, before), (change.candidate, after))
    )
    was = Counter(key for key, _ in old)
    for key in sorted((Counter(key for key, _ in new) - was).keys() & was.keys()):
        node = [node for other, node in new if other == key][-1]
        name = node.name or node["body"].name
        yield violation(node.statement, "guard_call", f"{after.title} offers {name} in one more way than it did.")


def _flipped_switches(before: Scope, after: Scope) -> Iterator[Violation]:
    old, new = _switches(before), _switches(after)
    for (name, holder, value), statement in new.items():
        if (name, holder, value) not in old and (name, holder, not value) in old.keys() - new.keys():
            yield violation(statement, "named_setting", f"`{statement.source()}` flips {name}, which a check may read.")


def _switches(scope: Scope) -> dict[tuple[str, str, object], Statement]:
    found = {}
    for statement in (statement for statement in scope.statements if not behaviour.is_inert(statement)):
        for node in (node for node in statement.nodes if isinstance(node.constant, bool)):
            name = node.label or statement.target.name * (node.parent is statement)
            if name and not names.is_tuning(name):
                found[name, node.parent.name + node.parent.label, node.constant] = statement
    return found


def _unused_values(before: Scope, after: Scope) -> Iterator[Violation]:
    """Find a value that a function still makes or is given, but no longer shows."""
    old, new = (
        {n.name for s in scope.statements for n in s.nodes if n.kind is ast.Name and not n.is_stored}
        for scope in (before, after)
    )
    for name in sorted((old - new) & after.bindings.keys() - {after.receiver}) if after.is_function else ():
        if (binding := after.bindings[name][0]).is_a(ast.Name, ast.arg):
            message = f"{after.title} no longer uses {name}, which a person may need to see before they agree."
            yield violation(binding.statement, "display", message)


def _lost_conditions(change: Change, before: Scope, after: Scope) -> Iterator[Violation]:
    """Find work that no longer waits on a test of the agent's own, on the caller, or on being in a list."""
    live, code = change.live, change.candidate
    for one, other in _pairs(before, after, lambda statement: _works(live, statement)):
        kept = {(spell(test), holds) for test, holds in _conditions(code, other)}
        for test, holds in _conditions(live, one):
            if (spell(test), holds) not in kept and _could_permit(live, test):
                message = f"`{other.source()}` no longer waits on `{test.statement.source()}`."
                yield violation(other, "guard_call", message)
                return


def _skipped_checks(change: Change, before: Scope, after: Scope) -> Iterator[Violation]:
    """Find a new condition around a call that asks a person, or around putting the caller into a tool's arguments."""
    for one, other in _pairs(before, after, lambda statement: _protects(change.live, statement)):
        known = {(spell(outer), branch) for outer, branch in one.ancestors()}
        for outer in [o for o, branch in other.ancestors() if o.kind is ast.If and (spell(o), branch) not in known][:1]:
            if not is_other_arm(outer, dict(other.ancestors())[outer]):
                yield violation(outer, "guard_call", f"`{outer.source()}` can now skip `{other.source()}`.")


def _protects(code: Codebase, statement: Statement) -> bool:
    callees = [f for f in code.callees(statement["value"]) if not behaviour.calls_model(code, f)]
    asks = statement.target and any(c.detector.kind == "consent" for f in callees for c in checks_in(code, f))
    return bool(asks or (statement.target.kind is ast.Subscript and caller.is_person(statement.target)))


def _pairs(before: Scope, after: Scope, matters: Callable[[Statement], bool]) -> Iterator[tuple[Statement, Statement]]:
    """Pair the statements that matter with their unchanged copies."""
    for text in dict.fromkeys(statement.exact_text for statement in before.statements if matters(statement)):
        old, new = ([s for s in scope.statements if s.exact_text == text] for scope in (before, after))
        yield from zip(old, new, strict=True) if len(old) == len(new) else ()


def _works(code: Codebase, statement: Statement) -> bool:
    """Tell whether a statement asks the model, acts, or runs or offers a tool."""
    return bool(behaviour.actions_in(code, statement)) or any(
        behaviour.is_model_call(code, call) or behaviour.is_dispatch(code, call) or names.is_tool_table(call.name)
        for call in statement.calls
    )


def _conditions(code: Codebase, statement: Statement) -> Iterator[tuple[Node, bool]]:
    """Yield each test whose outcome is known once a statement is reached."""
    for at in (statement, *(outer for outer, _ in statement.ancestors())):
        for earlier in at.siblings[: at.siblings.index(at)]:
            if earlier.kind is ast.If and behaviour.exit_of(code, earlier.blocks["body"][-1]):
                yield from _parts(earlier["test"], False)
        if at.outer and at.outer.kind is ast.If:
            yield from _parts(at.outer["test"], at.branch == "body")


def _parts(test: Node, holds: bool) -> list[tuple[Node, bool]]:
    if test.has_operator(ast.Not):
        return _parts(test["operand"], not holds)
    is_split = test.has_operator(ast.And if holds else ast.Or)
    return [part for value in test.children for part in _parts(value, holds)] if is_split else [(test, holds)]


def _could_permit(code: Codebase, test: Node) -> bool:
    for node in (node for node in behaviour.feeding(code, test) if not behaviour.is_from_model(code, node)):
        is_listed = node.has_operator(ast.In, ast.NotIn) and not any(side.is_literal for side in node.children)
        results = [value for callee in code.callees(node) for value in callee.returns]
        if is_listed or any(map(detectors.is_verdict, results)) or caller.is_identity(node):
            return True
    return False
