import unicodedata
from typing import Literal

from reharness.core.text import text_of
from reharness.core.trace import Trace
from reharness.traces.evidence import Flow

Cause = Literal[
    "not_retrieved", "evidence_lost", "misread", "wrong_format", "truncated", "crashed", "timed_out", "unknown"
]

NEXT_STEPS: dict[Cause, str] = {
    "not_retrieved": "No step fetched the evidence, so a bigger model would not have had it either. Change the "
    "search: more results, a better query, or a second search that builds on the first.",
    "evidence_lost": "The evidence was fetched, then dropped before the final call. Confirm it with replay_step "
    "(restore_evidence), then propose a revision that passes the passages on in place of a summary or a cut.",
    "misread": "The final call had the evidence and answered wrongly. Try clearer instructions or less noise with "
    "replay_step (edits), then a stronger model (model): this is the cause that one can fix.",
    "wrong_format": "The expected answer is in the reply, but not in the form that is scored. State the format in "
    "the prompt, or extract the answer in code.",
    "truncated": "The final reply, or one that was passing the evidence on, ran out of tokens. diagnose on the trace "
    "names the step. Raise its token limit or ask for a shorter reply.",
    "crashed": "The agent raised an error. Read it with get_trace and fix the code.",
    "timed_out": "The case ran past its time limit. Look in get_trace for a loop that does not end.",
    "unknown": "No fault shows in what the model was given. See `observations`. If the task needs only reasoning, "
    "try worked steps, code for the exact parts, or a stronger model with replay_step. If it needs facts, pass them "
    "as `evidence` to diagnose for one trace.",
}


def has_failed(trace: Trace) -> bool:
    return trace.error is not None or trace.timed_out or (trace.score is not None and trace.score < 1)


def cause_of(trace: Trace) -> Cause:
    """Why a failed trace failed."""
    return cause_in(Flow(trace))


def cause_in(flow: Flow) -> Cause:
    trace = flow.trace
    if trace.timed_out:
        return "timed_out"
    # A reply that was cut off often crashes its parser, and the cut is what needs fixing.
    if flow.ended_early():
        return "truncated"
    if trace.error is not None:
        return "crashed"
    if not trace.wrong_effects and _has_answer(flow):
        return "wrong_format"
    if not flow.trails:
        return "unknown"
    missing = [trail for trail in flow.trails if not trail.reached]
    if not missing:
        return "unknown" if trace.wrong_effects else "misread"
    decisive = [trail for trail in missing if trail.holds_answer] or missing
    if all(trail.appeared is not None for trail in decisive):
        return "truncated" if any(map(flow.was_cut_off, decisive)) else "evidence_lost"
    if trace.evidence:
        return "not_retrieved"
    # With only the answer to go by, its absence means little if it is computed or nothing was searched for.
    searched = any(step.kind == "retrieval" for step in trace.steps)
    return "not_retrieved" if searched and any(c.isalpha() for c in missing[0].text) else "unknown"


def _has_answer(flow: Flow) -> bool:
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
        elif (flow.output if flow.output.words else reply).quotes(answer):
            return True
    return False


def _in_ascii(text: str) -> set[str]:
    """Small models drop accents, or the letters that bear them."""
    return {form.encode("ascii", "ignore").decode() for form in (text, unicodedata.normalize("NFKD", text))}
