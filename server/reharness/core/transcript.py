"""A trace as the conversation that it was: who said what, and what was done in between."""

from pydantic import JsonValue

from reharness.core.trace import Trace

Entry = dict[str, JsonValue]


def transcript_of(trace: Trace) -> list[Entry]:
    """List `{"user"}`, `{"agent"}` and `{"action", "arguments", "result" or "error"}` entries, in order."""
    entries: list[Entry] = [{"user": trace.input}]
    said: JsonValue = None  # an imported trace has a reply only as a model's output
    for step in trace.steps:
        if step.kind == "llm":
            said = step.output
        elif step.kind == "user":
            entries += [{"agent": said if step.input is None else step.input}, {"user": step.output}]
            said = None
        elif step.kind in ("effect", "tool"):
            outcome: Entry = {"result": step.output} if step.error is None else {"error": step.error}
            entries.append({"action": step.name, "arguments": step.input, **outcome})
    return [*entries, {"agent": trace.output}]
