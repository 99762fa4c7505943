"""Recognise the expressions that compare the caller's identity or pick records by it."""

import ast
from collections.abc import Iterator

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.queries import sql_in
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import assigned, parameters_given
from reharness_policies.edits.source.syntax import Step, holder_name, last_name, links

_LOOKUPS = (
    "get",
    "execute",
    "query",
    "filter",
    "filter_by",
    "find",
    "find_one",
    "where",
    "eq",
    "find_many",
    "setdefault",
)
_CONTEXTS = ("deps", "context", "configurable")
MAX_DEPTH = 3


def identity_uses(behaviour: Behaviour, step: Step) -> Iterator[ast.AST]:
    """The expressions that compare the caller's identity, or look data up by it."""
    yield from filter(None, (_picked_by(behaviour, step, node) for node in _context_aliases(behaviour, step)))
    names = (*step.strings, *step.names)
    if step.inner or not any(name in _CONTEXTS or says.is_identity(name) for name in names):
        return
    for node in (node for node in step.above if is_context_field(node) and not is_identity_value(node)):
        if picking := _picked_by(behaviour, step, node):
            yield picking
    for node in filter(is_identity_value, step.above):
        parent = next(
            (n for n in step.climb(node) if not isinstance(n, (ast.Tuple, ast.List, ast.keyword, ast.Dict))), None
        )
        from_framework = any(last_name(link) in _CONTEXTS for link in links(node)[1:])
        match parent:
            case ast.Compare() if not _compares_no_one(parent):
                yield parent
            case ast.Subscript(value=holder) if holder is not node and step.scope.function:
                if not says.is_bookkeeping(last_name(holder)):
                    yield parent
            case ast.Call(func=func) if func is not node and not behaviour.asks_model(step, parent):
                looks_up = (
                    _is_lookup(behaviour, step, parent)
                    or _looks_up_by(behaviour, step, parent, node)
                    or (from_framework and last_name(func) not in ("print", "format"))
                )
                if looks_up and not says.is_bookkeeping(holder_name(func)):
                    yield parent
            case ast.Assign() if from_framework:
                yield parent


def _is_lookup(behaviour: Behaviour, step: Step, call: ast.Call) -> bool:
    is_outside = any(ref.node is call.func for ref in behaviour.outside_calls(step))
    return is_outside or last_name(call.func) in _LOOKUPS or bool(sql_in(behaviour.program, step, call))


def caller_uses(behaviour: Behaviour, step: Step) -> Iterator[ast.AST]:
    """Likewise for what the entry point was given beside the question. It is known by its name wherever it goes."""
    for ref in (ref for ref in step.refs.values() if ref.name in behaviour.caller_names and not ref.stores):
        picking = _picked_by(behaviour, step, ref.node, MAX_DEPTH)
        if picking and not (isinstance(picking, ast.Compare) and _compares_no_one(picking)):
            yield picking


def is_context_field(node: ast.AST) -> bool:
    return isinstance(node, (ast.Attribute, ast.Subscript)) and holder_name(node) in _CONTEXTS


def _context_aliases(behaviour: Behaviour, step: Step) -> Iterator[ast.AST]:
    """The variables that were set to a field of the run's context, and the calls of helpers that give one."""
    program = behaviour.program
    for call in step.calls:
        given = [value for helper in program.callees(step, call) for _, value in helper.returns]
        if any(is_context_field(link) for value in given for link in links(value) if not isinstance(value, ast.Call)):
            yield call
    module = program.modules[step.scope.path]
    if step.scope.function and any(name in module.mentions or name in module.quoted for name in _CONTEXTS):
        for ref in (ref for ref in step.refs.values() if ref.base is None and not ref.stores):
            if any(is_context_field(value) for _, value in program.values_of(step, ref.node)):
                yield ref.node


def _picked_by(behaviour: Behaviour, step: Step, node: ast.AST, depth: int = 0) -> ast.AST | None:
    """Where a value picks records, here or further on. A field of a run's context that does so is an identity."""
    program = behaviour.program
    for outer in step.climb(node):
        is_field = isinstance(outer, (ast.Attribute, ast.Subscript)) and outer.value is node
        if not is_field and not isinstance(outer, (ast.Tuple, ast.List, ast.Dict, ast.keyword)):
            break
        node = outer
    takers, parent = assigned(program, step, node), step.above.get(node)
    match parent:
        case ast.Compare(ops=[ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], left=left, comparators=[right]):
            return None if isinstance(left, ast.Constant) or isinstance(right, ast.Constant) else parent
        case ast.Subscript(value=table) if table is not node:
            return None if says.is_bookkeeping(last_name(table)) or says.is_settings(last_name(table)) else parent
        case ast.Call(func=func) if func is not node and not behaviour.asks_model(step, parent):
            table_name = holder_name(func)
            holds_records = not (says.is_bookkeeping(table_name) or says.is_settings(table_name))
            if holds_records and _is_lookup(behaviour, step, parent):
                return parent
            takers = parameters_given(program, step, parent, node)
    uses = [
        use for taker in takers if depth < MAX_DEPTH and program.is_local(taker) for use in program.references(taker)
    ]
    return parent if any(_picked_by(behaviour, u.step, u.node, depth + 1) for u in uses if not u.stores) else None


def _looks_up_by(behaviour: Behaviour, step: Step, call: ast.Call, identity: ast.AST) -> bool:
    """Whether a function picks records by the identity that it is given, under a name that does not show it."""
    program = behaviour.program
    argument = next(node for node in (identity, *step.climb(identity)) if step.above.get(node) is call)
    parameters = [p for p in parameters_given(program, step, call, argument) if not says.is_identity(p.name)]
    for use in (use for p in parameters if program.is_local(p) for use in program.references(p)):
        outer = next((n for n in use.step.climb(use.node) if not isinstance(n, (ast.Tuple, ast.List))), None)
        is_key = isinstance(outer, ast.Subscript) and outer.slice is use.node
        if (
            is_key
            or isinstance(outer, ast.Compare)
            or (isinstance(outer, ast.Call) and _is_lookup(behaviour, use.step, outer))
        ):
            return not (is_key and says.is_bookkeeping(last_name(outer)))
    return False


def _compares_no_one(comparison: ast.Compare) -> bool:
    """Whether it looks at a chat message's role, or only at whether an identity is given."""
    sides = [n for side in (comparison.left, *comparison.comparators) for n in getattr(side, "elts", [side])]
    is_message = any(says.is_conversation(last_name(link)) for side in sides for link in links(side))
    constants = [side.value for side in sides if isinstance(side, ast.Constant)]
    return any(is_message or value in says.CHAT_ROLES or not value for value in constants)


def is_identity_value(node: ast.AST) -> bool:
    """Whether an expression is the caller's identity, or a field of it such as `user.id`."""
    if isinstance(node, ast.Call):
        return last_name(node.func) == "get" and says.is_identity(last_name(node))
    names = [last_name(node), holder_name(node)]
    is_given = names[1] in _CONTEXTS and names[0].endswith("_id")
    return isinstance(getattr(node, "ctx", None), ast.Load) and (is_given or any(map(says.is_identity, names)))
