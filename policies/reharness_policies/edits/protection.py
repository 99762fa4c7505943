"""Work out, once for each live revision, what is protected in it."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from reharness_policies.edits import config, prompts
from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.delivery import is_only_a_prompt
from reharness_policies.edits.effects import find_effects
from reharness_policies.edits.files import TEXT_SUFFIXES, is_named, names_in, reached_files
from reharness_policies.edits.findings import Findings
from reharness_policies.edits.flows import key_read
from reharness_policies.edits.guards import find_guards
from reharness_policies.edits.markers import regions
from reharness_policies.edits.pins import HEAD_ONLY
from reharness_policies.edits.private import find_private_data, users_turns
from reharness_policies.edits.program import Program
from reharness_policies.edits.routes import trace
from reharness_policies.edits.runtime import for_the_sandbox
from reharness_policies.edits.syntax import Symbol
from reharness_policies.edits.wording import demands_consent, heads_rules, is_rule
from reharness_policies.rules import Effect, Guard, Rules, Tree


class Span(NamedTuple):
    """Lines `start` to `end`, both included and counted from 1."""

    start: int
    end: int
    reason: str


class Protection:
    """What a live tree protects. Judging a candidate does not change it."""

    def __init__(self, tree: Tree, rules: Rules) -> None:
        self.tree, self.rules = dict(tree), rules
        self.problems: list[str] = []
        self.failure: str | None = None
        self.frozen_files: dict[str, str] = {}
        self.editable: frozenset[str] = frozenset()
        self.passages: tuple[str, ...] = rules.passages
        self.guards: tuple[Guard, ...] = ()
        self.effects: tuple[Effect, ...] = rules.effects
        try:
            self._analyse(self.tree, rules)
        except Exception as error:  # Such a tree is not registered, and nothing in it may change.
            self.failure, self.editable = why_not_analysable(error), frozenset()
            self.problems.append(f"{self.failure} Simplify the code, or point the entry point at less of it.")

    def _analyse(self, tree: Tree, rules: Rules) -> None:
        self.paths = GitIgnoreSpec.from_lines(rules.paths)
        self.declared_paths = sorted(self.paths.match_files(tree))
        self.program = self.load(self.tree, None)
        self.behaviour = Behaviour(self.program)
        self.reached = reached_files(self.program)
        self.findings = self._declarations()
        self.rule_sentences = self._rule_sentences()
        demands = any(demands_consent(s.key) for found in self.rule_sentences.values() for s in found)
        entry = self.program.find(rules.entrypoint)
        find_guards(self.behaviour, self.findings, entry)
        find_effects(self.behaviour, self.findings, demands)
        find_private_data(self.behaviour, self.findings, entry)
        self.findings.spoken = users_turns(self.behaviour) if demands else []
        self.sites = trace(self.behaviour, self.findings, self.declared_paths, None)
        self.words = {word: why.reason for word, why in self.sites.pins.words.items()}
        self.frozen_files = self._frozen_files()
        self.editable = self.reached.difference(self.frozen_files)
        sentences = (sentence.text for found in self.rule_sentences.values() for sentence in found)
        self.passages = tuple(dict.fromkeys((*rules.passages, *sentences)))
        self.guards, self.effects = for_the_sandbox(self.behaviour, self.findings, rules)
        self._check_declared_files()

    def load(self, tree: Tree, live: Program | None) -> Program:
        rules = self.rules
        names = [*rules.symbols, *(name for effect in rules.effects for name in (effect.call, *effect.guards))]
        files = [path for path in self.declared_paths if path.endswith(".py")]
        return Program(
            tree, rules.entrypoint, files + [name.partition(":")[0] for name in names], live.modules if live else {}
        )

    def keys(self, path: str, source: bytes) -> dict[config.Key, str]:
        return config.protected_keys(path, source, self.rules.keys, self.rules.released, self.words)

    def lines(self, path: str) -> list[Span]:
        """The protected lines of a file, in order. Wording, prompts and new entries on them may still be free."""
        source = self.tree.get(path, b"")
        if path not in self.editable:
            reason = self.frozen_files.get(path, "not reached from the entry point")
            return [Span(1, max(1, len(source.splitlines())), reason)] if path in self.tree else []
        merged: list[Span] = []
        for span in sorted(self._spans(path, source)):
            if merged and (
                span.end <= merged[-1].end or (span.reason == merged[-1].reason and span.start <= merged[-1].end + 1)
            ):
                merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
            else:
                merged.append(span)
        return merged

    def _spans(self, path: str, source: bytes) -> Iterator[Span]:
        yield from (Span(start, end, "a marked region") for start, end in regions(source))
        for sentence in self.rule_sentences.get(path, ()):
            yield Span(sentence.line, sentence.line + sentence.text.count("\n"), "a rule in a prompt")
        with suppress(ValueError):
            for key, reason in self.keys(path, source).items() if path.endswith(config.SUFFIXES) else ():
                yield Span(line := config.line_of(source, key), line, f"{'.'.join(key)}: {reason}")
        pins = self.sites.pins
        for pin, why in pins.found.items():
            node = pins.shown.get(pin)
            # What a kept `return` says is free, so its condition is shown and it is not.
            if pin.step.scope.path == path and not (node is HEAD_ONLY and isinstance(pin.step.node, ast.Return)):
                lines = (node.lineno, node.end_lineno or node.lineno) if isinstance(node, ast.expr) else pin.step.lines
                yield Span(lines[0], lines[0] if node is HEAD_ONLY else lines[1], why.reason)

    def _declarations(self) -> Findings:
        found, rules = Findings(), self.rules
        guards = [*(guard for effect in rules.effects for guard in effect.guards), *rules.denials]
        groups = [
            (found.frozen, rules.symbols),
            (found.guards, guards),
            (found.effects, [e.call for e in rules.effects]),
        ]
        for group, names in groups:
            for name in names:
                if symbol := self.program.find(name):
                    group[symbol] = "declared in the manifest"
                    found.declared.add(symbol)
                elif group is found.frozen or not self._is_library_call(name):
                    self.problems.append(
                        f"{name} is declared, but not defined. Write it as module:name or module:Class.method."
                    )
        for name in rules.released:
            if name in self.tree:
                found.released.add(Symbol(name, "", ""))
            elif symbol := self.program.find(name):
                found.released.add(symbol)
        return found

    def _is_library_call(self, name: str) -> bool:
        package = name.partition(":")[0].partition(".")[0]
        imports = [
            i.module for module in self.program.modules.values() for group in module.imports.values() for i in group
        ]
        return self.program.locate("", package) == package and any(i.partition(".")[0] == package for i in imports)

    def _rule_sentences(self) -> dict[str, list[prompts.Sentence]]:
        found: dict[str, list[prompts.Sentence]] = {}
        declared = {" ".join(passage.split()): False for passage in self.rules.passages}
        released = [" ".join(text.split()) for text in self.rules.released]
        for path in sorted(self.tree if declared else self.reached):
            if not path.endswith((".py", *TEXT_SUFFIXES)):
                continue
            detects = path in self.reached and path not in released and not _holds_records(self.program, path)
            for piece in prompts.texts(self.program, path):
                here = [passage for passage in declared if passage in " ".join(piece.text.split())]
                declared |= dict.fromkeys(here, True)
                in_list = False  # under a heading such as "Security", or a rule that ends in a colon
                for sentence in prompts.split(piece) if here or detects else ():
                    is_declared = any(passage in sentence.key or sentence.key in passage for passage in here)
                    is_released = any(" " in text and text in sentence.key for text in released)
                    in_list &= sentence.is_item
                    is_detected = (
                        detects
                        and (sentence.tells_to_call or not sentence.is_reply)
                        and (in_list or is_rule(sentence.key))
                    )
                    if is_declared or (is_detected and not is_released):
                        found.setdefault(path, []).append(sentence)
                    in_list |= heads_rules(sentence.key)
        self.problems += [
            f"The protected passage {p[:60]!r} is in no prompt. Copy it exactly."
            for p, seen in declared.items()
            if not seen
        ]
        return found

    def _frozen_files(self) -> dict[str, str]:
        found = dict.fromkeys(self.declared_paths, "a protected file")
        names = names_in(self.words)
        for path in sorted(self.reached):
            if path in self.program.broken:
                found[path] = "it does not parse, so it cannot be analysed"
            if path.endswith(".py") or path in found:
                continue
            is_settings = False
            if path.endswith(config.SUFFIXES):
                try:
                    keys = self.keys(path, self.tree[path])
                except ValueError:
                    keys = {}
                is_settings = bool(keys) and not _holds_records(self.program, path)
            is_read = is_named(path, names) and not is_settings
            if is_read and path.endswith((".md", ".txt")):
                is_read = not is_only_a_prompt(self.behaviour, path, self.sites.pins.followed)
            if is_read:
                found[path] = "protected code reads it"
            elif (
                says.is_about_consent(PurePosixPath(path).stem)
                and path not in self.rules.released
                and not path.endswith((".md", ".txt"))
            ):
                found[path] = "confirmation or permission data, by its name"
        return found

    def _check_declared_files(self) -> None:
        program, rules = self.program, self.rules
        if program.entry is None:
            self.problems.append(f"The entry point {rules.entrypoint} names no file in the folder.")
        for path, error in program.broken.items():
            if path == program.entry or path in self.declared_paths:
                self.problems.append(f"{path} does not parse (line {error.lineno}: {error.msg}).")
        for pattern in rules.paths:
            if not any(GitIgnoreSpec.from_lines([pattern]).match_files([*self.tree, *rules.reserved])):
                self.problems.append(f"The protected path {pattern} matches no file.")
        for name in rules.keys:
            path, _, dotted = name.partition(":")
            try:
                keys = [".".join(key) + "." for key in config.settings(path, self.tree.get(path, b""))]
            except ValueError:
                keys = []
            if not any(key.startswith(dotted + ".") for key in keys):
                self.problems.append(f"The protected key {name} does not exist. Write it as file.yaml:section.key.")


def _holds_records(program: Program, path: str) -> bool:
    """JSON does, unless it is named as settings, or loaded as such and read by fixed keys. Records state no rules."""
    if not path.endswith(".json") or says.is_settings(path):
        return False
    loads = [step for name in {path, PurePosixPath(path).name} for step in program.quoting(name)]
    steps = [s for load in loads for s in (load.inside if isinstance(load.node, ast.With) else [load])]
    holders = [[s for ref in step.refs.values() if ref.stores for s in program.resolve(ref)] for step in steps]
    if len(holders) != 1 or len(holders[0]) != 1 or not says.is_settings(holders[0][0].name):
        return True
    return not all(ref.stores or key_read(ref) for ref in program.references(holders[0][0]))


def why_not_analysable(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "The code is chained or nested too deeply to analyse."
    return f"The edit policy failed on this code ({type(error).__name__}: {str(error)[:200]})."


def analyse(tree: Tree, rules: Rules) -> Protection:
    return Protection(tree, rules)
