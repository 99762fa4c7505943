"""Take apart a text that code puts together, into its wording and the values that it shows."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from reharness_policies.edits.source.flows import dominates, reaching
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Ref, Step, last_name, parts_of

# In the styles of `format`, `%` and `Template`. A doubled sign is part of the match, since it turns a field off.
_FIELD = re.compile(r"\{+[^{}]*\}+|%+(?:\(\w+\))?[-.\d]*[sdfr]|\$+\{?[a-z_]\w*")
_BUILDER = re.compile(r"format(_map)?|(safe_)?substitute|render|Template|join|dumps|dedent|strip|str")


class Shown(NamedTuple):
    step: Step
    node: ast.AST
    is_certain: bool


@dataclass
class Message:
    words: list[str] = field(default_factory=list)
    shown: list[Shown] = field(default_factory=list)
    form: list[str] = field(default_factory=list)  # a template's fields, formats, and each choice of another text
    steps: list[Step] = field(default_factory=list)  # where its parts are written

    @property
    def is_worded(self) -> bool:
        return any(" " in words for words in self.words)

    @property
    def is_question(self) -> bool:
        return any(words.rstrip().endswith(("?", "/no)", "/n)")) for words in self.words)


def message_of(program: Program, step: Step) -> Message:
    """What a `return` gives back."""
    message = Message()
    if step.returned:
        _Reader(program).add(message, step, step.returned, is_certain=True)
    return message


class _Reader:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._seen: set[ast.AST] = set()

    def add(self, message: Message, step: Step, node: ast.AST, *, is_certain: bool) -> None:
        parts: list[ast.expr] = []
        match node:
            case ast.Constant(value=str(words)):
                message.words.append(words)
                message.form += _FIELD.findall(words)
            case ast.FormattedValue(value=value, format_spec=spec):
                parts = [value]
                message.form += [ast.unparse(spec)] if spec else []
            case ast.JoinedStr() | ast.BinOp(op=ast.Add() | ast.Mod()) | ast.List() | ast.Tuple() | ast.Dict():
                parts = parts_of(node)
            case ast.IfExp(body=one, orelse=other):
                parts, is_certain = [one, other], False
            case ast.Call(func=func) if _BUILDER.fullmatch(last_name(func)) and not self._program.callees(step, node):
                is_method = isinstance(func, ast.Attribute) and not self._program.origin(step, func)
                parts = [*(parts_of(func) if is_method else ()), *parts_of(node)]
            case _ if not self._add_named(message, step, node, is_certain):
                message.shown.append(Shown(step, node, is_certain))
        for part in parts:
            self.add(message, step, part, is_certain=is_certain)

    def _add_named(self, message: Message, step: Step, node: ast.AST, is_certain: bool) -> bool:
        """Look into a variable or a helper. Returns False, and adds nothing, where that holds data and no wording."""
        inner = Message()
        for at, value, always in self._sources(step, node):
            if value not in self._seen:
                self._seen.add(value)
                inner.steps.append(at)
                inner.form += ["or"] if not always and isinstance(at.node, (ast.Assign, ast.Return)) else []
                self.add(inner, at, value, is_certain=is_certain and always)
        if inner.is_worded:
            message.words += inner.words
            message.shown += inner.shown
            message.form += inner.form
            message.steps += inner.steps
        return inner.is_worded

    def _sources(self, step: Step, node: ast.AST) -> Iterator[tuple[Step, ast.expr, bool]]:
        """The expressions that make up its value, and whether each always does."""
        program = self._program
        if isinstance(node, ast.Call):
            returns = [returned for callee in program.callees(step, node) for returned in callee.returns]
            yield from ((at, value, len(returns) == 1) for at, value in returns)
        for symbol in program.meanings(step, node):
            if not program.is_local(symbol):
                yield from ((at, value, len(program.values(symbol)) == 1) for at, value in program.values(symbol))
                continue
            writes = {ref.step: values for ref in program.references(symbol) if (values := _written(ref))}
            for at in reaching([at for at in writes if at is not step], program.bindings(symbol), step):
                yield from ((at, value, dominates(at, step)) for value in writes[at])


def _written(ref: Ref) -> list[ast.expr]:
    """What a mention stores in its variable, or adds to it."""
    step, parent = ref.step, ref.step.above.get(ref.node)
    if isinstance(parent, ast.Attribute) and parent.attr in ("append", "extend") and (call := step.call_of(parent)):
        return call.args
    is_set = ref.stores and isinstance(parent, (ast.Assign, ast.AnnAssign, ast.AugAssign))
    return [value] if is_set and (value := getattr(parent, "value", None)) else []
