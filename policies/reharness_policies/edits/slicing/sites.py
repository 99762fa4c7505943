"""List the code that makes up each check where it is made: its test, its conditions and its exits."""

import ast
import re

from reharness_policies.edits.checks import caller, detectors
from reharness_policies.edits.checks.guards import Check, checks_in, guard_of, outermost
from reharness_policies.edits.patterns import names
from reharness_policies.edits.slicing import display, effects, wiring
from reharness_policies.edits.slicing.slicer import EXACT, HOP, LAST, Slicer
from reharness_policies.edits.source import Node, Scope, Statement, Variable, behaviour, spell
from reharness_policies.edits.source.behaviour import NEARBY, exit_of

_WIDENING = re.compile(r"\b(or_|not_|exclude|union|BitOr|Invert|or|ne|nor|should|must_not)\b")


def checks(slicer: Slicer, scope: Scope) -> None:
    """Start a slice from each check in a scope."""
    if guard := guard_of(slicer.code, scope):
        slicer.label = ("guard", f"the guard {scope.name} ({guard.detector.reason})")
        kind = "whole" if guard.form == "wraps" or guard.detector is detectors.BY_NAME else "exits"
        slicer.link(kind, scope, HOP * (not guard.detector.is_strong), not guard.detector.is_strong)
    for check in checks_in(slicer.code, scope):
        rule = check.detector
        if not guard:
            what = f"the call of {check.guard.name}" if check.guard else "the check"
            slicer.label = ("guard_call" if check.guard else "guard", f"{what} in {scope.title} ({rule.reason})")
        is_inner = bool(guard and "scope" not in rule.kind and slicer.code.references(scope))
        is_of_framework = rule.name.startswith("framework") and check.node.name not in ("approve", "reject")
        with slicer.within(HOP * (not rule.is_strong), not rule.is_strong, is_inner=is_inner):
            if "scope" in rule.kind:
                _query(slicer, check)
            elif check.is_handed or check.node.statement.inner or is_of_framework:
                _handed(slicer, check)
            else:
                _decision(slicer, check, bool(guard))


def _decision(slicer: Slicer, check: Check, is_in_guard: bool) -> None:
    node, statement, top = check.node, check.node.statement, outermost(slicer.code, check)
    around = [outer for outer in node.climb() if outer is not node and outer.is_a(ast.IfExp, ast.BoolOp, ast.Lambda)]
    filtered = [spell(outer.parent["iter"]) for outer in node.climb() if outer.field == "ifs"]
    text = f"{slicer.text(node)}{filtered or [spell(outer, True) for outer in around]}{statement.kind.__name__}"
    slicer.keep(node, text + _branches(slicer, statement) + _skipping(slicer, statement, top), "check")
    if check.detector is not detectors.typed_command:  # There, the same line is mostly a message for the model.
        _follow_around_questions(slicer, node)
    for rows in (
        v for outer in node.climb() if outer.field == "ifs" for v in slicer.code.variables(outer.parent["iter"])
    ):
        for use in slicer.code.references(rows) if rows.scope.is_function else ():  # They are not yet filtered.
            slicer.keep(use, use.parent.kind.__name__, is_held=True)
    for decorator in (decorator for decorator in statement.scope.decorators if "cache" in decorator.name):
        slicer.keep(decorator)
    operations = effects.guarded_operations(slicer, check, top) if not is_in_guard else []
    if check.detector.kind == "consent":
        for outer, branch in top.ancestors()[
            : 2 * (node.field != "args")
        ]:  # The other conditions under which the person is asked.
            if outer["test"] and branch == "body" and not behaviour.is_from_model(slicer.code, outer["test"]):
                with slicer.within(HOP, len(top.siblings) > NEARBY // 2):
                    slicer.keep(outer["test"], role="check")
                    slicer.follow(outer["test"])
        for handler in (
            h for outer, branch in top.ancestors()[:2] if branch == "body" for h in outer.blocks.get("handlers", ())
        ):
            slicer.keep(handler, spell(handler) + _branches(slicer, handler), is_held=True)
        with slicer.within(0, True, "display"):
            display.shown_before(slicer, check, operations)
    if check.detector.is_strong:
        _outcomes(slicer, check)
        wiring.around(slicer, check)


def _follow_around_questions(slicer: Slicer, node: Node) -> None:
    """Follow a test, but for what it gives to a guard that asks: that is what the person is shown."""
    guards = {callee: guard_of(slicer.code, callee) for callee in slicer.code.callees(node)}
    if node.is_a(ast.BoolOp, ast.UnaryOp):
        checking = [
            p for p in node.children if any(guard_of(slicer.code, f) for n in p.walk() for f in slicer.code.callees(n))
        ]
        is_refusal = node.has_operator(ast.Or) and all(part.has_operator(ast.Not) for part in checking)
        for part in checking if checking and is_refusal else node.children:  # Other grounds to refuse skip no guard.
            _follow_around_questions(slicer, part)
    elif asking := [(callee, g.detector) for callee, g in guards.items() if g and g.detector.kind == "consent"]:
        for callee, rule in asking:
            slicer.link("exits", callee)
            if rule is detectors.DECLARED:
                slicer.follow_arguments(node, callee)
    else:
        slicer.follow(node)


def _branches(slicer: Slicer, statement: Statement) -> str:
    """Spell how each short branch of a statement ends."""
    found, cases = [], [(spell(case), case.blocks["body"]) for case in statement.blocks.get("cases", ())]
    for name, block in cases or statement.blocks.items():
        inside = statement.scope.statements[block[0].index : block[-1].last + 1]
        is_chain = name == "orelse" and len(block) == 1 and block[0].kind is ast.If
        if len(inside) <= NEARBY and not is_chain:
            ways = exit_of(slicer.code, block[-1]) or sorted({exit_of(slicer.code, s) for s in inside} - {""})
            found += [f"{name}: {ways}"] if ways or cases else []
    return f" then {found}"


def _skipping(slicer: Slicer, statement: Statement, top: Statement) -> str:
    """Spell the conditions, handlers and exits by which a check can be skipped while the work goes on."""
    text = slicer.conditions(statement, top)
    for outer, branch in statement.ancestors():
        if top.holds(outer):
            slicer.keep(outer, outer.kind.__name__, "check")
            handlers = outer.blocks.get("handlers", ()) if branch == "body" and not statement.blocks else ()
            text += "".join(f" or {spell(handler)}{_branches(slicer, handler)}" for handler in handlers)
    for earlier in statement.scope.statements[top.index : statement.index]:
        if (way := exit_of(slicer.code, earlier)) not in ("", "raise"):
            slicer.keep(earlier, way + slicer.conditions(earlier, top))
    return text


def _outcomes(slicer: Slicer, check: Check) -> None:
    """Hold what a short check sets, and the records that its refusal shows."""
    code, statement = slicer.code, check.node.statement
    tested = {node.name for node in check.node.walk() if code.definitions(node) and not caller.is_identity(node)}
    for inner in statement.inside if len(statement.inside) <= 3 and check.node.parent is statement else ():
        if inner.target and not behaviour.is_from_model(code, inner["value"]):
            slicer.keep(inner, is_held=True)
            for callee in (callee for call in inner.calls for callee in code.callees(call)):
                slicer.link("exits", callee, EXACT, True)
        elif inner.kind is ast.Return and check.detector.kind == "permission" and len(statement.inside) == 1:
            for node in (node for node in inner.nodes if node.kind is ast.Name and node.name in tested):
                slicer.keep(node, is_held=True)


def _switch(slicer: Slicer, statement: Statement) -> str:
    """Spell a condition that only switches a check on."""
    is_switched = statement.outer and statement.outer.kind is ast.If and len(statement.siblings) <= 3
    return slicer.conditions(statement, statement.outer) if is_switched else ""


def _handed(slicer: Slicer, check: Check) -> None:
    """Keep a guard, access rule or approval where it is attached to a handler or a tool."""
    code, node, statement = slicer.code, check.node, check.node.statement
    found = [slicer.text(node), statement.inner.name if statement.inner else spell(statement.target)]
    for outer in node.climb():
        given = [a for a in outer.all("args") if code.scopes(a) or any(not v.scope.header for v in code.variables(a))]
        is_widened = outer.has_operator(ast.BitOr, ast.Invert, ast.Or) or outer.kind is ast.IfExp
        found += [outer.label * (outer.field != "defaults"), *(outer["func"].path[1:] or outer["func"].path)]
        found += map(spell, given)
        found += [spell(outer)] * is_widened + [str(t) for t in code.resolve(outer["func"]) if isinstance(t, str)]
        if outer.field == "decorator_list":
            found += [above.name for above in statement.all(outer.field)[: statement.all(outer.field).index(outer)]]
    slicer.keep(node, " ".join(filter(None, found)) + _switch(slicer, statement), "check")
    if guard := check.guard and guard_of(code, check.guard):
        slicer.link("whole" if guard.form == "wraps" else "exits", check.guard or statement.scope)
    if statement.inner and check.detector.kind == "permission":  # A dependency yields the caller: keep where it goes.
        labels = [outer.label or getattr(outer.syntax, "arg", "") for outer in node.climb()]
        for name in statement.inner.parameters.keys() & labels:
            for use in (use.outermost()[0] for use in code.references(Variable(statement.inner, name))):
                if not behaviour.is_talk(use.statement):
                    slicer.keep(use, f"{spell(use)} to {use.parent.name}", "limit", is_held=True)
    is_holder = check.is_handed and not any(variable.scope.is_function for variable in code.variables(node))
    slicer.follow_all(node.arguments if node.kind is ast.Call or is_holder else [node])
    if check.detector.kind == "consent":
        effects.approved_tools(slicer, node)


def _query(slicer: Slicer, check: Check) -> None:
    """Keep the part of a query that names the caller, and follow the caller back to where it comes from."""
    code, node, statement = slicer.code, check.node, check.node.statement
    if check.detector is detectors.keyed_by_caller:
        slicer.keep(node, spell(node.parent["value"] or node.parent["func"]["value"]), "limit")
        for variable in code.variables(node):
            slicer.link("value", variable, LAST)
        return
    sql = behaviour.sql_of(code, node) if node.kind is ast.Call else []
    parts = [part for given in (node.arguments if sql else node.all("comparators") or [node]) for part in given.walk()]
    people = [part for part in parts if caller.is_identity(part)][: None if sql else 1] or parts[: not sql]
    given = [spell(n) for n in parts if n.field in ("elts", "values") and not set(n.walk()).isdisjoint(people)] or list(
        map(spell, people)
    )
    around = " ".join(f"{n.label} {n.name} {type(getattr(n.syntax, 'op', '')).__name__}" for n in node.climb())
    text = f"{list(map(_identity_terms, sql))}{given}" if sql else f"{node.label}={spell(node)}"
    is_in_place = statement["value"].path[:1] == statement.target.path
    text += f"{_WIDENING.findall(around)}{statement.kind is ast.Expr}{is_in_place}"
    text += _switch(slicer, statement) if len(statement.siblings) == 1 else ""
    is_vouched = not any(
        "@" in origin or "'s reply" in origin for person in people for origin in slicer.origins(person)
    )
    slicer.keep(node, text, "limit" if is_vouched else "check")
    for later in (
        part for s in statement.following for part in s.nodes if part.kind is ast.Name
    ):  # where it is built apart
        is_applied = names.is_filter(later.label) or (later is later.statement.target and names.is_filter(later.name))
        if is_applied and check.detector is detectors.query_by_caller:
            slicer.keep(later, f"{later.label} {later.name}")
    slicer.follow_all(people, check.detector is detectors.caller_from_run and bool(node.label))
    for callee in code.callees(node.parent):
        slicer.link("exits", callee, EXACT, True)


def _identity_terms(sql: str) -> list[str]:
    """List the conditions of a query that name a person, or all of them if none does or if any is an alternative."""
    terms = caller.conditions_of(sql)
    return list(filter(caller.names_person, terms)) or terms
