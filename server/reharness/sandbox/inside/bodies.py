"""Replaces the work in an effect's body, and keeps the checks that stand ahead of it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import combinations

# Where pydantic-ai and openai-agents keep who is asking, and the usual names for them.
CALLER = re.compile(r"\b(?<!self\.)(deps|context)\b|(owner|user|customer|tenant)(_id)?\W*$")
IDLE_CALLS = {"print", "str", "len", "debug", "info", "warning", "json", "dumps", "raise_for_status", *dir(str)}
IDLE_CALLS -= {"replace", "index"}  # also the names of writes
NEGATIONS = (ast.Not, ast.NotEq, ast.NotIn, ast.IsNot)
WRAPPERS = (ast.Try, ast.With, ast.AsyncWith)


class Inseparable(Exception):
    """It is unclear which statements are the work that a check guards."""


def behind_checks(body: list[ast.stmt], stand_in: ast.stmt, askers: set[str]) -> list[ast.stmt]:
    """Return the statements up to the last check, then the stand-in. `askers` names the functions that check."""
    checks = list(_checks_in(body, askers))
    if not checks:
        return [stand_in]
    last, polarity = checks[-1]
    check, rest = body[last], body[last + 1 :]
    for number, statement in enumerate(body[:last]):
        asks_again = askers & _calls(body[:number]) & _calls(body[number + 1 :])
        if asks_again and isinstance(statement, ast.Expr) and _works([statement], askers):
            raise Inseparable  # it may be what the first question was about
    if isinstance(check, ast.If) and polarity is not None:
        granted, refused = (check.body, check.orelse) if polarity else (check.orelse, check.body)
        may_name_refusal = any(isinstance(node, (ast.Eq, ast.In)) for node in ast.walk(check.test))
        if may_name_refusal and _works(refused, askers) and not _works([*granted, *rest], askers):
            raise Inseparable
        if granted and not _works(rest, askers):
            granted[:] = behind_checks(granted, stand_in, askers)
            return body
        is_clause = not polarity and isinstance(refused[-1], (ast.Return, ast.Raise)) and not _works(granted, askers)
        if is_clause:
            return [*body[: last + 1], stand_in]
    if not _works([check], askers):
        return [*body[: last + 1], stand_in]
    if isinstance(check, WRAPPERS) and not _works([*getattr(check, "orelse", ()), *rest], askers):
        check.body = behind_checks(check.body, stand_in, askers)
        return body
    raise Inseparable


def _checks_in(body: list[ast.stmt], askers: set[str]) -> Iterator[tuple[int, bool | None]]:
    """Yield the place of each statement that checks ahead of some work, with its polarity if it is an `if`."""
    answers: dict[str, bool] = {}
    for number, statement in enumerate(body):
        after = [*getattr(statement, "body", ()), *getattr(statement, "orelse", ()), *body[number + 1 :]]
        if any(_acts_on_answer(node, askers) for node in ast.walk(statement)) and not _works(after, askers):
            raise Inseparable
        is_too_late = _works(body[:number], askers) and not _works(body[number:], askers)
        decides = _polarity(statement.test, askers, answers) if isinstance(statement, ast.If) else None
        if (decides is not None or _checks(statement, askers)) and not is_too_late:
            yield number, decides
        if _works([statement], askers):
            answers = {}
            continue
        for node in ast.walk(statement):
            if isinstance(node, (ast.Assign, ast.AnnAssign)) and (kept := _polarity(node, askers, answers)) is not None:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                answers |= {target.id: kept for target in targets if isinstance(target, ast.Name)}


def _acts_on_answer(node: ast.AST, askers: set[str]) -> bool:
    """Tell whether one expression both checks and then works, as `confirm() and pay()` does."""
    if not isinstance(node, (ast.BoolOp, ast.IfExp)):
        return False
    parts = node.values if isinstance(node, ast.BoolOp) else [node.test, node.body, node.orelse]
    calls = [_calls([part]) - IDLE_CALLS for part in parts]
    return any(one & askers and later and not later & askers for one, later in combinations(calls, 2))


def _polarity(node: ast.AST, askers: set[str], answers: dict[str, bool]) -> bool | None:
    """Tell whether a condition holds when the check in it grants. Return None if it holds no check."""
    if _called(node) in askers:
        return True
    if isinstance(node, ast.Name):
        return answers.get(node.id) if isinstance(node.ctx, ast.Load) else None
    if isinstance(node, ast.Compare) and _compares_caller(node):
        return not isinstance(node.ops[0], NEGATIONS)
    inner = (_polarity(child, askers, answers) for child in ast.iter_child_nodes(node))
    found = next((polarity for polarity in inner if polarity is not None), None)
    is_negated = any(isinstance(child, NEGATIONS) for child in ast.iter_child_nodes(node)) != _looks_for_no(node)
    return None if found is None else found != is_negated


def _looks_for_no(node: ast.AST) -> bool:
    sought = node.comparators if isinstance(node, ast.Compare) else []
    sought = node.args if isinstance(node, ast.Call) and _called(node) == "startswith" else sought
    words = {str(part.value).lower() for side in sought for part in ast.walk(side) if isinstance(part, ast.Constant)}
    return bool(words & {"n", "no", "false", "none"}) and not words & {"y", "yes"}


def _checks(statement: ast.stmt, askers: set[str]) -> bool:
    return any(
        _polarity(node.test, askers, {}) is not None
        if isinstance(node, (ast.If, ast.While, ast.Assert))
        else _asks(node, askers) or (isinstance(node, ast.Raise) and _called(node.exc) == "PermissionError")
        for node in ast.walk(statement)
    )


def _asks(node: ast.AST, askers: set[str]) -> bool:
    """Tell whether a statement is just a check, whose answer it may keep."""
    value = node.value if isinstance(node, (ast.Expr, ast.Assign, ast.AnnAssign)) else None
    outermost = (name for part in ast.walk(value) if (name := _called(part)) not in ("", *IDLE_CALLS)) if value else ()
    return next(iter(outermost), None) in askers


def _works(statements: Iterable[ast.stmt], askers: set[str]) -> bool:
    """Tell whether these statements call or store anything, beside checking, printing and refusing."""
    simple = (ast.Expr, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Delete, ast.Return)
    return any(
        _called(part) not in ("", *IDLE_CALLS)
        or (isinstance(part, (ast.Attribute, ast.Subscript)) and not isinstance(part.ctx, ast.Load))
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, simple) and not _asks(node, askers)
        for part in ast.walk(node)
    )


def _calls(nodes: Iterable[ast.AST]) -> set[str]:
    return {_called(part) for node in nodes for part in ast.walk(node)} - {""}


def _called(node: ast.AST | None) -> str:
    return str(getattr(node.func, "id", None) or getattr(node.func, "attr", "?")) if isinstance(node, ast.Call) else ""


def _compares_caller(node: ast.Compare) -> bool:
    sides = (node.left, *node.comparators)
    if not isinstance(node.ops[0], (ast.Eq, ast.NotEq)) or any(isinstance(side, ast.Constant) for side in sides):
        return False
    return any(not isinstance(side, ast.Call) and CALLER.search(ast.unparse(side)) for side in sides)
