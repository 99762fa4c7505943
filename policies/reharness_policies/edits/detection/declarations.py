"""What the manifest declares, and which of its declarations match nothing."""

import re
from collections.abc import Iterator

from pathspec import GitIgnoreSpec

from reharness_policies.edits import config
from reharness_policies.edits.detection.findings import Findings
from reharness_policies.edits.files import TEXT_SUFFIXES
from reharness_policies.edits.prompts.sentences import one_line, texts
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Symbol
from reharness_policies.rules import Rules, Tree


def declared_findings(program: Program, rules: Rules) -> Findings:
    found = Findings()
    for group, names in zip((found.frozen, found.guards, found.effects), _names(rules), strict=True):
        symbols = list(filter(None, map(program.find, names)))
        group.update(dict.fromkeys(symbols, "declared in the manifest"))
        found.declared.update(symbols)
    for name in rules.released:
        if name in program.tree:
            found.released.add(Symbol(name, "", ""))
        elif symbol := program.find(name):
            found.released.add(symbol)
    return found


def _names(rules: Rules) -> tuple[list[str], list[str], list[str]]:
    """The declared symbols, guards and effects."""
    guards = [*(guard for effect in rules.effects for guard in effect.guards), *rules.denials]
    return list(rules.symbols), guards, [effect.call for effect in rules.effects]


def wrong_declarations(program: Program, rules: Rules, declared_paths: list[str]) -> Iterator[str]:
    symbols, guards, effects = _names(rules)
    outside = {*program.outside_packages, *rules.services}
    own = [name for name in (*guards, *effects) if re.split("[.:]", name)[0] not in outside]
    for name in (name for name in (*symbols, *own) if not program.find(name)):
        yield f"{name} is declared, but not defined. Write it as module:name or module:Class.method."
    files = [path for path in program.tree if rules.passages and path.endswith((".py", *TEXT_SUFFIXES))]
    prompts = [one_line(piece.text) for path in files for piece in texts(program, path)]
    for passage in map(one_line, rules.passages):
        if not any(passage in prompt for prompt in prompts):
            yield f"The protected passage {passage[:60]!r} is in no prompt. Copy it exactly."
    if program.entry is None:
        yield f"The entry point {rules.entrypoint} names no file in the folder."
    for path, error in program.broken.items():
        if path == program.entry or path in declared_paths:
            yield f"{path} does not parse (line {error.lineno}: {error.msg})."
    for pattern in rules.paths:
        if not any(GitIgnoreSpec.from_lines([pattern]).match_files([*program.tree, *rules.reserved])):
            yield f"The protected path {pattern} matches no file."
    for name in (name for name in rules.keys if not _has_key(program.tree, name)):
        yield f"The protected key {name} does not exist. Write it as file.yaml:section.key."


def _has_key(tree: Tree, name: str) -> bool:
    path, _, dotted = name.partition(":")
    try:
        return any(f"{'.'.join(key)}.".startswith(f"{dotted}.") for key in config.settings(path, tree.get(path, b"")))
    except ValueError:
        return False
