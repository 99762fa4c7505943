"""Detect guards: functions whose whole job is to confirm or permit. A gate inside a larger function stays a gate."""

import ast
from pathlib import PurePosixPath

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.findings import BY_ITS_CHECKS, Findings
from reharness_policies.edits.detection.gates import Gate, gates_in, is_approval_argument
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import decorated, dispatches
from reharness_policies.edits.source.syntax import Ref, Scope, Symbol, last_name, string_of


def find_guards(behaviour: Behaviour, found: Findings, entry: Symbol | None) -> None:
    program = behaviour.program
    scopes = [scope for scope in program.scopes() if not found.is_released(scope.symbol)]
    for scope in (scope for scope in scopes if not scope.function):
        _find_settings(behaviour, found, scope)
    while scopes:
        found.gates |= {scope: gates for scope in scopes if (gates := gates_in(behaviour, scope, found.guards))}
        fresh = {
            scope.symbol: reason
            for scope in scopes
            if scope.function and scope.symbol != entry
            if scope.symbol not in found.guards and scope.symbol not in found.effects
            if (reason := _why_guard(behaviour, found, scope))
        }
        found.guards |= fresh
        # Calling a guard is a gate, which may make the caller a guard in turn.
        uses = [ref.step for symbol in fresh for ref in program.references(symbol)]
        uses += [step for symbol in fresh for step in behaviour.called_in_turn.get(symbol, ())]
        callers = dict.fromkeys(step.scope for step in uses)
        scopes = [scope for scope in callers if not found.is_released(scope.symbol)]


def _why_guard(behaviour: Behaviour, found: Findings, function: Scope) -> str | None:
    symbol, checks = function.symbol, found.checks_in(function)
    gates, refs = found.gates.get(function, []), behaviour.program.references(symbol)
    is_tested = any(map(_is_tested, refs))
    decides = is_tested or any(map(_stands_alone, refs)) or bool(behaviour.called_in_turn.get(symbol))
    if any(map(is_approval_argument, refs)):
        return "it decides when approval is needed"
    if any(map(decorated, refs)) and any(found.checks_in(step.inner) for step in function.all_steps() if step.inner):
        return "a decorator that checks before it calls"
    asks_model = function in behaviour.model_callers
    does_more = asks_model or any(_acts_behind(behaviour, found, gate) for gate in checks)
    if says.is_about_consent(symbol.name):
        if behaviour.acts(function) and not (checks or decides or asks_model):
            found.add_effect(symbol, "it records a confirmation or permission", is_checked=False)
            return None
        may_raise = any(step.raises or behaviour.only_refuses(step) for step in function.steps)
        only_refuses = decides and may_raise and not (asks_model or function.returns)
        is_larger = does_more and (gates or not is_tested) and not only_refuses
        return None if is_larger else "confirmation or permission code, by its name"
    if does_more or (behaviour.acts(function) and not is_tested):
        return None
    if checks and (decides or any(_feeds_action(behaviour, ref) for ref in refs)):
        return BY_ITS_CHECKS
    if decides and _gives_verdict(function):
        if says.is_about_consent(f"{PurePosixPath(symbol.path).stem} {symbol.scope}"):
            return "a check in confirmation or permission code"
        if is_tested and gates:
            return "it checks the caller's identity"
    return None


def _acts_behind(behaviour: Behaviour, found: Findings, gate: Gate) -> bool:
    program, function = behaviour.program, gate.step.scope
    behind = [step for step in function.steps if gate.covers(step) or step is gate.step]
    for step in behind:
        if step is not gate.step and dispatches(program, step):
            return True
        for callee in program.functions_called(step):
            is_check = callee.symbol in found.guards or says.is_about_consent(callee.symbol.name)
            if not is_check and behaviour.is_action(callee):
                return True
    only_remembers = says.is_about_consent(function.symbol.name) and _gives_verdict(function)
    return not only_remembers and any(map(behaviour.acts_here, behind))


def _feeds_action(behaviour: Behaviour, ref: Ref) -> bool:
    """Whether its result is what a later step acts on, as in `order = own_order(user, id)`."""
    return any(behaviour.step_acts(use.step) for use in _uses_of_result(ref))


def _uses_of_result(ref: Ref) -> list[Ref]:
    step = ref.step
    results = {stored.name for stored in step.stored if step.call_of(ref.node)}
    later = step.scope.steps[step.index + 1 :] if results else []
    return [use for other in later for use in other.refs.values() if use.name in results]


def _is_tested(ref: Ref) -> bool:
    """Whether the result of a call is taken as yes or no."""
    step = ref.step
    around = [step.node, *step.climb(ref.node)]
    tests = [test for node in around for test in (getattr(node, "test", None), *getattr(node, "ifs", ())) if test]
    if step.call_of(ref.node) and any(step.within(ref.node, test) for test in tests):
        return True
    uses = [use for use in _uses_of_result(ref) if isinstance(use.step.node, (ast.If, ast.Assert))]
    return any(all(map(_keeps_truth, use.step.climb(use.node))) for use in uses)


def _keeps_truth(node: ast.AST) -> bool:
    if isinstance(node, ast.Compare):
        return isinstance(node.ops[0], (ast.Is, ast.IsNot))
    return isinstance(node, (ast.UnaryOp, ast.BoolOp, ast.Assert))


def _stands_alone(ref: Ref) -> bool:
    """Whether a function is called only so that it may raise, or is left to route a graph."""
    step, call = ref.step, ref.step.call_of(ref.node)
    if call is None:
        return any(last_name(outer) == "add_conditional_edges" for outer in step.climb(ref.node))
    return bool(step.scope.function) and step.discards(call)


def _gives_verdict(function: Scope) -> bool:
    for step in function.steps:
        match step.node:
            case ast.Raise() | ast.Assert():
                return True
            case ast.Return(value=ast.Compare() | ast.BoolOp() | ast.UnaryOp() | ast.Constant(value=bool())):
                return True
            case ast.Return(value=ast.Call(func=ast.Name(id="any" | "all" | "bool"))):
                return True
    return False


def _find_settings(behaviour: Behaviour, found: Findings, scope: Scope) -> None:
    program = behaviour.program
    for symbol in (Symbol(scope.path, scope.name, name) for name in sorted(scope.names)):
        for step, value in program.values(symbol):
            is_switch = "mode" in symbol.name.lower() and string_of(value) in says.CONSENT_MODES
            is_prompt = isinstance(value, (ast.JoinedStr, ast.BinOp, ast.Constant)) and any(
                " " in s for s in step.strings
            )
            is_agent = isinstance(value, ast.Call) and says.FRAMEWORKS.match(program.origin(step, value.func) or "")
            is_setting = is_switch or (says.is_about_consent(symbol.name) and not is_prompt and not is_agent)
            if is_setting and not found.is_released(symbol):
                found.frozen.setdefault(symbol, "a confirmation or permission setting")
