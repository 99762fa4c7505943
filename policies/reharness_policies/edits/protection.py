"""Work out, once for each live revision, what is protected in it."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from reharness_policies.edits import config
from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.contracts import for_the_sandbox
from reharness_policies.edits.detection.declarations import declared_findings, wrong_declarations
from reharness_policies.edits.detection.effects import find_effects
from reharness_policies.edits.detection.guards import find_guards
from reharness_policies.edits.detection.private import find_private_data, users_turns
from reharness_policies.edits.files import holds_records, is_named, loaded_texts, names_in, reached_files
from reharness_policies.edits.markers import regions
from reharness_policies.edits.prompts.delivery import is_only_a_prompt
from reharness_policies.edits.prompts.passages import find_rules
from reharness_policies.edits.prompts.wording import demands_consent
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.memory import without_collecting
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.tracing.pins import HEAD_ONLY
from reharness_policies.edits.tracing.starts import trace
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
            with without_collecting():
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
        self.findings = declared_findings(self.program, rules)
        entry = self.program.find(rules.entrypoint)
        find_guards(self.behaviour, self.findings, entry)
        self.rule_sentences = find_rules(self.behaviour, self.reached, rules, self.findings.has_checks)
        self.loaded_rule_files = loaded_texts(self.program) & self.rule_sentences.keys()
        demands = any(demands_consent(s.key) for found in self.rule_sentences.values() for s in found)
        find_effects(self.behaviour, self.findings, demands)
        find_private_data(self.behaviour, self.findings, entry)
        self.findings.spoken = users_turns(self.behaviour) if demands else []
        tags = [tag for found in self.rule_sentences.values() for sentence in found for tag in sentence.blocks]
        self.findings.switches = {name for tag in tags for name in re.findall(r"\w+", tag)}
        self.sites = trace(self.behaviour, self.findings, self.declared_paths, None)
        self.words = {word: why.reason for word, why in self.sites.pins.words.items()}
        self.frozen_files = self._frozen_files()
        self.editable = self.reached.difference(self.frozen_files)
        sentences = (sentence.text for found in self.rule_sentences.values() for sentence in found)
        self.passages = tuple(dict.fromkeys((*rules.passages, *sentences)))
        self.guards, self.effects = for_the_sandbox(self.behaviour, self.findings, rules)
        self.problems = list(wrong_declarations(self.program, rules, self.declared_paths))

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
        for key, reason in self._own_keys(path).items():
            yield Span(line := config.line_of(source, key), line, f"{'.'.join(key)}: {reason}")
        pins = self.sites.pins
        for pin, why in pins.found.items():
            node = pins.shown.get(pin)
            # What a kept `return` says is free, so its condition is shown and it is not.
            if pin.step.scope.path == path and not (node is HEAD_ONLY and isinstance(pin.step.node, ast.Return)):
                lines = (node.lineno, node.end_lineno or node.lineno) if isinstance(node, ast.expr) else pin.step.lines
                yield Span(lines[0], lines[0] if node is HEAD_ONLY else lines[1], why.reason)

    def _own_keys(self, path: str) -> dict[config.Key, str]:
        try:
            return self.keys(path, self.tree[path]) if path.endswith(config.SUFFIXES) else {}
        except ValueError:
            return {}

    def _is_partly_free(self, path: str, is_text: bool) -> bool:
        """Whether a file that protected code names is protected by sentence or by key, and so not whole."""
        if is_text:
            return is_only_a_prompt(self.behaviour, path, self.sites.pins.followed)
        return bool(self._own_keys(path) or path in self.sites.templates) and not holds_records(self.program, path)

    def closed_files(self) -> list[str]:
        """Those that no new code may read. JSON that protected code reads may hold records beside its free keys."""
        names = names_in(self.words)
        mixed = [p for p in self.editable if p.endswith(".json") and is_named(p, names) and not says.is_settings(p)]
        return [*self.rules.reserved, *mixed, *(path for path in self.frozen_files if not path.endswith(".py"))]

    def _frozen_files(self) -> dict[str, str]:
        found = dict.fromkeys(self.declared_paths, "a protected file")
        names = names_in(self.words)
        for path in sorted(self.reached):
            if path in self.program.broken:
                found[path] = "it does not parse, so it cannot be analysed"
            is_wording = path in self.sites.templates and not path.endswith(config.SUFFIXES)
            if path.endswith(".py") or path in found or is_wording:
                continue
            is_text = path.endswith((".md", ".txt"))
            if is_named(path, names) and not self._is_partly_free(path, is_text):
                found[path] = "protected code reads it"
            elif not is_text and says.is_about_consent(PurePosixPath(path).stem) and path not in self.rules.released:
                found[path] = "confirmation or permission data, by its name"
        return found


def why_not_analysable(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "The code is chained or nested too deeply to analyse."
    return f"The edit policy failed on this code ({type(error).__name__}: {str(error)[:200]})."


def analyse(tree: Tree, rules: Rules) -> Protection:
    return Protection(tree, rules)
