"""An action that one turn stores and a later one carries out. What holds back the storing holds back the action."""

import ast

from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.flows import dominates, may_precede
from reharness_policies.edits.pins import returns_text
from reharness_policies.edits.syntax import Scope, Step

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def stages(behaviour: Behaviour, step: Step) -> bool:
    """Whether a step stores a value that some function reads on its way to calling an action."""
    program = behaviour.program
    if not isinstance(step.node, (ast.Assign, ast.Expr)) or isinstance(step.node.value, ast.Constant):
        return False
    reads = [ref.step for state in behaviour.state_written(step) for ref in program.references(state) if not ref.stores]
    return any(
        later.calls and later is not step and may_precede(read, later) and behaviour.step_acts(later)
        for read in reads
        if read.scope.function and read is not step and not (read.scope is step.scope and read.index > step.index)
        for later in read.scope.steps[read.index :]
    )


def limits_staging(behaviour: Behaviour, step: Step) -> bool:
    """Whether a step may refuse a request before it is stored."""
    if not step.scope.function or not isinstance(step.node, (ast.If, ast.Assert, ast.Expr)):
        return False
    helpers = [c for call in step.calls for c in behaviour.program.callees(step, call) if c.function]
    helpers = [helper for helper in helpers if helper not in behaviour.model_callers]
    if isinstance(step.node, ast.If):
        nodes = (*step.parts, *step.above)
        weighs = helpers or any(isinstance(op, _ORDERINGS) for n in nodes for op in getattr(n, "ops", ()))
        exits = [s for s in step.inside if s.parent is step and s.is_exit]
        refuses = any(weighs or returns_text(s) or isinstance(s.node, ast.Raise) for s in exits)
        refuses = refuses and not any(map(behaviour.step_acts, step.inside[: exits[0].index - step.index]))
    else:
        inner = [s for helper in helpers for s in helper.steps]
        refuses = any(isinstance(s.node, (ast.Raise, ast.Assert)) for s in (step, *inner))
    later = step.scope.steps[step.index + 1 :] if refuses else []
    return any(may_precede(step, other) and stages(behaviour, other) for other in later)


def questions(behaviour: Behaviour, function: Scope) -> list[Step]:
    """The replies that tell a person what was just stored for them to confirm."""
    replies = list(filter(returns_text, function.steps))
    stored = [step for step in function.steps if stages(behaviour, step)] if replies else []
    return [reply for reply in replies if any(dominates(step, reply) for step in stored)]
