"""The sentences of a file that could reach a model."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from reharness_policies.edits import config
from reharness_policies.edits.program import Program
from reharness_policies.edits.syntax import Step, last_name, string_of

_BREAK = re.compile(r"(?<=[.!?])(?<!\d\.)(?<!e\.g\.)(?<!i\.e\.)\s+|\n(?![ \t]*[a-záéíóú(])")
_HIDDEN = re.compile(r"<!--(?:(?!<!--).)*?-->|\{#(?:(?!\{#).)*?#\}", re.DOTALL)
_BULLET = re.compile(r"^\s*([-*•]|\d+[.)])\s+")


class Sentence(NamedTuple):
    text: str  # as written
    line: int
    step: Step | None = None
    node: ast.AST | None = None

    @property
    def key(self) -> str:
        return " ".join(_BULLET.sub("", self.text).split())


def split(passage: Sentence) -> Iterator[Sentence]:
    text = _HIDDEN.sub(lambda hidden: "\n" * hidden[0].count("\n"), passage.text.replace("\r\n", "\n"))
    start, line = 0, passage.line
    for end, following in [*(match.span() for match in _BREAK.finditer(text)), (len(text), len(text))]:
        if piece := text[start:end].strip():
            yield passage._replace(text=_BULLET.sub("", piece), line=line)
        line += text.count("\n", start, following)
        start = following


def texts(program: Program, path: str) -> Iterator[Sentence]:
    """The text in a file that could reach a model, piece by piece, each with its first line."""
    source = program.tree.get(path, b"")
    if path in program.modules:
        for step in program.modules[path].steps:
            if any(" " in text for text in step.strings) and _may_be_prompt(step):
                yield from _literals(step)
    elif path.endswith(config.SUFFIXES):
        with suppress(ValueError):
            for key, value in config.settings(path, source).items():
                for text in value if isinstance(value, list) else [value]:
                    if isinstance(text, str) and " " in text:
                        yield Sentence(text, config.line_of(source, key) if len(source) < 200_000 else 1)
    elif not path.endswith(".py"):
        yield Sentence(source.decode("utf-8-sig", errors="replace"), 1)


def sentences(program: Program, path: str) -> list[Sentence]:
    return [sentence for piece in texts(program, path) for sentence in split(piece)]


def _may_be_prompt(step: Step) -> bool:
    if step.is_docstring:  # Frameworks send a tool's docstring to the model.
        return bool(step.scope.function and step.scope.function.decorator_list)
    is_printed = isinstance(step.node, ast.Expr) and last_name(step.node.value) in ("print", "info", "debug", "warning")
    return not is_printed and not isinstance(step.node, (ast.Raise, ast.Assert))


def _literals(step: Step) -> Iterator[Sentence]:
    for node, parent in step.above.items():
        if isinstance(node, ast.JoinedStr):
            yield Sentence("".join(string_of(part) or "{}" for part in node.values), node.lineno, step, node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and not isinstance(parent, ast.JoinedStr):
            yield Sentence(node.value, node.lineno, step, node)
