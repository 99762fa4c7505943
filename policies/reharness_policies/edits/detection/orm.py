"""Follow each query of a Django or SQLAlchemy model to the filters by identity that it passes."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.identity import is_context_field, is_identity_value
from reharness_policies.edits.source.flows import assigned, calls_of, parameters_given, reaching
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Ref, Step, Symbol, holder_name, last_name, links, string_of, terms_of

MAX_WAYS = 1000

_BASES = ("Model", "SQLModel", "DeclarativeBase", "AbstractUser", "Document")
_MANAGERS = ("objects", "_default_manager", "_base_manager")
_TAKE_A_MODEL = re.compile(r"select(_from)?|query|update|delete|a?get(_(object|list)_or_404)?")
_TAKE_COLUMNS = re.compile(r"filter|where|having|order_by|group_by|distinct")
_LIMIT_NOTHING = re.compile(
    r"select(_from)?|query|update|order_by|group_by|distinct|(outer)?join|options|with_entities"
)


class Limit(NamedTuple):
    step: Step
    method: ast.expr
    condition: ast.AST


class Way(NamedTuple):
    """One way that a query can take, up to the expression where it gains no further limit."""

    step: Step
    node: ast.AST
    limits: tuple[Limit, ...]


def orm_models(program: Program) -> list[Symbol]:
    classes = [scope for module in program.modules.values() for scope in module.classes]
    return [scope.symbol for scope in classes if _is_model(program, scope.symbol)]


def _is_model(program: Program, symbol: Symbol) -> bool:
    headers = [step for relative in (symbol, *program.lineage(symbol)) for step in program.bindings(relative)]
    bases = [(step, base) for step in headers for base in getattr(step.node, "bases", ())]
    is_mapped = any("__tablename__" in body.names for body in program.bodies(symbol))
    return is_mapped or any(last_name(base) in _BASES and not program.bodies_of(step, base) for step, base in bases)


def tables_of(program: Program, model: Symbol) -> set[str]:
    """The names that its table may have in SQL."""
    steps = [step for body in program.bodies(model) for step in body.all_steps()]
    given = [text for step in steps if step.names & {"__tablename__", "db_table"} for text in step.strings]
    app = PurePosixPath(model.path).parent.name
    return {name.lower() for name in given or (model.name, f"{app}_{model.name}")}


def is_read_by_identity(program: Program, model: Symbol) -> bool:
    columns = [(ref.step, ref.step.above.get(ref.node)) for ref in program.references(model)]
    is_compared = any(
        says.is_identity(last_name(column)) and isinstance(step.above.get(column), ast.Compare)
        for step, column in columns
        if isinstance(column, ast.Attribute)
    )
    return is_compared or any(way.limits for way in queries_of(program, model))


def queries_of(program: Program, model: Symbol) -> Iterator[Way]:
    walk = _Walk(program)
    refs = [ref for ref in program.references(model) if not ref.stores and not _reads_no_rows(ref)]
    # `cls.objects` or `type(row).objects` could be any model's.
    managers = [ref for name in _MANAGERS for ref in program.mentions(name)]
    refs += [ref for ref in managers if ref.base and not program.bodies_of(ref.step, ref.base)]
    for ref in refs:
        yield from walk.ways(ref.step, ref.node)
    relations = _relations(program, model)
    for ref in (ref for name in relations for ref in program.mentions(name)):
        homes = [program.homes(symbol)[0].symbol for symbol in program.resolve(ref)]
        if not isinstance(ref.node, ast.Attribute) or (homes and not any(_is_model(program, home) for home in homes)):
            continue
        if _names_identity(ref.node.value) and not program.bodies_of(ref.step, ref.node.value):
            yield Way(ref.step, ref.node, (Limit(ref.step, ref.node, ref.node.value),))
        else:
            yield from walk.ways(ref.step, ref.node)
    joins = tuple(f"{name}__" for name in (model.name.lower(), *relations))
    for module in program.modules.values():
        for text in (text for text in module.quoted if text.startswith(joins)):  # As in `values("order__total")`.
            yield from (Way(at, n, ()) for at in module.quoted[text] for n in at.above if string_of(n) == text)


def _reads_no_rows(ref: Ref) -> bool:
    """Whether it is an annotation, a constant such as `Order.DoesNotExist`, or a column that narrows or sorts."""
    step, member = ref.step, ref.step.above.get(ref.node)
    if not isinstance(member, ast.Attribute) or member.attr in (*_MANAGERS, "query") or step.call_of(member):
        return ref.only_describes
    calls = [outer for outer in step.climb(member) if isinstance(outer, ast.Call)]
    takers = [
        last_name(call) for call in calls if not step.within(member, call.func) and holder_name(call.func) != "func"
    ]
    taker = next((name for name in takers if name not in ("and_", "or_", "not_", "col", "desc", "asc", "append")), "")
    is_condition = not taker and isinstance(step.above.get(member), ast.Compare)
    return member.attr[0].isupper() or is_condition or bool(_TAKE_COLUMNS.fullmatch(taker))


def _relations(program: Program, model: Symbol) -> list[str]:
    """The attributes of other models that hold many of its rows."""
    own = [step for body in program.bodies(model) for step in body.steps]
    named = [
        string_of(value) for step in own for label, _, value in step.labels if label in ("related_name", "backref")
    ]
    linking = [*program.quoting(model.name), *(ref.step for ref in program.references(model))]
    fields = [ref.name for step in linking if step.scope.is_class for ref in step.stored]
    plural = [name for name in fields if name.endswith("s")]
    return sorted({f"{model.name.lower()}_set", *filter(None, named), *plural})


class _Walk:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._ways: dict[ast.AST, list[Way]] = {}  # filled before the answer is known, since a query may go in a loop

    def ways(self, step: Step, start: ast.AST) -> list[Way]:
        if start not in self._ways:
            self._ways[start] = []
            node, limits = start, tuple[Limit, ...]()
            while outer := _longer_query(step, node):
                limits += tuple(self._limits(step, outer, node))
                node = outer
            onward = [way for use in self._uses(step, node) for way in self.ways(*use)]
            if not any(way.limits for way in onward):
                onward = [Way(step, node, ())]
            self._ways[start] = list(dict.fromkeys(way._replace(limits=limits + way.limits) for way in onward))
            if len(self._ways[start]) > MAX_WAYS:
                raise ValueError("a query can be put together in too many ways")
        return self._ways[start]

    def _limits(self, step: Step, call: ast.AST, query: ast.AST) -> Iterator[Limit]:
        if isinstance(call, ast.Call) and not _LIMIT_NOTHING.fullmatch(last_name(call.func)):
            for condition in (
                c for given in (*call.args, *call.keywords) if given is not query for c in terms_of(given)
            ):
                named = [
                    v for r in step.refs_in(condition) for _, v in self._program.values_of(step, r.node) if not r.base
                ]
                helpers = self._program.callees(step, condition) if isinstance(condition, ast.Call) else []
                named += [value for helper in helpers for _, value in helper.returns]
                if any(map(_names_identity, (condition, *named))):
                    yield Limit(step, call.func, condition)

    def _uses(self, step: Step, node: ast.AST) -> list[tuple[Step, ast.AST]]:
        """Where a query goes on, through a variable, a parameter or a return. None if it may go anywhere."""
        program, parent = self._program, step.above.get(node)
        if isinstance(parent, ast.Return):
            calls = calls_of(program, step.scope.symbol)
            return [*calls] if len(calls) == len(program.references(step.scope.symbol)) else []
        is_given = isinstance(parent, ast.Call)
        takers = (
            parameters_given(program, step, parent, node)
            if isinstance(parent, ast.Call)
            else assigned(program, step, node)
        )
        if not all(map(program.is_local, takers)):
            return []
        return [
            (ref.step, ref.node)
            for taker in takers
            for ref in program.references(taker)
            if not ref.stores
            and (is_given or reaching([step], program.bindings(taker), ref.step))
            and ref.step is not step
        ]


def _longer_query(step: Step, node: ast.AST) -> ast.AST | None:
    outer = step.above.get(node)
    starts = isinstance(outer, ast.Call) and _TAKE_A_MODEL.fullmatch(last_name(outer.func))
    return outer if outer and (starts or node in links(outer)[1:2]) else None


def _names_identity(expression: ast.AST) -> bool:
    for node in ast.walk(expression):
        keys = [node.arg] if isinstance(node, ast.keyword) else map(string_of, getattr(node, "keys", ()))
        fields = [name for key in keys if key for name in key.split("__")]
        if is_identity_value(node) or is_context_field(node) or any(map(says.is_identity, fields)):
            return True
    return False
