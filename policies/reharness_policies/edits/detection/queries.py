"""Database tables that the live code reads by the caller's identity, and the other queries that could read them."""

import ast
import re
from collections.abc import Iterable, Iterator

from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Step, holder_name, last_name, string_of

SQL = re.compile(r"\s*(select\b.*\bfrom|with\b.*\bselect|update\b.*\bset|delete\s+from|insert\s+into)\b", re.I | re.S)
_TABLE = re.compile(r"\b(?:from|join|update|into)\s+(?:\S+\.)?[\"`\[]?(\w+)", re.I)
_KEY = re.compile(r"\b(\w++)\s*=\s*[?:%$]")
_RUNS = ("execute", "executemany", "executescript", "fetch", "fetchrow", "fetchval", "fetch_all", "fetch_one", "query")


def is_query(method: str) -> bool:
    """Whether what a call of it reads shows in its arguments, as SQL or as a model."""
    return method in (*_RUNS, "scalar", "scalars", "exec", "cursor", "fetchone", "fetchall", "fetchmany")


def keyed_alike(program: Program, protected: Iterable[Step]) -> Iterator[tuple[Step, ast.Call]]:
    """The queries that pick rows by a column that a protected step does: under any name, it says whose they are."""
    columns = {column for step in protected for call in step.calls for column in _keys(program, step, call)} - {"id"}
    for step in program.steps() if columns else ():
        yield from ((step, call) for call in step.calls if columns & _keys(program, step, call))


def _keys(program: Program, step: Step, call: ast.Call) -> set[str]:
    conditions = (text.lower().partition("where")[2] for text in sql_in(program, step, call))
    return {column for condition in conditions for column in _KEY.findall(condition)}


def sql_in(program: Program, step: Step, call: ast.Call) -> list[str]:
    """The statements that a call is given, written in place or in a variable."""
    values = [value for given in call.args[:1] for _, value in program.values_of(step, given)]
    texts = (string_of(node) or "" for value in (*call.args[:1], *values) for node in ast.walk(value))
    return list(filter(SQL.match, texts))


def rival_queries(
    program: Program, scoped: Iterable[tuple[Step, ast.Call]], others: Iterable[str]
) -> Iterator[tuple[Step, ast.AST]]:
    """What names a table of the `scoped` queries or one of the `others`, or runs unreadable SQL on their connection."""
    tables, connections = set(others), set[str]()
    for step, call in scoped:
        for text in sql_in(program, step, call):
            tables.update(map(str.lower, _TABLE.findall(text)))
            connections.add(holder_name(call.func))
    if not tables:
        return
    for step in (step for step in program.steps() if not step.is_docstring):
        for node in step.nodes:
            text = string_of(node) or ""
            if SQL.match(text) and not tables.isdisjoint(re.findall(r"\w+", text.lower())):
                yield step, node
        for call in (call for call in step.calls if last_name(call.func) in _RUNS and call.args):
            is_plain = isinstance(call.args[0], (ast.Constant, ast.Name)) and sql_in(program, step, call)
            if holder_name(call.func) in connections and not is_plain:
                yield step, call.args[0]
