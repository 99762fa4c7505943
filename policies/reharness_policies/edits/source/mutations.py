"""Which steps can change an object in place, through any alias, container, call or return."""

import ast
from collections.abc import Iterator

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.flows import (
    COLLECTIONS,
    COPIERS,
    READERS,
    assigned,
    calls_of,
    filled_by,
    is_dispatch,
    parameters_given,
    targets,
)
from reharness_policies.edits.source.memory import cached_method
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import COMPREHENSIONS, Ref, Step, Symbol, holder_name, last_name, parts_of

_MAX_WRAPS = 3
_PASSING = (ast.IfExp, ast.BoolOp, ast.Await, ast.Starred, ast.keyword, ast.Lambda, ast.NamedExpr)
_PICKERS = ("next", "min", "max", "getattr", "cast")
_CHANGES_ITS_ARGUMENT = {
    *says.MUTATORS,
    "setattr",
    "delattr",
    "setitem",
    "delitem",
    "shuffle",
    "heappush",
    "heappop",
    "ior",
}
_SETTERS = ("set", "read_dict", "read_string", "add_argument", "set_defaults")  # of a parser of settings
_NAMESPACES = ("", "dict", "list", "set", "operator", "random", "heapq")

# An expression or variable that holds the object, and how many fresh containers wrap it there. Changing one of those
# containers leaves the object alone.
_Holder = tuple[Step, ast.AST, int] | tuple[Symbol, int]


class Aliases:
    """Where each holder passes its object on to."""

    def __init__(self, program: Program) -> None:
        self._program = program

    @cached_method
    def after(self, holder: _Holder) -> list[_Holder] | None:
        """None where the object is changed."""
        if len(holder) == 3:
            return None if _is_changed(self._program, *holder) else list(_onward(self._program, *holder))
        symbol, wraps = holder
        return [(ref.step, ref.node, wraps) for ref in self._program.references(symbol) if wraps <= _MAX_WRAPS]


class Mutations:
    """Searches share what they have seen, so all of them together pass each expression once."""

    def __init__(self, aliases: Aliases, *, enters_conversations: bool) -> None:
        self._aliases, self._enters_conversations = aliases, enters_conversations
        self._given_by: dict[_Holder, list[_Holder]] = {}
        self._changed: set[_Holder] = set()

    def through(self, ref: Ref) -> tuple[bool, list[Step]]:
        """Whether what `ref` mentions can be changed from there, and by which steps that no earlier search found."""
        start = (ref.step, ref.node, 0)
        if start in self._given_by:
            return start in self._changed, []
        self._given_by[start] = []
        pending, found, changed = list[_Holder]([start]), [], list[_Holder]()
        for holder in pending:
            onward = self._aliases.after(holder)
            if len(holder) == 3 and onward is None:
                found.append(holder[0])
                changed.append(holder)
            if not onward or (not self._enters_conversations and _is_conversation_field(holder)):
                continue
            for following in onward:
                if following not in self._given_by:
                    pending.append(following)
                self._given_by.setdefault(following, []).append(holder)
                if following in self._changed:
                    changed.append(holder)
        for holder in changed:
            if holder not in self._changed:
                self._changed.add(holder)
                changed += self._given_by[holder]
        return start in self._changed, found


def _is_conversation_field(holder: _Holder) -> bool:
    field = holder[0].above.get(holder[1]) if len(holder) == 3 else None
    return isinstance(field, (ast.Attribute, ast.Subscript)) and says.is_conversation(last_name(field))


def _is_changed(program: Program, step: Step, node: ast.AST, wraps: int) -> bool:
    match None if wraps else step.above.get(node):
        case ast.Attribute(attr=name, ctx=ast.Load()) as access:
            return (name in says.MUTATORS or name in _SETTERS) and not program.bodies_of(step, access)
        case (
            ast.Attribute(value=value, ctx=ast.Store() | ast.Del())
            | ast.Subscript(value=value, ctx=ast.Store() | ast.Del())
        ):
            return value is node
        case ast.AugAssign(target=target, op=op, value=value):
            return target is node and (isinstance(op, (ast.BitOr, ast.BitAnd)) or isinstance(value, COLLECTIONS))
        case ast.Call(func=func, args=[first, *_]) if first is node and last_name(func) in _CHANGES_ITS_ARGUMENT:
            return holder_name(func) in _NAMESPACES
    return False


def _variables(symbols: list[Symbol], wraps: int) -> list[_Holder]:
    return [(symbol, wraps) for symbol in symbols if not says.is_conversation(symbol.name)]


def _onward(program: Program, step: Step, node: ast.AST, wraps: int) -> Iterator[_Holder]:

    parent, element, copy = step.above.get(node), max(0, wraps - 1), max(1, wraps)
    is_loop = parent is None or isinstance(parent, ast.comprehension)
    into_entry = isinstance(parent, ast.Assign) and any(isinstance(place, ast.Subscript) for place in parent.targets)
    yield from _variables(assigned(program, step, node), element if is_loop else wraps + into_entry)
    match parent:
        case ast.Subscript(value=value, slice=index) if value is node:
            yield step, parent, copy if isinstance(index, ast.Slice) else element
        case ast.Attribute(attr=name):
            call = step.call_of(parent)
            if not call or name in (*READERS, "pop", "setdefault"):
                yield step, call or parent, copy if name in ("copy", "values", "items") else element
        case ast.Call(func=func) if func is not node:
            yield from _variables(parameters_given(program, step, parent, node), wraps)
            yield from _variables(_callback_parameters(program, step, parent), element)
            if is_dispatch(program, step, parent) and not program.callees(step, parent):
                yield from _variables(_tool_parameters(program, parent, node), wraps)
            if isinstance(func, ast.Attribute) and func.attr in says.MUTATORS:
                yield from _variables(targets(program, step, func.value), wraps + 1)
            elif last_name(func) in (*COPIERS, *_PICKERS):
                yield step, parent, copy if last_name(func) in COPIERS else element
        case ast.Return() | ast.Yield() if wraps <= _MAX_WRAPS:
            yield from ((caller, call, wraps) for caller, call in calls_of(program, step.scope.symbol))
        case _ if isinstance(parent, (*COLLECTIONS, *COMPREHENSIONS)):
            outer = step.above.get(parent)
            is_unpacked = isinstance(outer, ast.Assign) and isinstance(outer.targets[0], ast.Tuple)
            yield step, parent, wraps if is_unpacked else wraps + 1
        case _ if isinstance(parent, _PASSING):
            yield step, parent, wraps


def _tool_parameters(program: Program, call: ast.Call, argument: ast.AST) -> list[Symbol]:
    """Any function that is handed around may be the one that a table gave. A spread reply reaches only that one."""
    if isinstance(argument, ast.Starred) or (isinstance(argument, ast.keyword) and not argument.arg):
        return []
    return [symbol for tool in program.handed_around for symbol in filled_by(program, tool, call, argument)]


def _callback_parameters(program: Program, step: Step, call: ast.Call) -> list[Symbol]:
    """The parameters of the lambdas and functions that a call is given, or that a called variable holds."""
    given = [(step, node) for node in parts_of(call)]
    given += [(step, call.func)] if isinstance(call.func, ast.Lambda) else []
    given += program.values_of(step, call.func)
    found = []
    for at, node in given:
        if isinstance(node, ast.Lambda):
            found += [Symbol(at.scope.path, at.scope.name, f"{argument.arg}@{at.index}") for argument in node.args.args]
        for body in program.bodies_of(at, node):
            found += [Symbol(body.path, body.name, name) for name in body.parameters]
    return found
