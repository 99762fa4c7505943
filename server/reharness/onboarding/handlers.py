"""A FastAPI handler as an entry point. A driver calls it through its app, so that its dependencies really run."""

import ast
import re
from dataclasses import dataclass

from reharness.onboarding.source import Function, Project, SourceFile, callee

DRIVER_SOURCE = """\
# Written by `reharness init`: each turn of a case is a request to {route.name}. An input is the text of
# "{route.fields[0]}", or an object of the request's fields, with any "headers". Later turns keep the other fields.
from contextlib import ExitStack
from functools import cache

from fastapi.testclient import TestClient
{route.app_import}

fields = {{}}
running = ExitStack()


@cache
def client():
    return running.enter_context(TestClient(app))


def answer(request):
    fields.update(request if isinstance(request, dict) else {{"{route.fields[0]}": request}})
    path = app.url_path_for("{route.name}", **{{name: fields[name] for name in {route.in_path!r}}})
    given = {{name: value for name, value in fields.items() if name != "headers"}}
    reply = client().request("{route.method}", path, {route.sent_as}=given, headers=fields.get("headers"))
    value = reply.json() if "json" in reply.headers.get("content-type", "") else reply.text
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value
"""
_ROUTE = re.compile(r"(\w+)\.(get|post|put|patch)")
_MESSAGE = re.compile(r"message|question|query|text|prompt|input|content|^q$")
_PLAIN = re.compile(r"(str|int|float|bool)\b")


@dataclass(frozen=True)
class Route:
    name: str
    method: str
    app_import: str
    fields: tuple[str, ...]  # those that a request must have, the user's message first
    in_path: list[str]
    sent_as: str  # "json" or "params"


def route_of(project: Project, module: SourceFile, handler: Function) -> Route | None:
    """Describe the request that reaches this function, if FastAPI serves it."""
    decorators = (call for call in handler.decorator_list if isinstance(call, ast.Call) and call.args)
    found = next(((call, match) for call in decorators if (match := _ROUTE.fullmatch(callee(call)))), None)
    if not found or "fastapi" not in module.imports:
        return None
    call, match = found
    in_path = re.findall(r"\{(\w+)", ast.unparse(call.args[0]))
    classes = {name: node for other in project.imported_by(module) for name, node in other.definitions.items()}
    hints = {arg.arg: ast.unparse(arg.annotation) if arg.annotation else "str" for arg in handler.args.args}
    required = [arg.arg for arg in handler.args.args[: len(hints) - len(handler.args.defaults)]]
    body = next((node for hint in hints.values() if isinstance(node := classes.get(hint), ast.ClassDef)), None)
    plain = [name for name in required if _PLAIN.match(hints[name]) and name not in in_path]
    fields = _required_fields(body) if body else plain
    fields = sorted(fields, key=lambda name: not _MESSAGE.search(name)) or ["message"]
    sent_as = "params" if plain and not body else "json"
    app_import = _app_import(project, module, match[1])
    return Route(handler.name, match[2].upper(), app_import, (*fields, *in_path), in_path, sent_as)


def _required_fields(model: ast.ClassDef) -> list[str]:
    fields = [node for node in model.body if isinstance(node, ast.AnnAssign)]
    return [ast.unparse(f.target) for f in fields if f.value is None or _MESSAGE.search(ast.unparse(f.target))]


def _app_import(project: Project, module: SourceFile, router: str) -> str:
    """Import the app that serves the module. Where a factory builds it, the router gets an app of its own."""
    for owner in (module, *project.modules.values()):
        for name, value in owner.assignments.items():
            is_app = isinstance(value, ast.Call) and callee(value).endswith("FastAPI")
            if is_app and module in project.imported_by(owner):
                return f"from {owner.name} import {name}" + " as app" * (name != "app")
    imports = f"from fastapi import FastAPI\nfrom {module.name} import {router}"
    return f"{imports}\n\napp = FastAPI()\napp.include_router({router})"
