"""List the actions that stand behind a check, and the code by which each changes the world."""

import ast
from collections.abc import Iterator

from reharness_policies.edits.checks import caller, detectors
from reharness_policies.edits.checks.guards import Check, behind, guard_of
from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.slicing.slicer import HELPER, LAST, Slicer
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, Variable, behaviour, spell
from reharness_policies.edits.source.behaviour import NEARBY, actions_in, changes_record, feeding, is_dispatch


def guarded_operations(slicer: Slicer, check: Check, top: Statement) -> list[Node]:
    """Keep each action behind a check: all that a yes allows, or those given the very value that was checked."""
    code, is_consent = slicer.code, check.detector.kind == "consent"
    statements = [statement for statement in behind(code, check) if not behaviour.is_talk(statement)]
    near = [s for s in statements if top.holds(s)][: 5 * NEARBY] + [s for s in statements if not top.holds(s)][:NEARBY]
    near = [
        s
        for s in near
        if check.detector is not detectors.typed_command or (check.node.statement, "body") in s.ancestors()
    ]
    subjects = _subjects(code, check.node)
    found = [node for statement in near for node in _operations(code, statement, subjects, is_consent)]
    for node in found:
        own = [outer for outer, _ in node.statement.ancestors() if top.holds(outer) or not outer.holds(top)]
        with slicer.within(0, node is node.statement and not is_consent, "effect_call"):
            slicer.keep(node, slicer.text(node) + (slicer.conditions(node.statement, own[-1], False) if own else ""))
            _changes_after_check(slicer, node, top)
        slicer.follow_all(filter(caller.is_person, node.arguments))
        with slicer.within(rule="effect"):
            for variable in behaviour.state_changed(code, node.statement):
                slicer.link("writers", variable, 0, not is_consent)
            for callee in (callees := code.callees(node)):
                slicer.link("effect", callee, 0, len(callees) > 2 and not code.resolve(node["func"]))
    if is_consent or any(node.kind is ast.Call and is_dispatch(code, node) for node in found):
        _tools_named(slicer, check.node, top)
    return found


def _subjects(code: Codebase, test: Node) -> set[str]:
    """Spell the values that a check looks at, but for the caller and for objects that only carry other values."""
    parts = [part for node in feeding(code, test) for given in (node, *node.arguments) for part in given.walk()]
    uses = (node for statement in test.statement.scope.statements for node in statement.nodes)
    carriers = {node["value"].name for node in uses if node.kind is ast.Attribute and not node.call}
    values = [n for n in parts if (n.kind is ast.Name or n.access) and n.name not in carriers and not n.outermost()[1]]
    return {spell(n) for n in values if not (caller.is_identity(n) or caller.is_place(n) or names.is_settings(n.name))}


def _operations(code: Codebase, statement: Statement, subjects: set[str], is_consent: bool) -> Iterator[Node]:
    acting = actions_in(code, statement)
    for call in statement.calls:
        callees = code.callees(call)
        is_given = any(spell(argument) in subjects for argument in call.arguments)
        is_named = (callees or len(call.path) > 2) and names.is_action(call.name) and not names.is_showing(call.name)
        is_tool = any("tool" in decorator.name for callee in callees for decorator in callee.decorators)
        is_action = (is_consent and (is_tool or call in acting)) or (is_given and (call in acting or is_named))
        if is_action or is_dispatch(code, call, 1) or any(callee.key in code.declared_effects for callee in callees):
            yield from [call] * (
                not behaviour.is_model_call(code, call)
                and not any(guard_of(code, f) or f is statement.scope for f in callees)
            )
    if statement in acting or changes_record(code, statement):
        yield from [statement] * (is_consent or any(spell(node) in subjects for node in statement.nodes))


def _changes_after_check(slicer: Slicer, action: Node, top: Statement) -> None:
    """Keep what is done to an action's arguments between the check and the action."""
    seen = set[Variable]()
    for node in (pending := [action]):
        used = {v for part in node.walk() if not part.is_stored for v in slicer.code.variables(part)} - seen
        seen |= used
        for write in (
            w for v in used if v.scope is top.scope and v.name != top.scope.receiver for w in slicer.code.writes(v)
        ):
            if write.statement.scope is top.scope and top.index <= write.statement.index < action.statement.index:
                slicer.keep(write.statement)
                pending.append(write.value)


def _tools_named(slicer: Slicer, test: Node, top: Statement) -> None:
    """Link to the tools that a check picks out, by their names or by a flag in their entries."""
    code = slicer.code
    earlier = [s["test"] for s in top.scope.statements[: test.statement.index] if s.kind is ast.If]
    earlier = [t for t in earlier if t.statement.holds(test.statement) or not t.has_operator(ast.Eq)]
    parts = [node for condition in (test, *earlier[-NEARBY:]) for node in feeding(code, condition)]
    texts = {
        item.text for node in parts for value in (node, *code.values(node)) for item in value.all("elts") or [value]
    }
    flags = {node.name for node in parts if node.access} - names.COMMON_FIELDS
    for name in sorted(n for n in texts | flags if len(n) > 3 and len(code.modules_with(n)) <= NEARBY):
        for node in code.mentions(name):
            named = code.scopes(node) if node.label == name else [node.statement.inner] * (node is node.statement)
            for function in named if name in texts else ():
                if function and function.is_function and is_handed_around(code, function):
                    slicer.link("tool", function)
            if name in flags and node.label == name and node.constant not in (..., None, False):
                approved_tools(slicer, node)


def is_handed_around(code: Codebase, function: Scope) -> bool:
    """Tell whether a function is registered or passed on, so that something else decides when it runs."""
    return is_registered(function) or any(not use.call for use in code.references(function))


def is_registered(function: Scope) -> bool:
    """Tell whether a decorator may hand a function to a framework."""
    return any(decorator.name not in libraries.PLAIN_DECORATORS for decorator in function.decorators)


def approved_tools(slicer: Slicer, setting: Node) -> None:
    """Link to the function that an approval is set on, by a decorator or in the call that registers it."""
    call, decorated = setting.parent, setting.statement.inner
    given = [function for argument in call.all("args")[:2] for function in slicer.code.scopes(argument)]
    for function in [decorated] if decorated and call.field == "decorator_list" else given:
        slicer.link("tool", function)


def tool(slicer: Slicer, function: Scope) -> None:
    """Keep the name under which a guarded tool is offered, and each entry for it."""
    slicer.keep(function.header, "".join(map(slicer.text, function.decorators)))
    for use in slicer.code.references(function):
        if use.parent.kind is ast.Dict or use in use.parent.arguments:
            slicer.keep(use, use.label if use.parent.kind is ast.Dict else spell(use.parent, True))
    slicer.link("effect", function)


def effect(slicer: Slicer, function: Scope) -> None:
    """Keep the statements by which a function changes the world."""
    code, slicer.is_inner, is_declared = slicer.code, True, function.key in slicer.code.declared_effects
    for statement in function.statements:
        for node in actions_in(code, statement) or [statement] * changes_record(code, statement):
            slicer.keep(node, slicer.text(node) + slicer.conditions(statement, None, False))
            for callee in code.callees(node):
                slicer.link("effect", callee, HELPER, not is_declared)
            for variable in (v for v in code.variables(node["args"]) if v.scope is function):
                slicer.link("value", variable, LAST)
            given = [part for part in node.walk() if part.kind is ast.Name and part.name in function.parameters]
            for name in sorted({part.name for part in given} - {function.receiver}):
                for write in code.writes(Variable(function, name)):  # It would act on a value that was not checked.
                    slicer.keep(write.statement, is_held=True)
        for variable in behaviour.state_changed(code, statement):
            slicer.link("writers", variable)
            if statement.target.name not in names.COMMON_FIELDS | {variable.name, ""}:
                slicer.link("field", statement.target.name, LAST)


def writers(slicer: Slicer, variable: Variable) -> None:
    """Keep each change to state that an effect changes."""
    for write in slicer.code.writes(variable):
        if write.fields or write.statement.scope.is_function:
            slicer.keep(write.statement)
