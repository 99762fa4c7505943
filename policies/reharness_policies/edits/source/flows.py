"""Where a value goes, and in which order steps can run."""

import ast
from collections.abc import Container

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import FUNCTIONS, Ref, Scope, Step, Symbol, last_name, links, string_of

COLLECTIONS = (ast.List, ast.Tuple, ast.Set, ast.Dict)
READERS = ("get", "values", "items", "keys", "copy")
COPIERS = ("list", "tuple", "set", "dict", "sorted", "reversed", "iter", "enumerate", "zip", "filter", "copy")


def key_read(ref: Ref) -> str | None:
    """The one key or attribute that a mention looks at: "user" in `request["user"]`."""
    parent = ref.step.above.get(ref.node)
    if isinstance(parent, ast.Subscript) and parent.value is ref.node:
        return string_of(parent.slice)
    if isinstance(parent, ast.Attribute):
        call = ref.step.call_of(parent)
        if call is None:
            return parent.attr
        return string_of(call.args[0]) if call.args and parent.attr in ("get", "pop", "setdefault") else None
    return None


def keys_read(program: Program, ref: Ref) -> list[str | None]:
    """Likewise, but looking into the function that it is handed to."""
    call = ref.step.above.get(ref.node)
    if not isinstance(call, ast.Call) or call.func is ref.node:
        return [key_read(ref)]
    parameters = parameters_given(program, ref.step, call, ref.node)
    keys = {key_read(use) if program.is_local(p) else None for p in parameters for use in program.references(p)}
    return [None] if None in keys or not keys else [*sorted(filter(None, keys))]


def targets(program: Program, step: Step, node: ast.AST) -> list[Symbol]:
    """The variables that an assignment target, or a collection that is added to, stands for."""
    if isinstance(node, (ast.Tuple, ast.List)):
        return [symbol for element in node.elts for symbol in targets(program, step, element)]
    if isinstance(node, (ast.Subscript, ast.Starred)):
        return targets(program, step, node.value)
    found = [s for s in program.meanings(step, node) if not program.imports(s)]
    return found or (targets(program, step, node.value) if isinstance(node, ast.Attribute) else [])


def assigned(program: Program, step: Step, node: ast.AST) -> list[Symbol]:
    """The variables that take the value of `node`, or its elements."""
    match step.above.get(node):
        case ast.Assign(targets=places, value=value) if value is node:
            return [symbol for place in places for symbol in targets(program, step, place)]
        case ast.AnnAssign(target=place) | ast.AugAssign(target=place) | ast.NamedExpr(target=place):
            return targets(program, step, place) if place is not node else []
        case ast.comprehension(target=place, iter=value) | ast.withitem(optional_vars=place, context_expr=value):
            return targets(program, step, place) if place and value is node else []
        case ast.arguments() as given if step.inner:
            return [
                Symbol(step.scope.path, step.inner.name, p) for p in step.inner.parameters if default(given, p) is node
            ]
    if isinstance(step.node, (ast.For, ast.AsyncFor)) and step.node.iter is node:
        return targets(program, step, step.node.target)
    return []


def default(given: ast.arguments, parameter: str) -> ast.expr | None:
    pairs = [
        *zip(reversed(given.posonlyargs + given.args), reversed(given.defaults), strict=False),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    return next((value for argument, value in pairs if argument.arg == parameter), None)


def arguments(call: ast.Call, scope: Scope, names: list[str], name: str) -> list[ast.expr]:
    """The arguments of a call that may fill the parameter `name`."""
    given = scope.function.args if scope.function else None
    if given and given.kwarg and name == given.kwarg.arg:
        return [keyword.value for keyword in call.keywords if keyword.arg not in names]
    position = names.index(name) if name in names else len(call.args)
    if given and given.vararg and name == given.vararg.arg:
        return call.args[position:]
    named = [keyword.value for keyword in call.keywords if keyword.arg in (name, None)]
    spread = any(isinstance(argument, ast.Starred) for argument in call.args)
    return named + (call.args if spread else call.args[position : position + 1])


def parameters_given(program: Program, step: Step, call: ast.Call, argument: ast.AST) -> list[Symbol]:
    return [symbol for callee in program.callees(step, call) for symbol in filled_by(program, callee, call, argument)]


def filled_by(program: Program, callee: Scope, call: ast.Call, argument: ast.AST) -> list[Symbol]:
    """The parameters that one argument, or keyword, of a call may fill."""
    scope, names = program.inputs(callee)
    given = scope.function.args if scope.function else None
    if isinstance(argument, ast.keyword):
        rest = [given.kwarg.arg] if given and given.kwarg else []
        filled = names if argument.arg is None else [argument.arg] if argument.arg in names else rest
    elif any(isinstance(other, ast.Starred) for other in call.args):
        filled = names
    else:
        position = call.args.index(argument) if argument in call.args else len(names)
        rest = [given.vararg.arg] if given and given.vararg and given.vararg.arg in names[:position] else []
        filled = rest or names[position : position + 1]
    return [Symbol(scope.path, scope.name, name) for name in filled]


def calls_of(program: Program, symbol: Symbol) -> list[tuple[Step, ast.Call]]:
    return [(ref.step, call) for ref in program.references(symbol) if (call := ref.step.call_of(ref.node))]


def calls_any(program: Program, step: Step, symbols: Container[Symbol]) -> bool:
    return any(symbol in symbols for call in step.calls for symbol in program.meanings(step, call.func))


def dispatches(program: Program, step: Step) -> bool:
    return any(is_dispatch(program, step, call) for call in step.calls)


def is_dispatch(program: Program, step: Step, call: ast.Call) -> bool:
    """Whether a call runs a function that was picked from a table."""
    variables = [s for s in program.meanings(step, call.func)[:1] if program.is_local(s) and program.values(s)]
    is_picked = isinstance(call.func, (ast.Subscript, ast.Call)) or bool(variables)
    return is_picked or last_name(call.func) in ("invoke", "ainvoke")


def narrows(step: Step) -> bool:
    """Whether a step takes from a value or reworks it, as when a check hides some fields of a record."""
    if step.scope.function is None or any(map(says.is_bookkeeping, step.names)):
        return False
    stored, read = ({ref.name for ref in step.refs.values() if ref.stores is stores} for stores in (True, False))
    fills_entry = isinstance(step.node, ast.Assign) and isinstance(step.node.targets[0], ast.Subscript)
    return bool(stored & read) or fills_entry or "pop" in read or isinstance(step.node, ast.Delete)


def decorated(ref: Ref) -> Scope | None:
    """The function that a mention decorates."""
    inner = ref.step.inner
    return inner if inner and any(ref.node in links(decorator) for decorator in inner.decorators) else None


def decorators_of(program: Program, function: Scope) -> list[Symbol]:
    refs = function.header.refs.values() if function.header else ()
    return [symbol for ref in refs if decorated(ref) for symbol in program.resolve(ref)]


def may_precede(earlier: Step, step: Step) -> bool:
    """Whether `earlier` can run before `step` in one call of their function."""
    if earlier.scope is not step.scope or not step.scope.function:
        return True
    if any(loop.holds(earlier) for loop in step.loops):
        return True
    if earlier.index > step.index:
        return False
    mine = dict(step.ancestors)
    for outer, branch in earlier.ancestors:
        if outer in mine:
            return not (isinstance(outer.node, ast.If) and mine[outer] != branch)
        ends = isinstance(outer.node, ast.If) and isinstance(getattr(outer.node, branch)[-1], ast.Return)
        if (
            ends
            and not earlier.is_exit
            and not earlier.loops
            and not any(hasattr(s.node, "handlers") for s, _ in outer.ancestors)
        ):
            return False
    return True


def dominates(earlier: Step, step: Step) -> bool:
    """Whether every path to `step` passes `earlier`."""
    if earlier.scope is not step.scope or earlier.index >= step.index:
        return False
    return earlier.parent is None or (earlier.parent, earlier.branch) in step.ancestors


def reaching(candidates: list[Step], bindings: list[Step], step: Step) -> list[Step]:
    """Those of the steps that set or change a local variable whose work can still be there at `step`."""
    fresh = [b for b in bindings if dominates(b, step) and isinstance(b.node, (ast.Assign, ast.For, *FUNCTIONS))]
    fresh = [b for b in fresh if not isinstance(b.node, ast.For) or b.holds(step)]
    if not fresh:
        return [c for c in candidates if may_precede(c, step)]
    latest = fresh[-1]
    repeats = [loop for loop in step.loops if not loop.holds(latest)]
    return [
        c
        for c in candidates
        if c.scope is not step.scope
        or (latest.index <= c.index <= step.index and may_precede(c, step))
        or any(loop.holds(c) for loop in repeats)
    ]
