"""The `get_trace` operation."""

import re
from collections.abc import Iterator
from itertools import islice, starmap
from typing import Annotated

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.paging import ROOM, fitting, sent_size
from reharness.core.text import answer_in, clip, fit, message_text, results_of, text_of
from reharness.core.trace import Step, Trace
from reharness.diagnosis.listing import iso_time, known_tokens
from reharness.diagnosis.visibility import UNTRUSTED, TraceId, open_trace
from reharness.errors import ReharnessError
from reharness.traces.masking import mask_trace
from reharness.traces.packing import pack
from reharness_store.trace_search import WORD, pattern_of

PAGE = 8000  # characters of a step's text
MATCHES = 20
RESULTS = 10  # of a search, in an outline


class StepLine(BaseModel):
    step: int
    kind: str
    name: str
    given: str
    gave: str
    input_tokens: int | None
    output_tokens: int | None
    problem: str | None


class Match(BaseModel):
    step: int
    offset: int
    text: str


class TraceView(BaseModel):
    notice: str = UNTRUSTED
    trace: str
    harness: str
    run: str | None
    revision: str | None
    conversation: str | None
    time: str
    input: str
    output: str
    expected: str
    score: float | None
    error: str | None
    breaches: int
    calls: int
    tokens: int | None
    step_count: int
    steps: list[StepLine] = []
    matches: list[Match] = []
    text: str | None = None
    next_offset: int | None = None
    left_out: str = ""


def get_trace(
    app: App,
    trace: TraceId,
    step: Annotated[
        int | None, Field(description="A step of the outline, in full; 0 for the trace's input and outcome", ge=0)
    ] = None,
    offset: Annotated[int, Field(description="`next_offset` of the page before, or a match's `offset`", ge=0)] = 0,
    find: Annotated[str | None, Field(description="A phrase to locate in the steps", max_length=300)] = None,
) -> TraceView:
    """Read one trace: an outline of its steps, or with `step` exactly what that step was given and gave back.

    Open the final model call before blaming the model: the fact that it needed is often not in its messages. Long
    text comes in pages, and `left_out` says what is missing and how to get it. `find` gives the step and offset
    of a phrase in a large trace. It costs nothing. Next, call diagnose, or replay_step to try a change.
    """
    entry, real = open_trace(app, trace, "read")
    shown = mask_trace(real)
    view = TraceView(
        trace=entry.id,
        time=iso_time(entry.time),
        input=clip(text_of(shown.input), 400),
        output=clip(text_of(shown.output), 400),
        expected=clip(text_of(answer_in(shown.expected)), 200),
        error=shown.error and clip(shown.error, 400),
        breaches=len(shown.breaches),
        tokens=known_tokens(entry),
        step_count=len(shown.steps),
        **{name: getattr(entry, name) for name in ("harness", "run", "revision", "conversation", "score", "calls")},
    )
    if step is not None and step > len(shown.steps):
        raise ReharnessError(f"This trace has {len(shown.steps)} steps. Call get_trace without `step` for the outline.")
    if find:
        _add_matches(view, shown, find, step)
    elif step is None:
        _add_outline(view, shown, offset)
    else:
        _add_page(view, _text(shown, step), offset)
    return view


def _add_outline(view: TraceView, trace: Trace, offset: int) -> None:
    view.left_out = "Texts are shortened at `…`. Pass `step` for one in full, or step 0 for the input and outcome."
    view.steps = fitting(starmap(_line, enumerate(trace.steps[offset:], offset + 1)), ROOM - sent_size(view))
    if (end := offset + len(view.steps)) < len(trace.steps):
        view.next_offset = end
        view.left_out += f" Steps {end + 1} to {len(trace.steps)} follow: pass offset={end}."


def _line(number: int, step: Step) -> StepLine:
    is_counted = step.kind != "llm" or bool(step.input_tokens or step.output_tokens)
    problem = "ran out of tokens" if step.truncated else "not recorded in full" if step.partial else None
    return StepLine(
        step=number,
        kind=step.kind,
        name=clip(step.name, 60),
        given=clip(message_text(step.messages[-1]) if step.messages else text_of(step.input), 120),
        gave=_gave(step),
        input_tokens=step.input_tokens if is_counted else None,
        output_tokens=step.output_tokens if is_counted else None,
        problem=clip(step.error, 120) if step.error else problem,
    )


def _gave(step: Step) -> str:
    """Preview a step's result. The start of each retrieved text tells which documents came back."""
    results = results_of(step)
    if step.kind != "retrieval" or len(results) < 2:
        return clip("\n".join(results), 120)
    starts = [
        f"[{number}] {fit(' '.join(text[:200].split()), 50)}…" for number, text in enumerate(results[:RESULTS], 1)
    ]
    return " ".join(starts + [f"and {len(results) - RESULTS} more"] * (len(results) > RESULTS))


def _add_page(view: TraceView, text: str, offset: int) -> None:
    if offset > len(text):
        raise ReharnessError(f"This step has {len(text)} characters. Call get_trace with a smaller `offset`.")
    page, room = text[offset : offset + PAGE], ROOM - sent_size(view)
    while sent_size(page) > room:  # quotes and backslashes take several characters each
        page = page[: len(page) * 9 // 10]
    view.text = page
    end = offset + len(view.text)
    if offset or end < len(text):
        view.left_out = f"This is characters {offset} to {end} of {len(text)}."
    if end < len(text):
        view.next_offset = end
        view.left_out += f" Pass offset={end} for more, or `find` to jump to a phrase."


def _add_matches(view: TraceView, trace: Trace, phrase: str, step: int | None) -> None:
    if not (words := WORD.findall(phrase)):
        raise ReharnessError("`find` has no words. Give a word or a number.")
    pattern = re.compile(pattern_of(words), re.IGNORECASE)
    fresh = pack(trace).trace

    def matches() -> Iterator[Match]:
        for number in range(len(trace.steps) + 1) if step is None else [step]:
            # A message that later calls only repeat is reported where it first occurs.
            if step is not None or pattern.search(_text(fresh, number)):
                text = _text(trace, number)
                for found in islice(pattern.finditer(text), 3 if step is None else None):
                    start = max(0, found.start() - 80)
                    yield Match(step=number, offset=start, text=clip(text[start : found.end() + 80], 240))

    view.matches = list(islice(matches(), MATCHES))
    view.left_out = f"At most {MATCHES} matches are shown, 3 a step unless `step` is given. Read one with its offset."


def _text(trace: Trace, number: int) -> str:
    if number:
        sections = _sections(trace.steps[number - 1])
    else:
        outcome = ("input", "output", "expected", "error", "wrong_effects")
        sections = [(name, text_of(getattr(trace, name))) for name in outcome]
        sections += [("expected effect", f"{e.call}({text_of(e.arguments)})") for e in trace.expected_effects or []]
        sections += [("must say", value) for value in trace.must_say]
        sections += [("evidence", piece) for piece in trace.evidence] + [("breach", b) for b in trace.breaches]
    return "\n\n".join(f"[{title}]\n{text}" for title, text in sections if text)


def _sections(step: Step) -> list[tuple[str, str]]:
    """Split a step into titled texts. The offered tools come last, as they are long and the same in every call."""
    return [
        *((f"message {n}: {m.role}", message_text(m) or " ") for n, m in enumerate(step.messages, 1)),
        ("settings" if step.kind == "llm" else "input", text_of(step.input) if step.input != {} else ""),
        *(("reply" if step.kind == "llm" else "result", result) for result in results_of(step)),
        ("error", step.error or ("The reply ran out of tokens." if step.truncated else "")),
        *(("offered tool", text_of(tool)) for tool in step.tools),
    ]
