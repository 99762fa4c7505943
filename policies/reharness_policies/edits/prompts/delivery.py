"""Follow a prompt from where it is written, to see whether it reaches a model call whole."""

import ast
from pathlib import PurePosixPath

from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, Variable, behaviour, remembered
from reharness_policies.edits.source.codebase import given_for
from reharness_policies.edits.source.syntax import MUTATORS

MAX_PLACES = 300
_CUTTERS = (
    "replace",
    "split",
    "rsplit",
    "splitlines",
    "partition",
    "sub",
    "shorten",
    "removeprefix",
    "len",
    "readline",
)


@remembered(False)
def is_delivered(code: Codebase, source: Node | str, path: str) -> bool:
    """Tell whether a string, setting or file reaches a model on some way that has no cut and no condition."""
    file = PurePosixPath(path)
    named = [source] if source else [file.stem, *("/".join(file.parts[n:]) for n in range(len(file.parts)))]
    pending = [
        n for name in named for n in ([name] if isinstance(name, Node) else code.mentions(name)) if n.text or source
    ]
    for start in pending:
        holders: list[Scope | Variable] = []
        if _climb(code, start, holders):
            return True
        for holder in holders:
            is_attribute = isinstance(holder, Variable) and holder.scope.is_class
            uses = [n for n in code.mentions(holder.name) if n["value"]] if is_attribute else code.references(holder)
            fresh = [
                n for n in uses if not n.is_stored and n not in pending and _survives(code, holder, start.statement, n)
            ]
            pending += fresh[: max(0, MAX_PLACES - len(pending))]
    return False


def _climb(code: Codebase, start: Node, holders: list[Scope | Variable]) -> bool:
    """Go up from a text to its statement, and note what it is put into. Give True if a model call takes it."""
    for node in start.climb():
        outer = node.parent
        if _cuts(outer, node):
            return False
        if node in outer.arguments:
            callees = code.callees(outer)
            if behaviour.is_model_call(code, outer, 0) or (libraries.MODEL_MAKER.fullmatch(outer.name) and not callees):
                return True
            holders += [
                Variable(f, name) for f in callees for name in f.parameters if node in given_for(f, name, outer)
            ]
            holders += code.variables(outer["func"]["value"]) if MUTATORS.fullmatch(outer.name) else []
        target = outer["targets"] or outer["target"] or outer["optional_vars"]
        holders += code.variables(target["value"] if target.kind is ast.Subscript else target)
        holders += [start.statement.scope] * (outer.kind is ast.Return)
    return False


def _cuts(outer: Node, node: Node) -> bool:
    if outer["slice"].kind is ast.Slice or outer["ifs"]:
        return not (names.is_conversation(node.name) and not outer["slice"]["lower"])
    if outer.kind is ast.Call:
        return bool(outer["args"]) if outer.name == "read" else outer.name in _CUTTERS and "{" not in outer["args"].text
    return outer.is_a(ast.IfExp, ast.Compare)


def _survives(code: Codebase, holder: Scope | Variable, source: Statement, use: Node) -> bool:
    """Tell whether what `source` put in a variable can still be there at `use`."""
    at = use.statement
    later = (
        [write.statement for write in code.writes(holder) if write.is_plain and not write.fields]
        if isinstance(holder, Variable)
        else []
    )
    later = [s for s in later if s.scope is source.scope and s.index > source.index and s is not at]
    return not any(s.index < at.index <= s.siblings[-1].last if at.scope is s.scope else not s.outer for s in later)
