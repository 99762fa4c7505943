"""Defines spans, as every reader gives them, and assembles them into one trace."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from pydantic import BaseModel, Field, JsonValue

from reharness.core.jsonvalues import parsed, strings_in
from reharness.core.text import text_of
from reharness.core.trace import Step, Trace

_ANSWERING_TOOLS = ("final_result", "final_answer", "final_output")  # through which frameworks get a typed answer


class Rating(BaseModel):
    """A named score as its source gives it. The operator says which values pass."""

    name: str
    value: float | str


class Span(BaseModel):
    """One record of an exporter: a step, a group of steps, or a rating."""

    trace: str  # the ids are the source's own
    id: str
    parent: str | None = None
    start: float = 0
    end: float = 0
    step: Step | None = None  # None for one that only groups others
    asked: list[JsonValue] = Field(default_factory=list)  # of a group: its input, or each turn of the customer
    output: JsonValue = None
    function: str | None = None  # the name of a group that is a look-up, unless it turns out to hold steps
    event: str | None = None  # such as `tool.search.start`, where each moment of one step has a span of its own
    is_check: bool = False  # a guardrail or an evaluator, whose calls do not give the answer
    error: str | None = None
    score: float | None = None
    rating: Rating | None = None
    conversation: str | None = None
    revision: str | None = None  # of the harness, where the application names it


def assemble(spans: Iterable[Span]) -> Trace:
    """Order the spans of one trace into steps, and find its input and outcome. This changes the spans."""
    spans = list(spans)
    ordered = sorted((span for span in spans if not span.rating), key=lambda span: (span.start, span.end, span.id))
    by_id = {span.id: span for span in ordered}
    _join_events(ordered)
    _drop_markers(ordered)
    _mark_checks(ordered, by_id)
    _add_lookups(ordered, by_id)
    outward = list(_from_the_top(ordered, by_id))
    steps = _with_tool_results([span.step for span in sorted(_innermost(outward), key=_moment) if span.step])
    calls = [step for step in steps if step.kind == "llm" and not step.is_check]

    # Only a group around the whole work knows the question and the answer; one inside it knows a part.
    starts = [span.start for span in ordered if span.step and not span.step.is_check]
    first, last = min(starts, default=float("inf")), max(starts, default=0)
    groups = (span for span, _ in outward if not span.step and not span.is_check)
    around = [span for span in groups if span.parent is None or (span.start <= first and span.end >= last)]
    asked = next((span.asked for span in around if span.asked), None)
    if asked is None:
        opening = next((call.messages for call in calls if call.messages), [])
        asked = [message.content for message in opening if message.role == "user"]
    output = next((span.output for span in around if span.output not in (None, "")), _answer_in(calls))
    # An error below the top, or before the end, was handled.
    ending = max((s for s in ordered if s.parent not in by_id), key=lambda span: span.end, default=None)
    turns = [Step(kind="user", output=turn) for turn in asked[1:]]
    return Trace(
        input=asked[0] if asked else None,
        output=output,
        score=min((span.score for span in spans if span.score is not None), default=None),
        error=ending.error if ending else None,
        steps=turns + steps,
    )


def _answer_in(calls: list[Step]) -> JsonValue:
    """Return what the last call that has any text recorded said, or gave to a tool that takes the answer."""
    last = next((call for call in reversed(calls) if _has_text(call)), None)
    if last is None:
        return None
    given = (parsed(call.arguments) for call in last.tool_calls if call.name.startswith(_ANSWERING_TOOLS))
    return next(given, last.output)


def _has_text(call: Step) -> bool:
    return bool(call.messages or call.output or call.tool_calls)


def _join_events(spans: list[Span]) -> None:
    """Move what later events say into the step of the `start` before them, as BeeAI's spans need."""
    begun: dict[str, tuple[Span, Step]] = {}
    for span in spans:
        if not (span.event and (step := span.step)):
            continue
        subject, _, moment = span.event.rpartition(".")
        if moment == "update":  # an agent's report of a result, which the tool may have given itself
            subject = next((name for name, (_, done) in begun.items() if done.output == step.output), "")
        if moment == "start" or subject not in begun:
            begun[subject or span.id] = span, step
            continue
        first, whole = begun[subject]
        for name in ("name", "input", "output", "tool_calls", "input_tokens", "output_tokens", "cost", "error"):
            setattr(whole, name, getattr(step, name) or getattr(whole, name))
        whole.truncated = whole.truncated or step.truncated
        whole.partial = whole.partial and (whole.kind == "llm" or step.partial)
        first.end, whole.seconds, span.step = span.start, span.start - first.start, None


def _drop_markers(spans: list[Span]) -> None:
    """Take the steps from spans that name a model and say nothing else, in a trace that has real calls."""
    calls = [(span, span.step) for span in spans if span.step and span.step.kind == "llm"]
    if any(_has_text(call) for _, call in calls):
        for span, call in calls:
            if not (_has_text(call) or call.input_tokens or call.output_tokens or call.error):
                span.step = None


def _mark_checks(spans: list[Span], by_id: dict[str, Span]) -> None:
    """Mark all that lies under a guardrail, unless that is every call: then the guardrail wraps the agent."""
    if not any(span.is_check for span in spans):
        return
    for span, _ in _from_the_top(spans, by_id):
        span.is_check = span.is_check or (span.parent in by_id and by_id[span.parent].is_check)
    wraps = all(span.is_check for span in spans if span.step and span.step.kind == "llm")
    for span in spans:
        span.is_check = span.is_check and not wraps
        if span.step:
            span.step.is_check = span.is_check


def _add_lookups(spans: list[Span], by_id: dict[str, Span]) -> None:
    """Make a tool's step of each plain function that fetched something ahead of a call, and holds no step itself."""
    if not any(span.function for span in spans):
        return
    outward, holders = list(_from_the_top(spans, by_id)), set()
    for span, _ in reversed(outward):
        if span.id in holders or (span.step and span.step.kind != "embedding"):
            holders.add(span.parent)
    last_call = max((span.start for span in spans if span.step and span.step.kind == "llm"), default=-1)
    fetched: deque[str] = deque(maxlen=50)  # how the latest results begin
    outward.reverse()  # so that of two spans that end together, the inner comes first
    for span, above in sorted(outward, key=lambda pair: pair[0].end):
        is_ahead = span.start < last_call and span.end <= last_call
        is_candidate = is_ahead and span.id not in holders and not above and not span.is_check
        if span.function and is_candidate and not _restates(span.output, fetched):
            input = span.asked[0] if span.asked else None
            span.step = Step(kind="tool", name=span.function, input=input, output=span.output, error=span.error)
            span.step.seconds = max(0, span.end - span.start)
        if span.step and span.step.kind in ("tool", "retrieval"):
            fetched += (text.partition("\n")[0][:60] for text in islice(strings_in(span.step.output), 10))


def _restates(output: JsonValue, openings: Iterable[str]) -> bool:
    """Tell whether a function only passes on or formats what a step has fetched."""
    text = text_of(output)
    return any(opening == text or (len(opening) >= 20 and opening in text) for opening in openings)


def _from_the_top(spans: list[Span], by_id: dict[str, Span]) -> Iterator[tuple[Span, Span | None]]:
    """Yield each span after its parent, with the nearest span above it that is a step."""
    children = defaultdict(list)
    for span in spans:
        children[span.parent if span.parent in by_id else None].append(span)
    queue: list[tuple[Span, Span | None]] = [(span, None) for span in children.pop(None, [])]
    for span, above in queue:
        yield span, above
        queue += [(child, span if span.step else above) for child in children.pop(span.id, [])]
    yield from ((span, None) for in_a_cycle in children.values() for span in in_a_cycle)


def _innermost(outward: list[tuple[Span, Span | None]]) -> list[Span]:
    """Keep the innermost of the layers that report one call, with what only an outer one recorded."""
    inner: dict[str, list[Step]] = defaultdict(list)
    for span, above in outward:
        if above and above.step and span.step and _repeats(above.step, span.step):
            inner[above.id].append(span.step)
    for span, _ in outward:
        if span.step and (steps := inner.get(span.id)):
            if len(steps) == 1 and len(span.step.messages) > len(steps[0].messages):  # it flattened or lost some
                steps[0].messages, steps[0].partial = span.step.messages, span.step.partial
                if span.step.output or span.step.tool_calls:
                    steps[0].output = span.step.output
            gaps = ["name", "messages", "tools", "input", "output", "tool_calls"] if len(steps) == 1 else []
            for name in [*gaps, "input_tokens", "output_tokens", "cost"]:
                if not any(getattr(step, name) for step in steps):
                    setattr(steps[-1], name, getattr(span.step, name))
    return [span for span, _ in outward if span.step and span.id not in inner]


def _repeats(outer: Step, inner: Step) -> bool:
    return outer.kind == inner.kind and (outer.kind in ("llm", "embedding") or outer.name == inner.name)


def _moment(span: Span) -> tuple[float, float]:
    """Place a span in time. A call is given its text when it starts; a tool's result exists when it ends."""
    return (span.start if span.step and span.step.kind == "llm" else max(span.start, span.end)), span.start


def _with_tool_results(steps: list[Step]) -> list[Step]:
    """Add the tool results that show only in the messages of the next call."""
    calls = [number for number, step in enumerate(steps) if step.kind == "llm" and not step.is_check]
    found: dict[int, list[Step]] = {}
    for asking, answered in pairwise(calls):
        told = _results_told(steps[asking], steps[answered])
        traced = [step for step in steps[asking:answered] if step.kind in ("tool", "retrieval")]
        if not traced:
            found[answered] = told
        for result in told:
            blank = (step for step in traced if step.name == result.name and step.partial and not step.output)
            if step := next(blank, None):
                step.output, step.partial = result.output, steps[answered].partial
    return [each for number, step in enumerate(steps) for each in (*found.get(number, []), step)]


def _results_told(asking: Step, answered: Step) -> list[Step]:
    """Pair one call's requests with the results in the next one's messages: by id, or without ids in order."""
    if not asking.tool_calls:
        return []
    told = [message for message in answered.messages if message.role == "tool"]
    results = {message.tool_call_id: message.content for message in told if message.tool_call_id}
    pairs = [(call, results[call.id]) for call in asking.tool_calls if call.id in results]
    last = answered.messages[-len(asking.tool_calls) :]
    if not pairs and all(message.role == "tool" and not message.tool_call_id for message in last):
        pairs = [(call, message.content) for call, message in zip(asking.tool_calls, last, strict=False)]
    return [Step(kind="tool", name=call.name, input=call.arguments, output=result) for call, result in pairs]
