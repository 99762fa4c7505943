"""Splits a revision's diff into parts that can each be taken back alone. Nothing here runs the code."""

import ast
import builtins
import re
import symtable
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from reharness_policies.rules import Tree

PROSE = (".txt", ".md", ".prompt")
MOST_STRETCHES = 200  # of one file, the longest first

Place = tuple[str, int]  # a path and a line, from 1. Line 0 stands for the whole file.


class Stretch(NamedTuple):
    """Lines of a file, counted from 0, and what the live revision has in their place."""

    start: int
    stop: int
    old: Sequence[bytes] = ()


@dataclass(frozen=True)
class Part:
    """A hunk, an added statement or an added line of a prompt, with the helpers that nothing else uses."""

    path: str
    lines: range  # from 1, and empty where the revision only deletes
    text: bytes  # tells it from other parts while lines move
    rest: Tree  # the revision without it
    size: int  # the added lines that go with it

    def __str__(self) -> str:
        if not self.lines:
            return f"{self.path}, the deletion above line {self.lines.start}"
        first, last = self.lines[0], self.lines[-1]
        return f"{self.path}, line {first}" if first == last else f"{self.path}, lines {first}-{last}"


def added_lines(before: Tree, after: Tree) -> int:
    return sum(hunk.stop - hunk.start for path in after for hunk in _hunks(before.get(path, b""), after[path]))


def parts_of(live: Tree, tree: Tree, points: Collection[Place] = ()) -> list[Part]:
    """List the parts, the largest first. None holds a point for review, or anything that a point's code uses."""
    held, total = _held_lines(live, tree, points), added_lines(live, tree)
    parts: list[Part] = []
    for path in sorted(live.keys() | tree.keys()):
        lines = tree.get(path, b"").splitlines(keepends=True)
        for start, stop, old in _stretches(path, live.get(path, b""), tree.get(path, b"")):
            around = range(start + 1, stop + 1) if stop > start else (start, start + 1)
            if (path, 0) in held or any((path, line) in held for line in around):
                continue
            rest = _without_orphans(live, tree, {**tree, path: b"".join([*lines[:start], *old, *lines[stop:]])})
            if rest != live and all(rest != part.rest for part in parts) and _stays_whole(tree, rest):
                text = b"".join([*old, *lines[start:stop]])
                parts.append(Part(path, range(start + 1, stop + 1), text, rest, total - added_lines(live, rest)))
    return sorted(parts, key=lambda part: -part.size)


@lru_cache(maxsize=64)
def _hunks(before: bytes, after: bytes) -> list[Stretch]:
    if before == after:
        return []
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    changes = SequenceMatcher(None, old, new).get_opcodes()
    return [Stretch(start, stop, old[low:high]) for kind, low, high, start, stop in changes if kind != "equal"]


def _stretches(path: str, before: bytes, after: bytes) -> list[Stretch]:
    lines, stretches = after.splitlines(), list(_hunks(before, after))
    if stretches and path.endswith(".py"):
        # Without its return, or without what a statement replaced, the code would not be what it was before.
        nodes = [node for node in ast.walk(_parse(after)) if isinstance(node, ast.stmt)]
        added = _added(before, after, [node for node in nodes if not isinstance(node, ast.Return)])
        stretches += [stretch for stretch in added.values() if all(stretch[:2] != hunk[:2] for hunk in stretches)]
    elif path.endswith(PROSE):
        stretches += [Stretch(n, n + 1) for hunk in stretches if not hunk.old for n in range(hunk.start, hunk.stop)]
    telling = [
        stretch for stretch in stretches if b"".join([*stretch.old, *lines[stretch.start : stretch.stop]]).strip()
    ]
    return sorted(telling, key=lambda stretch: stretch.start - stretch.stop)[:MOST_STRETCHES]


def _added(before: bytes, after: bytes, statements: Sequence[ast.stmt]) -> dict[ast.stmt, Stretch]:
    """Find the statements that are wholly new. A diff may match their blank lines with old ones."""
    new = {number for hunk in _hunks(before, after) for number in range(hunk.start, hunk.stop)}
    new |= {number for number, line in enumerate(after.splitlines()) if not line.strip()}
    stretches = {statement: _stretch_of(statement) for statement in statements}
    return {node: stretch for node, stretch in stretches.items() if new.issuperset(range(stretch.start, stretch.stop))}


def _stretch_of(statement: ast.stmt) -> Stretch:
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return Stretch(first - 1, statement.end_lineno or first)


def _without_orphans(live: Tree, tree: Tree, rest: dict[str, bytes]) -> dict[str, bytes]:
    """Remove the new definitions, imports and files that only the missing part used."""
    while True:
        unused = _used(tree) - _used(rest)
        smaller = {
            path: _without_definitions(live.get(path, b""), content, unused) if _is_code(path) else content
            for path, content in rest.items()
            if path in live or (content.strip() and _name_of(path) not in unused)
        }
        if smaller == rest:
            return rest
        rest = smaller


def _without_definitions(before: bytes, after: bytes, names: set[str]) -> bytes:
    lines = after.splitlines(keepends=True)
    added = _added(before, after, _parse(after).body) if before != after else {}
    for statement, (start, stop, _) in reversed(added.items()):
        if (bound := _bound(statement)) and bound <= names:
            while stop < len(lines) and not lines[stop].strip() and (not start or not lines[start - 1].strip()):
                stop += 1
            del lines[start:stop]
    return b"".join(lines)


def _held_lines(live: Tree, tree: Tree, points: Collection[Place]) -> set[Place]:
    """Widen each point to its hunk, and follow the names there to every definition and file that they could mean."""
    held = set(points)
    for path, line in points:
        for start, stop, _ in _hunks(live.get(path, b""), tree.get(path, b"")):
            held |= {(path, number + 1) for number in range(start, stop) if start < line <= stop}
    nodes = [(path, node) for path in filter(_is_code, tree if points else ()) for node in ast.walk(_parse(tree[path]))]
    while True:
        reached = [n for path, n in nodes if (path, getattr(n, "lineno", None)) in held or (path, 0) in held]
        names, more = {name for node in reached for name in _read(node)}, set[Place]()
        for path, node in nodes:
            if isinstance(node, ast.stmt) and _bound(node) & names:
                more |= {(path, number + 1) for number in range(*_stretch_of(node)[:2])}
            elif isinstance(node, ast.If) and (path, node.body[-1].lineno) in held:  # the condition of a refusal
                more |= {(path, number) for number in range(node.lineno, node.body[0].lineno)}
        more |= {(path, 0) for path in tree if not _is_code(path) and _name_of(path) in names}
        if more <= held:
            return held
        held |= more


def _stays_whole(tree: Tree, rest: Tree) -> bool:
    """Tell whether the code still compiles, and has lost no name that it uses."""
    try:
        changed = [path for path in filter(_is_code, rest) if rest[path] != tree.get(path)]
        return all(_undefined(rest[path]) <= _undefined(tree.get(path, b"")) for path in changed)
    except (SyntaxError, ValueError):
        return False


def _undefined(source: bytes) -> set[str]:
    module = symtable.symtable(source.decode("utf-8-sig"), "", "exec")
    scopes = [module]
    for scope in scopes:
        scopes += scope.get_children()
    wanted = {name.get_name() for scope in scopes for name in scope.get_symbols() if name.is_global()}
    return wanted - {name.get_name() for name in module.get_symbols() if name.is_local()} - vars(builtins).keys()


def _used(tree: Tree) -> set[str]:
    return set().union(*(_used_in(tree[path]) for path in filter(_is_code, tree)))


@lru_cache(maxsize=256)
def _used_in(source: bytes) -> frozenset[str]:
    return frozenset(name for node in ast.walk(_parse(source)) for name in _read(node))


def _read(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name, ctx=ast.Load()):
            yield name
        case ast.ImportFrom(module=str(text)) | ast.Constant(value=str(text)) if re.fullmatch(r"[\w./-]+", text):
            yield PurePosixPath(text).name
        case ast.alias(name=name, asname=str()):
            yield name


def _bound(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Import() | ast.ImportFrom():
            return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign():
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            nodes = [node for target in targets for node in ast.walk(target)]
            return {getattr(node, "id", "") or getattr(node, "attr", "") for node in nodes} - {"", "self"}
    return set()


def _name_of(path: str) -> str:
    """Give the name by which code refers to a file."""
    return PurePosixPath(path).stem if _is_code(path) else PurePosixPath(path).name


def _is_code(path: str) -> bool:
    return path.endswith(".py")


@lru_cache(maxsize=64)
def _parse(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])
