"""Name the guards and effects that a sandbox can wrap, claiming only what holds on every path of the live code."""

import ast
from collections.abc import Iterator

from pydantic import JsonValue

from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.detect import Findings
from reharness_policies.edits.flows import dominates
from reharness_policies.edits.program import Program
from reharness_policies.edits.syntax import TRIES, Scope, Step, Symbol, last_name, string_of
from reharness_policies.rules import Denial, Effect

_UNKNOWN = object()


def can_wrap(program: Program, symbol: Symbol) -> bool:
    bodies = program.bodies(symbol)
    return (
        len(bodies) == 1
        and bool(bodies[0].function)
        and not program.is_local(symbol)
        and not any(
            s.inner
            for s in bodies[0].steps
            if isinstance(bodies[0].steps[-1].node, ast.Return)
            and last_name(bodies[0].steps[-1].node.value) == getattr(s.node, "name", None)
        )
    )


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
            return Denial(value=_polarity(program, symbol))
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


def _polarity(program: Program, symbol: Symbol) -> bool:
    """True for a guard such as `is_blocked` or `needs_approval`, which holds an action back by saying yes."""
    return any(
        word in symbol.name.lower()
        for word in (
            "needs",
            "requires_",
            "should_",
            "block",
            "denied",
            "forbid",
            "danger",
            "risky",
            "sensitive",
            "destructive",
        )
    )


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


def detected_effects(behaviour: Behaviour, found: Findings, denials: dict[Symbol, Denial | None]) -> Iterator[Effect]:
    program = behaviour.program
    for symbol in found.effects:
        if symbol in found.declared or not can_wrap(program, symbol):
            continue
        function = program.bodies(symbol)[0]
        # A name alone does not show that wrapping it leaves the agent working.
        is_approved = symbol in found.approved_tools
        if not (is_approved or behaviour.acts(function) or _returns_nothing(function)):
            continue
        guards = _guards_of(program, symbol, denials, set())
        returns = _stand_in(program, function)
        if returns is not _UNKNOWN and (guards or is_approved):
            yield Effect(program.name_of(symbol), tuple(sorted(map(program.name_of, guards))), returns)  # type: ignore[arg-type]


def _returns_nothing(function: Scope) -> bool:
    return not any(isinstance(step.node, ast.Return) and step.node.value for step in function.steps)


def _stand_in(program: Program, function: Scope) -> object:
    """A value that its callers will take for the real one."""
    refs = program.references(function.symbol)
    if _returns_nothing(function) or (
        refs and all(isinstance(r.step.node, ast.Expr) and r.step.calls[:1] == [r.step.call_of(r.node)] for r in refs)
    ):
        return None
    last = [step.node.value for step in function.steps if isinstance(step.node, ast.Return) and step.node.value][-1]
    try:
        return _literal(last)
    except ValueError:
        return "Done." if function.function and last_name(function.function.returns) == "str" else _UNKNOWN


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
