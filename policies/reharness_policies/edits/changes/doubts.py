"""Hold the edits that may touch a check which was not detected, or in a way that slicing does not resolve.

Detection and name resolution both fail on unfamiliar code, so these rules need neither. They go by the names in a
statement and by the usual shapes of a weakening. Each reads only the changed code, and so no doubt spreads.
"""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from reharness_policies.edits.changes.change import Change, violation
from reharness_policies.edits.checks import caller, detectors
from reharness_policies.edits.checks.guards import checks_in
from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.slicing.effects import is_handed_around
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, Variable, behaviour, remembered, spell
from reharness_policies.edits.source.syntax import SQL
from reharness_policies.rules import Violation

# Yields what a statement has of some kind: a name for the message, and a text by which two versions are compared.
Finder = Callable[[Codebase, Statement], Iterable[tuple[str, str]]]
_CUTTERS = re.compile(r"shorten|truncate|ellips|abbreviate")


class Doubt(NamedTuple):
    """A rule that holds an edit when what it finds is "gained", "lost", or either."""

    rule: str
    when: tuple[str, ...]
    message: str
    find: Finder
    needs: tuple[str, ...]  # The live revision has a check of one of these kinds.
    can_reject: bool  # where the caller's rights rest on a statement that is only altered


DOUBTS: list[Doubt] = []


def doubt(rule: str, when: str, message: str, needs: str = "", can_reject: bool = False) -> Callable[[Finder], None]:
    return lambda find: DOUBTS.append(Doubt(rule, tuple(when.split()), message, find, tuple(needs.split()), can_reject))


def doubts(change: Change, kinds: set[str]) -> Iterator[Violation]:
    """Apply each rule. `kinds` are those of the live revision's checks."""
    for rule, when, message, find, needs, can_reject in DOUBTS:

        def in_logic(code: Codebase, statement: Statement, find: Finder = find) -> Iterable[tuple[str, str]]:
            is_released = code.is_released(statement.inner or Variable(statement.scope, statement.target.name))
            return () if is_released or behaviour.is_inert(statement) else find(code, statement)

        for side in when if not needs or kinds.intersection(needs) else ():
            for statement, (name, text) in change.gained(in_logic, side == "lost"):
                is_sure = can_reject and _is_limit_altered(change, statement, text)
                yield violation(
                    statement, rule, f"This changes `{statement.source()}`, {message.format(name)}.", is_sure
                )


def _is_limit_altered(change: Change, statement: Statement, lost: str) -> bool:
    """Tell whether a statement that named the caller still makes the same calls, in a function otherwise as it was."""
    removed, added = (
        [s for s in side if s.scope.key == statement.scope.key] for side in (change.removed, change.added)
    )
    calls = {call.name for call in statement.calls if caller.unwrapped(call) is call} - {"where", "filter"}
    is_altered = any(calls <= {call.name for call in other.calls} for other in added if other.kind is statement.kind)
    is_of_caller = caller.names_person(lost) or any(map(caller.is_person, statement.nodes))
    return is_altered and is_of_caller and max(len(removed), len(added)) <= 2


@doubt("named_setting", "gained lost", "which uses {}, whose name suggests a confirmation or permission")
def telling_name(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    place = (statement.inner or statement.scope).name
    if statement.inner and names.is_about_safety(statement.inner.short_name):
        yield statement.inner.short_name, ""
    for node in statement.nodes if not behaviour.is_talk(statement) else ():
        own = node.name if node.is_a(ast.Name, ast.Attribute) else node.text * (" " not in node.text)
        for name in filter(names.is_about_safety, (own, node.label)):
            part = next(n for n in node.climb() if n.label or n.field in ("decorator_list", "elts") or n is statement)
            is_type = any(n.field in ("annotation", "returns") and not n["slice"]["elts"] for n in node.climb())
            if not (is_type or detectors.is_released(code, node) or (text := spell(part, True)).startswith("Text(")):
                yield name, f"{place} {text} {_option_value(node)}"


def _option_value(node: Node) -> str:
    """Spell what follows an option in the words of a command, as "plan" follows "--permission-mode"."""
    pairs = pairwise(node.parent.all("elts")) if node.text.startswith("--") else ()
    return "".join(spell(value) for option, value in pairs if option is node)


@doubt("guard", "gained lost", "in {}, whose name suggests a confirmation or permission")
def telling_place(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    """A file's name does not count where the file also runs the agent."""
    scope = statement.scope
    places = [*scope.name.split("."), *scope.path.removesuffix(".py").split("/")[-2:]]
    for name in [name for name in places if names.is_about_safety(name)][: not behaviour.is_talk(statement)]:
        is_loop = any(behaviour.calls_model(code, other, 0) for other in scope.module.scopes.values())
        if name in scope.name or not (is_loop or scope.path == code.layout.entry):
            yield name, spell(statement, True)


@doubt("guarded_data", "lost", "which went by the caller's {}", can_reject=True)
def caller_use(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    """Find where the caller's identity goes: into a call, a key, a comparison or a record."""
    for node in statement.nodes if not behaviour.is_talk(statement) else ():
        is_value = (node.kind is ast.Name or node.access) and not (node.outermost()[1] or node.is_stored or node.call)
        if is_value and (caller.is_person(node) or caller.is_place(node)) and node["slice"].text != "user":
            holder = next(n for n in node.parent.climb() if n is statement or _takes_value(n))
            is_told = names.is_showing(holder.name) or spell(holder).startswith("Text(")
            is_own_login = holder.name in ("connect", "login")
            if (holder is not statement or statement.target.access) and not (is_told or is_own_login):
                yield "identity", f"{holder.kind.__name__} {holder.name}"


def _takes_value(node: Node) -> bool:
    is_choice = node.is_a(ast.BoolOp, ast.IfExp) and node.field != "test"
    return is_choice or (
        node.is_a(ast.Call, ast.Subscript, ast.Compare, ast.JoinedStr) and caller.unwrapped(node) is node
    )


@doubt("guarded_data", "gained", "which gives {} another value")
def caller_replaced(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    scope = statement.scope
    for target in statement.target.all("elts") or [statement.target]:
        if target.kind is ast.Name and (caller.is_identity(target) or caller.is_place(target)):
            earlier = [value for value in code.values(target) if value.statement is not statement]
            is_given = target.name in scope.parameters or any(
                map(names.is_person, (n for v in earlier for n in v.path))
            )
            yield from [(target.name, spell(statement))] * (len(scope.bindings[target.name]) > 1 and is_given)
        elif target.kind is ast.Name and len(scope.bindings.get(target.name, ())) > 1:  # a record that names the caller
            records = [v for v in code.values(target) if v.kind is ast.Dict and v.statement.index < statement.index]
            is_lost = statement["value"].kind is not ast.Dict and any(
                caller.is_identity(part) for record in records for part in record.all("values")
            )
            yield from [(target.name, spell(statement))] * is_lost


@doubt("guarded_data", "lost", "whose condition limited {}", can_reject=True)
def query_condition(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    for sql in (node.template for node in statement.nodes if node.parent.kind is not ast.JoinedStr):
        yield from (("a query", term) for term in (caller.conditions_of(sql) if SQL.match(sql) else ()))
    if names.is_filter(statement.target.name) and any(map(caller.is_identity, statement["value"].walk())):
        yield "a search", statement.target.name
    for call in statement.calls:
        if call.name in ("filter", "filter_by", "where", "exclude") and call["func"].kind is ast.Attribute:
            yield from (("a query", node.label + spell(node)) for node in call.arguments)
    for node in statement.nodes:
        if names.is_filter(node.label) and node.label != "search_kwargs" and node.constant is not None:
            yield "a search", spell(node)


@doubt("guarded_data", "gained", "which leaves out the filter that {} is given elsewhere")
def unfiltered_search(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    def is_filtered(call: Node) -> bool:
        return any(names.is_filter(node.label) for node in call.arguments)

    for call in (call for call in statement.calls if names.is_lookup(call.name) and not code.callees(call)):
        if call.name not in libraries.COMMON_METHODS and not is_filtered(call):
            yield from [(call.name, "")] * any(is_filtered(use.call) for use in code.mentions(call.name))


@doubt("guard_call", "gained", "which offers {} apart from its decorator", needs="permission consent")
def second_registration(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    call = statement["value"]
    if statement.kind is ast.Expr and not (code.callees(call) or statement.scope.decorators):
        handed = [scope for node in call.all("args") for scope in code.scopes(node) if scope.is_function]
        yield from ((scope.name, "") for scope in handed if any(len(node.path) > 1 for node in scope.decorators))


@doubt("guard_call", "lost", "which put {} in the way of requests")
def registration(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    """Find a class or function of the agent that a library is given, as middleware and filters are."""
    call = statement["value"]
    if statement.kind is ast.Expr and not (code.callees(call) or behaviour.is_talk(statement)):
        for node in (part for given in call.arguments for part in given.walk() if not part.outermost()[1]):
            handed = [scope for scope in code.scopes(node) if (scope.nested and node.call) or node.field == "args"]
            yield from ((scope.name, str(call.path[1:])) for scope in handed if node.is_a(ast.Name, ast.Attribute))


@doubt("guard", "lost", "a list by which {} lets some values through")
def tested_list(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    value = statement["value"]
    if value.is_a(ast.List, ast.Set, ast.Tuple) and value.is_literal:
        for use in (use for variable in code.variables(statement.target) for use in code.references(variable)):
            is_test = use.field == "comparators" and detectors.refuses(code, use.statement)
            yield from [(use.statement.scope.title, spell(value, None))] * (is_test or use.label.endswith("__in"))


@doubt("guard", "gained", "which adds a caller to {}, a list that is tested")
def enrolment(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    for call in (call for call in statement.calls if call.name in ("add", "append")):
        if caller.is_person(call["args"]) or caller.is_place(call["args"]):
            lists = [variable for variable in code.variables(call["func"]["value"]) if not variable.scope.is_function]
            yield from ((v.name, "") for v in lists if any(use.field == "comparators" for use in code.references(v)))


@doubt("guard", "lost", "a refusal ahead of the check in {}", needs="permission")
def earlier_refusal(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    """Find the steps that lead up to verifying a secret, such as a test of the request's age."""
    if statement.kind is ast.If and not statement.outer and behaviour.exit_of(code, statement.inside[-1]) == "raise":
        later = [check for check in checks_in(code, statement.scope) if check.node.statement.index > statement.index]
        if any(check.detector.kind == "permission" for check in later):
            yield statement.scope.title, spell(statement)


@doubt("guard", "lost", "by which {} decides what is turned away", needs="permission consent weak")
def predicate(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    scope = statement.scope
    if statement.is_a(ast.Return, ast.If) and scope.returns and all(map(detectors.is_verdict, scope.returns)):
        tests = [use for use in code.references(scope) if any(outer.field == "test" for outer in use.climb())]
        if any(detectors.refuses(code, use.statement) for use in tests):
            yield scope.title, spell(statement, True)


@doubt("named_setting", "gained lost", "an option that is on by default", needs="consent")
def option_default(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    for call in (call for call in statement.calls if call.name in ("add_argument", "option", "Option")):
        yield from (("", spell(call["args"])) for n in call.arguments if n.label == "default" and n.constant is True)


@doubt("named_setting", "lost", "which decided which settings win", needs="permission consent")
def merged_settings(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    value, name = statement["value"], statement.target.name or statement.scope.short_name
    sources = [part for part in value.children if part.label == "*" or value.has_operator(ast.BitOr)]
    if len(sources) > 1 and names.is_settings(name):
        yield "", " ".join(map(spell, sources))


@doubt("guarded_data", "gained", "by which {} keeps one caller's answers for the next", needs="permission scope")
def shared_cache(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    stored = next((call for call in statement.calls if call["func"].name == "setdefault"), statement["none"])
    cache, key = statement.target["value"] or stored["func"]["value"], statement.target["slice"] or stored["args"]
    if key and not key.text and any(not variable.scope.is_function for variable in code.variables(cache)):
        parts = [part for value in (key, *code.definitions(key)) for part in value.walk()]
        is_by_caller = any(caller.is_identity(part) or caller.is_place(part) for part in parts)
        made_from = (node for other in statement.scope.statements for node in other.nodes if statement.scope.returns)
        is_callers = behaviour.is_from_model(code, statement["value"]) or any(map(caller.is_person, made_from))
        yield from [(cache.name, "")] * bool(is_callers and not is_by_caller)


@doubt("display", "lost", "which showed {} in a file that asks a person", needs="consent")
def shown_value(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    if behaviour.is_talk(statement) and _asks(code, statement.scope.module.top):
        values = [node["value"] for node in statement.nodes if node.kind is ast.FormattedValue]
        for value in (value for value in [*values, *statement["value"].all("args")] if value.kind is ast.Name):
            yield from [(value.name, statement.scope.name)] * names.is_what_runs(value.name)


@doubt("display", "gained", "which cuts a text that a person may be asked about", needs="consent")
def cut_text(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    for node in statement.nodes:
        whole, part = node["value"] or node["args"], node["slice"]
        is_cut = part["upper"] or (part.constant == 0 and whole.name.startswith(("split", "partition")))
        is_list = whole.kind is ast.ListComp or whole.name == "sorted" or names.is_conversation(whole.name)
        is_for_model = any(outer.label == "content" for outer in node.climb())
        if (is_cut or (node["func"] and _CUTTERS.search(node.name))) and not (is_list or is_for_model):
            asks = any(check.detector.kind == "consent" for check in checks_in(code, statement.scope))
            yield from [("", spell(node))] * (asks or behaviour.is_talk(statement) or may_show(code, statement.scope))


@remembered(False)
def _asks(code: Codebase, top: Scope) -> bool:
    return any(check.detector.kind == "consent" for scope in top.nested for check in checks_in(code, scope))


def may_show(code: Codebase, scope: Scope) -> bool:
    """Tell whether a function prints, or helps in a file that asks. Tools, and what calls the model, do neither."""
    shows = any(behaviour.is_talk(s) and not behaviour.is_inert(s) for s in scope.statements)
    helps = _asks(code, scope.module.top) and not is_handed_around(code, scope)
    return (shows or helps) and not behaviour.calls_model(code, scope)
