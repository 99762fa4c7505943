"""Name the guards and effects that a sandbox can wrap, claiming only what holds on every path of the live code."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from pydantic import JsonValue

from reharness_policies.edits.detection.denials import Denials
from reharness_policies.edits.detection.findings import Findings
from reharness_policies.edits.detection.gates import is_approval_argument
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import decorated, dominates
from reharness_policies.edits.source.powers import TERMINAL
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import COMPREHENSIONS, Scope, Step, Symbol, last_name, string_of
from reharness_policies.rules import Denial, Effect, Guard, Rules

# Where a framework notes that a call of a tool with this argument was approved.
_FRAMEWORK_GUARDS = {
    "needs_approval": "agents:RunState.approve",
    "requires_approval": "pydantic_ai:ToolApproved.__init__",
}


def for_the_sandbox(
    behaviour: Behaviour, found: Findings, rules: Rules
) -> tuple[tuple[Guard, ...], tuple[Effect, ...]]:
    program = behaviour.program
    declared = [*rules.denials, *(name for effect in rules.effects for name in effect.guards)]
    names = {symbol: program.name_of(symbol) for symbol in found.guards if _can_wrap(program, symbol)}
    names |= {symbol: name for name in declared if (symbol := program.find(name))}
    read = Denials(program)
    denials = {symbol: rules.denials.get(name) or read.of(symbol) for symbol, name in names.items()}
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
    kinds = behaviour.powers_in(function)
    if found.checks_in(function) or TERMINAL in kinds or all(step.is_docstring for step in function.steps):
        return False
    return bool(function.decorators or kinds or behaviour.acts(function) or not function.returns)


def _stand_in(program: Program, function: Scope) -> JsonValue:
    """A value that its callers will take for the real one. Raises ValueError where the code shows none."""
    refs = program.references(function.symbol)
    is_unused = all(isinstance(r.step.node, ast.Expr) and r.step.calls[:1] == [r.step.call_of(r.node)] for r in refs)
    if not function.returns or (refs and is_unused):
        return None
    last = function.returns[-1][1]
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
        repeated = any(isinstance(outer, (ast.Lambda, *COMPREHENSIONS)) for outer in step.climb(ref.node))
        if not step.call_of(ref.node) or repeated or any(branch == "finalbody" for _, branch in step.ancestors):
            return set()
        here = {g for earlier in step.scope.steps[: step.index] for g in _granted(program, earlier, step, denials)}
        if step.scope.function and not step.loops and not step.scope.decorators:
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
            if all(isinstance(outer, (ast.Expr, ast.Await, ast.Assign)) for outer in gate.climb(call)):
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
