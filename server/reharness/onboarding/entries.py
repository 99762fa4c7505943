"""The ways into an agent, likeliest first."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from reharness.onboarding.handlers import Route, route_of
from reharness.onboarding.source import Function, Project, SourceFile, callee, calls_in, methods_of, names_in, words_in

Kind = Literal["function", "script", "openai_agents", "pydantic_ai", "langgraph", "instance"]

_MODEL_CALL = re.compile(
    r"(completions|responses|messages)\.(create|parse|stream)$|(^|\.)a?completion$|\.llm$"
    r"|Runner\.run\w*$|\.run_(sync|stream)$|(?i:agent)\w*\.(run|iter)$|\.a?(invoke|stream)$"
    r"|\.generate_content(_stream)?$|(?i:chat)\w*(\.create)?\.send_message(_stream)?$|\.chat\.complete$"
    r"|^chat$|(?i:ollama|client)\w*\.(chat|generate)$"
)
_ENTRY_NAME = re.compile(r"answer|respond|reply|chat|ask|handle|run|solve|agent|main|process|query")
_GRAPH = re.compile(r"(?<!^re)(?<!^regex)\.compile$|(^|\.)create_(react_|deep_)?agent$")
_PAUSE_FLAGS = {"needs_approval", "requires_approval", "approval_required"}
_PAUSES = {*_PAUSE_FLAGS, "ApprovalRequired", "interrupt", "HumanInTheLoopMiddleware"}
_RESUMES = {"approve", "DeferredToolResults", "build_results", "resume"}


@dataclass(frozen=True)
class EntryPoint:
    """One way to call an agent. The more `merit`, the likelier it is the right one."""

    kind: Kind
    module: SourceFile
    name: str  # empty for a script, "Class.method" for an instance
    merit: int = 0
    parameters: tuple[str, ...] = ()  # of a function that needs several, and so a driver
    route: Route | None = None  # of a FastAPI handler, which needs a driver too

    def __str__(self) -> str:
        return self.module.path if self.kind == "script" else f"{self.module.name}:{self.name}"


def find_entries(project: Project, only: SourceFile | None = None) -> list[EntryPoint]:
    """List the ways to call the agent, the likeliest first, in every module or `only` in one."""
    searched = [only] if only else project.modules.values()
    entries = [entry for module in searched for entry in _entries_of(project, module)]
    modules = {entry.module for entry in entries}
    imported = {other for module in modules for other in project.imported_by(module)[1:]}

    def rank(entry: EntryPoint) -> tuple[int, int]:
        return -entry.merit + 3 * (entry.module in imported), entry.module.path.count("/")

    return sorted(entries, key=rank)


def has_pauses(modules: list[SourceFile]) -> bool:
    """Tell whether a framework stops the agent somewhere to ask for approval."""
    return _has_any([module.syntax for module in modules], _PAUSES)


def _entries_of(project: Project, module: SourceFile) -> Iterator[EntryPoint]:
    pauses = has_pauses(project.imported_by(module))

    def merit(reached: list[ast.AST], base: int) -> int:
        """Rank code that leaves a pause unanswered below the agent's object: it never gets past an approval."""
        return base - 10 * (pauses and not _has_any(reached, _RESUMES))

    script = [node for node in module.syntax.body if not isinstance(node, Function | ast.ClassDef)]
    reached = project.reached_from(module, script)
    if _calls_model(reached) and any(callee(call) == "input" for call in calls_in(reached)):
        yield EntryPoint("script", module, "", merit(reached, 0 if _has_fixed_question(reached) else 9))
    if not all(part.isidentifier() for part in module.name.split(".")):
        return

    public = {name: node for name, node in module.definitions.items() if not name.startswith("_")}
    functions = {name: node for name, node in public.items() if isinstance(node, Function) and node.args.args}
    reach = {name: project.reached_from(module, [node]) for name, node in functions.items()}
    reach |= {name: project.reached_from(module, [module.definitions[name]]) for name, _ in _entry_methods(module)}
    methods = [(name, method) for name, method in _entry_methods(module) if _calls_model(reach[name])]
    # Tools and graph nodes take one argument too, but are decorated or handed over by name.
    handed_over = {n for call in calls_in(script) for part in _arguments(call) for n in _passed_names(part)}
    for name, node in functions.items():
        if _calls_model(reach[name]) and (route := route_of(project, module, node)):
            # Ahead of what it calls, since its dependencies are where an app checks who is asking.
            fields = route.fields if route.fields[1:] else ()
            base = 11 + bool(_ENTRY_NAME.search(name))
            yield EntryPoint("function", module, name, merit(reach[name], base), fields, route)
        elif _calls_model(reach[name]):
            inner = any(node in reached for other, reached in reach.items() if other not in (name, "main"))
            doubts = 3 * inner + 9 * (name in handed_over or bool(node.decorator_list))
            doubts += 6 * (not _required(node)) + 2 * bool(_several(node))
            base = 11 + bool(_ENTRY_NAME.search(name)) - doubts
            yield EntryPoint("function", module, name, merit(reach[name], base), _several(node))

    for name, value in reversed(module.assignments.items()):  # an agent is defined after those that it hands off to
        if isinstance(value, ast.Call) and (kind := _framework(module, callee(value))):
            yield EntryPoint(kind, module, name, 6 + pauses)

    for name, method in methods:
        yield EntryPoint("instance", module, f"{name}.{method}", merit(reach[name], 11))

    # A last resort, since a method with another name more often belongs to a wrapper around the model's client.
    for name, method in _callable_methods(module):
        reached = project.reached_from(module, _with_siblings(methods_of(module.definitions[name]), method))
        if not _ENTRY_NAME.match(method) and _calls_model(reached):
            yield EntryPoint("instance", module, f"{name}.{method}", merit(reached, 2))


def _entry_methods(module: SourceFile) -> Iterator[tuple[str, str]]:
    return ((name, method) for name, method in _callable_methods(module) if _ENTRY_NAME.match(method))


def _callable_methods(module: SourceFile) -> Iterator[tuple[str, str]]:
    """List the public methods of one argument, in classes that can be built with none."""
    for name, owner in module.definitions.items():
        methods = methods_of(owner)
        if "__init__" not in methods or len(_required(methods["__init__"])) == 1:
            yield from ((name, n) for n, m in methods.items() if not n.startswith("_") and len(_required(m)) == 2)


def _with_siblings(methods: dict[str, Function], start: str) -> list[Function]:
    for method in (reached := [methods[start]]):
        reached += [methods[name] for name in names_in(method) & methods.keys() if methods[name] not in reached]
    return reached


def _framework(module: SourceFile, constructor: str) -> Kind | None:
    if constructor.rpartition(".")[2] == "Agent":
        if "pydantic_ai" in module.imports:
            return "pydantic_ai"
        return "openai_agents" if "agents" in module.imports else None
    return "langgraph" if _GRAPH.search(constructor) and module.imports & {"langgraph", "langchain.agents"} else None


def _required(function: Function) -> list[str]:
    positional = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
    return positional[: len(positional) - len(function.args.defaults)]


def _several(function: Function) -> tuple[str, ...]:
    required, args = _required(function), function.args
    by_name = [name.arg for name, default in zip(args.kwonlyargs, args.kw_defaults, strict=True) if not default]
    return (*required, *by_name) if by_name or required[1:] not in ([], ["ctx"]) else ()


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _passed_names(argument: ast.expr) -> list[str]:
    items = argument.elts if isinstance(argument, ast.List | ast.Tuple) else [argument]
    return [item.id for item in items if isinstance(item, ast.Name)]


def _calls_model(code: list[ast.AST]) -> bool:
    return any(map(_has_model_call, code))


@lru_cache(maxsize=1 << 15)
def _has_model_call(code: ast.AST) -> bool:
    return any(_MODEL_CALL.search(callee(call)) for call in calls_in([code]))


def _has_fixed_question(code: list[ast.AST]) -> bool:
    runs = (call for call in calls_in(code) if _MODEL_CALL.search(callee(call)))
    return any(isinstance(argument, ast.Constant) for call in runs for argument in call.args)


def _has_any(code: list[ast.AST], words: set[str]) -> bool:
    return any(not words.isdisjoint(words_in(part)) for part in code)
