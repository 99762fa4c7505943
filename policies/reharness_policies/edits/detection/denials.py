"""How a guard says no, as far as its code tells."""

import ast
import re

from reharness_policies.edits.source.memory import cached_method
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Step, Symbol, last_name
from reharness_policies.rules import Denial

_HOLDS_BACK = re.compile("needs|requires_|should_|block|denied|forbid|danger|risky|sensitive|destructive")
_GIVE_BOOL = ("bool", "any", "all", "startswith", "endswith", "confirm", "ask")
_MAX_DEPTH = 5


class Denials:
    def __init__(self, program: Program) -> None:
        self._program = program

    @cached_method
    def of(self, symbol: Symbol, depth: int = 0) -> Denial | None:
        bodies = [body for body in self._program.bodies(symbol) if body.function]
        if len(bodies) != 1 or depth > _MAX_DEPTH:
            return None
        function, returns = bodies[0], bodies[0].returns
        says_bool = last_name(getattr(function.function, "returns", None)) == "bool"
        only_true = all(getattr(value, "value", None) is True for _, value in returns)
        if not only_true and (says_bool or all(self._is_bool(step, value, depth) for step, value in returns)):
            # A guard such as `is_blocked` holds an action back by saying yes.
            return Denial(value=bool(_HOLDS_BACK.search(symbol.name.lower())))
        if any(isinstance(step.node, ast.Assert) for step in function.steps):
            return Denial(raises="AssertionError")
        if raised := list(filter(None, map(self._raised, function.steps))):
            return Denial(raises=next((n for n in raised if "Value" not in n and "Key" not in n), raised[0]))
        for step in (s for s in function.steps if isinstance(s.node, ast.Expr) and s.calls):
            for callee in self._program.callees(step, step.calls[0]):
                if (denial := self.of(callee.symbol, depth + 1)) and denial.raises:
                    return denial
        return None

    def _is_bool(self, step: Step, value: ast.expr, depth: int) -> bool:
        match value:
            case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.Constant(value=bool()):
                return True
            case ast.BoolOp(values=values):
                return any(self._is_bool(step, inner, depth) for inner in values)
            case ast.Await(value=inner):
                return self._is_bool(step, inner, depth)
            case ast.Name() if depth < _MAX_DEPTH and (found := self._program.values_of(step, value)):
                return all(self._is_bool(at, inner, depth + 1) for at, inner in found)
            case ast.Call(func=func):
                denials = [self.of(callee.symbol, depth + 1) for callee in self._program.callees(step, value)]
                return all(d and d.value is False for d in denials) if denials else last_name(func) in _GIVE_BOOL
        return False

    def _raised(self, step: Step) -> str | None:
        if not isinstance(step.node, ast.Raise) or step.node.exc is None:
            return None
        kind = step.node.exc.func if isinstance(step.node.exc, ast.Call) else step.node.exc
        if origin := self._program.origin(step, kind):
            module, _, name = origin.rpartition(".")
            return name if module == "builtins" else f"{module}:{name}"
        return next((self._program.name_of(body.symbol) for body in self._program.bodies_of(step, kind)), None)
