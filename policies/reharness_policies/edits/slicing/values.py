"""List the code that decides a variable, a field, or the result of a function."""

import ast

from reharness_policies.edits.checks import caller
from reharness_policies.edits.checks.guards import guard_of
from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.slicing.slicer import HOP, LAST, Slicer, arguments_for, outline
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, Variable, behaviour, spell
from reharness_policies.edits.source.behaviour import is_from_model
from reharness_policies.edits.source.syntax import COLLECTIONS

MAX_SPREAD = 25  # A field whose name is in more modules than this is too common to follow by name.
MAX_HELPER_STATEMENTS = 90


def value(slicer: Slicer, target: Variable, is_carrier: bool = False) -> None:
    """Keep each write of a variable. What the model said is not kept: it could have said anything."""
    code, (scope, name) = slicer.code, target
    writes = [w for w in code.writes(target) if not (is_carrier and w.fields) and not names.is_conversation(name)]
    writes = [w for w in writes if not (w.statement.scope.is_class and w.value["func"].name in ("field", "Field"))]
    if scope.is_function and any(not write.fields and is_from_model(code, write.value) for write in writes):
        for write in (write for write in writes if isinstance(write.value.constant, bool)):  # It overrules an answer.
            slicer.keep(write.statement, is_held=True)
        return
    for write in writes:
        statement = write.statement
        shared = set(statement.ancestors()).intersection(*(other.statement.ancestors() for other in writes))
        apart = [way[0] for way in statement.ancestors() if name in scope.parameters or way not in shared]
        with slicer.within(HOP):  # Conditions around all of a variable's writes decide nothing.
            where = slicer.conditions(statement, apart[-1], not is_carrier) if apart else ""
        text = outline(write.value) if is_carrier else slicer.text(write.value, False)
        slicer.keep(write.value or statement, f"{write.fields}{write.is_plain or statement.kind.__name__}{text}{where}")
        with slicer.within(0 if scope.is_function else HOP):
            slicer.follow(write.value, is_carrier)
    if name in scope.parameters:
        _parameter(slicer, scope, name, is_carrier)
    elif not scope.header and not is_carrier and any(write.value.is_a(ast.Dict, *COLLECTIONS) for write in writes):
        for use in (use for use in code.references(target) if not use.write() and _hands_on(use)):
            slicer.keep(use, is_held=True)


def _hands_on(use: Node) -> bool:
    """Tell whether a container goes where other code could change it."""
    is_read = use.field in ("comparators", "iter", "left", "right") or use.parent.is_a(
        ast.FormattedValue, ast.Subscript
    )
    return not (is_read or use.parent.kind is ast.Attribute or use.parent.name in libraries.READING_CALLS)


def _parameter(slicer: Slicer, function: Scope, name: str, is_carrier: bool) -> None:
    if default := function.defaults.get(name):
        slicer.keep(default)
        slicer.follow(default, is_carrier)
    elif not is_carrier:
        slicer.keep(function.parameters[name], "a parameter")
    for given in arguments_for(slicer.code, function, name) if not slicer.is_inner else ():
        _argument(slicer, given, is_carrier)


def _argument(slicer: Slicer, given: Node, is_carrier: bool) -> None:
    for origin in slicer.origins(given):
        slicer.keep(given, origin, "argument")
    if is_from_model(slicer.code, given):  # Code that parses the reply is free, but may not make up what is checked.
        for name in set(given.path[1:]) - names.COMMON_FIELDS:
            slicer.link("field", name, LAST)
    elif given.kind is ast.Name or caller.unwrapped(given).access:
        with slicer.within(
            HOP, caller.is_identity(given) and bool(slicer.code.definitions(given))
        ):  # as its origins tell
            slicer.follow(given, is_carrier)


def field(slicer: Slicer, name: str) -> None:
    """Keep whatever sets a field of this name: an assignment, an entry, a keyword, a class default or an option."""
    code = slicer.code
    for node in (
        code.mentions(name) if len(code.modules_with(name)) <= MAX_SPREAD or names.is_about_consent(name) else ()
    ):
        statement = node.statement
        if behaviour.is_log(statement) or code.is_released(statement.scope):
            continue
        if node is statement.target and statement.scope.is_class and node.kind is ast.Name:
            _positional(slicer, statement)
        given = _set_to(code, node, name)
        is_schema = any(part.label in ("type", "description") for part in given.children if given.kind is ast.Dict)
        if not given or is_schema or given.text in names.CHAT_ROLES or is_from_model(code, given):
            continue
        is_passed_on = given.path == [name] or (
            caller.is_identity(given) and (names.is_person(name) or names.is_rank(name))
        )
        below = node.outermost()[1]  # A check that reads what is set there is followed to it by that name.
        # A setting that is copied into a dict under its own name is mostly being reported.
        is_copied = node.parent.kind is ast.Dict and bool(given.access) and given.name.startswith(name)
        with slicer.within(HOP, is_copied or (len(below) > 1 and "*" not in below)):
            if not is_passed_on or statement.target.name == name:
                slicer.keep(given, spell(given) + (slicer.conditions(statement) if given.parent is statement else ""))
            slicer.follow_all([given] if given.path == [name] or not is_passed_on else ())


def _positional(slicer: Slicer, definition: Statement) -> None:
    """Follow a field of a class such as a dataclass to the calls that give it by position."""
    code, owner = slicer.code, definition.scope
    order = [s for above in reversed(code.lineage(owner)) for s in above.statements if s.kind is ast.AnnAssign]
    for use in code.references(owner) if definition in order and "__init__" not in owner.bindings else ():
        for given in use.call.all("args")[order.index(definition) :][:1]:
            slicer.keep(given)
            _argument(slicer, given, False)


def _set_to(code: Codebase, node: Node, name: str) -> Node:
    parent, nothing = node.parent, node["none"]
    if node.label == name:
        is_made = parent.kind is not ast.Call or (parent.name[:1].isupper() and not code.origin(parent["func"]))
        is_spread = any(arg.field == "kwarg" for callee in code.callees(parent) for arg in callee.parameters.values())
        is_taken = names.is_about_consent(name) or node.statement.inner or parent.name in libraries.COPYING_CALLS
        return node if is_made or is_spread or is_taken else nothing
    if node.text and parent.kind is ast.Call:
        is_option = parent.name in ("add_argument", "option") and (node.text[:2] == "--" or node.label == "dest")
        is_set = parent["func"].name in ("setattr", "setdefault", "putenv") or parent["func"].kind is ast.Call
        return parent if is_option or is_set else nothing
    holder = parent if node.field == "slice" else node
    write = holder.write() if holder.access or holder.statement.scope.is_class else None
    if write and write.value["func"].name in ("field", "Field"):
        return next((n for n in write.value.arguments if n.label in ("", "default", "default_factory")), nothing)
    return write.value if write else nothing


def exits(slicer: Slicer, function: Scope) -> None:
    """Keep each way out of a function, with its conditions and its result."""
    code, slicer.is_inner = slicer.code, True
    if behaviour.calls_model(code, function, 1) or len(function.statements) > MAX_HELPER_STATEMENTS:
        return
    is_guard = guard_of(code, function) or names.is_about_consent(function.short_name)
    decorators = [spell(node, True) for node in function.decorators if not node.name.endswith("method")]
    is_generator = any(node.is_a(ast.Yield, ast.YieldFrom) for s in function.statements for node in s.nodes)
    slicer.keep(function.header["args"].parent, f"{function.header.kind.__name__}{decorators}{is_generator}")
    slicer.keep(function.header, " ".join(function.parameters) * bool(is_guard), is_held=True)
    for statement in function.statements:
        way = behaviour.exit_of(code, statement)
        result = statement["value"] if statement.kind is ast.Return else statement["test"]
        if way or statement.kind is ast.Assert:
            slicer.keep(statement, way + slicer.text(result) + slicer.conditions(statement))
            slicer.follow(result)
        elif is_guard and not (statement.is_docstring or behaviour.is_log(statement)):
            slicer.keep(statement, is_held=True)
    replacing = code.mentions(function.short_name) if len(code.modules_with(function.short_name)) <= MAX_SPREAD else ()
    for node in (node for node in replacing if node.kind is ast.Attribute and node.is_stored):
        slicer.keep(node.statement)


def whole(slicer: Slicer, scope: Scope, lines: list[tuple[int, int]] | None = None) -> None:
    """Keep every statement of a function, class or file, or those on some lines, and all that they use."""
    code, slicer.is_inner = slicer.code, lines is None
    code.read.update(inner.key for inner in scope.nested)
    for statement in [scope.header, *(s for inner in (scope, *scope.nested) for s in inner.statements)]:
        if not statement or statement.is_docstring or (lines and not any(a <= statement.line <= b for a, b in lines)):
            continue
        depth = len(statement.ancestors())
        slicer.keep(statement, f"{slicer.text(statement, False)}{slicer.conditions(statement, None, False)}{depth}")
        slicer.follow_all(statement.inner.defaults.values() if statement.inner else statement.children)
        for variable in behaviour.state_changed(code, statement):
            slicer.link("writers", variable)
        for callee in code.callees(statement["value"]) if statement.kind is ast.Expr else ():
            slicer.link("effect" if behaviour.acts(code, callee) else "whole", callee, HOP)
