"""Tell a check by its shape, whatever its names: it weighs who is asking, or for what, and may then refuse."""

import ast
from collections.abc import Iterator

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import COLLECTIONS
from reharness_policies.edits.source.syntax import ORDERINGS, Ref, Scope, Step, last_name, links, parts_of

_PLAIN_TESTS = ("len", "isinstance", "callable", "hasattr", "type", "match", "fullmatch", "search", "exists", "is_file")


def weighs_and_refuses(behaviour: Behaviour, step: Step) -> bool:
    if not isinstance(step.node, (ast.If, ast.Assert)) or not step.scope.function or step.handles_error:
        return False
    if not any(at.refuses for at in (step, *step.children)) or any(map(behaviour.step_asks_model, step.inside)):
        return False
    terms = [term for term in _terms(step.node.test) if not _is_plain(step, term)]
    refs = [ref for term in terms for ref in step.refs_in(term)]
    if any(ref.name in behaviour.caller_names and ref.node not in terms for ref in refs):
        return True
    function = step.scope
    # One that goes on to act is an effect, which is protected whole and which the sandbox can intercept.
    acts = not says.is_lookup(function.symbol.name) and any(map(behaviour.acts_here, function.steps[step.last + 1 :]))
    if acts or function in behaviour.model_callers or any(map(_reports_misuse, step.children)):
        return False
    return any(_weighs(behaviour, step, term) for term in terms) and _is_near_outside(behaviour, function)


def vets_lookup(behaviour: Behaviour, step: Step) -> bool:
    """Whether a function that only reads calls a helper to refuse for it. One that acts is an effect instead."""
    function = step.scope
    if not function.function or function in behaviour.model_callers or "__init__" in step.names:
        return False
    if not behaviour.only_refuses(step) or behaviour.is_action(function):
        return False
    later = function.steps[step.index + 1 :]
    return not behaviour.caller_names.isdisjoint(step.names) or any(map(behaviour.reaches_outside, later))


def _reports_misuse(step: Step) -> bool:
    return isinstance(step.node, ast.Raise) and last_name(step.node.exc) in ("TypeError", "NotImplementedError")


def _is_near_outside(behaviour: Behaviour, function: Scope) -> bool:
    """A refusal that holds back nothing from outside only keeps a calculation sound."""
    users = (ref.step.scope for ref in behaviour.program.references(function.symbol))
    given = [*function.parameters, *(function.header.scope.parameters if function.header else ())]
    is_layer = any(last_name(call.func) in given for step in function.steps for call in step.calls)
    is_layer |= function.symbol in behaviour.called_in_turn
    return is_layer or any(any(map(behaviour.reaches_outside, scope.steps)) for scope in {function, *users})


def record_filters(behaviour: Behaviour, step: Step) -> Iterator[ast.AST]:
    """The conditions by which a function that reads from outside keeps some records back."""
    if step.scope in behaviour.model_callers or not any(isinstance(n, ast.comprehension) and n.ifs for n in step.above):
        return
    if any(map(behaviour.outside_calls, step.scope.steps)):
        for test in (test for node in step.above if isinstance(node, ast.comprehension) for test in node.ifs):
            terms = [term for term in _terms(test) if not _is_plain(step, term) and not _matches_text(term)]
            yield from [test] if any(_weighs(behaviour, step, term) for term in terms) else []


def _matches_text(term: ast.expr) -> bool:
    """`word in record.title` searches; `record.owner in team` permits."""
    is_within = isinstance(term, ast.Compare) and isinstance(term.ops[0], ast.In)
    return is_within and not isinstance(getattr(term, "left", None), (ast.Attribute, ast.Subscript))


def _terms(test: ast.expr) -> list[ast.expr]:
    match test:
        case ast.BoolOp(values=parts):
            return [term for part in parts for term in _terms(part)]
        case ast.UnaryOp(op=ast.Not(), operand=inner) | ast.Await(value=inner):
            return _terms(inner)
    return [test]


def _is_plain(step: Step, term: ast.expr) -> bool:
    """Whether it only looks at a value's form, at whether something was found, or at how a request went."""
    names = [last_name(node) for node in ast.walk(term)]
    if any(name in _PLAIN_TESTS or says.is_outcome(name) or says.is_loop_bound(name) for name in names):
        return True
    match term:
        case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=None)]):
            return True
        case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[table]):
            if isinstance(key, ast.Name) and isinstance(table, COLLECTIONS):
                return all(isinstance(choice, ast.Constant) for choice in parts_of(table))
            uses = (ref.step.above.get(ref.node) for ref in step.scope.mentions.get(last_name(table), ()))
            return any(isinstance(use, ast.Subscript) and last_name(use.slice) == last_name(key) for use in uses)
    return False


def _weighs(behaviour: Behaviour, step: Step, term: ast.expr) -> bool:
    refs = step.refs_in(term)
    if any(ref in behaviour.outside_calls(step) for ref in refs):
        return True
    if isinstance(term, ast.Name):
        return any(_is_verdict(behaviour, *given) for given in behaviour.program.values_of(step, term))
    if not isinstance(term, ast.Compare):
        return _is_field(term)
    sides = [term.left, *term.comparators]
    sets_bound = any(isinstance(op, (*ORDERINGS, ast.In, ast.NotIn)) for op in term.ops)
    numbers = [side.value for side in sides if isinstance(side, ast.Constant) and isinstance(side.value, (int, float))]
    has_limit = any(number > 1 for number in numbers) or any(_is_setting(behaviour, ref) for ref in refs)
    return any(map(_is_field, sides)) or (sets_bound and has_limit)


def _is_verdict(behaviour: Behaviour, step: Step, value: ast.expr) -> bool:
    if any(isinstance(term, ast.Compare) and _weighs(behaviour, step, term) for term in _terms(value)):
        return True
    return any(ref.name == last_name(value) and not says.is_lookup(ref.name) for ref in behaviour.outside_calls(step))


def _is_field(node: ast.expr) -> bool:
    """Of a person, a session or a record."""
    return isinstance(node, (ast.Attribute, ast.Subscript)) and not any(
        isinstance(link, ast.Call) or says.is_bookkeeping(last_name(link)) for link in links(node)
    )


def _is_setting(behaviour: Behaviour, ref: Ref) -> bool:
    program = behaviour.program
    return any(program.values(symbol) and not program.is_local(symbol) for symbol in program.resolve(ref))
