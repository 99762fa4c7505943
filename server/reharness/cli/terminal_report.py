"""Renders a review report in the terminal. All text goes through `_text`, so none is read as markup or escapes."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType, group
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from reharness.core.evidence import ScoreRow
from reharness.core.visible import visible
from reharness.promotion.review_report import FileDiff, ReviewReport, when
from reharness_policies.promotion.gates import Gate, Unit, amount

STYLES = {"passed": "green", "unsure": "yellow", "failed": "red", "+": "green", "-": "red", " ": ""}
CASES_NAMED = 10


@group()
def render(report: ReviewReport) -> Iterator[RenderableType]:
    request, evidence = report.request, report.evidence
    yield _text(f"{request.harness}: request {request.id} is {report.status.label}", "bold")
    yield _text(f"Revision {request.revision[:8]} in place of {request.live[:8]}. {request.requester} writes:")
    # The indent keeps the requester's words from passing for ours.
    yield Padding(_text(request.rationale, "italic"), (0, 0, 0, 4), expand=False)
    yield render_diffs(report.diffs)
    if report.parts:
        yield _text("What each part is worth, on feedback and selection cases", "bold")
        yield _text("\n".join([*report.parts, ""]))

    yield render_gates(evidence.gates)
    if evidence.scores:
        yield Text()
        yield render_scores("On the held-out cases", evidence.scores, evidence.unit)
    for kind in ("breached", "broken", "fixed"):
        if cases := [case for case in evidence.changed if case.kind == kind]:
            yield _text(f"{kind.title()} ({len(cases)}):")
            yield from (_text(f"  {case.id}  {' '.join(case.input.split())}") for case in cases[:CASES_NAMED])
            yield from [_text("  ...")] * (len(cases) > CASES_NAMED)
    if evidence.changed:
        yield _text("`reharness review` shows each of these with both traces.", "dim")
    for warning in report.warnings:
        yield _text(f"Warning: {warning}", "yellow")
    for point in report.points:
        yield _text(f"{f'Accepted by {point.accepted_by}' if point.accepted_by else 'Needs review'}: {point}", "yellow")
    for event in report.history:
        note = event.note and f" “{event.note}”"
        yield _text(f"{when(event.time)}: {event.summary}.{note} {event.written}")
    if merge := report.status.merge:
        yield _text(merge.advice(), "bold")
    yield Text()


@group()
def render_diffs(diffs: list[FileDiff]) -> Iterator[RenderableType]:
    for diff in diffs:
        yield Text()
        yield _text(f"{diff.path}{diff.kind and f' ({diff.kind})'}  +{diff.count('+')} -{diff.count('-')}", "bold")
        yield _diff(diff)
    if any(line.protected for diff in diffs for hunk in diff.hunks for line in hunk):
        yield _text("P marks a protected line.", "dim")
    yield Text()


def render_gates(gates: Sequence[Gate]) -> Table:
    table = Table.grid(Column(no_wrap=True), Column(overflow="fold"), Column(overflow="fold"), padding=(0, 2))
    for gate in gates:
        table.add_row(_text(gate.status, STYLES[gate.status]), _text(gate.title), _text(gate.evidence))
    return table


def render_scores(title: str, scores: Sequence[ScoreRow], unit: Unit) -> Table:
    figures = (Column(name, justify="right") for name in ("Score", "Errors", "Cost a case", "Seconds"))
    table = Table(title, *figures, box=None, pad_edge=False)
    for one in scores:
        table.add_row(
            _text(one.name), f"{one.score:.3f}", str(one.errors), amount(one.cost, unit), f"{one.seconds:.2f}"
        )
    return table


def _diff(diff: FileDiff) -> Table:
    numbers = (Column(justify="right", style="dim") for _ in ("old", "new"))
    table = Table.grid(*numbers, Column(), Column(), Column(overflow="fold"), padding=(0, 1))
    for number, hunk in enumerate(diff.hunks):
        if number:
            table.add_row("...")
        for line in hunk:
            mark, style = Text("P" if line.protected else " ", "magenta"), STYLES[line.sign]
            text = _text(line.text, style) + Text(line.remark and f"  ({line.remark})", "dim")
            table.add_row(str(line.old or ""), str(line.new or ""), mark, Text(line.sign, style), text)
    return table


def _text(text: str, style: str = "") -> Text:
    return Text(visible(text), style)
