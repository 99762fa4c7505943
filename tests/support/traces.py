"""Small traces, written by us in the shapes that exporters use."""

import json
import secrets

from reharness.core.trace import Message, Step, Trace
from reharness.traces.ingest import Stored, store_records
from reharness.traces.readers.formats import read_entries
from reharness.traces.readers.values import Problem
from reharness.traces.recording import save_run_traces
from reharness.traces.spans import assemble
from reharness_store.results import Result
from reharness_store.runs import RunRow

ECHO = {"agent.py": "def answer(question):\n    return question\n"}
TRACE_ID = "5b8efff798038103d269b633813fc60c"


def call(prompt, reply, **fields):
    return Step(kind="llm", name="m", messages=[Message(role="user", content=prompt)], output=reply, **fields)


def search(*documents):
    return Step(kind="retrieval", name="search", input="query", output=list(documents))


def any_value(value):
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(number, attributes, parent=None, trace=TRACE_ID, events=(), end=None, **fields):
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str((1_750_000_000 + number) * 10**9),
        "endTimeUnixNano": str((1_750_000_000 + (end or number)) * 10**9 + 500),
        "attributes": pairs(attributes),
        "events": [{"name": name, "attributes": pairs(body)} for name, body in events],
        **fields,
    }


def chat(question, reply, **more):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": question}]}],
        "gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "text", "content": reply}]}],
        **more,
    }


def tool(name, result):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.result": result}


def otlp(*spans, service="agent"):
    resource = {"attributes": pairs({"service.name": service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def exchange(question, reply, number=1, conversation=None):
    """A trace of one call."""
    more = {"gen_ai.conversation.id": conversation} if conversation else {}
    return otlp(span(number, chat(question, reply, **more), trace=f"{number:032x}"))


def records_of(document):
    records = list(read_value(document, "test"))
    assert not [record for record in records if isinstance(record, Problem)]
    return records


def trace_of(document):
    return assemble(records_of(document))


def ingest(app, document, harness="agent"):
    """The id of the trace that was stored."""
    stored = Stored()
    store_records(app, harness, records_of(document), stored)
    return min(stored.traces, default=None)


def record_run(app, traces, split="feedback", kind="evaluation", status="finished", harness="agent", revision="r1"):
    """The ids of the run and of its traces."""
    run, ids = f"run_{secrets.token_hex(8)}", [f"tr_{secrets.token_hex(8)}" for _ in traces]
    results = [result_of(revision, split, trace=each) for each in ids]
    with app.store.write() as session:
        details = {"request_key": run, "caller": {}, "setup": {}, "parameters": {"split": split}}
        session.add(RunRow(id=run, harness=harness, kind=kind, status=status, lease_until=1e10, **details))
        save_run_traces(session, harness, run, list(zip(results, traces, strict=True)))
    return run, ids


QUESTION = "What does it cost to cancel Plus?"

FACT = "Cancelling Plus costs 40 euros"

PASSAGE = f"Plus is a weekly clean. {FACT}."


def failure(*steps, output="unknown", **fields):
    return Trace(
        **{"input": QUESTION, "expected": "40", "evidence": [FACT], **fields}, output=output, score=0, steps=steps
    )


def final(context, reply="unknown", **fields):
    return call(f"{context}\n{QUESTION}", reply, **fields)


ARGUMENTS = '{"city": "Oslo"}'
ASKED = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}


LOST = failure(search(PASSAGE), call(PASSAGE, "Plus is weekly"), final("Plus is weekly"))


OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "content": None, "tool_calls": [ASKED]},
    {"role": "tool", "tool_call_id": "c1", "content": "Snow"},
]

REPLY = {"role": "assistant", "content": "It snows"}


def result_of(revision, split, **fields):
    """Make a result that is all zeros but for `fields`."""
    zeros = dict.fromkeys(("repeat", "score", "error", "breaches", "calls", "replayed", "tokens", "seconds"), 0)
    empty = {"case": "c", "effects": [], "passages": [], "consents": [], "cost": None, "trace": ""}
    return Result(revision=revision, split=split, **zeros | empty | fields)


def read_value(value, place):
    return read_entries([(place, value)])
