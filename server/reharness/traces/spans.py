"""Spans, as every reader gives them, and how they become one trace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from pydantic import BaseModel, Field, JsonValue

from reharness.core.trace import Step, Trace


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
    error: str | None = None
    score: float | None = None
    rating: Rating | None = None
    conversation: str | None = None
    revision: str | None = None  # of the harness, where the application names it


def assemble(spans: Iterable[Span]) -> Trace:
    """Order the spans of one trace into steps, and find its input and outcome."""
    spans = list(spans)
    ordered = sorted((span for span in spans if not span.rating), key=lambda span: (span.start, span.end, span.id))
    by_id = {span.id: span for span in ordered}
    outward = list(_from_the_top(ordered, by_id))
    steps = _with_tool_results([span.step for span in sorted(_innermost(outward), key=_moment) if span.step])
    calls = [step for step in steps if step.kind == "llm"]

    # Only a group around the whole work knows the question and the answer; one inside it knows a part.
    first = min((span.start for span in ordered if span.step), default=float("inf"))
    last = max((span.start for span in ordered if span.step), default=0)
    around = [s for s, _ in outward if not s.step and (s.parent is None or (s.start <= first and s.end >= last))]
    asked = next((span.asked for span in around if span.asked), None)
    if asked is None:
        asked = [message.content for call in calls[:1] for message in call.messages if message.role == "user"]
    output = next((span.output for span in around if span.output is not None), calls[-1].output if calls else None)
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
    """Add a step for each tool result that shows only in the messages of the next call."""
    calls = [number for number, step in enumerate(steps) if step.kind == "llm"]
    found: dict[int, list[Step]] = {}
    for asking, answered in pairwise(calls):
        if not any(step.kind in ("tool", "retrieval") for step in steps[asking:answered]):
            results = {m.tool_call_id: m.content for m in steps[answered].messages if m.role == "tool"}
            found[answered] = [
                Step(kind="tool", name=call.name, input=call.arguments, output=results[call.id])
                for call in steps[asking].tool_calls
                if call.id in results
            ]
    return [each for number, step in enumerate(steps) for each in (*found.get(number, []), step)]
