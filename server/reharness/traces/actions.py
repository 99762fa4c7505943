"""Faults that show against the right outcome: the expected actions, and the values that the user must be told."""

import re
from collections.abc import Iterator

from pydantic import JsonValue

from reharness.core.case import ExpectedEffect
from reharness.core.text import text_of
from reharness.scoring.answers import has_arguments
from reharness.scoring.differences import Mismatch, mismatches
from reharness.scoring.effects import last_name
from reharness.traces.calls import ToolUse, named_strings, purpose_of
from reharness.traces.evidence import Flow
from reharness.traces.findings import Finding
from reharness.traces.masking import mask
from reharness.traces.matching import sentences_of
from reharness.traces.origins import Origins

MAX_ACTIONS = 200  # pairing takes quadratic time
MAX_FAULTS = 10  # that are followed back, each through the whole trace
ACTS = ("write", "other")
FEW = 3  # a reply with more numbers of one form is a listing, and answers no one question
_NUMBER = re.compile(r"(?<![\w#.:/-])\d+(?:\.\d+)?(?![\w:/-]|\.\s)|(?<=[ $])\d+(?:\.\d+)?(?=\.\s)")
_DECLINES = re.compile(r"\b(unfortunately|cannot|can.t|unable|not (be )?(possible|able|allowed|eligible))\b", re.I)


def departures(flow: Flow) -> list[Finding]:
    """List where a trace departs from the right outcome, the surest and earliest first."""
    found = [*_wrong_actions(flow), *_missing_answers(flow)]
    return [finding for _, finding in sorted(found, key=lambda pair: (not pair[0], pair[1].step or 0))]


def _wrong_actions(flow: Flow) -> Iterator[tuple[bool, Finding]]:
    """Yield each finding after whether its step is certain."""
    if flow.trace.expected_effects is None:
        return
    expected = [effect.model_copy(update={"call": last_name(effect.call)}) for effect in flow.trace.expected_effects]
    # A run records which calls are effects. In an imported trace, only a tool's name tells.
    is_run = bool(flow.trace.wrong_effects)
    tried = [call for call in flow.tool_calls if call.is_effect or (not is_run and call.purpose in ACTS)]
    names = {call.name for call in tried}
    expected = [effect for effect in expected if effect.call in names or purpose_of(effect.call) in ACTS]
    done = [call for call in tried if not call.error][:MAX_ACTIONS]  # a call that failed changed nothing
    for mismatch in mismatches(expected[:MAX_ACTIONS], [(call.name, call.arguments) for call in done])[:MAX_FAULTS]:
        if mismatch.taken is None:
            yield _why_missing(flow, mismatch, expected, tried)
        elif mismatch.expected is None:
            yield True, Finding("extra_action", done[mismatch.taken].step, mismatch.name, str(mismatch))
        else:
            yield _why_different(flow, mismatch, done[mismatch.taken])


def _why_different(flow: Flow, mismatch: Mismatch, call: ToolUse) -> tuple[bool, Finding]:
    """Find the step that settled a call's wrong arguments."""
    changes = [change for change in mismatch.changes if not change.only_order][:FEW]
    if not changes:  # the order of a list seldom matters, so any other fault is the likelier cause
        return False, Finding("wrong_arguments", call.step, call.name, str(mismatch))
    origins = Origins(flow, call)
    choices = [number for change in changes if (number := origins.choice(change)) is not None]
    if len(choices) == len(changes):
        return True, Finding("user_choice", min(choices), "", f"As the user asked, {mismatch}")
    proposals = [number for change in changes if (number := origins.proposal(change)) is not None]
    where = f" The agent proposes it here, and makes the call in step {call.step + 1}." if proposals else ""
    return True, Finding("wrong_arguments", min(proposals, default=call.step), call.name, f"{mismatch}{where}")


def _why_missing(
    flow: Flow, missing: Mismatch, expected: list[ExpectedEffect], tried: list[ToolUse]
) -> tuple[bool, Finding]:
    """Find what stood in the way of an expected action: an error, a hand-over or a reply."""
    assert missing.expected is not None
    name, wanted = missing.name, missing.expected
    refused = [call for call in tried if call.error and call.name == name]
    if right := next((call for call in refused if has_arguments(call.arguments, wanted.arguments)), None):
        later = expected[expected.index(wanted) + 1 :]
        for call in tried:
            is_early = call.step < right.step and any(effect.call == call.name for effect in later)
            if is_early and not call.error and _target(call.arguments) == _target(right.arguments):
                detail = f"{call.name} comes before {name}, which then fails: {right.error}"
                return True, Finding("wrong_order", call.step, call.name, detail)
        return True, Finding("tool_error", right.step, right.name, f"{name} fails: {right.error}")
    if refused:
        (attempt,) = mismatches([wanted], [(refused[0].name, refused[0].arguments)])
        is_sure = _target(refused[0].arguments) == _target(wanted.arguments)
        return is_sure, Finding("wrong_arguments", refused[0].step, name, f"{attempt} It fails: {refused[0].error}")
    may_hand_over = any(purpose_of(effect.call) == "handover" for effect in flow.trace.expected_effects or [])
    handover = next((call for call in flow.tool_calls if call.purpose == "handover"), None)
    if handover and not may_hand_over:
        return False, Finding("needless_handover", handover.step, "", str(missing))
    is_sure, step = _declining_reply(flow, wanted)
    return is_sure, Finding("missing_action", step, name, str(missing))


def _declining_reply(flow: Flow, wanted: ExpectedEffect) -> tuple[bool, int | None]:
    """Find the reply that declines an action, or else the last one. It is certain if it names the action's verb."""
    replies, target = _replies(flow), _target(wanted.arguments)
    known = next((call.step for call in flow.tool_calls if target and target == _target(call.arguments)), -1)
    refusals = [
        (number, sentence.lower())
        for number, reply in replies.items()
        for sentence in sentences_of(reply)
        if number > known and _DECLINES.search(sentence)
    ]
    verb = wanted.call.partition("_")[0].lower()[:5]
    named = next((number for number, sentence in refusals if verb in sentence), None)
    if named is not None and known >= 0:
        return True, named
    last = max(replies, default=len(flow.trace.steps) - 1 if flow.trace.steps else None)
    return False, refusals[0][0] if refusals else last


def _missing_answers(flow: Flow) -> Iterator[tuple[bool, Finding]]:
    replies = _replies(flow) if flow.trace.must_say else {}
    for value in flow.trace.must_say[:MAX_FAULTS]:
        wanted = value.replace(",", "").casefold()
        if any(wanted in reply.replace(",", "").casefold() for reply in replies.values()):
            continue
        if rival := _said_instead(flow, wanted, replies):
            yield True, Finding("missing_answer", rival[0], "", f"It says {rival[1]}, expected {value}.")
        else:
            yield False, Finding("missing_answer", max(replies, default=None), "", f"No reply says {value}.")


def _said_instead(flow: Flow, wanted: str, replies: dict[int, str]) -> tuple[int, str] | None:
    """Find the first number that is like the expected one: as long, and likewise looked up or worked out."""
    if not _NUMBER.fullmatch(wanted):
        return None
    results = (call.result or "" for call in flow.tool_calls if call.purpose in ("read", "search"))
    looked_up = {float(number) for result in results for number in _NUMBER.findall(result)}
    given = [text_of(flow.trace.input), *(text_of(step.output) for step in flow.trace.steps if step.kind == "user")]
    taken = {float(number) for text in [*given, *flow.trace.must_say] for number in _NUMBER.findall(text)}

    def form(number: str) -> tuple[int, bool]:
        digits = len(number.partition(".")[0])
        return digits, digits > 2 and float(number) in looked_up  # any long result holds most small numbers

    for step, reply in replies.items():
        numbers = dict.fromkeys(_NUMBER.findall(mask(reply).replace(",", "")))
        alike = [number for number in numbers if form(number) == form(wanted) and float(number) not in taken]
        if 0 < len(alike) <= FEW:
            return step, min(alike, key=lambda number: abs(float(number) - float(wanted)))
    return None


def _replies(flow: Flow) -> dict[int, str]:
    return {number: text for number in flow.calls if (text := text_of(flow.trace.steps[number].output))}


def _target(arguments: JsonValue) -> str:
    """Take an action's first text argument for what it acts on."""
    return next((text for _, text in named_strings(arguments)), "")
