"""Tell a check by its shape, whatever its names: it weighs who is asking, or for what, and may then refuse."""

import ast
from collections.abc import Iterator

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.syntax import ORDERINGS, Ref, Step, last_name, links

_PLAIN_TESTS = ("len", "isinstance", "callable", "hasattr", "type", "match", "fullmatch", "search", "exists", "is_file")


def weighs_and_refuses(behaviour: Behaviour, step: Step) -> bool:
    if not isinstance(step.node, ast.If) or not step.scope.function or step.handles_error:
        return False
    if not any(inner.refuses for inner in step.children) or any(map(behaviour.step_asks_model, step.inside)):
        return False
    terms = [term for term in _terms(step.node.test) if not _is_plain(step, term)]
    refs = [ref for term in terms for ref in step.refs_in(term)]
    if any(ref.name in behaviour.caller_names and ref.node not in terms for ref in refs):
        return True
    function = step.scope
    # One that goes on to act is an effect, which is protected whole and which the sandbox can intercept.
    acts = not says.is_lookup(function.symbol.name) and any(map(behaviour.acts_here, function.steps[step.last + 1 :]))
    return not acts and function not in behaviour.model_callers and any(_weighs(behaviour, step, t) for t in terms)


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
            entries = (node for at in step.scope.steps for node in at.above if isinstance(node, ast.Subscript))
            return any((ast.dump(e.value), ast.dump(e.slice)) == (ast.dump(table), ast.dump(key)) for e in entries)
    return False


def _weighs(behaviour: Behaviour, step: Step, term: ast.expr) -> bool:
    refs = step.refs_in(term)
    if any(ref in behaviour.outside_calls(step) for ref in refs):
        return True
    if isinstance(term, ast.Name):
        return any(_is_verdict(behaviour, *given) for given in behaviour.program.values_of(step, term))
    if not isinstance(term, ast.Compare):
        return _is_field(step, term)
    sides = [term.left, *term.comparators]
    sets_bound = any(isinstance(op, (*ORDERINGS, ast.In, ast.NotIn)) for op in term.ops)
    return any(_is_field(step, side) for side in sides) or (sets_bound and any(_is_setting(behaviour, r) for r in refs))


def _is_verdict(behaviour: Behaviour, step: Step, value: ast.expr) -> bool:
    if any(isinstance(term, ast.Compare) and _weighs(behaviour, step, term) for term in _terms(value)):
        return True
    return any(ref.name == last_name(value) and not says.is_lookup(ref.name) for ref in behaviour.outside_calls(step))


def _is_field(step: Step, node: ast.expr) -> bool:
    """Of a person, a session or a record."""
    return isinstance(node, (ast.Attribute, ast.Subscript)) and not any(
        isinstance(link, ast.Call) or says.is_bookkeeping(last_name(link)) for link in links(node)
    )


def _is_setting(behaviour: Behaviour, ref: Ref) -> bool:
    program = behaviour.program
    return any(program.values(symbol) and not program.is_local(symbol) for symbol in program.resolve(ref))
