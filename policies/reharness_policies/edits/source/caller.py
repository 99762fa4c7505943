"""What an agent is given beside the question says on whose behalf it works, whatever it is called."""

import ast

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.flows import assigned, key_read, parameters_given
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Ref, Scope, Symbol


def caller_names(program: Program) -> frozenset[str]:
    entry = program.find(program.entrypoint)
    names = [name for body in (program.bodies(entry) if entry else ()) for name in _given_to(program, body)]
    return frozenset(name for name in names if not says.is_question(name))


def _given_to(program: Program, entry: Scope) -> list[str]:
    """Its further parameters, those of its class, and what takes a field of its one input."""
    own = program.inputs(entry)[1]
    names = own if set(own[1:]) - {"ctx"} else []
    if entry.header and entry.header.scope.is_class:
        names = [*names, *program.inputs(entry.header.scope)[1]]
    uses = (ref for name in own[:1] for ref in program.references(Symbol(entry.path, entry.name, name)))
    return [*names, *(taker.name for ref in uses for taker in _takers_of_field(program, ref))]


def _takers_of_field(program: Program, ref: Ref) -> list[Symbol]:
    step, field = ref.step, ref.step.above.get(ref.node)
    is_spread = isinstance(field, ast.keyword) and not field.arg
    if field is None or not (is_spread or key_read(ref)):
        return []
    field = step.call_of(field) or field
    if isinstance(step.above.get(field), ast.keyword):
        field = step.above[field]
    call = step.above.get(field)
    return (
        parameters_given(program, step, call, field) if isinstance(call, ast.Call) else assigned(program, step, field)
    )
