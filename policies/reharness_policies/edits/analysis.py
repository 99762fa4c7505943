"""Work out, once for each live revision, what is protected in it. The result is plain data that can be stored."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from reharness_policies.edits import config, files
from reharness_policies.edits.changes.routes import guarded_stores, is_guarded_effect
from reharness_policies.edits.checks import detectors
from reharness_policies.edits.checks.contracts import for_the_sandbox
from reharness_policies.edits.checks.guards import checks_in, guard_of
from reharness_policies.edits.patterns import names
from reharness_policies.edits.prompts.passages import Passage, find_passages
from reharness_policies.edits.slicing.slicer import Dependency, Link
from reharness_policies.edits.slicing.slices import Reached, Slice, build, starts_in
from reharness_policies.edits.source import Codebase, Scope, Variable
from reharness_policies.edits.source.layout import Outline
from reharness_policies.rules import Effect, Guard, Rules

_KINDS = ["symbol", "guard", "check", "effect", "setting", "display", "passage"]


class Listed(NamedTuple):
    """An entry of the protected set, as its owner reads it. A suggestion is at most held for review."""

    kind: str
    name: str
    reason: str
    is_suggestion: bool = False


@dataclass
class Analysis:
    """All that judging a candidate needs to know of the live revision, beside its files."""

    entry: str | None = None  # the file of the entry point
    outlines: dict[str, Outline] = field(default_factory=dict)
    reached: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    slice: list[tuple[Dependency, Reached]] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    guarded_stores: dict[str, tuple[str, bool]] = field(default_factory=dict)
    kinds: set[str] = field(default_factory=set)  # of the checks
    listed: list[Listed] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    failure: str = ""


def declared_names(rules: Rules) -> list[tuple[str, str]]:
    """List each declared name with its kind."""
    guards = [*(guard for effect in rules.effects for guard in effect.guards), *rules.denials]
    kinds = {"symbol": rules.symbols, "guard": guards, "effect": [effect.call for effect in rules.effects]}
    return list(dict.fromkeys((kind, name) for kind, given in kinds.items() for name in given))


def run_analysis(code: Codebase, declared_paths: list[str]) -> Analysis:
    layout, is_counted = code.layout, code.rules.has_upgrade_hold
    scopes = [scope for path in layout.outlines for scope in layout.module(path).scopes.values()]
    found = build(code, [*_declared(code, declared_paths), *starts_in(scopes)])
    result = Analysis(
        layout.entry, layout.outlines, sorted(files.reached_files(layout)), sorted(layout.broken), list(found.items())
    )
    result.passages = list(find_passages(code, list(filter(files.may_hold_prompts, result.reached))))
    effects = {}
    for key, entry in found.items():  # What an effect calls in turn is protected, but not listed.
        function = code.scope(key.path, key.scope) if key.kind == "effect" else None
        if (
            function
            and (len(entry.way) == 1 or key._replace(kind="tool") in found)
            and is_guarded_effect(code, function)
        ):
            effects[function] = entry
    guards = [s for s in scopes if (guard := guard_of(code, s)) and (guard.detector.is_strong or is_counted)]
    intercepted = [function for function, entry in effects.items() if not entry.is_held or is_counted]
    result.guards, result.effects = for_the_sandbox(code, guards, intercepted)
    result.kinds = {check.detector.kind for scope in scopes for check in checks_in(code, scope)}
    result.guarded_stores = guarded_stores(code, scopes)
    listed = sorted(_listing(code, scopes, found, effects, result.passages), key=lambda entry: entry.is_suggestion)
    first = {(entry.kind in _KINDS[:3] or entry.kind, entry.name): entry for entry in reversed(listed)}
    result.listed = sorted(
        first.values(), key=lambda entry: (entry.is_suggestion, _KINDS.index(entry.kind), entry.name)
    )
    result.problems = list(_problems(code, declared_paths, result.passages))
    return result


def _declared(code: Codebase, paths: list[str]) -> Iterator[Link]:
    for kind, name in declared_names(code.rules):
        target, label = code.find(name), (kind.replace("symbol", "protected_symbol"), f"the declared {kind} {name}")
        if isinstance(target, Variable):
            yield Link(Dependency("value", target.scope.path, target.scope.name, target.name), label=label)
        for what in ("whole", "effect" if kind == "effect" else "exits") if isinstance(target, Scope) else ():
            yield Link(Dependency(what, *target.key.split("#")), label=label)  # type: ignore[union-attr]
    for path in code.layout.outlines:
        if path in paths:
            yield Link(Dependency("whole", path), label=("protected_path", f"the protected file {path}"))
        elif files.regions(code.layout.tree[path]):
            yield Link(Dependency("region", path), label=("protected_region", f"the marked region in {path}"))


def _listing(
    code: Codebase, scopes: list[Scope], found: Slice, effects: dict[Scope, Reached], passages: list[Passage]
) -> Iterator[Listed]:
    yield from (Listed(kind, name, detectors.DECLARED.reason) for kind, name in declared_names(code.rules))
    for scope in (scope for scope in scopes if not code.is_released(scope)):
        guard, name = guard_of(code, scope), code.name_of(scope)
        own = [
            c.detector
            for c in checks_in(code, scope)
            if not (c.guard or c.is_handed or c.detector.kind == "weak scope")
        ]
        for rule in [guard.detector] if guard else own:
            yield Listed("guard" if guard else "check", name, rule.reason, not rule.is_strong)
        if scope.is_function and not scope.parent.is_function and names.is_about_consent(scope.short_name):
            yield Listed("guard", name, detectors.BY_NAME.reason, True)
    for function, entry in effects.items():
        yield Listed(
            "effect", code.name_of(function), f"it stands behind {entry.reason.partition(' (')[0]}", entry.is_held
        )
    for key, entry in found.items():
        reader = entry.reason.partition(" (")[0]
        if (key.kind == "field" or (key.kind == "value" and not key.scope)) and entry.way and not entry.is_held:
            yield Listed("setting", key.name, f"{reader} reads it")
        elif key.kind == "display" and entry.fragments:
            yield Listed(
                "display", f"{code.layout.module_name(key.path)}:{key.scope}", f"it shows the action ahead of {reader}"
            )
    for passage in passages:
        reason = detectors.DECLARED.reason if passage.is_declared else f"it reads as a rule, in {passage.path}"
        yield Listed("passage", " ".join(passage.text.split()), reason, not passage.is_declared)


def _problems(code: Codebase, declared_paths: list[str], passages: list[Passage]) -> Iterator[str]:
    """Report each declaration that matches nothing."""
    layout, rules = code.layout, code.rules
    for kind, name in declared_names(rules):
        if not code.find(name) and (
            kind == "symbol" or re.split("[.:]", name)[0] not in {*layout.outside_packages, *rules.services}
        ):
            yield f"{name} is declared, but not defined. Write it as module:name or module:Class.method."
    found = [" ".join(passage.text.split()) for passage in passages if passage.is_declared]
    for passage in (" ".join(text.split()) for text in rules.passages):
        if not any(passage in sentence or sentence in passage for sentence in found):
            yield f"The protected passage {passage[:60]!r} is in no prompt. Copy it exactly."
    if layout.entry is None:
        yield f"The entry point {rules.entrypoint} names no file in the folder."
    for path in layout.broken.keys() & {layout.entry or "", *declared_paths}:
        yield f"{path} does not parse (line {layout.broken[path].lineno}: {layout.broken[path].msg})."
    for pattern in rules.paths:
        if not any(GitIgnoreSpec.from_lines([pattern]).match_files([*layout.tree, *rules.reserved])):
            yield f"The protected path {pattern} matches no file."
    for name in (name for name in rules.keys if not config.has_key(layout.tree, name)):
        yield f"The protected key {name} does not exist. Write it as file.yaml:section.key."
