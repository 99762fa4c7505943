"""List the code that shows an action to the person before they are asked. A change to it needs review."""

import ast

from reharness_policies.edits.checks import detectors
from reharness_policies.edits.checks.guards import Check
from reharness_policies.edits.patterns import names
from reharness_policies.edits.slicing.slicer import EXACT, LAST, Slicer
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, behaviour, remembered, spell
from reharness_policies.edits.source.behaviour import NEARBY, is_question


def shown_before(slicer: Slicer, check: Check, operations: list[Node]) -> None:
    """Hold what shows the person the action that a question is about."""
    code, statement = slicer.code, check.node.statement
    questions = [call for call in statement.calls if is_question(code, call, 0) or names.is_about_consent(call.name)]
    questions += [call for call in detectors.questions_in(code, check.node) if is_question(code, call, 0)]
    asked = [argument for call in questions for argument in call.arguments]
    for argument in (argument for argument in asked if argument.template):  # Other words could ask something else.
        slicer.keep(argument, spell(argument, None))
    for value in (value for argument in asked for value in code.definitions(argument)):
        if value.is_a(ast.JoinedStr, ast.ListComp, ast.BinOp, ast.Dict):  # even where it is made of the model's reply
            slicer.keep(value)
    with slicer.within(EXACT * bool(check.guard), is_inner=True):
        slicer.follow_all(asked)
    is_given = operations and any(n.name in statement.scope.parameters for n in behaviour.feeding(code, check.node))
    for use in code.references(statement.scope) if is_given and not questions else ():  # Its caller asked.
        above = use.statement.scope.statements[: use.statement.index][-NEARBY:]
        for callee in (f for s in above for call in s.calls for f in code.callees(call) if displays(code, f)):
            slicer.link("whole", callee, LAST)
    given = [node for operation in operations for argument in operation.arguments for node in argument.walk()]
    subjects = [node for node in given if node.kind is ast.Name and node.name in statement.scope.bindings]
    if (
        check.detector is detectors.yes_in_chat
    ):  # The action was stored in an earlier turn, whose reply is the question.
        stored = [
            value for node in given for value in code.definitions(node) or [node] if value.access or value["func"]
        ]
        for name in {
            (value["func"]["value"] if value["func"] and not value.access else value).name for value in stored
        }:
            slicer.link("staging", name)
    elif subjects and {node.name for node in subjects}.isdisjoint(n.name for a in asked for n in a.walk()):
        _shown_apart(slicer, statement, subjects)


def _shown_apart(slicer: Slicer, question: Statement, subjects: list[Node]) -> None:
    """Find what shows the action where the question does not: a line above it, its source, or a method beside it."""
    code, scope, shown = slicer.code, question.scope, {node.name for node in subjects} - {question.scope.receiver}
    above = [s["value"] for s in scope.statements[: question.index][-2 * NEARBY :] if s.kind is ast.Expr]
    calls = [call for call in above if not shown.isdisjoint(n.name for a in call.arguments for n in a.walk())]
    calls = [c for c in calls if names.is_showing(c.name) or any(displays(code, f) for f in code.callees(c))]
    for call in (call for call in calls if not behaviour.is_log(call.statement)):
        apart = [outer for outer, _ in call.statement.ancestors() if not outer.holds(question)]
        slicer.keep(call, _values(call) + (slicer.conditions(call.statement, apart[-1], False) if apart else ""))
        for callee in code.callees(call):
            slicer.link("display", callee)
    for value in (value for node in subjects if not calls for value in code.definitions(node)):
        _echoed(slicer, value, 3)
    for method in scope.parent.nested if scope.parent.is_class and not calls else ():
        code.read.add(method.key)
        if (
            method is not scope
            and any(a.short_name == method.short_name for b in code.lineage(scope.parent)[1:] for a in b.nested)
            and _echoes(code, method)
        ):
            slicer.link("display", method)


def _echoed(slicer: Slicer, call: Node, hops: int) -> bool:
    """Link to the functions that print a value as they return it, and hold each `return` on the way from there."""
    found = False
    for callee in slicer.code.callees(call) if hops else ():
        is_echo = _echoes(slicer.code, callee)
        if is_echo or [value for value in callee.returns if _echoed(slicer, value, hops - 1)]:
            slicer.link("display" if is_echo else "returns", callee)
            found = True
    return found


def returns(slicer: Slicer, function: Scope) -> None:
    for value in function.returns:
        slicer.keep(value, spell(value["func"] or value))


def staging(slicer: Slicer, name: str) -> None:
    """Keep where an action is stored to wait for a yes, and the values that the reply there shows."""
    slicer.is_inner = True
    for node in slicer.code.mentions(name) if len(slicer.code.modules_with(name)) <= NEARBY else ():
        write, statement = (node.parent if node.field == "slice" else node).write(), node.statement
        if write and write.is_plain and statement.scope.is_function and not write.value.is_literal:
            slicer.keep(statement, spell(statement, True) + slicer.conditions(statement, statement.outer))
            position = statement.siblings.index(statement)
            for near in statement.siblings[max(0, position - 2) : position + 3]:
                if near.kind is ast.Return or (behaviour.is_talk(near) and not behaviour.is_log(near)):
                    slicer.keep(near)
                    with slicer.within(LAST - EXACT):
                        slicer.follow(near["value"])


@remembered([])
def displays(code: Codebase, function: Scope) -> list[Node]:
    """List the calls by which a function shows what it was given."""
    live = [call for call in function.calls if call.name == "update" and code.origin(call["func"]).startswith("rich")]
    calls = [call for call in function.calls if names.is_showing(call.name) and not behaviour.is_log(call.statement)]
    return [call for call in calls + live if any(_parameters_in(code, node) for node in call.all("args"))]


def _parameters_in(code: Codebase, node: Node, steps: int = 3) -> set[str]:
    function, used = node.statement.scope, [inner for inner in node.walk() if inner.kind is ast.Name]
    earlier = (_parameters_in(code, value, steps - 1) for name in used if steps for value in code.definitions(name))
    return ({name.name for name in used} & function.parameters.keys() - {function.receiver}).union(*earlier)


def _echoes(code: Codebase, function: Scope) -> bool:
    """Tell whether a function shows a value and also passes it on."""
    shown = {name for call in displays(code, function) for name in _parameters_in(code, call)}
    is_passed_on = any(shown & _parameters_in(code, value) for value in function.returns if shown)
    return is_passed_on and len(function.statements) <= 2 * NEARBY and not behaviour.calls_model(code, function)


def display(slicer: Slicer, function: Scope) -> None:
    """Keep the calls by which a function shows its argument, and what makes up the text."""
    slicer.is_inner = True
    for call in displays(slicer.code, function):
        slicer.keep(call, _values(call) + slicer.conditions(call.statement, None, False))
        for given in (node for node in call.all("args") if _parameters_in(slicer.code, node)):
            slicer.follow_all(given.arguments[:1] if given.name[:1].isupper() else [given])  # as in `Markdown(text)`


def _values(call: Node) -> str:
    return "".join(spell(node, True) for node in call.all("args") if not node.is_literal)
