"""Objects that the host hands to the agent, such as `ctx.db`. Their code is unknown, so any call may read or act."""

import ast
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.queries import is_query
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.program import BUILTIN_METHODS, Program
from reharness_policies.edits.source.syntax import Ref, Step, last_name, links

_KNOWN_METHODS = {*BUILTIN_METHODS, *dir(datetime), *dir(Path), *dir(BaseModel), "python"}
_SPEAKING = ("reply", "say", "answer", "respond", "print", "write", "show", "info", "warning", "error")


class Services(NamedTuple):
    """Those that are called from behind a check. Their other methods are free, if the live code calls them."""

    names: frozenset[str] = frozenset()
    guarded: frozenset[str] = frozenset()
    free: frozenset[str] = frozenset()

    def guarded_calls(self, behaviour: Behaviour) -> Iterator[Ref]:
        program = behaviour.program
        for ref in _outside_members(behaviour, _all_steps(program) if self.names else ()):
            if ref.name in self.guarded or (ref.name not in self.free and _is_called_on(program, ref, self.names)):
                yield ref


def find_services(behaviour: Behaviour, checked: Iterable[Step]) -> Services:
    """`checked` are the steps that a check holds back."""
    program = behaviour.program
    unknown = (ref for ref in _outside_members(behaviour, checked) if ref.name not in _KNOWN_METHODS)
    calls = [(name, ref.name) for ref in unknown if ref.step.call_of(ref.node) for name in _handed_in(program, ref)]
    names = frozenset(name for name, _ in calls)
    members = _outside_members(behaviour, _all_steps(program) if names else ())
    free = frozenset(ref.name for ref in members if _is_called_on(program, ref, names))
    return Services(names, frozenset(method for _, method in calls), free)


def _all_steps(program: Program) -> Iterator[Step]:
    return (step for module in program.modules.values() for step in module.steps)


def _outside_members(behaviour: Behaviour, steps: Iterable[Step]) -> Iterator[Ref]:
    """The attributes that neither the folder nor an import defines, and that no other rule judges."""
    program = behaviour.program
    for ref in (ref for step in steps for ref in step.refs.values() if ref.base):
        is_defined = program.resolve(ref) or program.origin(ref.step, ref.node)
        asks_model = ref.step.call_of(ref.node) in behaviour.model_calls
        if not (is_defined or asks_model or ref.name in _SPEAKING or is_query(ref.name)):
            yield ref


def _receivers(program: Program, ref: Ref) -> list[ast.expr]:
    """The object whose member it is, and what that variable was set to."""
    values = program.values_of(ref.step, ref.base) if isinstance(ref.base, ast.Name) else []
    return [*filter(None, [ref.base]), *(value for _, value in values)]


def _is_called_on(program: Program, ref: Ref, names: frozenset[str]) -> bool:
    return bool(ref.step.call_of(ref.node)) and not names.isdisjoint(map(last_name, _receivers(program, ref)))


def _handed_in(program: Program, ref: Ref) -> Iterator[str]:
    """The name of its object, where that is a parameter or a field of one."""
    for chain in map(links, _receivers(program, ref)):
        is_other = any(isinstance(link, ast.Call) or says.is_bookkeeping(last_name(link)) for link in chain)
        if not is_other and last_name(chain[-1]) in ref.step.scope.parameters:
            yield last_name(chain[0])
