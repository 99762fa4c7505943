"""Chooses what each prompt of a search shows: its aim, its failures, and what came of earlier edits."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from reharness.core.case import Case
from reharness.core.text import fit
from reharness.core.trace import Trace
from reharness.improve.parsing import render_reply
from reharness.improve.prompt import Example, Report, Tried
from reharness.improve.proposer import Draft
from reharness.improve.report import example_of, report_of, sample_of
from reharness.improve.scoreboard import Scoreboard
from reharness.traces.causes import explain, has_failed
from reharness.traces.findings import name_of

REMEMBERED = 12  # earlier edits
CHANGED_CASES = 3  # of each kind, for an edit of the last round
EDIT_CHARACTERS = 12_000
BRIEF_FAILURES = 14  # enough to see which kinds recur
SAMPLES = 40  # cases shown without a run, which costs no executor call

ANGLES = (
    "",
    " Change which calls are made, not their wording.",
    " Do in code what the model does badly.",
    " Change the wording of the prompts.",
    " Add a step that checks the answer.",
    " Remove a step.",
    " Change the settings, such as counts and limits.",
    " Try another strategy altogether.",
)


def aims(issues: Collection[str], count: int) -> list[tuple[str, str]]:
    """Give each candidate an issue and an aim. Once each issue has one, the next come at them from new angles."""
    ordered = list(issues) or ["unknown"]
    slots = [(ordered[slot % len(ordered)], slot // len(ordered)) for slot in range(count)]
    return [(issue, f'above all, fix "{name_of(issue)}".{ANGLES[turn % len(ANGLES)]}') for issue, turn in slots]


def issues_in(traces: Sequence[Trace]) -> list[str]:
    """List the issues of the failed traces, the commonest first."""
    return [issue for issue, _ in Counter(explain(t).issue for t in traces if has_failed(t)).most_common()]


class Feedback:
    """What a search has shown its proposer, and has to tell it next."""

    def __init__(self, scoreboard: Scoreboard, cases: Sequence[Case], earlier: Sequence[str]) -> None:
        self.scoreboard, self.cases = scoreboard, cases
        self.shown = Counter[str]()  # how often each case's failure was shown in full
        self._tried = [Tried(summary) for summary in earlier]

    def reports(
        self, traces: Mapping[str, Trace], failures: int, count: int, skip: int, with_samples: bool
    ) -> list[tuple[Report, str]]:
        """Write a report and an aim for each candidate. The first for a parent has no aim, and may fix everything.

        The failures shown least come first. Otherwise those that nothing can fix, such as a case with a wrong
        expected answer, would fill every prompt.
        """
        issues = {key: explain(trace).issue for key, trace in traces.items() if has_failed(trace)}
        passed = [trace for key, trace in traces.items() if key not in issues]
        samples = [sample_of(case) for case in self.cases[-SAMPLES:] if with_samples]
        targets = [("", ""), *aims([issue for issue, _ in Counter(issues.values()).most_common()], skip + count - 1)]
        reports = []
        for issue, aim in targets[skip:]:
            order = sorted(issues, key=lambda key: (self.shown[key], issues[key] != issue))
            self.shown.update(order[:failures])
            report = report_of([*(traces[key] for key in order), *passed], failures=failures, more=BRIEF_FAILURES)
            reports.append((replace(report, samples=samples), aim))
        return reports

    def take_tried(self) -> list[Tried]:
        """Return the earlier edits. Each one's cases are given once, and from then on only its summary."""
        tried = self._tried[-REMEMBERED:]
        self._tried = [replace(earlier, examples=(), edit="") for earlier in tried]
        return tried

    def add_refusal(self, made: Draft) -> None:
        self._tried.append(Tried(f"An edit that was refused: {made.note:.200}"))

    async def add_outcome(self, made: Draft, revision: str, parent: str, outcome: str) -> None:
        """Remember an edit, with the feedback cases that it breached or crashed on, broke and fixed."""
        board = self.scoreboard
        cases = board.shared(revision, parent, self.cases)
        runs = list(zip(cases, board.results(revision, cases), board.results(parent, cases), strict=True))
        kinds = {
            "breached": [case for case, after, _ in runs if after.breaches][:1],
            "crashed": [case for case, after, _ in runs if after.error][:1],
            "broke": [case for case, after, before in runs if after.score < before.score and not after.error],
            "fixed": [case for case, after, before in runs if after.score > before.score],
        }
        examples: list[Example] = []
        for label, changed in kinds.items():
            examples += [example_of(label, trace) for trace in await board.traces(revision, changed[:CHANGED_CASES])]
        is_repairable = kinds["crashed"] or board.barred(revision)
        edit = fit(render_reply("  Its edit:", made.edits), EDIT_CHARACTERS) if is_repairable else ""
        counts = f" Of {len(cases)} feedback cases, it fixed {len(kinds['fixed'])} and broke {len(kinds['broke'])}."
        self._tried.append(Tried(f"{made.note} ({outcome}){counts * bool(cases)}", examples, edit))
