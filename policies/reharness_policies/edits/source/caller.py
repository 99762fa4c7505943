"""What an agent is given beside the question says on whose behalf it works, whatever it is called."""

import ast

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.flows import assigned, default, key_read, parameters_given
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Ref, Scope, Symbol


def caller_names(program: Program) -> frozenset[str]:
    entry = program.find(program.entrypoint)
    names = [name for body in (program.bodies(entry) if entry else ()) for name in _given_to(program, body)]
    return frozenset(name for name in names if not (says.is_question(name) or says.is_settings(name)))


def _required(program: Program, callee: Scope) -> list[str]:
    """A parameter with a default is a setting."""
    scope, names = program.inputs(callee)
    return [name for name in names if not (scope.function and default(scope.function.args, name))]


def _given_to(program: Program, entry: Scope) -> list[str]:
    """Its further parameters, those of its class, and what takes a field of its one input."""
    own = _required(program, entry)
    names = own if set(own[1:]) - {"ctx"} else []
    if entry.header and entry.header.scope.is_class:
        names = [*names, *_required(program, entry.header.scope)]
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
    if not isinstance(call, ast.Call):
        return assigned(program, step, field)
    required = {name for callee in program.callees(step, call) for name in _required(program, callee)}
    return [parameter for parameter in parameters_given(program, step, call, field) if parameter.name in required]
