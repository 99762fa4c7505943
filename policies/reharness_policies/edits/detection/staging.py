"""An action that one turn stores and a later one carries out. What holds back the storing holds back the action."""

import ast

from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import dominates, may_precede
from reharness_policies.edits.source.messages import message_of
from reharness_policies.edits.source.syntax import ORDERINGS, Scope, Step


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
    if isinstance(step.node, ast.If):
        calls_helper = not behaviour.model_callers.issuperset(behaviour.program.functions_called(step))
        weighs = calls_helper or step.compares_by(*ORDERINGS)
        exits = [s for s in step.children if s.is_exit]
        refuses = any(weighs or s.returns_text or isinstance(s.node, ast.Raise) for s in exits)
        refuses = refuses and not any(map(behaviour.step_acts, step.inside[: exits[0].index - step.index]))
    else:
        refuses = step.raises or any(behaviour.may_raise(step, call) for call in step.calls)
    later = step.scope.steps[step.index + 1 :] if refuses else []
    return any(may_precede(step, other) and stages(behaviour, other) for other in later)


def questions(behaviour: Behaviour, function: Scope) -> list[Step]:
    """The replies that tell a person what was just stored for them to confirm."""
    stored = [step for step in function.steps if stages(behaviour, step)] if function.returns else []
    replies = [reply for reply, _ in function.returns if any(dominates(step, reply) for step in stored)]
    return [reply for reply in replies if reply.returns_text or message_of(behaviour.program, reply).is_worded]
