"""Names the cause of a failed trace, with its first wrong step. No model is called."""

import re
import unicodedata

from reharness.core.text import text_of
from reharness.core.trace import Trace
from reharness.traces.actions import departures
from reharness.traces.evidence import Flow
from reharness.traces.findings import Cause, Finding
from reharness.traces.matching import Text
from reharness.traces.symptoms import symptoms

_ERROR_TYPE = re.compile(r"\b[A-Z]\w{0,50}(Error|Exception)\b")
_CONCLUDES = re.compile(r"\banswer( is\b|\W{0,3}:)|\b(therefore|thus|however|instead)\b|[,.] (so|but)\b", re.I)


def has_failed(trace: Trace) -> bool:
    return trace.error is not None or trace.timed_out or (trace.score is not None and trace.score < 1)


def cause_of(trace: Trace) -> Cause:
    return explain(trace).cause


def explain(trace: Trace) -> Finding:
    """Say why a failed trace failed."""
    flow = Flow(trace)
    return root_cause(flow, departures(flow), symptoms(flow))


def root_cause(flow: Flow, departed: list[Finding], seen: list[Finding]) -> Finding:
    """Choose one cause: how the trace ended, then what differs from the right outcome, then a mere symptom."""
    trace = flow.trace
    last = len(trace.steps) - 1 if trace.steps else None
    if trace.verdict and not trace.verdict.passed:
        return Finding("judged", trace.verdict.step, trace.verdict.problem, trace.verdict.reason)
    if trace.timed_out:
        return next((found for found in seen if found.cause == "loop"), Finding("timed_out", last))
    # A reply that was cut off often crashes its parser, and the cut is what needs fixing.
    if flow.ended_early():
        return Finding("truncated", flow.final)
    if trace.error is not None:
        error_type = _ERROR_TYPE.search(trace.error)
        return Finding("crashed", last, error_type[0] if error_type else "", trace.error)
    if departed:
        return departed[0]
    if trace.wrong_effects:  # a forbidden call, a wrong final state, or a trace that does not hold the right actions
        effects = (call.step for call in flow.tool_calls if call.is_effect and not call.error)
        return Finding("wrong_effects", next(effects, last), "", trace.wrong_effects)
    found = _cause_of_answer(flow)
    if found.cause == "not_retrieved":
        return next((symptom for symptom in seen if symptom.cause == "tool_error"), found)
    return seen[0] if seen and found.cause == "unknown" else found


def _cause_of_answer(flow: Flow) -> Finding:
    """Follow the evidence to the call that gave a wrong answer."""
    trace = flow.trace
    if _has_answer(flow):
        return Finding("wrong_format", flow.final)
    missing = [trail for trail in flow.trails if not trail.reached]
    if not missing:
        gaps = "The exporter left out part of this trace." if flow.has_gaps else ""
        return Finding("misread", flow.final) if flow.trails else Finding("unknown", detail=gaps)
    decisive = [trail for trail in missing if trail.holds_answer] or missing
    if all(trail.appeared is not None for trail in decisive):
        if cut := next(filter(flow.was_cut_off, decisive), None):
            return Finding("truncated", cut.vanished)
        lost = min(decisive, key=lambda trail: trail.vanished or 0)
        return Finding("evidence_lost", lost.vanished, "", f"Dropped here: {lost.text}")
    searches = [number for number, step in enumerate(trace.steps) if step.kind == "retrieval"]
    searches += [call.step for call in flow.tool_calls if call.purpose == "search"]
    # With only the answer to go by, its absence means little if it is computed or nothing was searched for.
    if trace.evidence or (searches and any(map(str.isalpha, missing[0].text))):
        absent = next(trail for trail in decisive if trail.appeared is None)
        return Finding("not_retrieved", max(searches, default=flow.final), "", f"No step had: {absent.text}")
    return Finding("unknown")


def _has_answer(flow: Flow) -> bool:
    """Tell whether the reply gives an expected answer, in whatever form."""
    reply = flow.text("" if flow.final is None else text_of(flow.trace.steps[flow.final].output))
    for answer in flow.answers:
        if answer.words and answer.line in (flow.output.line, reply.line):
            # An answer that is exactly right failed on something else, such as its effects.
            return flow.output.text != answer.text
        if any(map(str.isalpha, flow.output.text)) and flow.output.line in _in_ascii(answer.line):
            return True
        # A reply that repeats the question's choices, or says "no" in passing, has not given the answer.
        if flow.question.quotes(answer) or answer.line in (" yes ", " no "):
            at_an_end = flow.output.line.startswith(answer.line) or flow.output.line.endswith(answer.line)
            if at_an_end and not {"or", "and", "not"} & (set(flow.output.words) - set(answer.words)):
                return True
        elif _conclusion(flow.output if flow.output.words else reply).quotes(answer):
            return True
    return False


def _conclusion(reply: Text) -> Text:
    """Return what a reply settles on. It may mention the right answer on its way to another."""
    marks = list(_CONCLUDES.finditer(reply.text))
    last = next((mark for mark in reversed(marks) if "answer" in mark[0].lower()), marks[-1] if marks else None)
    return Text(reply.text[last.end() :]) if last else reply


def _in_ascii(text: str) -> set[str]:
    """Spell a text as small models do, without accents or without the letters that bear them."""
    return {form.encode("ascii", "ignore").decode() for form in (text, unicodedata.normalize("NFKD", text))}
