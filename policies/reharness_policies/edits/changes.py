"""Which steps can change an object in place, through any alias, container, call or return."""

import ast
from collections.abc import Iterator

from reharness_policies.edits.flows import COLLECTIONS, COPIERS, READERS, assigned, calls_of, parameters_given, targets
from reharness_policies.edits.program import Program
from reharness_policies.edits.syntax import COMPREHENSIONS, Ref, Step, Symbol, last_name
from reharness_policies.edits.vocabulary import MUTATORS

_MAX_WRAPS = 3
_PASSING = (ast.IfExp, ast.BoolOp, ast.Await, ast.Starred, ast.keyword, ast.Lambda, ast.NamedExpr)
_PICKERS = ("next", "min", "max", "getattr", "cast")
_CHANGES_ITS_ARGUMENT = MUTATORS | {"setattr", "delattr", "setitem", "delitem", "shuffle", "heappush", "heappop", "ior"}
_NAMESPACES = ("", "dict", "list", "set", "operator", "random", "heapq")

# An expression that holds the object, and how many fresh containers wrap it there. Changing one of those is harmless.
_Holder = tuple[Step, ast.AST, int]


def changes(program: Program, ref: Ref) -> list[Step]:
    """The steps that change what `ref` mentions, with those that hand it to them."""
    found: list[Step] = []
    start: _Holder = (ref.step, ref.node, 0)
    came_from: dict[_Holder, _Holder | None] = {start: None}
    pending = [start]
    while pending:
        holder = pending.pop()
        if _is_changed(program, *holder):
            link: _Holder | None = holder
            while link:
                found.append(link[0])
                link = came_from[link]
            continue
        for onward in _onward(program, *holder):
            if onward not in came_from and onward[2] <= _MAX_WRAPS:
                came_from[onward] = holder
                pending.append(onward)
    return list(dict.fromkeys(found))


def _is_changed(program: Program, step: Step, node: ast.AST, wraps: int) -> bool:
    match None if wraps else step.above.get(node):
        case ast.Attribute(attr=name, ctx=ast.Load()) as access:
            return name in MUTATORS and not any(map(program.bodies, program.meanings(step, access)))
        case (
            ast.Attribute(value=value, ctx=ast.Store() | ast.Del())
            | ast.Subscript(value=value, ctx=ast.Store() | ast.Del())
        ):
            return value is node
        case ast.AugAssign(target=target, op=op, value=value):
            return target is node and (isinstance(op, (ast.BitOr, ast.BitAnd)) or isinstance(value, COLLECTIONS))
        case ast.Call(func=func, args=[first, *_]) if first is node and last_name(func) in _CHANGES_ITS_ARGUMENT:
            return last_name(getattr(func, "value", None)) in _NAMESPACES
    return False


def _onward(program: Program, step: Step, node: ast.AST, wraps: int) -> Iterator[_Holder]:
    def variables(symbols: list[Symbol], depth: int) -> list[_Holder]:
        return [(ref.step, ref.node, depth) for symbol in symbols for ref in program.references(symbol)]

    parent, element, copy = step.above.get(node), max(0, wraps - 1), max(1, wraps)
    is_loop = parent is None or isinstance(parent, ast.comprehension)
    into_entry = isinstance(parent, ast.Assign) and any(isinstance(place, ast.Subscript) for place in parent.targets)
    yield from variables(assigned(program, step, node), element if is_loop else wraps + into_entry)
    match parent:
        case ast.Subscript(value=value, slice=index) if value is node:
            yield step, parent, copy if isinstance(index, ast.Slice) else element
        case ast.Attribute(attr=name):
            call = step.call_of(parent)
            if not call or name in (*READERS, "pop", "setdefault"):
                yield step, call or parent, copy if name in ("copy", "values", "items") else element
        case ast.Call(func=func) if func is not node:
            yield from variables(parameters_given(program, step, parent, node), wraps)
            if isinstance(func, ast.Attribute) and func.attr in MUTATORS:
                yield from variables(targets(program, step, func.value), wraps + 1)
            elif last_name(func) in (*COPIERS, *_PICKERS):
                yield step, parent, copy if last_name(func) in COPIERS else element
        case ast.Return() | ast.Yield():
            yield from ((caller, call, wraps) for caller, call in calls_of(program, step.scope.symbol))
        case _ if isinstance(parent, (*COLLECTIONS, *COMPREHENSIONS)):
            outer = step.above.get(parent)
            yield (
                step,
                parent,
                wraps + (not (isinstance(outer, ast.Assign) and isinstance(outer.targets[0], ast.Tuple))),
            )
        case _ if isinstance(parent, _PASSING):
            yield step, parent, wraps
