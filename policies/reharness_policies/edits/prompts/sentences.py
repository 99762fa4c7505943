"""Split the text that could reach a model into sentences."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from reharness_policies.edits import config
from reharness_policies.edits.files import JINJA_COMMENT, TEXT_SUFFIXES
from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.source import Layout, Node, behaviour
from reharness_policies.edits.source.syntax import is_code

LONG = 25  # words from which any string may be a prompt
_BREAK = re.compile(r"(?<=[.!?。])(?<!\d\.)(?<!e\.g\.)(?<!i\.e\.)\s+|\n(?![ \t]*[a-záéíóú(])")
_HIDDEN = re.compile(rf"<!--(?:(?!<!--).)*?-->|{JINJA_COMMENT.pattern}", re.DOTALL)
_BULLET = re.compile(r"^\s*([-*•]|\d+[.)])\s+")
_BLOCK = re.compile(r"\{%[-+]?\s*(?:(end)?(?:if|for|macro)|(elif|else))\b[^{}]*%\}")
_FOR_PEOPLE = re.compile(r"input|prompt|confirm\w*|ask|add_argument|[oO]ption|Argument|\w*(Error|Exception)")


class Sentence(NamedTuple):
    """A sentence, or a longer text that is still to be split."""

    text: str  # as written
    line: int
    source: Node | str = ""  # the string in Python, or the key in a settings file
    blocks: str = ""  # the template tags that decide whether it is shown

    @property
    def words(self) -> str:
        return " ".join(self.text.split())


def split(passage: Sentence) -> Iterator[Sentence]:
    text = _HIDDEN.sub(lambda hidden: "\n" * hidden[0].count("\n"), passage.text.replace("\r\n", "\n"))
    start, line, blocks = 0, passage.line, list[str]()
    for end, following in [*(match.span() for match in _BREAK.finditer(text)), (len(text), len(text))]:
        if piece := text[start:end].strip():
            yield passage._replace(text=_BULLET.sub("", piece), line=line, blocks="".join(blocks[-20:]))
        for tag in _BLOCK.finditer(piece):
            closed = blocks.pop() if blocks and (tag[1] or tag[2]) else ""
            blocks += [] if tag[1] else [tag[0] + closed[:200]]
        line += text.count("\n", start, following)
        start = following


def texts(layout: Layout, path: str, is_any: bool = False) -> Iterator[Sentence]:
    """Yield the texts of a file that could reach a model. In JSON, only keys that are named as prompts count."""
    source = layout.tree.get(path, b"")
    if path in layout.outlines:
        for node in (n for scope in layout.module(path).scopes.values() for s in scope.statements for n in s.nodes):
            text = node.template if node.parent.kind is not ast.JoinedStr else ""
            if text.strip() and not text.isidentifier() and (is_any or _may_be_prompt(node, text)):
                yield Sentence(text, node.syntax.lineno, node)
    elif path.endswith(config.SUFFIXES):
        with suppress(ValueError):
            for key, value in config.settings(path, source).items():
                is_prompt = is_any or not path.endswith(".json") or any(map(names.is_prompt, (path, *key)))
                for text in (
                    t for t in (value if isinstance(value, list) else [value]) if isinstance(t, str) and " " in t
                ):
                    line = config.line_of(source, key) if is_prompt and len(source) < 200_000 else 1
                    yield from [Sentence(text, line, "".join(key[-1:]))] * is_prompt
    elif path.endswith(TEXT_SUFFIXES):
        yield Sentence(source.decode("utf-8-sig", errors="replace"), 1)


def sentences(layout: Layout, path: str, is_any: bool = False) -> list[Sentence]:
    return [sentence for text in texts(layout, path, is_any) for sentence in split(text)]


def _may_be_prompt(node: Node, text: str) -> bool:
    statement, scope = node.statement, node.statement.scope
    if statement.is_docstring:  # Frameworks send a tool's docstring to the model, and DSPy a signature's.
        return any("tool" in n.name or n.name == "Signature" for n in scope.header.all("decorator_list", "bases"))
    calls = [outer for outer in node.climb() if outer.kind is ast.Call]
    is_for_people = any(names.is_showing(call.name) or _FOR_PEOPLE.fullmatch(call.name) for call in calls)
    if is_for_people or is_code(text) or behaviour.is_log(statement) or statement.is_a(ast.Raise, ast.Assert):
        return False
    labels = [statement.target.name, scope.short_name, scope.path, *(outer.label for outer in node.climb())]
    is_given = statement.inner or any(libraries.MODEL_CALL.fullmatch(".".join(call.path)) for call in calls)
    is_constant = statement.target.name.isupper() or " again" in text  # A tool's answer may say when to call it again.
    return bool(is_given or is_constant or text.count(" ") >= LONG or any(map(names.is_for_model, labels)))
