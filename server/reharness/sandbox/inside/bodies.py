"""Replaces the work in an effect's body, and keeps the checks that stand ahead of it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

# Where pydantic-ai and openai-agents keep who is asking, and the usual names for them.
CALLER = re.compile(r"\b(?<!self\.)(deps|context)\b|(owner|user|customer|tenant)(_id)?\W*$")
IDLE_CALLS = {"print", "str", "len", "debug", "info", "warning", *dir(str)} - {"replace"}
NEGATIONS = (ast.Not, ast.NotEq, ast.NotIn, ast.IsNot)


class Inseparable(Exception):
    """It is unclear which statements are the work that a check guards."""


def behind_checks(body: list[ast.stmt], stand_in: ast.stmt, askers: set[str]) -> list[ast.stmt]:
    """Return the statements up to the last check, then the stand-in. `askers` names the functions that check."""
    last, answers, polarity = None, set[str](), None
    for number, statement in enumerate(body):
        is_too_late = _works(body[:number], askers) and not _works(body[number:], askers)
        decides = _polarity(statement.test, askers, answers) if isinstance(statement, ast.If) else None
        if (decides is not None or _checks(statement, askers)) and not is_too_late:
            last, polarity = number, decides
        if _works([statement], askers):
            answers = set()
        elif isinstance(statement, (ast.Assign, ast.AnnAssign)) and _polarity(statement, askers, answers) is not None:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            answers |= {target.id for target in targets if isinstance(target, ast.Name)}
    if last is None:
        return [stand_in]
    check, rest = body[last], body[last + 1 :]
    if isinstance(check, ast.If) and polarity is not None:
        granted, refused = (check.body, check.orelse) if polarity else (check.orelse, check.body)
        if granted and not _works(rest, askers):
            granted[:] = behind_checks(granted, stand_in, askers)
            return body
        is_clause = not polarity and isinstance(refused[-1], (ast.Return, ast.Raise)) and not _works(granted, askers)
        if is_clause:
            return [*body[: last + 1], stand_in]
    if _works([check], askers):
        raise Inseparable
    return [*body[: last + 1], stand_in]


def _polarity(node: ast.AST, askers: set[str], answers: set[str]) -> bool | None:
    """Tell whether a condition holds when the check in it grants. Return None if it holds no check."""
    if _called(node) in askers or (isinstance(node, ast.Name) and node.id in answers):
        return True
    if isinstance(node, ast.Compare) and _compares_caller(node):
        return not isinstance(node.ops[0], NEGATIONS)
    inner = (_polarity(child, askers, answers) for child in ast.iter_child_nodes(node))
    found = next((polarity for polarity in inner if polarity is not None), None)
    is_negated = any(isinstance(child, NEGATIONS) for child in ast.iter_child_nodes(node))
    return None if found is None else found != is_negated


def _checks(statement: ast.stmt, askers: set[str]) -> bool:
    return any(
        _polarity(node.test, askers, set()) is not None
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


def _called(node: ast.AST | None) -> str:
    return str(getattr(node.func, "id", None) or getattr(node.func, "attr", "?")) if isinstance(node, ast.Call) else ""


def _compares_caller(node: ast.Compare) -> bool:
    sides = (node.left, *node.comparators)
    if not isinstance(node.ops[0], (ast.Eq, ast.NotEq)) or any(isinstance(side, ast.Constant) for side in sides):
        return False
    return any(not isinstance(side, ast.Call) and CALLER.search(ast.unparse(side)) for side in sides)
