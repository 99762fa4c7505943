"""Calls into code that the folder does not hold: a company's own SDK, or an object that the host hands in."""

import ast
import re
import sys
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.memory import cached_method
from reharness_policies.edits.source.powers import HARMLESS_PACKAGES
from reharness_policies.edits.source.program import BUILTIN_METHODS, Program
from reharness_policies.edits.source.syntax import Ref, Step, Symbol, last_name, links

_KNOWN_METHODS = {*BUILTIN_METHODS, *dir(datetime), *dir(Path), *dir(BaseModel)}
_ORMS = ("sqlalchemy.", "sqlmodel.")  # their queries are judged by the models that they name
# They index, parse or calculate, and change nothing that anyone would be asked about.
_IN_PROCESS = re.compile(
    r"chromadb|faiss|lancedb|whoosh|annoy|hnswlib|networkx|fitz|pymupdf|pypdf|PyPDF2|pdfplumber|bs4|spacy|sympy|mpmath"
    r"|matplotlib|PIL|tqdm|datasets|deepeval|ragas|loguru|structlog"
)
_MAX_DEPTH = 3


class Outside:
    def __init__(self, program: Program) -> None:
        self._program = program

    def holds(self, ref: Ref) -> bool:
        """Whether a mention is of an outside function or method that may read or change anything."""
        program, step, names = self._program, ref.step, [last_name(link) for link in links(ref.node)]
        if says.is_speaking(ref.name) or ref.name[:1].isupper() or any(map(says.is_bookkeeping, names[1:])):
            return False
        if origin := program.origin(step, ref.node):
            return _is_unknown(origin) and not origin.startswith(_ORMS)
        if ref.base is None or program.resolve(ref) or says.is_query_builder(ref.name):
            return False
        makers = self._makers(step, ref.base, 0)
        return "library" in makers or ("host" in makers and not _is_known_method(ref))

    def _makers(self, step: Step, node: ast.AST, depth: int) -> set[str]:
        """Who may have made an object: an unknown "library", or the "host" that passed it as an argument."""
        program, found = self._program, set[str]()
        for link in links(node):
            if origin := program.origin(step, link):
                return {"library"} if _is_unknown(origin) else set()
            symbols = program.meanings(step, link)
            for symbol in symbols if depth < _MAX_DEPTH else ():
                found |= self._makers_of(symbol, depth)
            if any(program.values(symbol) or program.bodies(symbol) for symbol in symbols):
                break
        # What a call or a lookup gives is often plain data, with the methods of a string or a list.
        is_data = any(isinstance(link, ast.Subscript) or _calls_function(link) for link in links(node))
        return {"host"} if found and is_data else found

    @cached_method
    def _makers_of(self, symbol: Symbol, depth: int) -> set[str]:
        program = self._program
        given = [(at, value) for at in program.bindings(symbol) if (value := _value_of(at))]
        given += [returned for body in program.bodies(symbol) for returned in body.returns]
        parts = [
            (at, part) for at, value in given for part in (value.elts if isinstance(value, ast.Tuple) else [value])
        ]
        is_passed = not given and any(symbol.name in home.parameters for home in program.homes(symbol))
        return {"host"} if is_passed else {maker for at, part in parts for maker in self._makers(at, part, depth + 1)}


def changes_world(ref: Ref) -> bool:
    """Whether an outside call does. One whose result nobody reads can have no other purpose."""
    step, call = ref.step, ref.step.call_of(ref.node)
    if call is None or says.is_upkeep(ref.name) or says.is_index(last_name(ref.base)):
        return False
    is_purpose = bool(step.returned) and last_name(step.returned) == ref.name and says.is_action(step.scope.symbol.name)
    is_named = says.is_action(ref.name) or says.is_command(ref.name)
    return (step.discards(call) or is_purpose or is_named) and not says.is_lookup(ref.name)


def _is_known_method(ref: Ref) -> bool:
    if ref.name in ("search", "python"):
        return last_name(ref.base) in ("ctx", "pattern")
    is_awaited = isinstance(ref.step.above.get(ref.step.call_of(ref.node) or ref.node), ast.Await)
    return ref.name in _KNOWN_METHODS and not is_awaited


def _is_unknown(origin: str) -> bool:
    package = origin.partition(".")[0]
    is_known = (
        package in sys.stdlib_module_names or HARMLESS_PACKAGES.fullmatch(package) or _IN_PROCESS.fullmatch(package)
    )
    return not (is_known or origin.startswith("/") or says.FRAMEWORKS.match(origin) or says.MODEL_SDKS.match(origin))


def _calls_function(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and not last_name(node)[:1].isupper()


def _value_of(binding: Step) -> ast.expr | None:
    match binding.node:
        case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.For(iter=value):
            return value
        case ast.With(items=[item, *_]) | ast.AsyncWith(items=[item, *_]):
            return item.context_expr
    return None
