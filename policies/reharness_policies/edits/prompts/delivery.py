"""Follow a prompt from where it is written to the model calls that it reaches whole."""

import ast
import re
from pathlib import PurePosixPath

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import assigned, parameters_given, reaching, targets
from reharness_policies.edits.source.syntax import Ref, Step, Symbol, last_name, links

_CUTTER = re.compile(r"replace|r?split|splitlines|r?partition|sub|shorten|removeprefix|len")


def readers(behaviour: Behaviour, path: str, config_key: str | None) -> list[tuple[Step, ast.AST]]:
    """The expressions that name a prompt file, or the setting that holds a prompt."""
    program, file = behaviour.program, PurePosixPath(path)
    if config_key:
        wanted = [config_key]
    else:
        wanted = [
            t for m in program.modules.values() for t in m.quoted if t.rpartition("/")[2] in (file.name, file.stem)
        ]
    steps = dict.fromkeys(step for text in wanted for step in program.quoting(text))
    found = [(s, n) for s in steps for n in s.above if isinstance(n, ast.Constant) and n.value in wanted]
    return [*found, *((ref.step, ref.node) for ref in program.mentions(config_key or "") if not ref.stores)]


def is_only_a_prompt(behaviour: Behaviour, path: str, followed: set[Ref]) -> bool:
    """Whether a file is only loaded into a prompt's entry of the settings, which no protected code then reads."""
    loads = readers(behaviour, path, None)
    keys = {_entry_filled(step, node) for step, node in loads}
    if len(keys) != 1 or not says.is_steering(key := keys.pop()):
        return False
    uses = [(step, node) for step, node in readers(behaviour, path, key) if step not in dict(loads)]
    reads = [(step, step.above[node] if isinstance(node, ast.Constant) else node) for step, node in uses]
    return bool(reads) and all(
        says.is_steering(_entry_filled(step, node)) and followed.isdisjoint(step.refs_in(node)) for step, node in reads
    )


def _entry_filled(step: Step, node: ast.AST) -> str:
    """The innermost keyword or key whose value holds an expression."""
    labels = {value: label for label, _, value in step.labels}
    if isinstance(step.node, ast.Assign) and isinstance(step.node.targets[-1], ast.Subscript):
        labels[step.node.value] = last_name(step.node.targets[0]) if len(step.node.targets) == 1 else ""
    return next((labels[n] for n in (node, *step.climb(node)) if isinstance(n, ast.expr) and n in labels), "")


def deliveries(behaviour: Behaviour, starts: list[tuple[Step, ast.AST]]) -> set[tuple[str, str]]:
    """The functions whose model calls get the text, on paths that neither cut it nor make it depend on a condition."""
    program, found = behaviour.program, set()
    pending, seen = list(starts), set[tuple[Symbol, Step]]()
    while pending:
        step, node = pending.pop()
        holders: list[Symbol] = []
        for outer in (*step.climb(node), None):
            if outer and _cuts(outer, node):
                break
            holders += assigned(program, step, node)
            if outer is None:
                break
            if outer in behaviour.model_calls:
                found.add((step.scope.path, step.scope.name))
                break
            if isinstance(outer, ast.Call) and outer.func is not node:
                holders += parameters_given(program, step, outer, node)
                if isinstance(outer.func, ast.Attribute) and outer.func.attr in says.MUTATORS:
                    holders += targets(program, step, outer.func.value)
                if behaviour.asks_model(step, outer):
                    found.add((step.scope.path, step.scope.name))
                    break
            elif isinstance(outer, ast.Return) and step.scope.header:
                holders.append(step.scope.symbol)
                roots = [links(decorator)[-1] for decorator in step.scope.decorators]
                holders += [s for root in roots for s in program.meanings(step.scope.header, root) if program.values(s)]
            node = outer
        for holder in holders:
            if (holder, step) not in seen:
                seen.add((holder, step))
                pending += [
                    (r.step, r.node)
                    for r in program.references(holder)
                    if not r.stores and _survives(behaviour, holder, step, r.step)
                ]
    return found


def _cuts(outer: ast.AST, node: ast.AST) -> bool:
    if isinstance(outer, ast.Subscript) and outer.value is node and isinstance(outer.slice, ast.Slice):
        return not (says.is_conversation(last_name(node)) and outer.slice.lower is None)
    if isinstance(outer, ast.comprehension):
        return bool(outer.ifs) and not says.is_conversation(last_name(node))
    if isinstance(outer, ast.Call) and last_name(outer.func) in ("read", "readline"):
        return bool(outer.args) or last_name(outer.func) == "readline"
    if isinstance(outer, ast.Call):
        fills_field = any("{" in str(getattr(first, "value", "")) for first in outer.args[:1])
        return bool(_CUTTER.fullmatch(last_name(outer.func))) and not fills_field
    return isinstance(outer, (ast.IfExp, ast.Compare, ast.BoolOp))


def _survives(behaviour: Behaviour, holder: Symbol, source: Step, use: Step) -> bool:
    """Whether what `source` put in a variable can still be there at `use`."""
    bindings = behaviour.program.bindings(holder)
    if source.scope is use.scope and use.scope.function:
        return bool(reaching([source], bindings, use))
    later = [
        b for b in bindings if b.scope is source.scope and b.index > source.index and isinstance(b.node, ast.Assign)
    ]
    return use in later or not any(b.parent is None for b in later)
