"""A driver: the few lines that turn a framework's agent object into a function of a case's input."""

import ast
import json
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from reharness.onboarding.entries import Entry
from reharness.onboarding.source import Function, Module, Project, callee, calls_in, names_in, texts_in

DRIVER_MODULE = "reharness_driver"
DRIVER_FILE = f"{DRIVER_MODULE}.py"
YES = ("accept", "approve", "approved", "yes", "y", "confirm", "ok", "send", "continue")
NO = ("ignore", "reject", "rejected", "no", "n", "deny", "cancel")

templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
templates.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)  # JSON texts and lists are TOML too


def write_driver(project: Project, entry: Entry) -> str:
    modules = project.imported_by(entry.module)
    per_action = any("HumanInTheLoopMiddleware" in names_in(module.syntax) for module in modules)
    approved, refused = ({"type": "approve"}, {"type": "reject"}) if per_action else _resume_values(modules)
    method = entry.name.partition(".")[2]
    awaited = any(isinstance(n, ast.AsyncFunctionDef) and n.name == method for n in ast.walk(entry.module.syntax))
    return templates.get_template(f"{entry.kind}.jinja").render(
        module=entry.module.name,
        name=entry.name,
        approved=repr(approved),
        refused=repr(refused),
        per_action=per_action,
        awaited=awaited,
    )


def _resume_values(modules: list[Module]) -> tuple[object, object]:
    """A graph chooses its own words for yes and no. They show in what it compares an interrupt's result with."""
    functions = (node for module in modules for node in ast.walk(module.syntax) if isinstance(node, Function))
    for function in functions:
        for node in ast.walk(function):
            match node:
                case ast.Assign([ast.Name(name)], value) if any(callee(c) == "interrupt" for c in calls_in([value])):
                    if pair := _compared_with(function, name):
                        in_list = isinstance(value, ast.Subscript) and not texts_in(value.slice)
                        return ([pair[0]], [pair[1]]) if in_list else pair
    return True, False


def _compared_with(function: Function, name: str) -> tuple[object, object] | None:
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
