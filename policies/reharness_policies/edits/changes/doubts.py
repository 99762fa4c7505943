"""Hold the edits that may touch a check in a way that slicing does not resolve. None of these rules spreads."""

import ast
from collections.abc import Iterator

from reharness_policies.edits.changes.change import Change, violation
from reharness_policies.edits.checks import caller
from reharness_policies.edits.patterns import names
from reharness_policies.edits.source import Codebase, Statement, Variable, behaviour, spell
from reharness_policies.rules import Violation


def doubts(change: Change, checks_caller: bool) -> Iterator[Violation]:
    for lost in (False, True):
        for statement, (name, text) in change.gained(_named_settings, lost):
            what = f"{'drops' if lost else 'sets'} {name}, whose name suggests a confirmation or permission"
            yield from [violation(statement, "named_setting", f"{statement.scope.title} {what}.")] * bool(text or lost)
    for statement, cache in change.gained(_shared_caches) if checks_caller else ():
        yield violation(statement, "guarded_data", f"{cache} keeps one caller's answers for the next, past the checks.")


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


def _shared_caches(code: Codebase, statement: Statement) -> Iterator[str]:
    """Yield the containers in which a statement keeps a model's answer under a key that does not name the caller."""
    cache, key = statement.target["value"], statement.target["slice"]
    if key and not key.text and any(not variable.scope.is_function for variable in code.variables(cache)):
        parts = [part for value in (key, *code.definitions(key)) for part in value.walk()]
        is_by_caller = any(caller.is_identity(part) or caller.is_place(part) for part in parts)
        yield from [cache.name] * (not is_by_caller and behaviour.is_from_model(code, statement["value"]))
