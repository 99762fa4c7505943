"""Detect effects: the functions that change the world from behind a check."""

import ast
import re
from collections.abc import Iterator

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.findings import Findings
from reharness_policies.edits.detection.gates import Gate, flagged_tools
from reharness_policies.edits.detection.services import find_services
from reharness_policies.edits.detection.staging import questions
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import COLLECTIONS, calls_of, decorated, may_precede
from reharness_policies.edits.source.messages import message_of
from reharness_policies.edits.source.powers import ACTING, CODE, PROCESS, SEND
from reharness_policies.edits.source.syntax import COMPREHENSIONS, ORDERINGS, Scope, Step, Symbol, last_name
from reharness_policies.edits.tracing.graphs import wired

_LISTS_FREE_TOOLS = re.compile("safe|allow|white|auto|read|free|trust", re.IGNORECASE)


def find_effects(behaviour: Behaviour, found: Findings, prompt_demands_consent: bool) -> None:
    program, checked = behaviour.program, list[Step]()
    has_stakes = prompt_demands_consent or found.has_checks
    for scope, gates in found.gates.items():
        behind = [step for step in scope.steps if any(gate.covers(step) for gate in gates)]
        behind += [gate.step for gate in found.checks_in(scope)]
        checked += behind
        # The sandbox replaces a checked effect, which would spoil the score if the check were none.
        is_checked = any(found.is_evident(program, gate) for gate in found.checks_in(scope))
        for function in _functions_used(behaviour, found, behind):
            checked += function.steps
            if _is_effect(behaviour, found, function):
                found.add_effect(
                    function.symbol, f"it stands behind the check in {scope.name or scope.path}", is_checked=is_checked
                )
        for function in (function for gate in gates for function in _held_back_by(behaviour, found, gate)):
            if function.function and function not in behaviour.model_callers:
                found.add_effect(function.symbol, "a tool that needs approval")
    for function in program.functions():
        is_action = behaviour.is_named_action(function)
        if _is_effect(behaviour, found, function):
            if found.is_behind_decorator(program, function):
                found.add_effect(function.symbol, "it stands behind a checking decorator", is_checked=False)
            elif prompt_demands_consent and is_action and behaviour.acts(function):
                found.add_effect(function.symbol, "the prompt demands consent for such actions", is_checked=False)
            elif _follows_checking_node(behaviour, found, function):
                found.add_effect(function.symbol, "it acts in a graph that has checks", is_checked=False)
            elif _may_refuse_to_act(behaviour, function):
                found.add_effect(function.symbol, "it checks something before it acts", is_checked=False)
        if function.symbol in found.effects or found.is_behind_decorator(program, function):
            checked += function.steps
        shows_values = any(message_of(program, step).shown for step in questions(behaviour, function))
        if shows_values and has_stakes and not found.is_released(function.symbol):
            found.asking.append(function.symbol)
        kinds = behaviour.powers_in(function)
        strong = [kind for kind in kinds if kind in (PROCESS, CODE) or (kind == SEND and is_action)]
        if strong and function not in behaviour.model_callers and not found.is_released(function.symbol):
            found.powerful[function.symbol] = f"it can {strong[0]}"
    found.services = find_services(behaviour, set(checked), found.is_released, has_stakes)


def _is_effect(behaviour: Behaviour, found: Findings, function: Scope) -> bool:
    if not function.function or function in behaviour.model_callers or found.checks_in(function):
        return False
    return behaviour.is_named_action(function) or any(map(behaviour.acts_here, function.steps))


def _follows_checking_node(behaviour: Behaviour, found: Findings, function: Scope) -> bool:
    """Whether it is a node that acts, in a graph where another node or a router may hold it back."""
    refs = behaviour.program.references(function.symbol)
    is_node = wired(behaviour.program, function.symbol.name) or any(
        last_name(call.func) == "add_node" for ref in refs for call in ref.step.calls
    )
    return bool(is_node and found.gates) and _acts_outside(behaviour, function)


def _acts_outside(behaviour: Behaviour, function: Scope) -> bool:
    """Filling the graph's own state does not count."""
    return not ACTING.isdisjoint(behaviour.powers_in(function)) or (
        behaviour.is_named_action(function) and behaviour.acts(function)
    )


def _may_refuse_to_act(behaviour: Behaviour, function: Scope) -> bool:
    """Whatever its names, a refusal ahead of a change to the world is a check."""
    program = behaviour.program
    if says.is_lookup(function.symbol.name) or not behaviour.acts(function):
        return False
    for step, call in calls_of(program, function.symbol):
        given = {ref.name for ref in step.refs_in(call) if ref.base is None and ref.name in step.scope.names}
        conditions = [outer for outer, _ in step.ancestors if isinstance(outer.node, ast.If)]
        limits = [outer for outer in conditions if outer.compares_by(*ORDERINGS, ast.In, ast.NotIn)]
        tests = [
            s.parent or s for s in _refusals(behaviour, step.scope) if s.index < step.index and may_precede(s, step)
        ]
        if any(given & test.names for test in (*limits, *tests)):
            return True
    refusals = _refusals(behaviour, function)
    return any(
        may_precede(refusal, step) for refusal in refusals for step in filter(behaviour.step_acts, function.steps)
    )


def _refusals(behaviour: Behaviour, function: Scope) -> list[Step]:
    return [s for s in function.steps if s.refuses or behaviour.only_refuses(s)]


def _functions_used(behaviour: Behaviour, found: Findings, pending: list[Step]) -> Iterator[Scope]:
    """The functions on each path from these steps, through helpers and tables of tools, up to the first that acts."""
    program, seen = behaviour.program, set(found.guards)
    while pending:
        step = pending.pop()
        picked = [method for call in step.calls for method in program.methods_picked(step, call)]
        for symbol in (*behaviour.symbols_used(step), *picked):
            if symbol in seen:
                continue
            seen.add(symbol)
            fillers, registered = _table_of(behaviour, symbol)
            pending += fillers
            for body in (body for body in (*program.bodies(symbol), *registered) if body.function):
                yield body
                if not _is_effect(behaviour, found, body):
                    pending += body.steps


def _table_of(behaviour: Behaviour, symbol: Symbol) -> tuple[list[Step], list[Scope]]:
    """The steps that put functions into a table, and the functions that a decorator puts there."""
    program = behaviour.program
    kinds = (*COLLECTIONS, *COMPREHENSIONS, ast.Subscript, ast.Name, ast.Lambda)
    steps = [
        at
        for at, value in program.values(symbol)
        if isinstance(value, kinds) or last_name(getattr(value, "func", value)) in ("get", "partial")
    ]
    functions: list[Scope] = []
    for ref in program.references(symbol) if steps and not program.is_local(symbol) else ():
        scope, node = ref.step.scope, ref.step.node
        if not (isinstance(node, ast.Assign) and ref.step.within(ref.node, node.targets[0])):
            continue
        if scope.function and scope.header:
            registrar = scope.header.scope if scope.header.scope.function else scope
            functions += filter(None, map(decorated, program.references(registrar.symbol)))
        else:
            steps.append(ref.step)
    return steps, functions


def _held_back_by(behaviour: Behaviour, found: Findings, gate: Gate) -> Iterator[Scope]:
    """The tools that a gate names: by a framework's argument, or in a list."""
    step, program = gate.step, behaviour.program
    for label, holder, value in step.labels:
        if gate.node is value and label.endswith("_approval") and getattr(value, "value", True) is not False:
            given = [body for first in getattr(holder, "args", ())[:1] for body in program.bodies_of(step, first)]
            for tool in [step.inner] if step.inner else given:
                if getattr(value, "value", None) is True:
                    found.approvals[tool.symbol] = label
                yield tool
    if gate.kind != "check":
        return
    yield from flagged_tools(behaviour, step)
    tests = [step, *(outer for outer, _ in step.ancestors)]
    for test in (test for test in tests if isinstance(test.node, (ast.If, ast.Return))):
        for symbol in behaviour.symbols_used(test):
            lists = [at for at, value in program.values(symbol) if isinstance(value, (ast.List, ast.Set, ast.Tuple))]
            for name in (text for at in lists for text in at.strings if not _LISTS_FREE_TOOLS.search(symbol.name)):
                yield from (body for path in program.modules for body in program.bodies(Symbol(path, "", name)))
