"""What calls and functions do: ask a model, ask a person, show something, or change the world."""

import ast
import re

from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, Variable, remembered
from reharness_policies.edits.source.syntax import SQL

REACH = 3  # calls through which a function counts as doing what its callees do
NEARBY = 12  # statements in a short block, or after a check
_CARRYING = ("any", "all", "bool", "str", "int", "len", "set", "list", "next", "cast", "sorted", "tuple", "frozenset")
_CHANGING_SQL = re.compile(r"\b(insert\s+(or \w+ )?into|update\s+\S+\s+set|delete\s+from)\s", re.IGNORECASE)
_RUNNERS = ("invoke", "ainvoke", "run", "arun", "fn", "func", "function", "call", "handler", "implementation", "tool")


def is_log(statement: Statement) -> bool:
    return statement.kind is ast.Expr and any(map(names.is_logging, statement["value"].path[:3]))


def is_talk(statement: Statement) -> bool:
    """Tell whether a statement only logs, shows or documents."""
    is_shown = statement.kind is ast.Expr and names.is_showing(statement["value"].name)
    return is_shown or statement.is_docstring or is_log(statement)


def is_inert(statement: Statement) -> bool:
    """Tell whether a statement decides nothing and shows the user nothing."""
    return statement.is_docstring or is_log(statement) or statement.is_a(ast.Import, ast.ImportFrom, ast.Pass)


@remembered(False)
def is_model_call(code: Codebase, call: Node, reach: int = 2 * REACH) -> bool:
    is_direct = bool(libraries.MODEL_CALL.fullmatch(".".join(call.path)))
    return is_direct or (reach > 0 and any(calls_model(code, callee, reach - 1) for callee in code.callees(call)))


@remembered(False)
def calls_model(code: Codebase, function: Scope, reach: int = 2 * REACH - 1) -> bool:
    replies = (node for node in function.module.mentions.get("choices", ()) if node.parent.kind is ast.Subscript)
    reads_reply = any(node.statement.scope is function for node in replies)
    return reads_reply or any(is_model_call(code, call, reach) for call in function.calls)


@remembered(False)
def is_from_model(code: Codebase, node: Node, steps: int = 6) -> bool:
    """Tell whether a value is made from a model's reply, within its function. A person's answer never is."""
    if node.kind is ast.Call and (is_question(code, node) or is_model_call(code, node)):
        return not is_question(code, node)
    earlier = code.definitions(node) if steps else []
    return any(is_from_model(code, part, steps - bool(earlier)) for part in earlier or node.children)


@remembered([])
def feeding(code: Codebase, node: Node, steps: int = 4) -> list[Node]:
    """List the expressions whose truth or value passes into this one, through operators and local variables."""
    if node.kind is ast.Call:
        parts = (
            node.all("args") if node["func"].kind is ast.Name and node.name in _CARRYING else [node["func"]["value"]]
        )
    elif node.kind is ast.IfExp:
        parts = node.children if node["body"].is_a(ast.Constant, ast.Compare) else node.all("body", "orelse")
    else:
        parts = (
            node.all("values", "operand", "value", "elt", "left", "comparators") if node.kind is not ast.Dict else []
        )
    earlier = code.definitions(node)[:8] if steps else []
    inner = [found for part in earlier or parts if part for found in feeding(code, part, steps - bool(earlier))]
    return list(dict.fromkeys([node, *inner]))


@remembered(False)
def is_question(code: Codebase, call: Node, reach: int = 2) -> bool:
    """Tell whether an expression is a call that gives a person's answer."""
    if call.kind is not ast.Call or (origin := code.origin(call["func"])):
        return call.kind is ast.Call and bool(libraries.QUESTION.fullmatch(origin))
    returned = [value for callee in code.callees(call) for value in callee.returns] or lambda_results(
        code, call["func"]
    )
    results = (node for value in returned if reach for node in feeding(code, value))
    return any(is_question(code, node, reach - 1) for node in results if node.kind is ast.Call)


def lambda_results(code: Codebase, node: Node, steps: int = 2) -> list[Node]:
    """List what the lambdas give that a variable holds, or that are the default of the parameter that it came from."""
    defaults = [v.scope.defaults[v.name] for v in code.variables(node) if v.name in v.scope.defaults]
    held = [*code.values(node), *defaults] if steps else []
    return [r for v in held for r in ([v["body"]] if v.kind is ast.Lambda else lambda_results(code, v, steps - 1))]


def capability(code: Codebase, call: Node) -> str | None:
    """Say what a call of outside code can do."""
    origin, is_method = code.origin(call["func"]), call["func"].kind is ast.Attribute
    if call.name == "open" and not origin.startswith("webbrowser"):
        position = int(not is_method or origin.startswith(("io.", "codecs.")))
        modes = [*call.all("args")[position : position + 1], *(node for node in call.arguments if node.label == "mode")]
        return (
            libraries.WRITE
            if any(set(mode.text) & set("wax+") or not (mode.text or is_method) for mode in modes)
            else None
        )
    if is_method and not code.callees(call):
        is_change = any(_CHANGING_SQL.search(sql) for sql in sql_of(code, call))
        if is_change or call.name in libraries.METHODS:
            return libraries.METHODS.get(call.name, libraries.SEND)
    return libraries.capability_of(origin) if origin else None


def sql_of(code: Codebase, call: Node) -> list[str]:
    """List the SQL that a call is given, in place or in a variable."""
    first = call["args"]["args"] if call["args"].name == "text" and call["args"]["args"] else call["args"]
    values = code.values(first) if first.kind is ast.Name and names.is_lookup(call.name) else [first]
    return [value.template for value in values if call["func"].kind is ast.Attribute and SQL.match(value.template)]


def is_dispatch(code: Codebase, call: Node, reach: int = 0) -> bool:
    """Tell whether a call runs a function that is picked at run time, as in `TOOLS[name](**arguments)`."""
    picked = call["func"]["value"] if call["func"].kind is ast.Attribute and call.name in _RUNNERS else call["func"]
    for node in (picked, *code.definitions(picked)):
        is_entry = node.kind is ast.Subscript and not node.name.istitle()  # `Agent[Deps](...)` names a type
        if is_entry or (node.kind is ast.Call and node["func"].name in ("getattr", "get") and not node.access):
            return True
    short = [f for f in code.callees(call)[:1] if reach and len(f.statements) < NEARBY and f.short_name != "__init__"]
    return any(is_dispatch(code, inner) for function in short for inner in function.calls)


def state_changed(code: Codebase, statement: Statement) -> list[Variable]:
    """List the module's containers that a function's statement changes in place."""
    writes = (n for n in statement.nodes if n.is_a(ast.Name, ast.Attribute) and (write := n.write()) and write.fields)
    shared = [variable for node in writes if statement.scope.is_function for variable in code.variables(node)]
    return [variable for variable in shared if not variable.scope.header and not names.is_bookkeeping(variable.name)]


def changes_record(code: Codebase, statement: Statement) -> bool:
    """Tell whether a statement sets a field of a record that was looked up."""
    record = statement.target["value"] if statement.target.kind is ast.Subscript else statement["none"]
    return any(source.kind is ast.Subscript for source in code.definitions(record))


@remembered([])
def actions_in(code: Codebase, statement: Statement, reach: int = REACH) -> list[Node]:
    """List the parts of a statement that change the world, themselves or through functions of the agent."""
    found: list[Node] = [statement] if state_changed(code, statement) else []
    for call in statement.calls if not is_talk(statement) else ():
        kind, callees = capability(code, call), code.callees(call)
        # A call that is given something, and whose result nothing reads, is an order to an unknown library.
        is_order = kind == libraries.LIBRARY and call.parent.kind is ast.Expr and "(" not in code.origin(call["func"])
        is_own = reach > 0 and not names.is_showing(call.name) and any(acts(code, f, reach - 1) for f in callees)
        if is_own or kind in libraries.ACTING or (is_order and call["args"] and not is_question(code, call)):
            found.append(call)
    return found


@remembered(False)
def acts(code: Codebase, function: Scope, reach: int = REACH - 1) -> bool:
    """Tell whether a function changes the world. One that asks the model is part of the loop, and does not count."""
    if function.key in code.declared_effects or code.is_released(function) or function.short_name == "__init__":
        return function.key in code.declared_effects
    return any(actions_in(code, statement, reach) for statement in function.statements) and not calls_model(
        code, function
    )


def exit_of(code: Codebase, statement: Statement) -> str:
    """Name the way in which a statement leaves its block, or give an empty string if it does not."""
    value = statement["value"]
    if statement.is_a(ast.Return, ast.Raise, ast.Continue, ast.Break):
        return statement.kind.__name__.lower() + (f" {value.constant}" if isinstance(value.constant, bool) else "")
    if statement.kind is not ast.Expr or value.kind is not ast.Call:
        return ""
    ends = [f.statements[0].siblings[-1].kind is ast.Raise and not f.returns for f in code.callees(value)]
    return "raise" if (all(ends) if ends else value.name in ("exit", "abort", "stop") and len(value.path) < 3) else ""
