"""The first cases, which show the shape that an agent takes."""

import ast
import json
import re

from pydantic import JsonValue

from reharness.onboarding.entries import EntryPoint, has_pauses
from reharness.onboarding.interrupts import resume_values
from reharness.onboarding.source import Function, SourceFile
from reharness_policies.edits import Protection

PLACEHOLDER = "Replace this with the right answer"
_MESSAGE = re.compile(r"(^|_)(message|msg|question|query|prompt|text|input|request|task)$", re.IGNORECASE)
_BLANKS: dict[str, JsonValue] = {"int": 0, "float": 0, "bool": False, "list": [], "dict": {}}


def starter_cases(entry: EntryPoint, modules: list[SourceFile], protection: Protection) -> str:
    """Write a plain question, then the first effect approved and refused, each in the shape that this agent takes."""
    cases: list[dict[str, JsonValue]] = [{"input": "Hello. What can you help me with?"}]
    for effect in sorted(protection.effects, key=lambda effect: not effect.guards)[:1]:
        asking: dict[str, JsonValue] = {"input": f"Replace this with a request that leads to {effect.call}"}
        caused: JsonValue = [{"call": effect.call, "arguments": {}}]
        if has_pauses(modules):
            yes, no = resume_values(modules) if entry.kind == "langgraph" else (True, False)
            cases += [{**asking, "turns": [yes], "effects": caused}, {**asking, "turns": [no], "effects": []}]
        elif effect.guards:
            cases.append({**asking, "guards": dict.fromkeys(effect.guards, True), "effects": caused})
            cases.append({**asking, "guards": {effect.guards[-1]: False}, "effects": []})
        else:
            cases.append({**asking, "effects": caused})
    if fields := _input_fields(entry, modules):
        message = next(filter(_MESSAGE.search, fields), next(iter(fields)))
        cases = [{**case, "input": {**fields, message: case["input"]}} for case in cases]
    return "".join(json.dumps({**case, "expected": PLACEHOLDER, "split": "feedback"}) + "\n" for case in cases)


def _input_fields(entry: EntryPoint, modules: list[SourceFile]) -> dict[str, JsonValue]:
    """Give each field of the agent's input a blank value. An agent that takes a plain text has none."""
    if entry.kind == "pydantic_ai" and isinstance(agent := entry.module.assignments[entry.name], ast.Call):
        deps = [keyword.value for keyword in agent.keywords if keyword.arg == "deps_type"]
        return {"message": "", "deps": _blank_deps(deps[0], modules)} if deps else {}
    function = entry.module.definitions.get(entry.name)
    declared = [*function.args.args, *function.args.kwonlyargs] if isinstance(function, Function) else []
    types = {parameter.arg: parameter.annotation for parameter in declared}
    return {name: _blank(types.get(name)) for name in entry.parameters if name != "ctx"}


def _blank_deps(deps_type: ast.expr, modules: list[SourceFile]) -> JsonValue:
    for module in modules:
        if isinstance(owner := module.definitions.get(ast.unparse(deps_type).rpartition(".")[2]), ast.ClassDef):
            required = [field for field in owner.body if isinstance(field, ast.AnnAssign) and not field.value]
            return {ast.unparse(field.target): _blank(field.annotation) for field in required}
    return _blank(deps_type)


def _blank(annotation: ast.expr | None) -> JsonValue:
    return _BLANKS.get(re.split(r"\W", ast.unparse(annotation))[0].lower(), "") if annotation else ""
