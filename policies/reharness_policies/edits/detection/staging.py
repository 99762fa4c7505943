"""An action that one turn stores and a later one carries out. What holds back the storing holds back the action."""

import ast

from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import dominates, may_precede
from reharness_policies.edits.source.messages import message_of, sending
from reharness_policies.edits.source.syntax import ORDERINGS, Scope, Step


def stages(behaviour: Behaviour, step: Step) -> bool:
    """Whether a step stores a value that some function reads on its way to calling an action."""
    program = behaviour.program
    if not isinstance(step.node, (ast.Assign, ast.Expr)) or isinstance(step.node.value, ast.Constant):
        return False
    reads = [ref.step for state in behaviour.state_written(step) for ref in program.references(state) if not ref.stores]
    return any(
        later.index >= read.index and later is not step and may_precede(read, later)
        for read in reads
        if read.scope.function and read is not step and not (read.scope is step.scope and read.index > step.index)
        for later in behaviour.acting_calls(read.scope)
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
    listens = behaviour.listens_for_yes  # else what it prints only reports progress
    replies = [step for step in function.steps if step.returned or (listens and sending(step))]
    stored = [step for step in function.steps if stages(behaviour, step)] if replies and function.function else []
    replies = [reply for reply in replies if any(dominates(step, reply) for step in stored)]
    replies += dict.fromkeys(reply for step in stored if listens for reply in said_before(behaviour, step))
    return [reply for reply in replies if reply.returns_text or message_of(behaviour.program, reply).is_worded]


def said_before(behaviour: Behaviour, step: Step) -> list[Step]:
    """What is printed or sent on the way to a step, since the model last spoke."""
    earlier = step.scope.steps[: step.index]
    start = max((other.index + 1 for other in earlier if behaviour.step_asks_model(other)), default=0)
    return [other for other in earlier[start:] if sending(other) and not _leaves_before(other, step)]


def _leaves_before(earlier: Step, step: Step) -> bool:
    """Whether it is in another arm, or in a block that ends by leaving."""
    blocks = [(outer, branch) for outer, branch in earlier.ancestors if (outer, branch) not in step.ancestors]
    ends = (inner for outer, branch in blocks for inner in outer.children if inner.branch == branch)
    return any(outer.holds(step) for outer, _ in blocks) or any(inner.is_exit for inner in ends)
