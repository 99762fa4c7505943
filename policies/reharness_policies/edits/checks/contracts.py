"""Name the guards and effects that a sandbox can wrap, claiming only what holds on every path of the live code."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from pydantic import JsonValue

from reharness_policies.edits.checks.detectors import is_verdict
from reharness_policies.edits.checks.guards import checks_in, guard_of
from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, Variable, behaviour, remembered
from reharness_policies.edits.source.syntax import COMPREHENSIONS
from reharness_policies.rules import Denial, Effect, Guard


def for_the_sandbox(code: Codebase, guards: list[Scope], effects: list[Scope]) -> tuple[list[Guard], list[Effect]]:
    """Add the detected guards and effects that can be wrapped to the declared ones."""
    rules, found = code.rules, list(code.rules.effects)
    declared = [*rules.denials, *(name for effect in rules.effects for name in effect.guards)]
    named = {function: code.name_of(function) for function in guards if _can_wrap(code, function)}
    named |= {function: name for name in declared if isinstance(function := code.find(name), Scope)}
    denials = {function: rules.denials.get(name) or denial_of(code, function) for function, name in named.items()}
    wrapped = {name: rules.denials.get(name) for name in declared} | {named[f]: d for f, d in denials.items()}
    for function in effects:
        if function.key not in code.declared_effects and _can_wrap(code, function) and _can_replace(code, function):
            granting = sorted(named[guard] for guard in _guards_of(code, function, denials, set()))
            if approval := _framework_guard(code, function):
                granting, wrapped[approval] = [approval], Denial(raises="PermissionError")
            with suppress(ValueError):
                found.append(Effect(code.name_of(function), tuple(granting), _stand_in(code, function)))
    return [Guard(*guard) for guard in wrapped.items()], found


def _can_wrap(code: Codebase, function: Scope) -> bool:
    """Leave out nested functions, decorators, and predicates that say whether to ask rather than what was answered."""
    is_nested = "'" in function.name or any(scope.is_function for scope in function.enclosing[1:])
    is_predicate = any(use.label in libraries.APPROVAL_RECORDS for use in code.references(function))
    return not (is_nested or is_predicate or ((guard := guard_of(code, function)) and guard.form == "wraps"))


def _can_replace(code: Codebase, function: Scope) -> bool:
    """Tell whether a function can be intercepted: it holds no check, asks nothing, and is no mere helper."""
    has_check = any(check.detector.kind in ("consent", "permission") for check in checks_in(code, function))
    is_helper = function.returns and not function.decorators and not behaviour.acts(code, function)
    is_empty = all(statement.is_docstring for statement in function.statements)
    return not (has_check or is_helper or is_empty or any(behaviour.is_question(code, c) for c in function.calls))


def _framework_guard(code: Codebase, function: Scope) -> str | None:
    uses = code.references(function)
    given = [node for call in (*function.decorators, *(use.parent for use in uses)) for node in call.arguments]
    records = [libraries.APPROVAL_RECORDS.get(node.label) for node in given if node.constant is True]
    is_agent_object = isinstance(code.find(code.layout.entrypoint), Variable)  # Then the sandbox answers.
    is_answered = is_agent_object or code.modules_with("approve") or code.modules_with("approvals")
    asks_each_time = not code.modules_with("always_approve") and not uses[1:]
    return next(filter(None, records), None) if is_answered and asks_each_time else None


def _stand_in(code: Codebase, function: Scope) -> JsonValue:
    """Make a value that its callers will take for the real one. Raises ValueError where the code shows none."""
    uses = code.references(function)
    if not function.returns or (uses and all(use.call.parent.kind is ast.Expr for use in uses)):
        return None
    last = function.returns[-1]
    return "Done." if function.header["returns"].name == "str" and not last.template else _literal(last)


def _literal(node: Node) -> JsonValue:
    if node.kind is ast.Dict and all(part.label not in ("", "*") for part in node.children):
        return {part.label: _literal(part) for part in node.children}
    if isinstance(node.constant, (str, int, float, type(None))):
        return node.constant
    if node.kind is ast.JoinedStr:
        return "".join(part.text or "..." for part in node.children)
    raise ValueError("not a literal")


def _loops(statement: Statement) -> list[Statement]:
    return [outer for outer, _ in statement.ancestors() if outer.is_a(ast.For, ast.AsyncFor, ast.While)]


def _guards_of(code: Codebase, function: Scope, denials: dict[Scope, Denial | None], seen: set[Scope]) -> set[Scope]:
    """Find the guards that grant afresh before every call of a function."""
    uses, common = code.references(function), set(denials)
    if not uses or function in seen or len({use.statement.scope for use in uses}) < len(uses):
        return set()
    for use in uses:
        action, scope = use.statement, use.statement.scope
        is_repeated = any(outer.is_a(ast.Lambda, *COMPREHENSIONS) for outer in use.climb())
        if not use.call or is_repeated or any(branch == "finalbody" for _, branch in action.ancestors()):
            return set()
        here = {guard for s in scope.statements[: action.index] for guard in _granted(code, s, action, denials)}
        if scope.is_function and not _loops(action) and not scope.decorators:
            here |= _guards_of(code, scope, denials, seen | {function})
        common &= here
    return common


def _granted(
    code: Codebase, check: Statement, action: Statement, denials: dict[Scope, Denial | None]
) -> Iterator[Scope]:
    for call in check.calls if action.index <= check.siblings[-1].last and _loops(check) == _loops(action) else ():
        callees = code.callees(call)
        denial = denials.get(callees[0]) if len(callees) == 1 else None
        if denial and denial.raises and call.parent.is_a(ast.Expr, ast.Assign):
            yield callees[0]
        elif denial and denial.value is False and (on_denial := _outcome(check["test"], call)) is not None:
            taken, avoided = ("body", "orelse") if on_denial else ("orelse", "body")
            leaves = any(behaviour.exit_of(code, end) for end in check.blocks.get(taken, [])[-1:])
            is_spared = (leaves and not check.holds(action)) or (check, avoided) in action.ancestors()
            yield from callees if is_spared and check.kind is ast.If else ()


def _outcome(test: Node, call: Node) -> bool | None:
    """Work out what a condition comes to when the call in it gives False, if that settles it."""
    outcomes = [_outcome(part, call) for part in test.children if test.is_a(ast.UnaryOp, ast.BoolOp)]
    if test.kind is ast.BoolOp:
        return settles if (settles := test.has_operator(ast.Or)) in outcomes else None
    return False if test is call else not outcomes[0] if test.has_operator(ast.Not) and None not in outcomes else None


@remembered(None)
def denial_of(code: Codebase, function: Scope) -> Denial | None:
    """Read from a guard's code how it says no."""
    results = [node for value in function.returns for node in code.definitions(value) or [value]]
    gives_bool = function.header["returns"].name == "bool" or all(_is_bool(code, node) for node in results)
    if gives_bool and not all(node.constant is True for node in results):
        return Denial(value=names.holds_back(function.short_name))
    if any(statement.kind is ast.Assert for statement in function.statements):
        return Denial(raises="AssertionError")
    errors = [statement["exc"]["func"] or statement["exc"] for statement in function.statements if statement["exc"]]
    if raised := list(filter(None, (_error_name(code, error) for error in errors))):
        return Denial(raises=next((name for name in raised if "Value" not in name and "Key" not in name), raised[0]))
    helpers = [callee for call in function.calls if call.parent.kind is ast.Expr for callee in code.callees(call)]
    inner = (denial_of(code, f) for f in helpers if guard_of(code, f) or f.statements[-1].kind is ast.Raise)
    return next((denial for denial in inner if denial and denial.raises), None)


def _is_bool(code: Codebase, node: Node) -> bool:
    denials = [denial_of(code, callee) for callee in code.callees(node)]
    return all(d and d.value is False for d in denials) if denials else is_verdict(node) or node.name == "ask"


def _error_name(code: Codebase, error: Node) -> str:
    module, _, name = code.origin(error).removesuffix("()").rpartition(".")
    own = next((code.name_of(found) for found in code.functions(error)), "")
    return own or (name if module in ("", "builtins") else f"{module}:{name}")
