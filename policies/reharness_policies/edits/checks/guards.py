"""Find the checks in a scope, the code that stands behind each, and the functions that do nothing but check."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from reharness_policies.edits.checks import detectors
from reharness_policies.edits.checks.detectors import BY_NAME, DECLARED, DETECTORS, Detector, refuses, tests_of
from reharness_policies.edits.patterns import names
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, behaviour, remembered
from reharness_policies.edits.source.behaviour import NEARBY, actions_in, exit_of, feeding, is_talk

MAX_GUARD_STATEMENTS = 90
_HANDING = ("args", "keywords", "elts", "values", "left", "right", "iter", "annotation", "decorator_list", "defaults")
_MIDDLEWARE = ("__call__", "dispatch")  # the methods by which a framework passes each request through a class
_HANDLER_DECORATORS = ("tool", "function_tool", "get", "post", "put", "patch", "delete", "route", "command")


class Check(NamedTuple):
    """An expression that confirms or permits. `guard` is the function of the agent that it calls or hands on."""

    node: Node
    detector: Detector
    guard: Scope | None = None
    is_handed: bool = False  # to a framework or another function, which will call it


class GuardFunction(NamedTuple):
    """What makes a function a guard. It gives a "verdict", "raises", or "wraps" the function that it protects."""

    detector: Detector
    form: str


@remembered([])
def checks_in(code: Codebase, scope: Scope) -> list[Check]:
    """List the checks of a scope: for each part of a statement, the strongest and widest."""
    found: dict[Node, Check] = {}
    for statement in scope.statements if not code.is_released(scope) else ():
        if statement.is_a(ast.Import, ast.ImportFrom) or not any(node.kind is ast.Name for node in statement.nodes):
            continue
        own = [Check(node, rule) for rule in DETECTORS for node in rule.find(code, statement)]
        every = [*_guard_calls(code, statement), *own, *_handed_guards(code, statement)]
        for check in sorted(every, key=lambda check: (not check.detector.is_strong, len(list(check.node.climb())))):
            if not any(
                n in found and (n is check.node or "scope" not in found[n].detector.kind) for n in check.node.climb()
            ):
                found[check.node] = check
    return list(found.values())


def _guard_calls(code: Codebase, statement: Statement) -> Iterator[Check]:
    deciding = [(test, node) for test in tests_of(code, statement) for node in feeding(code, test)]
    for node, call in [*deciding, *((call, call) for call in statement.calls)]:
        if call.kind is ast.Call and code.declared_guards and code.origin(call["func"]) in code.declared_guards:
            yield Check(node, DECLARED)
        for callee in code.callees(call) or _callbacks(code, call) if call.kind is ast.Call else ():
            guard = guard_of(code, callee)
            is_unread = node is call and any(value.text for value in callee.returns)  # Its text may be an answer.
            if guard and (not is_unread if guard.form == "verdict" else call.statement is statement):
                yield Check(node, guard.detector, callee, guard.form == "wraps")


def _callbacks(code: Codebase, call: Node) -> list[Scope]:
    """List the functions that are handed on under the name of a parameter that is called."""
    is_given = call["func"].kind is ast.Name and any(call.name in s.parameters for s in call.statement.scope.enclosing)
    places = code.mentions(call.name) if is_given and len(code.modules_with(call.name)) <= NEARBY else []
    values = [
        node if node.label == call.name else node.statement["value"] for node in places if node.label or node.text
    ]
    return [function for value in values for function in code.scopes(value)]


def _handed_guards(code: Codebase, statement: Statement) -> Iterator[Check]:
    """Find the guards that are named but not called, and the values that hold a guard or an access rule."""
    yield from _guards_named(code, statement)
    for node in filter(_is_handed, statement.nodes):
        parts = [node] if node.kind is not ast.Call or any(s.is_class for s in code.scopes(node["func"])) else []
        for part in parts:  # Filters are combined by operators, and kept in variables.
            inner = part.all("left", "right", "operand") if part is not node else []
            parts += [found for found in (*inner, *code.values(part)) if found not in parts][
                : max(0, NEARBY - len(parts))
            ]
        for rule in [rule for part in parts if (rule := _rule_in(code, part))][:1]:
            yield Check(node, rule, None, True)


def _is_handed(node: Node) -> bool:
    statement = node.statement
    if not node.is_a(ast.Name, ast.Attribute, ast.Call) or node.name in statement.scope.parameters:
        return False
    is_mounted_on = statement.kind is ast.Expr and node.parent.call and not statement.scope.header
    is_value = node.field == "value" and (node.parent is statement or statement.inner or is_mounted_on)
    return node.field in _HANDING or bool(is_value and node.kind is not ast.Call)


def _guards_named(code: Codebase, statement: Statement) -> Iterator[Check]:
    for node in statement.nodes:
        if "." in node.text and " " not in node.text:
            named = [code.find(":".join(node.text.rsplit(".", 1)))]
        else:
            named = [*code.scopes(node)] if node.kind is not ast.Call and _is_handed(node) else []
        for function in (function for function in named if isinstance(function, Scope)):
            if (guard := guard_of(code, function)) and not (node.parent.kind is ast.Dict and guard.form == "raises"):
                yield Check(node, guard.detector, function, True)


@remembered(None)
def _rule_in(code: Codebase, value: Node) -> Detector | None:
    """Give the rule by which a value limits access: a framework's, a filter's or middleware's, or a guard's in it."""
    for method in (m for s in code.scopes(value["func"] or value) for m in s.nested if m.short_name in _MIDDLEWARE):
        if value.field == "args" and value.statement.kind is ast.Expr and not code.callees(value.parent):
            for check in (check for check in checks_in(code, method) if check.detector.kind == "permission"):
                return check.detector
    if not value.is_a(ast.Call, ast.Subscript, ast.List):
        return None
    if any(detectors.framework_access.find(code, value.statement)):
        return detectors.framework_access
    for owner in (scope for scope in code.scopes(value["func"]) if scope.is_class):
        methods = [scope for scope in owner.nested if scope.parent is owner and scope.short_name != "__init__"]
        if 0 < len(methods) <= 2 and all(guards := [guard_of(code, method) for method in methods]):
            return next(guard.detector for guard in guards if guard)
    handed = _guards_named(code, value.statement) if not value.statement.scope.is_function else ()
    has_guardrails = any(node.label.endswith("_guardrails") for node in value.arguments)
    return next((check.detector for check in handed), BY_NAME if has_guardrails else None)


@remembered(None)
def guard_of(code: Codebase, function: Scope) -> GuardFunction | None:
    """Tell whether a function does nothing but check, so that each call of it is a check too."""
    if not function.is_function or code.is_released(function):
        return None
    form, is_named = _form_of(code, function), names.is_about_consent(function.short_name)
    if function.key in code.declared_guards:
        return GuardFunction(DECLARED, form or ("verdict" if function.returns else "raises"))
    scopes = function.nested if form == "wraps" else [function] if form else []
    checks = [
        check for scope in scopes if len(scope.statements) <= MAX_GUARD_STATEMENTS for check in checks_in(code, scope)
    ]
    rules = [
        c.detector for c in checks if not c.is_handed and "scope" not in c.detector.kind and _is_all(code, c, form)
    ]
    for rule in (rule for rule in (DECLARED, *DETECTORS) if rule in rules):
        is_sure = rule.is_strong or is_named or rule is detectors.refusal or form != "verdict"
        if is_sure and (form == "wraps" or not behaviour.calls_model(code, function, 1 + rule.is_strong)):
            return GuardFunction(rule, form)
    return GuardFunction(BY_NAME, form or "verdict") if is_named and code.rules.has_upgrade_hold else None


def _form_of(code: Codebase, function: Scope) -> str:
    values = [value for value in function.returns if value.constant is not None]
    if {scope.short_name for scope in function.nested} & {n.name for v in values for n in (v, *v.all("args"))}:
        return "wraps"
    only_names = all(value.text for value in values) and all(call.statement.blocks for call in function.calls)
    if function.header["returns"].name == "bool" or (
        values and (only_names or all(_is_verdict(code, v) for v in values))
    ):
        return "verdict"
    gives_work = any(node.kind is ast.Call for value in values for node in value.walk()) and not _gives_caller(function)
    may_raise = any(s.kind is ast.Assert or exit_of(code, s) == "raise" for s in function.statements)
    is_handler = gives_work or any((d["func"] or d).name in _HANDLER_DECORATORS for d in function.decorators)
    return "raises" if not is_handler and (may_raise or len(function.statements) <= NEARBY // 2) else ""


def _gives_caller(function: Scope) -> bool:
    name = function.short_name.removeprefix("get_")
    return names.is_about_consent(name) or names.is_person(name) or name.startswith("current_")


def _is_verdict(code: Codebase, value: Node) -> bool:
    nodes = [value, *code.definitions(value)]
    guards = (guard_of(code, callee) for node in nodes if node.kind is ast.Call for callee in code.callees(node))
    return any(map(detectors.is_verdict, nodes)) or any(guard and guard.form == "verdict" for guard in guards)


def _is_all(code: Codebase, check: Check, form: str) -> bool:
    """Tell whether a function has no work to do once it has made a check."""
    rest = [statement for statement in behind(code, check) if not is_talk(statement)]
    if form != "raises":
        is_asked_here = not check.guard and check.detector.kind == "consent"
        works = (actions_in(code, s) or any(behaviour.is_model_call(code, call) for call in s.calls) for s in rest)
        return form == "wraps" or is_asked_here or not any(works)
    top = outermost(code, check)
    work = [statement for statement in rest if statement.calls and not statement.blocks and not statement["exc"]]
    is_idle = not any(actions_in(code, s) or any(behaviour.is_dispatch(code, c) for c in s.calls) for s in work)
    is_on_every_path = all(outer.is_a(ast.Try, ast.With, ast.AsyncWith) for outer, _ in top.ancestors())
    raises = _raises(code, check) or any(exit_of(code, statement) == "raise" for statement in top.inside)
    return raises and is_idle and is_on_every_path and len(work) <= (5 if _gives_caller(top.scope) else 0)


def _raises(code: Codebase, check: Check) -> bool:
    guard = guard_of(code, check.guard) if check.guard else None
    is_bare = check.node.parent.kind is ast.Expr or (
        check.detector is detectors.secret_verified and not check.node.statement.blocks
    )
    return check.node.statement.kind is ast.Assert or (guard.form == "raises" if guard else is_bare)


def is_other_arm(outer: Statement, branch: str = "orelse") -> bool:
    """Tell whether a branch only leads past one arm of a chain, such as `if name == "refund"`."""
    test = outer["test"]
    return branch == "orelse" and test.has_operator(ast.Eq) and test["comparators"].is_literal


def outermost(code: Codebase, check: Check) -> Statement:
    """Find the largest statement that holds a check and none of the work: the conditions in it can skip the check."""
    at = check.node.statement
    if not (refuses(code, at) or _raises(code, check)) or len(at.inside) > 2 * NEARBY or at.kind is ast.Return:
        return at
    while at.outer and not any(map(_is_work, at.following)) and not is_other_arm(at.outer, at.branch):
        if any(
            behaviour.is_model_call(code, c) for s in at.scope.statements[at.outer.index : at.index] for c in s.calls
        ):
            break
        at = at.outer
    return at


def _is_work(statement: Statement) -> bool:
    is_refusal = statement.siblings[-1].kind is ast.Raise or statement.blocks or is_talk(statement)
    return not is_refusal and (bool(statement.calls) or statement.kind is ast.Return)


def behind(code: Codebase, check: Check) -> list[Statement]:
    """List the statements that run only once a check has been made."""
    statement, top = check.node.statement, outermost(code, check)
    if "scope" in check.detector.kind or check.is_handed:
        return []
    stops = refuses(code, statement) or _raises(code, check)
    return [*statement.scope.statements[statement.index + 1 : top.last + 1], *(top.following if stops else [])]
