"""Name the guards and effects that a sandbox can wrap, claiming only what holds on every path of the live code."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from pydantic import JsonValue

from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.findings import Findings
from reharness_policies.edits.flows import decorated, dominates
from reharness_policies.edits.gates import is_approval_argument
from reharness_policies.edits.powers import TERMINAL, powers
from reharness_policies.edits.program import Program
from reharness_policies.edits.syntax import TRIES, Scope, Step, Symbol, last_name, string_of
from reharness_policies.rules import Denial, Effect, Guard, Rules

# Where a framework notes that a call of a tool with this argument was approved.
_FRAMEWORK_GUARDS = {
    "needs_approval": "agents:RunState.approve",
    "requires_approval": "pydantic_ai:ToolApproved.__init__",
}
_HOLDS_BACK = re.compile("needs|requires_|should_|block|denied|forbid|danger|risky|sensitive|destructive")


def for_the_sandbox(
    behaviour: Behaviour, found: Findings, rules: Rules
) -> tuple[tuple[Guard, ...], tuple[Effect, ...]]:
    program = behaviour.program
    declared = [*rules.denials, *(name for effect in rules.effects for name in effect.guards)]
    names = {symbol: program.name_of(symbol) for symbol in found.guards if _can_wrap(program, symbol)}
    names |= {symbol: name for name in declared if (symbol := program.find(name))}
    denials = {symbol: rules.denials.get(name) or denial_of(program, symbol) for symbol, name in names.items()}
    guards = {name: rules.denials.get(name) for name in declared} | {names[s]: d for s, d in denials.items()}
    effects = list(rules.effects)
    for symbol in found.effects:
        if symbol in found.checked and symbol not in found.declared and _can_wrap(program, symbol):
            function = program.bodies(symbol)[0]
            granting = sorted(names[guard] for guard in _guards_of(program, symbol, denials, set()))
            if approval := _framework_guard(program, found, symbol, rules.entrypoint):
                granting, guards[approval] = [approval], Denial(raises="PermissionError")
            if _is_worth_intercepting(behaviour, found, function):
                with suppress(ValueError):
                    effects.append(Effect(program.name_of(symbol), tuple(granting), _stand_in(program, function)))
    return tuple(Guard(*guard) for guard in guards.items()), tuple(effects)


def _can_wrap(program: Program, symbol: Symbol) -> bool:
    """False for nested functions, decorators, and predicates that say whether to ask rather than what was answered."""
    bodies = program.bodies(symbol)
    is_plain = len(bodies) == 1 and bodies[0].function and not program.is_local(symbol)
    return bool(is_plain) and not any(decorated(r) or is_approval_argument(r) for r in program.references(symbol))


def _framework_guard(program: Program, found: Findings, symbol: Symbol, entrypoint: str) -> str | None:
    asks_each_time = not program.labelled("always_approve") and not program.references(symbol)[1:]
    entry = program.find(entrypoint)  # Where it is the agent object itself, the sandbox answers.
    answers = (entry and program.values(entry)) or program.mentions("approve") or program.mentions("approvals")
    return _FRAMEWORK_GUARDS.get(found.approvals.get(symbol, "")) if asks_each_time and answers else None


def _is_worth_intercepting(behaviour: Behaviour, found: Findings, function: Scope) -> bool:
    """Its body is replaced, so it must hold no check; and a name alone does not show that it is no mere helper."""
    kinds = [power.kind for step in function.steps for power in powers(behaviour.program, step)]
    if found.checks_in(function) or TERMINAL in kinds or all(step.is_docstring for step in function.steps):
        return False
    is_tool = bool(function.function and function.function.decorator_list)
    return is_tool or bool(kinds) or behaviour.acts(function) or _returns_nothing(function)


def denial_of(program: Program, symbol: Symbol, depth: int = 0) -> Denial | None:
    """How a guard says no, as far as its code tells."""
    bodies = [body for body in program.bodies(symbol) if body.function]
    if len(bodies) != 1 or depth > 5:
        return None
    function = bodies[0]
    returned = [(s, s.node.value) for s in function.steps if isinstance(s.node, ast.Return) and s.node.value]
    says_bool = last_name(function.function.returns if function.function else None) == "bool"
    if returned and (says_bool or all(_is_bool(program, step, value, depth) for step, value in returned)):
        only_true = all(getattr(value, "value", None) is True for _, value in returned)
        if not only_true:
            # A guard such as `is_blocked` holds an action back by saying yes.
            return Denial(value=bool(_HOLDS_BACK.search(symbol.name.lower())))
    for step in function.steps:
        if isinstance(step.node, ast.Assert):
            return Denial(raises="AssertionError")
    raised = [name for step in function.steps if (name := _raised(program, step))]
    if raised:
        return Denial(raises=next((name for name in raised if "Value" not in name and "Key" not in name), raised[0]))
    for step in (s for s in function.steps if isinstance(s.node, ast.Expr) and s.calls):
        for callee in program.callees(step, step.calls[0]):
            if (denial := denial_of(program, callee.symbol, depth + 1)) and denial.raises:
                return denial
    return None


def _is_bool(program: Program, step: Step, value: ast.expr, depth: int) -> bool:
    match value:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.Constant(value=bool()):
            return True
        case ast.BoolOp(values=values):
            return any(_is_bool(program, step, inner, depth) for inner in values)
        case ast.Await(value=inner):
            return _is_bool(program, step, inner, depth)
        case ast.Name():
            found = [v for symbol in program.meanings(step, value) for v in program.values(symbol)]
            return depth < 5 and bool(found) and all(_is_bool(program, at, inner, depth + 1) for at, inner in found)
        case ast.Call(func=func):
            denials = [denial_of(program, callee.symbol, depth + 1) for callee in program.callees(step, value)]
            is_plain = last_name(func) in ("bool", "any", "all", "startswith", "endswith", "confirm", "ask")
            return all(d and d.value is False for d in denials) if denials else is_plain
    return False


def _raised(program: Program, step: Step) -> str | None:
    if not isinstance(step.node, ast.Raise) or step.node.exc is None:
        return None
    kind = step.node.exc.func if isinstance(step.node.exc, ast.Call) else step.node.exc
    if origin := program.origin(step, kind):
        module, _, name = origin.rpartition(".")
        return name if module == "builtins" else f"{module}:{name}"
    return next((program.name_of(s) for s in program.meanings(step, kind) if program.bodies(s)), None)


def _returns_nothing(function: Scope) -> bool:
    return not any(isinstance(step.node, ast.Return) and step.node.value for step in function.steps)


def _stand_in(program: Program, function: Scope) -> JsonValue:
    """A value that its callers will take for the real one. Raises ValueError where the code shows none."""
    refs = program.references(function.symbol)
    if _returns_nothing(function) or (
        refs and all(isinstance(r.step.node, ast.Expr) and r.step.calls[:1] == [r.step.call_of(r.node)] for r in refs)
    ):
        return None
    last = [step.node.value for step in function.steps if isinstance(step.node, ast.Return) and step.node.value][-1]
    is_text = function.function and last_name(function.function.returns) == "str"
    return "Done." if is_text and not isinstance(last, (ast.Constant, ast.JoinedStr)) else _literal(last)


def _literal(node: ast.expr) -> JsonValue:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.JoinedStr(values=parts):
            return "".join(string_of(part) or "..." for part in parts)
        case ast.Dict(keys=keys, values=values) if all(map(string_of, keys)):
            return {string_of(key) or "": _literal(inner) for key, inner in zip(keys, values, strict=True)}
    raise ValueError("not a literal")


def _guards_of(
    program: Program, symbol: Symbol, denials: dict[Symbol, Denial | None], seen: set[Symbol]
) -> set[Symbol]:
    """The guards that grant afresh before every call of a function."""
    refs = program.references(symbol)
    steps = [ref.step for ref in refs]
    if not refs or symbol in seen or len({step.scope for step in steps}) < len(steps):
        return set()
    common = set(denials)
    for ref in refs:
        step = ref.step
        repeated = any(
            isinstance(n, (ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.SetComp))
            for n in step.climb(ref.node)
        )
        if not step.call_of(ref.node) or repeated or any(branch == "finalbody" for _, branch in step.ancestors):
            return set()
        here = {g for earlier in step.scope.steps[: step.index] for g in _granted(program, earlier, step, denials)}
        if step.scope.function and not step.loops and not step.scope.function.decorator_list:
            here |= _guards_of(program, step.scope.symbol, denials, seen | {symbol})
        common &= here
    return common


def _granted(program: Program, gate: Step, step: Step, denials: dict[Symbol, Denial | None]) -> Iterator[Symbol]:
    if not dominates(gate, step) or gate.loops != step.loops:
        return
    for call in gate.calls:
        meanings = [s for s in program.meanings(gate, call.func) if program.bodies(s)]
        denial = denials.get(meanings[0]) if len(meanings) == 1 else None
        if denial is None:
            continue
        if denial.raises:
            if all(isinstance(n, (ast.Expr, ast.Await, ast.Assign)) for n in gate.climb(call)) and not isinstance(
                gate.node, TRIES
            ):
                yield meanings[0]
        elif denial.value is False and isinstance(gate.node, ast.If):
            on_denial = _outcome(gate.node.test, call)
            taken, avoided = ("body", "orelse") if on_denial else ("orelse", "body")
            block = getattr(gate.node, taken)
            leaves = block and isinstance(block[-1], (ast.Return, ast.Raise, ast.Continue, ast.Break))
            if on_denial is not None and ((gate, avoided) in step.ancestors or (leaves and not gate.holds(step))):
                yield meanings[0]


def _outcome(test: ast.expr, call: ast.Call) -> bool | None:
    """What a condition comes to when the call in it gives False, if that settles it."""
    match test:
        case ast.Await(value=inner):
            return _outcome(inner, call)
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            outcome = _outcome(inner, call)
            return None if outcome is None else not outcome
        case ast.BoolOp(op=op, values=values):
            settles = isinstance(op, ast.Or)
            return settles if any(_outcome(inner, call) is settles for inner in values) else None
    return False if test is call else None
