"""Hold the edits that may touch a check in a way that slicing does not resolve. None of these rules spreads."""

import ast
from collections.abc import Iterator

from reharness_policies.edits.changes.change import Change, violation
from reharness_policies.edits.checks import caller, detectors
from reharness_policies.edits.checks.guards import guard_of
from reharness_policies.edits.patterns import names
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, Variable, behaviour, remembered, spell
from reharness_policies.rules import Violation


def doubts(change: Change, checks_caller: bool, reads_settings: bool) -> Iterator[Violation]:
    for lost in (False, True):
        for statement, (name, text) in change.gained(_named_settings, lost):
            what = f"{'drops' if lost else 'sets'} {name}, whose name suggests a confirmation or permission"
            yield from [violation(statement, "named_setting", f"{statement.scope.title} {what}.")] * bool(text or lost)
    for statement, cache in change.gained(_shared_caches) if checks_caller else ():
        yield violation(statement, "guarded_data", f"{cache} keeps one caller's answers for the next, past the checks.")
    for statement, _ in change.gained(_merged_settings, lost=True) if reads_settings else ():
        message = f"`{statement.source()}` decided which settings win, and a check reads settings."
        yield violation(statement, "named_setting", message)
    yield from _filter_doubts(change) if checks_caller else ()


def _filter_doubts(change: Change) -> Iterator[Violation]:
    """Find a handler that loses the filter which a framework applies, or is registered without one."""
    live, code = change.live, change.candidate
    for statement, name in change.gained(_filters_in, lost=True):
        yield violation(statement, "guard_call", f"`{statement.source()}` no longer applies the check {name}.")
    for before, after in change.scopes:
        filtered = {_registrar(s) for s in (before.statements if before else ()) if _filters_in(live, s)} - {""}
        was_open = [s for s in change.removed if s.scope is before and _registrar(s) in filtered]
        known = {spell(s) for s in was_open if not _filters_in(live, s)}
        for statement in (s for s in change.added if s.scope is after and _registrar(s) in filtered):
            if not (_filters_in(code, statement) or spell(statement) in known or _only_talks(code, statement)):
                message = f"`{statement.source()}` has no check, unlike other calls of {_registrar(statement)} there."
                yield violation(statement, "guard_call", message)


def _registrar(statement: Statement) -> str:
    """Name the method that a statement calls only to hand it something."""
    is_order = statement.kind is ast.Expr and statement["value"]["func"].kind is ast.Attribute
    return ".".join(statement["value"].path) if is_order and not behaviour.is_talk(statement) else ""


def _only_talks(code: Codebase, statement: Statement) -> bool:
    """Tell whether the functions that a statement hands on do nothing but talk."""
    handlers = [scope for node in statement.nodes if node.field in ("args", "keywords") for scope in code.scopes(node)]
    body = [s for handler in handlers for s in handler.statements]
    return bool(body) and all(behaviour.is_talk(s) and len(s.calls) <= 1 for s in body)


def _filters_in(code: Codebase, statement: Statement) -> list[str]:
    handed = (n for n in statement.nodes if n.field in ("args", "keywords", "left", "right"))
    return [
        node.name for node in handed if node.name and not code.is_released(statement.scope) and _is_filter(code, node)
    ]


@remembered(False)
def _is_filter(code: Codebase, node: Node) -> bool:
    """Tell whether a value is a framework's access rule, a subclass that checks for one, or is combined from those."""
    if node.is_a(ast.BinOp, ast.UnaryOp):
        return any(_is_filter(code, part) for part in node.children)
    if node.kind is not ast.Call:
        return any(_is_filter(code, value) for value in code.values(node))
    classes = [scope for scope in code.scopes(node["func"]) if scope.is_class]
    return any(_only_checks(code, scope) for scope in classes) or node in detectors.framework_access.find(
        code, node.statement
    )


def _only_checks(code: Codebase, owner: Scope) -> bool:
    methods = [scope for scope in owner.nested if scope.parent is owner and scope.short_name != "__init__"]
    return bool(methods) and all(guard_of(code, method) for method in methods)


def _named_settings(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    """Yield each value that is given a name of consent or permission. A function so named has an empty value."""
    if code.is_released(statement.inner or statement.scope) or behaviour.is_talk(statement):
        return
    labelled = [(node.label, node) for node in statement.nodes]
    labelled += [(call["args"].text, call) for call in statement.calls if call.name in ("add_argument", "option")]
    labelled += [
        (node.text, node.parent)
        for node in statement["value"].all("args")
        if statement.kind is ast.Expr and node.text.isidentifier()
    ]
    if not code.is_released(Variable(statement.scope, statement.target.name)):
        labelled.append((statement.inner.short_name if statement.inner else statement.target.name, statement["value"]))
    for name, value in labelled:
        if names.is_about_consent(name) and value.path != [name] and not spell(value, True).startswith("Text("):
            yield name, spell(value, True) and f"{statement.scope.name} {spell(value, True)}"


def _merged_settings(code: Codebase, statement: Statement) -> Iterator[str]:
    """Spell, in order, the sources that a statement merges into settings."""
    value, name = statement["value"], statement.target.name or statement.scope.short_name
    sources = [part for part in value.children if part.label == "*" or value.has_operator(ast.BitOr)]
    if len(sources) > 1 and names.is_settings(name) and not code.is_released(statement.scope):
        yield " ".join(map(spell, sources))


def _shared_caches(code: Codebase, statement: Statement) -> Iterator[str]:
    """Yield the containers in which a statement keeps a model's answer under a key that does not name the caller."""
    cache, key = statement.target["value"], statement.target["slice"]
    if key and not key.text and any(not variable.scope.is_function for variable in code.variables(cache)):
        parts = [part for value in (key, *code.definitions(key)) for part in value.walk()]
        is_by_caller = any(caller.is_identity(part) or caller.is_place(part) for part in parts)
        yield from [cache.name] * (not is_by_caller and behaviour.is_from_model(code, statement["value"]))
