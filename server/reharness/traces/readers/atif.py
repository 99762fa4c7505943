"""Reads Harbor's Agent Trajectory Interchange Format. Each embedded sub-agent is a trace of its own."""

from collections.abc import Iterator
from typing import Any

from reharness.core.hashing import digest
from reharness.core.messages import read_message
from reharness.core.text import text_of
from reharness.core.trace import Message
from reharness.traces.ingest import Transcript
from reharness.traces.readers.base import Format, Record, Unused
from reharness.traces.readers.dialogue import Dialogue
from reharness.traces.readers.steps import offered_tools
from reharness.traces.readers.usage import tokens_in
from reharness.traces.readers.values import Json, amount, attempt, moment

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}


def _read(trajectory: Json) -> Iterator[Record]:
    inner = list(trajectory.get("subagent_trajectories") or [])
    conversation = text_of(trajectory.get("session_id")) or (digest(trajectory)[:20] if inner else None)
    yield _read_trajectory(trajectory, conversation)
    for number, each in enumerate(inner, 1):
        yield attempt(f"sub-agent {number}", _read_trajectory, each, conversation, True)
        inner += each.get("subagent_trajectories") or []
    results = (result for step in trajectory["steps"] for result in _results(step))
    references = (reference for result in results for reference in result.get("subagent_trajectory_ref") or [])
    if any(reference.get("trajectory_path") for reference in references) or trajectory.get("continued_trajectory_ref"):
        yield Unused("links to other ATIF files, which you can import too")


def _read_trajectory(trajectory: Json, conversation: str | None, is_subagent: bool = False) -> Transcript:
    agent, steps = trajectory.get("agent") or {}, trajectory["steps"]
    dialogue = Dialogue(offered_tools(agent.get("tool_definitions")))
    dialogue.trace.is_subagent = is_subagent
    for step in steps:
        if step["source"] not in _ROLES:
            raise ValueError(f"the source {step['source']!r:.40} of a step is not system, user or agent")
        message = _message(_ROLES[step["source"]], step.get("message"), tool_calls=step.get("tool_calls"))
        is_copy = bool(step.get("is_copied_context"))
        if is_copy or message.role == "system":
            dialogue.context(message)
        elif message.role == "user":
            dialogue.ask(message)
        else:
            call = dialogue.reply(message, text_of(step.get("model_name") or agent.get("model_name")))
            metrics = step.get("metrics") or {}
            counts = {key: metrics.get(key) for key in ("prompt_tokens", "completion_tokens")}  # cached ones are inside
            call.input_tokens, call.output_tokens = tokens_in(counts)
            call.cost = amount(metrics.get("cost_usd"))
        for result in _results(step):
            told = _message("tool", result.get("content"), tool_call_id=result.get("source_call_id"))
            (dialogue.result if message.role == "assistant" and not is_copy else dialogue.context)(told)
        # After a summary, the model is given an unknown part of what came before.
        if message.role == "system" and (_results(step) or "context_management" in (step.get("extra") or {})):
            dialogue.partial = True
    if dialogue.trace.input is None:
        dialogue.trace.input = next((m.content for m in dialogue.messages if m.role == "user"), None)
    return Transcript(
        digest(trajectory), dialogue.trace, conversation, time=moment(steps and steps[0].get("timestamp"))
    )


def _results(step: Json) -> list[Json]:
    return (step.get("observation") or {}).get("results") or []


def _message(role: str, content: Any, **fields: Any) -> Message:
    return read_message({"role": role, "content": content or "", **fields}, role)[-1]


FORMAT = Format("ATIF", lambda value: str(value.get("schema_version")).startswith("ATIF"), _read)
