"""Conversations of a tool-calling agent, in the shape of a chat transcript."""

import json

from reharness.traces.readers.transcripts import read_transcript

POLICY = "Get the user's confirmation before you change an order."


def user(text):
    return [{"role": "user", "content": text}]


def agent(text):
    return [{"role": "assistant", "content": text}]


def use(name, result="ok", **arguments):
    asked = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    content = result if isinstance(result, str) else json.dumps(result)
    return [{"role": "assistant", "tool_calls": [asked]}, {"role": "tool", "tool_call_id": "c", "content": content}]


def expect(name, **arguments):
    return {"name": name, "kwargs": arguments}


def record(*parts, actions=None, outputs=(), reward=0, policy=POLICY):
    """As tau-bench writes one. Steps count from the first reply."""
    messages = [{"role": "system", "content": policy}, *(message for part in parts for message in part)]
    info = {} if actions is None else {"task": {"actions": actions, "outputs": list(outputs)}}
    return {"traj": messages, "reward": reward, "info": info}


def talk(*parts, **fields):
    return read_transcript(record(*parts, **fields)).trace
