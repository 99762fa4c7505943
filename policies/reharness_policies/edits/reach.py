"""A revision reaches no further than the live one: no new power, library, address or private file."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.files import is_named, names_in
from reharness_policies.edits.source.modules import Module
from reharness_policies.edits.source.powers import (
    COMMAND_LINE,
    HARMLESS_PACKAGES,
    MIXED_PACKAGES,
    QUERY,
    powers,
    steps_with_powers,
)
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Step
from reharness_policies.rules import Violation

_POWER_ADVICE = "Use plain Python, the model and the existing tools."
_QUERY_ADVICE = "Call the function that has it already."
_LIBRARY_ADVICE = "Use the standard library's text, maths and collection modules."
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
    for module in after:
        yield from _new_places(live, module, closed_files)


def _new_places(live: Program, module: Module, closed_files: list[str]) -> Iterator[Violation]:
    """New strings that name an address or a private file."""
    known = live.modules[module.path].quoted if module.path in live.modules else {}
    for text, steps in module.quoted.items():
        if len(steps) <= len(known.get(text, ())) or len(text) > 300:
            continue
        step = next((s for s in steps if s.text not in {k.text for k in known.get(text, ())}), steps[-1])
        is_closed = "." in text and any(is_named(path, names_in([text])) for path in closed_files)
        if says.is_address(text) and not live.quoting(text):
            yield _at(step, "new_power", f"{text} is a new address. Use only those that the live revision uses.")
        elif is_closed or _PRIVATE_PATH.search(text):
            message = f"New code may not read {text}. Read prompts and documents of the harness only."
            yield _at(step, "guarded_data", message)


def _at(step: Step, rule: str, message: str) -> Violation:
    return Violation(rule, step.scope.path, step.lines[0], message)


def _new_powers(live: Program, candidate: Program, before: list[Module], after: list[Module]) -> Iterator[Violation]:
    same = _unaffected(before, after)
    held: dict[tuple[str, ...], list[frozenset[str]]] = defaultdict(list)
    for step in (step for module in before for step in steps_with_powers(module) if step not in same):
        for power in powers(live, step):
            held[step.scope.path, step.scope.name, power.kind, power.identity].append(power.conditions)
    for step in (step for module in after for step in steps_with_powers(module) if step not in same):
        for power in powers(candidate, step):
            uses = held[step.scope.path, step.scope.name, power.kind, power.identity]
            if power.kind == COMMAND_LINE and uses:
                continue  # Who reads one argument may read the others.
            if wider := [conditions for conditions in uses if conditions <= power.conditions]:
                uses.remove(max(wider, key=len))
            else:
                advice = _QUERY_ADVICE if power.kind == QUERY else _POWER_ADVICE
                shown = ast.unparse(getattr(power.node, "func", power.node))[:60]
                message = f"`{shown}` can {power.kind}, and a revision may not add or alter such a use. {advice}"
                yield _at(step, "new_power", message)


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
        known = {(i.module, i.name) for i in old.imported} if old else set()
        for imported in (i for i in module.imported if (i.module, i.name) not in known):
            place = candidate.locate(module.path, imported.module)
            package = place.partition(".")[0]
            if imported.name == "*":
                yield _at(imported.step, "rebinding", "`import *` can rebind any name. Import the names that you need.")
            elif not (place.startswith("/") or package in MIXED_PACKAGES or _is_importable(live, package)):
                message = f"{package} is neither used by the live revision nor known to be harmless. {_LIBRARY_ADVICE}"
                yield _at(imported.step, "new_power", message)


def _is_importable(live: Program, package: str) -> bool:
    return bool(
        package in live.outside_packages or HARMLESS_PACKAGES.fullmatch(package) or says.FRAMEWORKS.match(package)
    )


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
        elif first in sys.stdlib_module_names or _is_importable(live, first) or _SDK_DEPENDENCIES.fullmatch(first):
            return first
    return None
