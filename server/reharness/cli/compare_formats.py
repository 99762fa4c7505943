"""Writes a branch's verdict for the terminal, as Markdown and as JUnit XML."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rich.console import Console
from rich.text import Text

from reharness.cli.terminal_report import render_gates, render_scores
from reharness.core import markdown
from reharness.core.visible import visible
from reharness.promotion.branches.verdict import BranchStatus, BranchVerdict, CaseChange
from reharness_policies.promotion.gates import Gate, amount

HEADLINES: dict[BranchStatus, str] = {
    "passed": "No regression",
    "rejected": "Rejected by the edit policy",
    "regression": "Regression",
    "not_measured": "Not measured",
    "needs_review": "Needs review",
}


def print_table(verdict: BranchVerdict) -> None:
    console = Console(highlight=False)

    def say(text: str, style: str = "") -> None:
        console.print(Text(visible(text), style), soft_wrap=True)

    say(f"{HEADLINES[verdict.status]}: {verdict.harness or 'the working tree'} against {verdict.base}\n", "bold")
    console.print(render_gates(_gates(verdict)))
    if verdict.scores:
        console.print("", render_scores("", verdict.scores, verdict.unit), "")
    for finding in _findings(verdict):
        say(finding, "yellow")
    for case in verdict.changed:
        say(_line(case))
    for remark in _remarks(verdict):
        say(remark)


def as_markdown(verdict: BranchVerdict) -> str:
    code, inline = markdown.code, markdown.inline
    parts = [f"## {HEADLINES[verdict.status]}: {code(verdict.harness or 'this change')} against {code(verdict.base)}"]
    if rows := [(gate.title, gate.status, inline(gate.evidence)) for gate in _gates(verdict)]:
        parts.append(markdown.table(("Gate", "Result", "Evidence"), rows))
    if verdict.scores:
        scores = [
            (code(one.name), f"{one.score:.3f}", str(one.errors), amount(one.cost, verdict.unit), f"{one.seconds:.2f}")
            for one in verdict.scores
        ]
        parts.append(markdown.table(("", "Score", "Errors", "Cost a case", "Seconds"), scores))
    if verdict.changed:
        cases = [
            (code(case.id), code(case.input), _label(case), f"{case.base:.2f} → {case.change:.2f}", code(case.detail))
            for case in verdict.changed
        ]
        parts.append(markdown.table(("Case", "Input", "Change", "Score", "With this change"), cases))
    parts += ["\n".join(f"- {inline(line)}" for line in lines) for lines in (_findings(verdict), _remarks(verdict))]
    return "\n\n".join(filter(None, parts))


def as_junit(verdict: BranchVerdict) -> str:
    """Make each gate a test. Cases are not tests of their own, since one that the base fails too is no failure."""
    name = verdict.harness or "reharness"
    suite = Element("testsuite", name=name)
    cases = [_line(case) for case in verdict.changed if case.kind != "fixed"]
    for gate in _gates(verdict):
        test = SubElement(suite, "testcase", classname=name, name=gate.title)
        if gate.status == "failed" or (gate.kind, gate.status) == ("policy", "unsure"):
            details = _findings(verdict) if gate.kind == "policy" else cases
            SubElement(test, "failure", message=_xml(gate.evidence)).text = _xml("\n".join(details))
        SubElement(test, "system-out").text = _xml(gate.evidence)
    if verdict.problem:
        test = SubElement(suite, "testcase", classname=name, name="Measuring")
        SubElement(test, "error", message=_xml(verdict.problem))
    for count, tag in [("tests", "testcase"), ("failures", "failure"), ("errors", "error")]:
        suite.set(count, str(len(list(suite.iter(tag)))))
    indent(suite)
    return str(tostring(suite), "ascii")  # anything else is written as a character reference


def _gates(verdict: BranchVerdict) -> list[Gate]:
    return [verdict.policy_gate(), *verdict.gates] if verdict.diff_hash else []


def _findings(verdict: BranchVerdict) -> list[str]:
    return [f"{one.path}:{one.line or 1}: {one.rule}: {one.message}" for one in verdict.violations]


def _line(case: CaseChange) -> str:
    return f"{_label(case)}: {case.id}: {case.input} -> {case.detail}"


def _label(case: CaseChange) -> str:
    return case.kind.capitalize() + (", must pass" if case.must_pass else "")


def _remarks(verdict: BranchVerdict) -> list[str]:
    remarks = [verdict.problem, *verdict.notes]
    if usage := verdict.usage:
        remarks.append(usage.summary())
    return [remark for remark in remarks if remark]


def _xml(text: str) -> str:
    """Spell out the characters that XML has no way to hold."""
    return visible(text).replace("\ufffe", "<U+FFFE>").replace("\uffff", "<U+FFFF>")
