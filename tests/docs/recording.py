"""The replies that the demo's real model gave, so that the manual's output is checked without that model.

To record them again, run `reharness demo` in an empty REHARNESS_HOME, then `python -m tests.docs.recording` there.
"""

import asyncio
import hashlib
import json
from pathlib import Path

from sqlmodel import select

from reharness.app import App
from reharness.diagnosis.listing import list_traces
from reharness.diagnosis.replaying import replay_step
from reharness.traces.recording import load_trace
from reharness_store.traces import TraceRow

FILE = Path(__file__).with_name("demo_replies.json")


def key(prompt):
    return hashlib.sha256(prompt.encode()).hexdigest()[:12]


def replayer():
    replies = json.loads(FILE.read_text())

    def reply(prompt):
        text, truncated = replies[key(prompt)]
        return {"message": {"role": "assistant", "content": text}, "finish_reason": "length" if truncated else "stop"}

    return reply


def example_trace(app):
    """The failure that the walkthrough follows."""
    failures = list_traces(app, "demo", cause="evidence_lost").traces
    return next(row.trace for row in failures if "landlord" in row.input)


def record(app):
    """Keep each call of the stored traces, and the walkthrough's `replay_step`."""
    with app.store.read() as session:
        rows = list(session.exec(select(TraceRow).order_by(TraceRow.number)))
    calls = [step for row in rows for step in load_trace(app, row.id).steps if step.messages]
    replies = {key(call.messages[-1].content): [call.output, call.truncated] for call in reversed(calls)}

    example = example_trace(app)
    replay = asyncio.run(replay_step(app, example, restore_evidence=True))
    prompt = load_trace(app, example).steps[-1].messages[-1].content
    replies[key(f"{replay.restored}\n\n{prompt}")] = [replay.new.text, replay.new.truncated]
    FILE.write_text(json.dumps(replies, sort_keys=True).replace("], ", "],\n") + "\n")


if __name__ == "__main__":
    record(App.open())
