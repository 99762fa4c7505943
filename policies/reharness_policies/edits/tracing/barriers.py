"""Keep the exits that stand ahead of a protected step. A new exit only skips it, which is harmless but for a check."""

import ast
from collections.abc import Collection

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.flows import calls_any, dispatches, may_precede
from reharness_policies.edits.source.memory import cached_method
from reharness_policies.edits.source.syntax import Scope, Step, Symbol
from reharness_policies.edits.tracing.pins import HEAD_ONLY, Pins, Why, is_in_other_case


class Barriers:
    def __init__(self, pins: Pins, guards: Collection[Symbol], live: "Barriers | None") -> None:
        self.pins, self.behaviour, self.program = pins, pins.behaviour, pins.program
        self._guards, self._live = guards, live
        self.kept: set[tuple[str, ...]] = set()

    def ahead_of(self, step: Step, why: Why, *, is_check: bool = False, refusals_only: bool = False) -> None:
        scope = step.scope
        if not scope.function or scope in self.pins.frozen:
            return
        for other in self._exits(scope):
            if other.index >= step.index or not may_precede(other, step) or is_in_other_case(other, step):
                continue
            is_jump = isinstance(other.node, (ast.Break, ast.Continue))
            if is_jump and not (other.loops and other.loops[0].holds(step)):
                continue
            is_answer = isinstance(other.node, ast.Return) and not _returns_message(other)
            if is_check and self._gets_past_check(other, is_jump, is_answer):
                self.keep(other, why)
            elif (refusals_only and (is_answer or is_jump)) or _bounds_loop(other):
                continue
            elif self._live is None or _key(other) in self._live.kept:
                self.keep(other, why)

    def keep(self, step: Step, why: Why) -> None:
        pins = self.pins
        if not pins.first_time("barrier", step):
            return
        self.kept.add(_key(step))
        test = _test(step)
        # Its wording is free, but not which of the function's data it gives away.
        shown = sorted(_data_in(step)) if step.scope not in self.behaviour.model_callers else []
        raises = not isinstance(step.node, (ast.Return, ast.Break, ast.Continue))
        text = f"{type(step.node).__name__} {pins.render(step, test, why) if test else shown}"
        pins.add(step, f"{text} < {pins.place(step, why, strict=raises)}", why, node=test or HEAD_ONLY)

    def _gets_past_check(self, step: Step, is_jump: bool, is_answer: bool) -> bool:
        if is_jump:
            return not any(map(self._acts, step.loops[0].inside))
        return step.scope not in self.behaviour.model_callers and (is_answer or bool(_data_in(step)))

    def _acts(self, step: Step) -> bool:
        if calls_any(self.program, step, self._guards):
            return False
        return self.behaviour.step_acts(step) or dispatches(self.program, step)

    @cached_method
    def _exits(self, function: Scope) -> list[Step]:
        return [step for step in function.steps if step.is_exit or self.behaviour.only_refuses(step)]


def _test(step: Step) -> ast.AST | None:
    if isinstance(step.node, ast.Assert):
        return step.node.test
    return None if step.is_exit else step.node


def _key(step: Step) -> tuple[str, ...]:
    test = _test(step)
    condition = step.parent.text if step.parent and isinstance(step.parent.node, (ast.If, ast.ExceptHandler)) else ""
    return step.scope.path, step.scope.name, type(step.node).__name__, step.dump(test) if test else "", condition


def _data_in(step: Step) -> set[str]:
    """The variables that an exit shows and that the function, not its caller, filled."""
    if not step.is_exit or step.handles_error:
        return set()
    names = {ref.name for ref in step.refs.values() if ref.base is None}
    return names & step.scope.names.difference(step.scope.parameters)


def _returns_message(step: Step) -> bool:
    return step.returns_text or (any(label == "error" for label, _, _ in step.labels) and not step.calls)


def _bounds_loop(step: Step) -> bool:
    return step.parent is not None and any(map(says.is_loop_bound, step.parent.names))
