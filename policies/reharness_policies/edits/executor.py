"""A revision keeps the live one's model names and base URLs."""

import ast
import re
from collections.abc import Iterator

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.modules import Module
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Step, last_name, string_of
from reharness_policies.rules import Violation

_MODEL_NAME = re.compile(
    r"([\w.-]+[:/])*(gpt-|o[134](-|$)|claude-|gemini-|llama-?\d|mi[sx]tral-|deepseek-|qwen\d|text-embedding-)[\w.:@-]*",
    re.IGNORECASE,
)
_ADVICE = "Model names and base URLs are fixed. Keep the live revision's; prompts and sampling are free."
_MODEL_MAKERS = re.compile(r"init_chat_model|Chat[A-Z]\w+|\w+Model|Agent|a?completion|create_(react_)?agent")


def new_models(live: Program, candidate: Program, changed: list[str]) -> Iterator[Violation]:
    chosen: dict[tuple[str, str], set[str]] = {}
    for module in live.modules.values():
        for step, choice in _model_choices(live, module):
            chosen.setdefault((module.path, step.scope.name), set()).add(choice)
    everywhere = set().union(*chosen.values())
    for module in filter(None, map(candidate.modules.get, changed)):
        steps = [
            step
            for step, choice in _model_choices(candidate, module)
            if choice not in chosen.get((module.path, step.scope.name), everywhere)
        ]
        steps += [at[0] for text, at in module.quoted.items() if _is_model_name(text) and not live.quoting(text)]
        yield from (Violation("executor", module.path, step.lines[0], _ADVICE) for step in steps)


def _is_model_name(text: str) -> bool:
    return len(text) <= 300 and bool(_MODEL_NAME.fullmatch(text))


def _model_choices(program: Program, module: Module) -> Iterator[tuple[Step, str]]:
    for step in module.steps_naming(lambda name: says.is_model_setting(name) or _MODEL_MAKERS.fullmatch(name)):
        values = [value for label, _, value in step.labels if says.is_model_setting(label)]
        values += [
            c.args[0]
            for c in step.calls
            if c.args
            and _MODEL_MAKERS.fullmatch(last_name(c.func))
            and says.FRAMEWORKS.match(program.origin(step, c.func) or "")
            and ":" in (string_of(c.args[0]) or ":")
        ]
        if (
            isinstance(step.node, (ast.Assign, ast.AnnAssign, ast.AugAssign))
            and step.node.value
            and any(says.is_model_setting(ref.name) for ref in step.stored)
        ):
            values.append(step.node.value)
        for value in values:
            yield from ((step, choice) for choice in _spellings(program, step, value, 0))


def _spellings(program: Program, step: Step, value: ast.expr, depth: int) -> Iterator[str]:
    """What an expression may come to, with constants spelt out so that naming one changes nothing."""
    named = program.values_of(step, value)
    if named and depth < 4:
        for at, inner in named:
            yield from _spellings(program, at, inner, depth + 1)
    elif isinstance(value, ast.Call) and last_name(value.func) not in ("get", "getenv", "join", "format", "replace"):
        return  # A client or model object, whose own arguments are read where it is made.
    elif not isinstance(value, (ast.Name, ast.Attribute, ast.Dict)):
        yield step.dump(value)
