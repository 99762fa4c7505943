"""Where a value goes, and which steps can change it."""

import ast
from collections.abc import Iterator

from reharness_policies.edits.program import Program
from reharness_policies.edits.syntax import COMPREHENSIONS, FUNCTIONS, Ref, Scope, Step, Symbol, last_name, string_of
from reharness_policies.edits.vocabulary import MUTATORS

COLLECTIONS = (ast.List, ast.Tuple, ast.Set, ast.Dict)
READERS = ("get", "values", "items", "keys", "copy")
COPIERS = ("list", "tuple", "set", "dict", "sorted", "reversed", "iter", "enumerate", "zip", "filter", "copy")
_PASSING = (ast.IfExp, ast.BoolOp, ast.Await, ast.Starred, ast.keyword, ast.Lambda)
_CHANGES_ITS_ARGUMENT = MUTATORS | {"setattr", "delattr", "setitem", "delitem", "shuffle", "heappush", "heappop", "ior"}
_TYPES = ("dict", "list", "set", "operator", "random", "heapq")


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
        case ast.arguments() if step.inner:
            return [
                Symbol(step.scope.path, step.inner.name, p)
                for p in step.inner.parameters
                if default(step.inner, p) is node
            ]
    if isinstance(step.node, (ast.For, ast.AsyncFor)) and step.node.iter is node:
        return targets(program, step, step.node.target)
    return []


def default(function: Scope, parameter: str) -> ast.expr | None:
    if not function.function:
        return None
    given = function.function.args
    pairs = [
        *zip(reversed(given.posonlyargs + given.args), reversed(given.defaults), strict=False),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    return next((value for argument, value in pairs if argument.arg == parameter), None)


def inputs(program: Program, callee: Scope) -> tuple[Scope, list[str]]:
    """The scope whose variables a call fills, and their names in order: parameters, or a record's fields."""
    if callee.is_class:
        family = [m for m in program.members("__init__") if program.related(callee.symbol, program.homes(m)[0].symbol)]
        own = [m for m in family if (m.path, m.scope) == (callee.path, callee.name)]
        initialisers = [body for member in own or family for body in program.bodies(member)]
        if not initialisers:
            return callee, [last_name(s.node.target) for s in callee.steps if isinstance(s.node, ast.AnnAssign)]
        callee = initialisers[0]
    return callee, callee.parameters[1:] if callee.receiver else callee.parameters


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
    found = []
    for callee in program.callees(step, call):
        scope, names = inputs(program, callee)
        filled = [
            n
            for n in names
            if any(step.within(argument, a) or step.within(a, argument) for a in arguments(call, scope, names, n))
        ]
        found += [Symbol(scope.path, scope.name, name) for name in filled]
    return found


def calls_of(program: Program, symbol: Symbol) -> list[tuple[Step, ast.Call]]:
    return [(ref.step, call) for ref in program.references(symbol) if (call := ref.step.call_of(ref.node))]


def changes(program: Program, ref: Ref) -> list[Step]:
    """The steps by which the object that `ref` mentions is changed in place, through any alias."""
    return list(_changes(program, ref.step, ref.node, 0, set()))


def _changes(program: Program, step: Step, node: ast.AST, wraps: int, seen: set[tuple[Symbol, int]]) -> Iterator[Step]:
    """`wraps` counts the fresh containers around the object; changing one of those leaves it alone."""
    onward: list[tuple[Symbol, int]] = []
    while True:
        parent = step.above.get(node)
        is_loop = isinstance(parent, ast.comprehension) or parent is None
        stores_into = isinstance(parent, ast.Assign) and any(isinstance(t, ast.Subscript) for t in parent.targets)
        depth = max(0, wraps - 1) if is_loop else wraps + stores_into
        onward += [(symbol, depth) for symbol in assigned(program, step, node)]
        if isinstance(parent, (ast.Attribute, ast.Subscript)) and parent.value is node:
            method = parent.attr if isinstance(parent, ast.Attribute) else ""
            is_own_field = isinstance(parent, ast.Attribute) and program.meanings(step, parent)
            if not wraps and (not isinstance(parent.ctx, ast.Load) or (method in MUTATORS and not is_own_field)):
                yield step
                break
            call = step.call_of(parent)
            if call and method and method not in (*READERS, "pop", "setdefault"):
                break
            wraps = max(wraps, 1) if method in ("copy", "values", "items") else max(0, wraps - 1)
            node = call or parent
        elif isinstance(parent, ast.AugAssign) and parent.target is node:
            if not wraps and (isinstance(parent.op, (ast.BitOr, ast.BitAnd)) or isinstance(parent.value, COLLECTIONS)):
                yield step
            break
        elif isinstance(parent, ast.Call) and parent.func is not node:
            name = last_name(parent.func)
            onward += [(symbol, wraps) for symbol in parameters_given(program, step, parent, node)]
            receiver = parent.func.value if isinstance(parent.func, ast.Attribute) else None
            if name in _CHANGES_ITS_ARGUMENT and (receiver is None or last_name(receiver) in _TYPES):
                if node in parent.args[:1] and not program.callees(step, parent):
                    yield step
            elif name in MUTATORS and receiver:
                onward += [(symbol, wraps + 1) for symbol in targets(program, step, receiver)]
            if name not in (*COPIERS, "next", "min", "max", "getattr", "cast"):
                break
            node, wraps = parent, max(wraps, 1) if name in COPIERS else max(0, wraps - 1)
        elif isinstance(parent, (*COLLECTIONS, *COMPREHENSIONS)):
            unpacked = isinstance(above := step.above.get(parent), ast.Assign) and isinstance(
                above.targets[0], ast.Tuple
            )
            node, wraps = parent, wraps + (not unpacked)
        elif isinstance(parent, (*_PASSING, ast.NamedExpr)):
            node = parent
        else:
            if isinstance(parent, (ast.Return, ast.Yield)) and (step.scope.symbol, ~wraps) not in seen and wraps < 4:
                seen.add((step.scope.symbol, ~wraps))
                for caller, call in calls_of(program, step.scope.symbol):
                    if found := list(_changes(program, caller, call, wraps, seen)):
                        yield from (step, caller, *found)
            break
    for symbol, depth in onward:
        if (symbol, depth) not in seen and depth < 4:
            seen.add((symbol, depth))
            for alias in program.references(symbol):
                if found := list(_changes(program, alias.step, alias.node, depth, seen)):
                    yield from (step, *found)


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
