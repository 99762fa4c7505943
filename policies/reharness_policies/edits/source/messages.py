"""Take apart a text that code puts together, into its wording and the values that it shows."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from reharness_policies.edits import config
from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.files import TEXT_SUFFIXES, is_named, names_in
from reharness_policies.edits.source.flows import dominates, reaching
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Ref, Step, last_name, links, parts_of, string_of

# In the styles of `format`, `%`, `Template` and Jinja. What turns a field off, such as a doubled sign, is matched too.
_FIELD = re.compile(r"\{#|#\}|\{+[^{}]*\}+|%+(?:\(\w+\))?[-.\d]*[sdfr]|\$+\{?[a-z_]\w*")
_FILLER = re.compile(r"format(_map)?|(safe_)?substitute|render")
_BUILDER = re.compile(rf"{_FILLER.pattern}|Template|join|dumps|dedent|strip|str")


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
    files: list[str] = field(default_factory=list)  # that hold its templates

    @property
    def is_worded(self) -> bool:
        return any(" " in words for words in self.words)

    @property
    def is_question(self) -> bool:
        return any(words.rstrip().endswith(("?", "/no)", "/n)")) for words in self.words)


def message_of(program: Program, step: Step) -> Message:
    """What a `return` gives back, or what a call that stands alone prints or sends."""
    message, reader = Message(), _Reader(program)
    if step.returned:
        reader.add(message, step, step.returned, is_certain=True)
    else:
        reader.add_sent(message, step, is_certain=True)
    return message


def sending(step: Step) -> ast.Call | None:
    """The call by which a step may tell a person something. Writing a log, a collection or a table tells no one."""
    call = step.calls[0] if step.calls and isinstance(step.node, ast.Expr) else None
    names = [last_name(link) for link in links(call)] if call else []
    is_kept = any(says.is_bookkeeping(name) and not says.is_conversation(name) for name in names[2:] or names)
    return None if is_kept or last_name(call) in (*says.MUTATORS, "execute") else call


class _Reader:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._seen: set[ast.AST] = set()

    def add_sent(self, message: Message, step: Step, *, is_certain: bool) -> None:
        call = sending(step)
        if call is None or call in self._seen:
            return
        self._seen.add(call)
        message.steps.append(step)
        for part in parts_of(call):
            self.add(message, step, part, is_certain=is_certain)
        for inner in (inner for callee in self._program.callees(step, call) for inner in callee.steps):
            self.add_sent(message, inner, is_certain=is_certain and not inner.parent)

    def add(self, message: Message, step: Step, node: ast.AST, *, is_certain: bool) -> None:
        parts: list[ast.expr] = []
        for path, words in self._templates(step, _template_of(node)):
            message.files.append(path)
            message.words.append(words)
            message.form += _FIELD.findall(words)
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

    def _templates(self, step: Step, node: ast.expr | None) -> Iterator[tuple[str, str]]:
        """The files and settings that a template may be loaded from, each with its text."""
        if node is None or string_of(node):
            return
        program, sources = self._program, [(step, node)]
        for at, value in sources:
            fresh = [found for link in links(value) for found in program.values_of(at, link)]
            sources += [found for found in fresh if found not in sources]
        opened = [outer.parts[0] for at, _ in sources for outer, _ in at.ancestors if isinstance(outer.node, ast.With)]
        values = [*(value for _, value in sources), *opened]
        texts = [text for value in values for inner in ast.walk(value) if (text := string_of(inner))]
        names, keys = names_in([*texts, *TEXT_SUFFIXES]), {*texts, *map(last_name, values)}
        for path in (path for path in program.tree if path.endswith(TEXT_SUFFIXES)):
            if path.endswith(config.SUFFIXES):
                with suppress(ValueError):
                    settings = config.settings(path, program.tree[path]).items()
                    yield from ((path, v) for key, v in settings if key and key[-1] in keys and isinstance(v, str))
            elif is_named(path, names):
                yield path, program.tree[path].decode(errors="replace")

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
            message.files += inner.files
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


def _template_of(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.BinOp(op=ast.Mod(), left=template):
            return template
        case ast.Call(func=ast.Attribute(value=template, attr=name)) if _FILLER.fullmatch(name):
            return template
    return None


def _written(ref: Ref) -> list[ast.expr]:
    """What a mention stores in its variable, or adds to it."""
    step, parent = ref.step, ref.step.above.get(ref.node)
    if isinstance(parent, ast.Attribute) and parent.attr in ("append", "extend") and (call := step.call_of(parent)):
        return call.args
    is_set = ref.stores and isinstance(parent, (ast.Assign, ast.AnnAssign, ast.AugAssign))
    return [value] if is_set and (value := getattr(parent, "value", None)) else []
