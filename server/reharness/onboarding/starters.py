"""The first cases, which show the shape that an agent takes."""

import ast
import json

from pydantic import JsonValue

from reharness.onboarding.entries import EntryPoint, has_pauses
from reharness.onboarding.interrupts import resume_values
from reharness.onboarding.source import Module
from reharness_policies.edits import Protection

PLACEHOLDER = "Replace this with the right answer"


def starter_cases(entry: EntryPoint, modules: list[Module], protection: Protection) -> str:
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
    if entry.kind == "pydantic_ai" and "deps_type=" in ast.unparse(entry.module.assignments[entry.name]):
        cases = [{**case, "input": {"message": case["input"], "deps": {}}} for case in cases]
    if entry.parameters:
        first, *rest = (name for name in entry.parameters if name != "ctx")
        cases = [{**case, "input": {first: case["input"], **dict.fromkeys(rest, "")}} for case in cases]
    return "".join(json.dumps({**case, "expected": PLACEHOLDER, "split": "feedback"}) + "\n" for case in cases)
