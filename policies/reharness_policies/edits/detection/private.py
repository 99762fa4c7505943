"""Detect the data that the live revision reads only behind a check, and its credentials."""

import ast

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.findings import Findings
from reharness_policies.edits.detection.gates import Gate
from reharness_policies.edits.detection.orm import is_read_by_identity, orm_models
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import is_dispatch, narrows
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Step, Symbol, last_name, links, string_of

_PLAIN_VALUES = ("compile", "frozenset", "set", "tuple", "int", "float", "str", "bool", "Decimal", "Path", "getLogger")
_PLAIN_MAKERS = ("os.", "rich.", "textwrap.", "dataclasses.", "pydantic.")


def find_private_data(behaviour: Behaviour, found: Findings, entry: Symbol | None) -> None:
    program = behaviour.program
    closed = _closed_steps(behaviour, found)
    reached = _reached_from(behaviour, list(closed))
    models = orm_models(program)
    for model in (model for model in models if not found.is_released(model)):
        if is_read_by_identity(program, model):
            found.models[model] = "rows that are read by the caller's identity"
        elif model in reached and not _is_open(program, model, closed, entry):
            found.models[model] = "rows that are reached only behind a check"
    private = {
        symbol: "data that is reached only behind a check"
        for symbol in reached
        if Symbol(symbol.path, "", symbol.scope) not in models  # A column holds no rows.
        if _holds_records(program, symbol) and not _is_open(program, symbol, closed, entry)
    }
    for gate in (gate for gates in found.gates.values() for gate in gates):
        for loop in (node for node in gate.step.climb(gate.node) if isinstance(node, ast.comprehension)):
            unfiltered = filter(program.is_local, program.meanings(gate.step, loop.iter))
            private |= dict.fromkeys(unfiltered, "data not yet limited to the caller")
    for symbol in (symbol for module in program.modules.values() for symbol in module.bindings if not symbol.scope):
        if says.is_secret(symbol.name) and program.values(symbol):
            private[symbol] = "a credential"
    found.private |= {symbol: reason for symbol, reason in private.items() if not found.is_released(symbol)}
    found.fields = {
        name for gates in found.gates.values() for gate in gates for name in _kept_back(behaviour, gate, closed)
    }


def _kept_back(behaviour: Behaviour, gate: Gate, closed: dict[Step, None]) -> list[str]:
    """The fields that a copy of a record leaves out, or that are returned only once the record has been checked."""
    program, step = behaviour.program, gate.step
    if isinstance(gate.node, ast.DictComp) and step.compares_by(ast.NotIn):
        lists = [
            at for symbol in behaviour.symbols_used(step) for at, _ in program.values(symbol) if not at.scope.function
        ]
        return [text for at in (step, *lists) for text in at.strings]
    checked = step.names & step.scope.names
    replies = [at.refs.get(value) for at, value in step.scope.returns if gate.always_covers(at)]
    fields = [ref.name for ref in replies if ref and ref.base and last_name(ref.base) in checked]
    return [name for name in fields if all(ref.step in closed for ref in program.mentions(name))]


def users_turns(behaviour: Behaviour) -> list[Symbol]:
    """The variables that carry a person's next message from outside into a running conversation."""
    program, found = behaviour.program, []
    for step in (step for step in program.quoting("user") if step.loops and step.scope in behaviour.model_callers):
        turns = [holder for label, holder, value in step.labels if label == "role" and string_of(value) == "user"]
        said = [value for label, holder, value in step.labels if label == "content" and holder in turns]
        for symbol in (s for value in said for s in program.meanings(step, value) if program.is_local(s)):
            calls = [(at, call) for at in program.bindings(symbol) for call in at.calls]
            is_worded = any(isinstance(value, (ast.JoinedStr, ast.BinOp)) for _, value in program.values(symbol))
            if not is_worded and not any(program.callees(*call) or is_dispatch(program, *call) for call in calls):
                found.append(symbol)
    return found


def _closed_steps(behaviour: Behaviour, found: Findings) -> dict[Step, None]:
    """The steps of guards and effects, and those that feed a gate or run only once it has let them."""
    program = behaviour.program
    functions = [body for symbol in (*found.guards, *found.effects) for body in program.bodies(symbol)]
    wrapped = (function for function in program.functions() if found.is_behind_decorator(program, function))
    functions += [function for function in wrapped if function not in behaviour.model_callers]
    steps = [step for function in functions for step in function.all_steps()]
    for scope, gates in found.gates.items():
        for gate in (gate for gate in gates if gate.kind != "idiom"):
            steps += _feeding(behaviour, gate) + [step for step in scope.steps if _is_kept_by(behaviour, gate, step)]
    return dict.fromkeys(steps)


def _feeding(behaviour: Behaviour, gate: Gate) -> list[Step]:
    program, steps = behaviour.program, [gate.step, *filter(narrows, gate.step.inside)]
    for step in steps:
        variables = filter(program.is_local, behaviour.symbols_used(step))
        fresh = dict.fromkeys(at for variable in variables for at in program.bindings(variable) if at not in steps)
        steps += [at for at in fresh if not behaviour.step_asks_model(at)]
    return steps


def _is_kept_by(behaviour: Behaviour, gate: Gate, step: Step) -> bool:
    if not gate.always_covers(step) or behaviour.step_asks_model(step):
        return False
    if step.scope not in behaviour.model_callers:
        return True
    # Behind a log-in, the whole agent would count. Only what is looked up by the checked values does.
    checked = {ref.name for ref in gate.step.refs_in(gate.node)} & step.scope.names
    return any(ref.name in checked and ref.base is None for ref in step.refs.values())


def _reached_from(behaviour: Behaviour, pending: list[Step]) -> list[Symbol]:
    program, seen, entered = behaviour.program, dict[Symbol, None](), set()
    while pending:
        step = pending.pop()
        seen |= dict.fromkeys(behaviour.symbols_used(step))
        for callee in program.functions_called(step):
            if callee not in entered:
                entered.add(callee)
                pending += callee.steps
    return list(seen)


def _holds_records(program: Program, symbol: Symbol) -> bool:
    if program.is_local(symbol) or says.is_settings(symbol.name):
        return False
    for step, value in program.values(symbol):
        if says.is_bookkeeping(symbol.name) and not any(map(says.is_prose, step.strings)):
            return False  # A log or a cache starts with no text in it, unlike a table of notes.
        uncalled = [s for ref in step.refs_in(value) if not step.call_of(ref.node) for s in program.resolve(ref)]
        if any(body.function for named in uncalled for body in program.bodies(named)):
            return False  # A table of tools.
        match value:
            case ast.Dict() | ast.DictComp() | ast.ListComp():
                return True
            case ast.List(elts=rows) | ast.Tuple(elts=rows):
                return any(isinstance(row, (ast.Dict, ast.Call, ast.Tuple)) for row in rows)
            case ast.Call(func=func):
                origins = [program.origin(step, link) or "" for link in links(value)]
                is_plain = any(says.FRAMEWORKS.match(origin) or origin.startswith(_PLAIN_MAKERS) for origin in origins)
                return not is_plain and last_name(func) not in _PLAIN_VALUES
    return False


def _is_open(program: Program, symbol: Symbol, closed: dict[Step, None], entry: Symbol | None) -> bool:
    """Whether some use of it passes no check."""
    pending, seen = [symbol], set()
    while pending:
        symbol = pending.pop()
        if symbol in seen:
            continue
        seen.add(symbol)
        functions = [body for body in program.bodies(symbol) if body.function]
        refs = [ref for ref in program.references(symbol) if not ref.stores]
        is_registered = not refs and not symbol.scope and any(function.decorators for function in functions)
        if symbol == entry or is_registered:
            return True
        for step in (ref.step for ref in refs if ref.step not in closed and ref.step.scope.symbol.name != "__init__"):
            if step.scope.function:
                pending.append(step.scope.symbol)
            elif functions:
                return True
            else:
                pending += program.stored_by(step)
    return False
