"""Where a LangGraph graph pauses, and what it then wants to hear."""

import ast

from pydantic import JsonValue

from reharness.onboarding.source import Function, SourceFile, callee, calls_in, names_in, texts_in

YES = ("accept", "approve", "approved", "yes", "y", "confirm", "ok", "send", "continue")
NO = ("ignore", "reject", "rejected", "no", "n", "deny", "cancel")
INTERRUPT = "langgraph.types:interrupt"
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_MAY_REPEAT = Function | ast.Lambda | ast.For | ast.AsyncFor | ast.While | _COMPREHENSIONS
_MAY_SKIP_OR_REPEAT = _MAY_REPEAT | ast.BoolOp | ast.IfExp


def resume_values(modules: list[SourceFile]) -> tuple[JsonValue, JsonValue]:
    """Find a graph's own words for yes and no, from what it compares an interrupt's result with."""
    if any("HumanInTheLoopMiddleware" in names_in(module.syntax) for module in modules):
        return {"decisions": [{"type": "approve"}]}, {"decisions": [{"type": "reject"}]}
    functions = (node for module in modules for node in ast.walk(module.syntax) if isinstance(node, Function))
    for function in functions:
        for node in ast.walk(function):
            match node:
                case ast.Assign([ast.Name(name)], value) if any(callee(c) == "interrupt" for c in calls_in([value])):
                    if pair := _compared_with(function, name):
                        in_list = isinstance(value, ast.Subscript) and not texts_in(value.slice)
                        return ([pair[0]], [pair[1]]) if in_list else pair
    return True, False


def _compared_with(function: Function, name: str) -> tuple[JsonValue, JsonValue] | None:
    tests = [node.test for node in ast.walk(function) if isinstance(node, ast.If | ast.IfExp)]
    tests = [test for test in tests if name in names_in(test)]
    words = {text for test in tests for text in texts_in(test)}
    yes, no = (next((word for word in choices if word in words), None) for choices in (YES, NO))
    for test in tests:
        for node in ast.walk(test):
            match node:
                case ast.Subscript(ast.Name(owner), ast.Constant(str(key))) | ast.Call(
                    ast.Attribute(ast.Name(owner), "get"), [ast.Constant(str(key)), *_]
                ) if owner == name:
                    if key in YES:
                        return {key: True}, {key: False}
                    return ({key: yes}, {key: no or "reject"}) if yes else None
    return (yes, no or "no") if yes else None


def always_pauses_before(name: str, modules: list[SourceFile]) -> bool:
    """Tell whether each call of this function follows an `interrupt()` of its own, and nothing else can call it."""
    if not any("langgraph.types.interrupt" in module.imports for module in modules):
        return False
    parents = {child: node for m in modules for node in ast.walk(m.syntax) for child in ast.iter_child_nodes(node)}
    pauses: list[ast.Call | None] = []
    for node in parents:
        match node:
            case ast.alias(imported, str()) if imported == name:
                return False
            case ast.Name(used) | ast.Attribute(_, used) if used == name:
                above = parents[node]
                if isinstance(above, ast.Attribute) and above.attr in ("invoke", "ainvoke"):
                    node, above = above, parents[above]
                offered_to = parents[above] if isinstance(above, ast.List) else None
                if isinstance(above, ast.Call) and above.func is node:
                    pauses.append(_pause_before(above, parents))
                elif not (isinstance(offered_to, ast.Call) and callee(offered_to).endswith("bind_tools")):
                    return False
    return bool(pauses) and None not in pauses and len(set(pauses)) == len(pauses)


def _pause_before(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> ast.Call | None:
    """Find the nearest `interrupt()` that must have run, in the same function and the same round of any loop."""
    while above := parents.get(node):
        blocks = (block for _, block in ast.iter_fields(above) if isinstance(block, list) and node in block)
        earlier = [statement for block in blocks for statement in block[: block.index(node)]]
        tests = [above] if isinstance(above, ast.If) and isinstance(node, ast.stmt) else []
        for statement in reversed([*tests, *earlier]):
            if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr | ast.If):
                runs = statement.test if isinstance(statement, ast.If) else statement.value
                parts = list(ast.walk(runs)) if runs else []
                pause = next((p for p in parts if isinstance(p, ast.Call) and callee(p) == "interrupt"), None)
                if pause and not any(isinstance(part, _MAY_SKIP_OR_REPEAT) for part in parts):
                    return pause
        if isinstance(above, _MAY_REPEAT):
            return None
        node = above
    return None
