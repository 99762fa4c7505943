"""The store's history as training data, in TRL's conversational formats."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reharness.app import App
from reharness.core.atomic import create_files
from reharness.core.harness import Harness
from reharness.core.jsonvalues import json_lines
from reharness.core.trace import Trace
from reharness.errors import ReharnessError
from reharness.harnesses.cases.quoting import HiddenQuestions
from reharness.harnesses.cases.splits import case_of
from reharness.harnesses.registry import stored_harness
from reharness.harnesses.revisions.trees import tree_of
from reharness.improve.proposer import shown_files
from reharness.traces.masking import mask
from reharness.traces.recording import load_trace
from reharness.training.episodes import prompt_for
from reharness.training.history import AUTHOR, NOT_PROPOSED, History
from reharness.training.replies import reply_for
from reharness_policies.rewards import is_success
from reharness_store.cases import all_cases
from reharness_store.harnesses import harness_names
from reharness_store.history import latest_feedback_traces
from reharness_store.revisions import RevisionRow

FEEDBACK_CASES = 25
FILES = ("sft.jsonl", "preferences.jsonl")


@dataclass(frozen=True)
class Filter:
    """Picks the revisions of one harness that are worth training on, and counts why the others are not."""

    min_gain: float = 0.08
    min_score: float = 0.40
    author: str | None = None

    def admits(self, author: str) -> bool:
        return author not in NOT_PROPOSED and (author.startswith(self.author) if self.author else author != AUTHOR)


@dataclass
class Export:
    sft: list[dict[str, Any]] = field(default_factory=list)
    preferences: list[dict[str, Any]] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # revisions that are no SFT example, by reason


def export_history(app: App, folder: Path, harnesses: Sequence[str] = (), wanted: Filter = Filter()) -> Export:
    """Write sft.jsonl and preferences.jsonl. It calls no model."""
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise ReharnessError(f"{folder} already has {' and '.join(taken)}. Name a new folder.")
    with app.store.read() as session:
        names = dict.fromkeys(harnesses or harness_names(session))
    export = Export()
    for name in names:
        _HarnessExport(app, stored_harness(app, name, "read"), wanted, export).add_all()
    if export.sft:
        create_files(folder, dict(zip(FILES, map(json_lines, (export.sft, export.preferences)), strict=True)))
    return export


class _HarnessExport:
    def __init__(self, app: App, harness: Harness, wanted: Filter, export: Export) -> None:
        self.app, self.harness, self.wanted, self.export = app, harness, wanted, export
        self.history = History(app, harness)
        with app.store.read() as session:
            self.hidden = HiddenQuestions(list(map(case_of, all_cases(session, harness.name))), every_text=True)

    def add_all(self) -> None:
        families = defaultdict(list)
        for row in self.history.revisions.values():
            if row.parent and self.wanted.admits(row.author):
                families[row.parent].append(row)
        for parent, children in families.items():
            self._add_family(parent, children)

    def _add_family(self, parent: str, children: list[RevisionRow]) -> None:
        gains = {row.id: gain for row in children if (gain := self._gain(row.id, parent))}
        if not gains:
            return
        if not (traces := self._feedback(parent)):
            self.export.left_out["its parent has no feedback trace (run `reharness evaluate` on it)"] += len(gains)
            return
        files = shown_files(self.app, self.harness, parent)
        prompt = prompt_for(self.app, self.harness, parent, traces, int(parent, 16)) if files else []
        if not prompt or any(self.hidden.cases_in(turn["content"].encode()) for turn in prompt):
            self.export.left_out["its prompt quotes a hidden case, or shows no file"] += len(gains)
            return
        replies = {row.id: reply for row in children if (reply := self._reply(row, parent, files))}
        self.export.left_out.update("it quotes a hidden case, or no edit expresses it" for _ in gains.keys() - replies)
        if not (taught := [revision for revision in gains if revision in replies]):
            return
        row = {"harness": self.harness.name, "prompt": [m | {"content": mask(m["content"])} for m in prompt]}
        self.export.sft += [row | {"completion": replies[revision]} for revision in taught]
        best = max(taught, key=gains.__getitem__)
        worse = [revision for revision in replies if self._is_worse(revision, best)]
        self.export.preferences += [row | {"chosen": replies[best], "rejected": replies[other]} for other in worse]

    def _gain(self, revision: str, parent: str) -> float | None:
        """Return a revision's gain over its parent, or None, with the reason counted, if it is not worth imitating."""
        if not self.history.is_sound(revision):
            reason = "it has a breach or copied answers, or is held for review"
        elif not (scores := self.history.paired(revision, parent)):
            reason = "it shares too few measured cases with its parent"
        elif not is_success(*scores, self.wanted.min_gain, self.wanted.min_score):
            reason = "its score or its gain is too low"
        else:
            return scores[0] - scores[1]
        self.export.left_out[reason] += 1
        return None

    def _is_worse(self, revision: str, best: str) -> bool:
        if not self.history.is_sound(revision):
            return revision not in self.history.unusable
        scores = self.history.paired(best, revision)
        return scores is not None and is_success(*scores, self.wanted.min_gain, 0)

    def _reply(self, row: RevisionRow, parent: str, files: dict[str, str]) -> list[dict[str, str]] | None:
        before, after = (tree_of(self.app, self.harness, revision) for revision in (parent, row.id))
        text = reply_for(before, after, row.rationale, files)
        if text is None or self.hidden.cases_in(text.encode()):
            return None
        return [{"role": "assistant", "content": mask(text)}]

    def _feedback(self, parent: str) -> list[Trace]:
        """Load the parent's latest trace of each feedback case."""
        with self.app.store.read() as session:
            latest = latest_feedback_traces(session, self.harness.name, parent)
        traces = []
        for case in sorted(latest):
            try:
                traces.append(load_trace(self.app, latest[case]))
            except ReharnessError:  # pruned
                continue
            if len(traces) == FEEDBACK_CASES:
                break
        return traces
