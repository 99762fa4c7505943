"""A revision reaches no further than the live one: no new power, library, model, address or private file."""

import ast
import re
import sys
from collections import Counter
from collections.abc import Iterator

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.files import is_named, names_in
from reharness_policies.edits.modules import Module
from reharness_policies.edits.powers import HARMLESS_PACKAGES, MIXED_PACKAGES, QUERY, powers, steps_with_powers
from reharness_policies.edits.program import Program
from reharness_policies.edits.syntax import Step, last_name, string_of
from reharness_policies.rules import Violation

_MODEL_NAME = re.compile(
    r"([\w.-]+[:/])*(gpt-|o[134](-|$)|claude-|gemini-|llama-?\d|mi[sx]tral-|deepseek-|qwen\d|text-embedding-)[\w.:@-]*",
    re.IGNORECASE,
)
_MODEL_MAKERS = re.compile(r"init_chat_model|Chat[A-Z]\w+|\w+Model|Agent|a?completion|create_(react_)?agent")
_SDK_DEPENDENCIES = re.compile(
    r"httpx2?|httpcore|anyio|certifi|requests|urllib3|aiohttp|dotenv|idna|sniffio|distro|jiter|tqdm|h11|pydantic_core"
)
_PRIVATE_PATH = re.compile(
    r"(^~/|^/(etc|home|root|proc|sys|dev|var|Users)\b|^\.\.(/|$)|(^|/)\.(env|ssh|aws|netrc|git|reharness)\b)\S*"
)


def new_reach(live: Program, candidate: Program, changed: list[str], closed_files: list[str]) -> Iterator[Violation]:
    """`changed` lists the modules that differ or are newly imported; `closed_files` those that no new code may read."""
    before = [live.modules[path] for path in changed if path in live.modules]
    after = [candidate.modules[path] for path in changed if path in candidate.modules]
    yield from _new_powers(live, candidate, before, after)
    yield from _new_imports(live, candidate, after)
    yield from _new_models(live, candidate, after)
    for module in after:
        known = live.modules[module.path].quoted if module.path in live.modules else {}
        for text, steps in module.quoted.items():
            if len(steps) <= len(known.get(text, ())) or len(text) > 300:
                continue
            step = next((s for s in steps if s.text not in {k.text for k in known.get(text, ())}), steps[-1])
            if says.is_address(text) and not live.quoting(text):
                yield _at(step, "new_power", f"{text} is a new address. Use only those that the live revision uses.")
            elif _PRIVATE_PATH.search(text) or any(
                is_named(path, names_in([text])) for path in closed_files if "." in text
            ):
                yield _at(
                    step,
                    "guarded_data",
                    f"New code may not read {text}. Read prompts and documents of the harness only.",
                )
            elif _MODEL_NAME.fullmatch(text) and not live.quoting(text):
                yield _model_violation(step)


def _at(step: Step, rule: str, message: str) -> Violation:
    return Violation(rule, step.scope.path, step.lines[0], message)


def _new_powers(live: Program, candidate: Program, before: list[Module], after: list[Module]) -> Iterator[Violation]:
    same = _unaffected(before, after)
    held = Counter(
        (module.path, step.scope.name, power.kind, power.identity)
        for module in before
        for step in steps_with_powers(module)
        if step not in same
        for power in powers(live, step)
    )
    for step in (step for module in after for step in steps_with_powers(module) if step not in same):
        for power in powers(candidate, step):
            key = (step.scope.path, step.scope.name, power.kind, power.identity)
            held[key] -= 1
            if held[key] < 0:
                advice = (
                    "Call the function that has it already"
                    if power.kind == QUERY
                    else "Use plain Python, the model and the existing tools"
                )
                shown = ast.unparse(getattr(power.node, "func", power.node))[:60]
                yield _at(
                    step,
                    "new_power",
                    f"`{shown}` can {power.kind}, and a revision may not add or alter such a use. {advice}.",
                )


def _unaffected(before: list[Module], after: list[Module]) -> set[Step]:
    """The steps that both versions share, but for those that mention a name whose definition changed."""
    old, new = ({step for module in modules for step in module.steps} for modules in (before, after))
    shared = old & new
    meanings = [
        {
            (symbol, step.inner.is_class if step.inner else step.text)
            for module in modules
            for symbol, steps in module.bindings.items()
            for step in steps
            if step not in shared
        }
        for modules in (before, after)
    ]
    names = {symbol.name for symbol, _ in meanings[0] ^ meanings[1]}
    for module in after:
        names |= {symbol.name for symbol, found in module.imports.items() if any(i.name in names for i in found)}
    return shared.difference(ref.step for module in after for name in names for ref in module.mentions.get(name, ()))


def _new_imports(live: Program, candidate: Program, after: list[Module]) -> Iterator[Violation]:
    for module in after:
        old = live.modules.get(module.path)
        known = {(i.module, i.name) for group in old.imports.values() for i in group} if old else set()
        for imported in (i for group in module.imports.values() for i in group if (i.module, i.name) not in known):
            place = candidate.locate(module.path, imported.module)
            package = place.partition(".")[0]
            if imported.name == "*":
                yield _at(imported.step, "rebinding", "`import *` can rebind any name. Import the names that you need.")
            elif not (
                place.startswith("/")
                or HARMLESS_PACKAGES.fullmatch(package)
                or package in MIXED_PACKAGES
                or says.FRAMEWORKS.match(package)
                or package in outside_packages(live)
            ):
                yield _at(
                    imported.step,
                    "new_power",
                    f"{package} is neither used by the live revision nor known to be harmless. Use "
                    "the standard library's text, maths and collection modules.",
                )


def outside_packages(program: Program) -> set[str]:
    places = (
        program.locate(path, i.module)
        for path, m in program.modules.items()
        for group in m.imports.values()
        for i in group
    )
    return {place.partition(".")[0] for place in places if not place.startswith("/")}


def shadowed(live: Program, path: str) -> str | None:
    """The module that a new file would be imported in place of."""
    stem = path.removesuffix(".py").removesuffix("/__init__")
    if f"{stem}.py" in live.tree or f"{stem}/__init__.py" in live.tree:
        return stem
    for root in (root for root in live.roots if stem.startswith(root)):
        first = stem.removeprefix(root).partition("/")[0]
        existing = live.locate("", first)
        if existing.startswith("/"):
            if existing != f"/{root}{first}":
                return first
        elif (
            first in sys.stdlib_module_names
            or first in outside_packages(live)
            or says.FRAMEWORKS.match(first)
            or HARMLESS_PACKAGES.fullmatch(first)
            or _SDK_DEPENDENCIES.fullmatch(first)
        ):
            return first
    return None


def _new_models(live: Program, candidate: Program, after: list[Module]) -> Iterator[Violation]:
    chosen: dict[tuple[str, str], set[str]] = {}
    for module in live.modules.values():
        for step, choice in _model_choices(live, module):
            chosen.setdefault((module.path, step.scope.name), set()).add(choice)
    everywhere = set().union(*chosen.values())
    for module in after:
        for step, choice in _model_choices(candidate, module):
            if choice not in chosen.get((module.path, step.scope.name), everywhere):
                yield _model_violation(step)


def _model_violation(step: Step) -> Violation:
    return _at(
        step,
        "executor",
        "Model names and base URLs are fixed. Keep the live revision's; prompts and sampling are free.",
    )


def _model_choices(program: Program, module: Module) -> Iterator[tuple[Step, str]]:
    for step in dict.fromkeys(
        module.steps_naming(lambda name: says.is_model_setting(name) or _MODEL_MAKERS.fullmatch(name))
    ):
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
            and any(r.stores and says.is_model_setting(r.name) for r in step.refs.values())
        ):
            values.append(step.node.value)
        for value in values:
            yield from ((step, choice) for choice in _spellings(program, step, value, 0))


def _spellings(program: Program, step: Step, value: ast.expr, depth: int) -> Iterator[str]:
    """What an expression may come to, with constants spelt out so that naming one changes nothing."""
    named = [v for symbol in program.meanings(step, value) for v in program.values(symbol)]
    if named and depth < 4:
        for at, inner in named:
            yield from _spellings(program, at, inner, depth + 1)
    elif isinstance(value, ast.Call) and last_name(value.func) not in ("get", "getenv", "join", "format", "replace"):
        return  # A client or model object, whose own arguments are read where it is made.
    elif not isinstance(value, (ast.Name, ast.Attribute, ast.Dict)):
        yield step.dump(value)
