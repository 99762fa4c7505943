"""The sentences of a file that could reach a model."""

import ast
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import NamedTuple

from reharness_policies.edits import config
from reharness_policies.edits.files import JINJA_COMMENT
from reharness_policies.edits.prompts.wording import says_yes
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Step, last_name, string_of

_MAX_BLOCKS = 20
_BREAK = re.compile(r"(?<=[.!?])(?<!\d\.)(?<!e\.g\.)(?<!i\.e\.)\s+|\n(?![ \t]*[a-záéíóú(])")
_HIDDEN = re.compile(rf"<!--(?:(?!<!--).)*?-->|{JINJA_COMMENT.pattern}", re.DOTALL)
_BULLET = re.compile(r"^\s*([-*•]|\d+[.)])\s+")
_BLOCK = re.compile(r"\{%[-+]?\s*(?:(end)?(?:if|for|macro)|(elif|else))\b[^{}]*%\}")
_DESCRIPTION = re.compile("desc|about|help|doc", re.IGNORECASE)
_TELLS_TO_CALL = re.compile(r"call (\w+ ){0,2}again|vuelve a llamar", re.IGNORECASE)
_INSTRUCTS = re.compile("prompt|instruc|system|sistema|polic|rules|reglas|persona|hint|guid", re.IGNORECASE)


class Sentence(NamedTuple):
    text: str  # as written
    line: int
    step: Step | None = None
    node: ast.AST | None = None
    is_item: bool = False  # of a list
    label: str = ""  # the key or argument that it is the value of
    blocks: tuple[str, ...] = ()  # the template tags that decide whether it is shown

    @property
    def describes_tool(self) -> bool:
        return bool(_DESCRIPTION.search(self.label) or (self.step and self.step.is_docstring))

    @property
    def tells_to_call(self) -> bool:
        """Whether, as a tool's answer, it says on what terms to call the tool again."""
        return bool(_TELLS_TO_CALL.search(self.text))

    @property
    def is_reply(self) -> bool:
        """Whether it is what a tool or the agent answers, rather than an instruction."""
        if self.step is None or _INSTRUCTS.search(self.step.scope.name):
            return False
        decorators = self.step.scope.decorators
        if any(_INSTRUCTS.search(last_name(decorator)) for decorator in decorators) or "system" in self.step.strings:
            return False
        calls = [last_name(call) for call in self.step.calls if self.node and self.step.within(self.node, call)]
        is_returned = isinstance(self.step.node, ast.Return) and all(name in ("dumps", "join") for name in calls)
        return is_returned or "tool" in self.step.strings

    @property
    def key(self) -> str:
        return one_line(_BULLET.sub("", self.text))


def one_line(text: str) -> str:
    return " ".join(text.split())


def split(passage: Sentence) -> Iterator[Sentence]:
    text = _HIDDEN.sub(lambda hidden: "\n" * hidden[0].count("\n"), passage.text.replace("\r\n", "\n"))
    start, line, blocks = 0, passage.line, list[str]()
    for end, following in [*(match.span() for match in _BREAK.finditer(text)), (len(text), len(text))]:
        if piece := text[start:end].strip():
            is_item = bool(_BULLET.match(piece))
            yield passage._replace(
                text=_BULLET.sub("", piece), line=line, is_item=is_item, blocks=tuple(blocks[-_MAX_BLOCKS:])
            )
        for tag in _BLOCK.finditer(piece):
            closed = blocks.pop() if blocks and (tag[1] or tag[2]) else ""
            blocks += [] if tag[1] else [tag[0] + closed[:200]]
        line += text.count("\n", start, following)
        start = following


def texts(program: Program, path: str, skip: Container[Step] = ()) -> Iterator[Sentence]:
    """The text in a file that could reach a model, piece by piece, each with its first line."""
    source = program.tree.get(path, b"")
    if path in program.modules:
        for step in program.modules[path].steps:
            if (
                step not in skip
                and any(" " in text or says_yes(text) or not text.isascii() for text in step.strings)
                and _may_be_prompt(step)
            ):
                yield from _literals(step)
    elif path.endswith(config.SUFFIXES):
        with suppress(ValueError):
            for key, value in config.settings(path, source).items():
                for text in value if isinstance(value, list) else [value]:
                    if isinstance(text, str) and " " in text:
                        line = config.line_of(source, key) if len(source) < 200_000 else 1
                        yield Sentence(text, line, label="".join(key[-1:]))
    elif not path.endswith(".py"):
        yield Sentence(source.decode("utf-8-sig", errors="replace"), 1)


def sentences(program: Program, path: str, skip: Container[Step] = ()) -> list[Sentence]:
    return [sentence for piece in texts(program, path, skip) for sentence in split(piece)]


def _may_be_prompt(step: Step) -> bool:
    if step.is_docstring:  # Frameworks send a tool's docstring to the model, and DSPy a signature's.
        bases = getattr(step.scope.header and step.scope.header.node, "bases", ())
        return bool(step.scope.decorators) or "Signature" in map(last_name, bases)
    is_printed = isinstance(step.node, ast.Expr) and last_name(step.node.value) in ("print", "info", "debug", "warning")
    return not is_printed and not step.raises


def _literals(step: Step) -> Iterator[Sentence]:
    labels: dict[ast.AST, str] = {value: label for label, _, value in step.labels}
    variable = next((ref.name for ref in step.stored), "")
    for node, parent in step.above.items():
        is_entry = isinstance(parent, (ast.Call, ast.Tuple)) and (step.inner or len(getattr(parent, "args", ())) != 1)
        is_set_up = not step.scope.function or step.scope.symbol.name == "__init__"
        in_table = is_entry and is_set_up and not _INSTRUCTS.search(variable)
        label = labels.get(node, "description" if in_table else variable)
        if isinstance(node, ast.JoinedStr):
            yield Sentence(
                "".join(string_of(part) or "{}" for part in node.values), node.lineno, step, node, label=label
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and not isinstance(parent, ast.JoinedStr):
            yield Sentence(node.value, node.lineno, step, node, label=label)
