"""Parse a new version of a file without the bodies of the functions that did not change."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from reharness_policies.edits.source.syntax import BLOCKS, FUNCTIONS, Scope

_NEXT_INDENT = re.compile(rb"(?:[ \t]*(?:#.*)?\r?\n)*([ \t]*)\S")
_OTHER_ENCODING = re.compile(rb"(.*\n)?.*coding[:=](?! *utf-8\s)")


class FunctionText(NamedTuple):
    scope: Scope
    head: bytes
    body: bytes
    indent: bytes


def _parse(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None


def shareable(top: Scope, source: bytes) -> Iterator[FunctionText]:
    """The functions that a later version may share. Marked regions go by line, so their files share none."""
    if b"reharness:" in source or _reads_differently(source):
        return
    lines = source.splitlines(keepends=True)
    for step in top.all_steps():
        node, scope = step.node, step.inner
        if not (scope and isinstance(node, FUNCTIONS)) or _is_local(step.scope):
            continue
        # A method's defaults and decorators are looked up in its class, which may have changed.
        if step.scope.is_class and any(not (node.returns and step.within(n, node.returns)) for n in step.refs):
            continue
        start, first = step.lines[0] - 1, scope.steps[0].lines[0] - 1
        indent = lines[first][: node.body[0].col_offset]
        if indent.isspace():
            yield FunctionText(scope, b"".join(lines[start:first]), b"".join(lines[first : node.end_lineno]), indent)


def _is_local(scope: Scope) -> bool:
    return scope.header is not None and (scope.function is not None or _is_local(scope.header.scope))


def parse_changes(source: bytes, known: list[FunctionText]) -> tuple[list[ast.stmt], dict[ast.AST, Scope]]:
    """Parse a file with `pass` for each body that is known already, and say which definitions those are."""
    pieces, stubs, position, line = list[bytes](), dict[int, FunctionText](), 0, 1
    for text in known if not _reads_differently(source) else ():
        found = source.find(b"\n" + text.head + text.body, max(0, position - 1))
        start = found + 1 + len(text.head)
        goes_on = _NEXT_INDENT.match(source, start + len(text.body))
        if found >= 0 and text.body.endswith(b"\n") and not (goes_on and goes_on[1].startswith(text.indent)):
            line += source.count(b"\n", position, start)
            stubs[line] = text
            line += text.body.count(b"\n")
            pieces += [source[position:start], text.indent, b"pass", b"\n" * text.body.count(b"\n")]
            position = start + len(text.body)
    with suppress(SyntaxError):
        tree, shared = _parse(b"".join([*pieces, source[position:]])), dict[ast.AST, Scope]()
        for name, node in _outermost_functions(tree, ""):
            stub = stubs.get(node.body[0].lineno) if len(node.body) == 1 else None
            old = stub.scope.function if stub and stub.scope.name == name else None
            if stub and old and type(old) is type(node) and len(old.decorator_list) == len(node.decorator_list):
                shared[node] = stub.scope
        # Otherwise some text has moved into a string or another scope, or has gained a decorator.
        if len(shared) == len(stubs):
            return tree.body, shared
    return _parse(source).body, {}


def _reads_differently(source: bytes) -> bool:
    """Whether the same bytes could be other code, or on other lines."""
    return bool(_OTHER_ENCODING.match(source)) or source.count(b"\r") != source.count(b"\r\n")


def _outermost_functions(node: ast.AST, prefix: str) -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    for child in (child for block in BLOCKS for child in getattr(node, block, ())):
        if isinstance(child, FUNCTIONS):
            yield prefix + child.name, child
        else:
            yield from _outermost_functions(
                child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix
            )
