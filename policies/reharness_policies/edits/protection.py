"""What a live revision protects."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from pathspec import GitIgnoreSpec
from pydantic import TypeAdapter

from reharness_policies.edits import config, files
from reharness_policies.edits.analysis import Analysis, declared_names, run_analysis
from reharness_policies.edits.source import Codebase, Layout
from reharness_policies.edits.source.caching import without_collecting
from reharness_policies.edits.source.layout import Outline, Parsed
from reharness_policies.rules import Rules, Tree, Violation

_format = cache(lambda: TypeAdapter(Analysis))


class LineRange(NamedTuple):
    """Lines `start` to `end`, both included and counted from 1."""

    start: int
    end: int
    reason: str


class Protection:
    """A live tree, its rules and its analysis. Judging a candidate does not change it.

    `saved` is what `save` gave for the same tree, rules and version of the policy. `parsed` holds modules to reuse.
    """

    def __init__(self, tree: Tree, rules: Rules, saved: bytes = b"", parsed: Parsed | None = None) -> None:
        self.tree, self.rules, self.parsed = dict(tree), rules, {} if parsed is None else parsed
        self.paths = GitIgnoreSpec.from_lines(rules.paths)
        self.declared_paths = sorted(self.paths.match_files(tree)) if rules.paths else []
        with without_collecting():
            self.analysis = found = self._analyse(saved)
        self.problems, self.listed = found.problems, found.listed
        self.guards, self.effects = tuple(found.guards), tuple(found.effects) or rules.effects
        self.passages = tuple(dict.fromkeys((*rules.passages, *(passage.text for passage in found.passages))))
        self.frozen_files = dict.fromkeys(found.broken, "it does not parse, so it cannot be analysed")
        self.frozen_files |= dict.fromkeys(self.declared_paths, "a protected file")
        self.editable = frozenset(found.reached).difference(self.frozen_files)

    def _analyse(self, saved: bytes) -> Analysis:
        with suppress(ValueError):  # A damaged copy is only a reason to analyse again.
            if saved:
                return _format().validate_json(saved)
        try:
            return run_analysis(self.open(self.tree, {}, self.parsed), self.declared_paths)
        except Exception as error:  # Such a tree is not registered, and nothing in it may change.
            why = why_not_analysable(error)
            return Analysis(problems=[f"{why} Simplify the code, or point the entry point at less of it."], failure=why)

    def save(self) -> bytes:
        return _format().dump_json(self.analysis)

    def passages_in_force(self, points: Iterable[Violation]) -> list[str]:
        """List the passages that a revision must deliver: all but those about which it is held for review."""
        held = {(v.path, v.line) for v in points if (v.rule, v.status) == ("protected_passage", "needs_review")}
        changed = {p.text for p in self.analysis.passages if (p.path, p.line) in held and not p.is_declared}
        return [passage for passage in self.passages if passage not in changed]

    def open(self, tree: Tree, outlines: dict[str, Outline], parsed: Parsed, also: Iterable[str] = ()) -> Codebase:
        """Open a revision, and `also` some modules. The outlines count for the files that it shares with live."""
        also = [*also, *(path for path in self.declared_paths if path.endswith(".py"))]
        also += [name.partition(":")[0] for _, name in declared_names(self.rules)]
        same = {path: outline for path, outline in outlines.items() if tree.get(path) == self.tree[path]}
        return Codebase(Layout(tree, self.rules.entrypoint, also, same, parsed), self.rules)

    @cached_property
    def _fields_read(self) -> dict[str, config.KeyReason]:
        read = [(key.name, entry) for key, entry in self.analysis.slice if key.kind == "field"]
        return {name: config.KeyReason(f"{entry.reason} reads it", entry.is_held) for name, entry in read}

    def keys(self, path: str, source: bytes) -> dict[config.Key, config.KeyReason]:
        return config.protected_keys(path, source, self.rules, self._fields_read)

    def lines(self, path: str) -> list[LineRange]:
        """List the protected lines of a file, in order. Wording, prompts and new entries on them may still be free."""
        source, merged = self.tree.get(path, b""), list[LineRange]()
        if path not in self.editable:
            reason = self.frozen_files.get(path, "not reached from the entry point")
            return [LineRange(1, max(1, len(source.splitlines())), reason)] if path in self.tree else []
        for found in sorted(self._ranges(path, source)):
            last = merged[-1] if merged else LineRange(0, -1, "")
            if found.end <= last.end or (found.reason == last.reason and found.start <= last.end + 1):
                merged[-1] = last._replace(end=max(found.end, last.end))
            else:
                merged.append(found)
        return merged

    def _ranges(self, path: str, source: bytes) -> Iterator[LineRange]:
        yield from (LineRange(start, end, "a marked region") for start, end in files.regions(source))
        for passage in (passage for passage in self.analysis.passages if passage.path == path):
            yield LineRange(passage.line, passage.line + passage.text.count("\n"), "a rule in a prompt")
        with suppress(ValueError):
            for key, why in self.keys(path, source).items() if path.endswith(config.SUFFIXES) else ():
                yield LineRange(line := config.line_of(source, key), line, f"{'.'.join(key)}: {why.reason}")
        for entry in (entry for _, entry in self.analysis.slice if entry.fragments and not entry.is_held):
            sure = (fragment for fragment in entry.fragments if fragment.path == path and not fragment.is_held)
            yield from (LineRange(*fragment.lines, fragment.label[1] or entry.reason) for fragment in sure)


def why_not_analysable(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "The code is chained or nested too deeply to analyse."
    return f"The edit policy failed on this code ({type(error).__name__}: {str(error)[:200]})."


analyse = Protection
