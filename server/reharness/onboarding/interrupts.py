"""What a LangGraph graph wants to hear when it pauses, for the starter cases."""

import ast

from pydantic import JsonValue

from reharness.onboarding.source import Function, Module, callee, calls_in, names_in, texts_in

YES = ("accept", "approve", "approved", "yes", "y", "confirm", "ok", "send", "continue")
NO = ("ignore", "reject", "rejected", "no", "n", "deny", "cancel")


def resume_values(modules: list[Module]) -> tuple[JsonValue, JsonValue]:
    """A graph chooses its own words for yes and no. They show in what it compares an interrupt's result with."""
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
