"""Outside code, such as `ctx.db` or a company's SDK, that the agent acts through or reads from behind a check."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.queries import is_query
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.program import BUILTIN_METHODS, Program
from reharness_policies.edits.source.syntax import Ref, Step, Symbol, last_name

_FILTERS = ("filter", "filters", "where", "query_filter", "pre_filter", "namespace")


class Services(NamedTuple):
    """By the names of the objects and their methods. Other methods are free if the live code calls them unchecked."""

    names: frozenset[str] = frozenset()
    guarded: frozenset[str] = frozenset()
    actions: frozenset[str] = frozenset()
    free: frozenset[str] = frozenset()
    filtered: frozenset[str] = frozenset()  # searches that the live code gives a filter

    def filters(self, behaviour: Behaviour) -> Iterator[tuple[Ref, list[ast.expr]]]:
        for ref in (ref for name in sorted(self.filtered) for ref in behaviour.program.mentions(name)):
            if not behaviour.program.resolve(ref):
                yield ref, _filters(ref)

    def guarded_calls(self, behaviour: Behaviour) -> Iterator[Ref]:
        program = behaviour.program
        for ref in _undefined(behaviour, program.steps() if self.guarded else ()):
            is_on_service = _is_called_on(program, ref, self.names)
            if ref.name in self.guarded:
                if is_on_service or ref.name not in BUILTIN_METHODS or ref in behaviour.outside_calls(ref.step):
                    yield ref
            elif is_on_service and ref.name not in self.free:
                yield ref


def find_services(
    behaviour: Behaviour, checked: set[Step], is_released: Callable[[Symbol], bool], has_stakes: bool
) -> Services:
    """`checked` are the steps that a check holds back. With no `has_stakes`, no action has a check to lose."""
    program = behaviour.program

    def judged(refs: Iterable[Ref]) -> list[Ref]:
        return [ref for ref in refs if not is_released(ref.step.scope.symbol) and not is_query(ref.name)]

    actions = judged(ref for step in program.steps() if has_stakes for ref in behaviour.outside_actions(step))
    calls = actions + judged(ref for step in checked for ref in behaviour.outside_calls(step))
    names = frozenset(filter(None, (last_name(node) for ref in calls for node in _receivers(program, ref))))
    members = _undefined(behaviour, program.steps() if names else ())
    free = _names(ref for ref in members if ref.step not in checked and _is_called_on(program, ref, names))
    steps = (step for label in _FILTERS for step in program.labelled(label))
    searches = (ref for step in steps for ref in step.refs.values() if ref.base and not program.resolve(ref))
    filtered = filter(_filters, (ref for ref in searches if not is_released(ref.step.scope.symbol)))
    return Services(names, _names(calls), _names(actions), free, _names(filtered))


def _names(refs: Iterable[Ref]) -> frozenset[str]:
    return frozenset(ref.name for ref in refs)


def _filters(ref: Ref) -> list[ast.expr]:
    call = ref.step.call_of(ref.node)
    return [value for label, _, value in ref.step.labels if call and label in _FILTERS and ref.step.within(value, call)]


def _undefined(behaviour: Behaviour, steps: Iterable[Step]) -> Iterator[Ref]:
    """The mentions of what the folder does not define, and no other rule judges."""
    program = behaviour.program
    for ref in (ref for step in steps for ref in step.refs.values()):
        origin = program.origin(ref.step, ref.node)
        is_defined = ref not in behaviour.outside_calls(ref.step) if origin else not ref.base or program.resolve(ref)
        asks_model = ref.step.call_of(ref.node) in behaviour.model_calls
        if not (is_defined or asks_model or says.is_speaking(ref.name) or is_query(ref.name)):
            yield ref


def _receivers(program: Program, ref: Ref) -> list[ast.expr]:
    """The object whose member it is, and what that variable is another name for."""
    values = program.values_of(ref.step, ref.base) if isinstance(ref.base, ast.Name) else []
    return [*filter(None, [ref.base]), *(value for _, value in values if isinstance(value, (ast.Name, ast.Attribute)))]


def _is_called_on(program: Program, ref: Ref, names: frozenset[str]) -> bool:
    return bool(ref.step.call_of(ref.node)) and not names.isdisjoint(map(last_name, _receivers(program, ref)))
