"""The one shape of a trace, whether the gateway recorded it or it was imported."""

from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from reharness.core.case import ExpectedEffect

StepKind = Literal["llm", "embedding", "retrieval", "tool", "python", "guard", "effect", "user", "process"]


class ToolCall(BaseModel):
    """A model's request to run a tool."""

    id: str = ""
    name: str
    arguments: str = ""  # JSON text, as the model wrote it


class Message(BaseModel):
    """One message of a chat, as text, whichever API carried it."""

    role: str
    content: str = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    tool_call_id: str | None = None


class Step(BaseModel):
    """One thing that happened in a trace: a model call, a search, a tool's run or a turn of the user."""

    kind: StepKind
    name: str = ""  # the model or the function
    messages: list[Message] = Field(default_factory=list)  # what a model was given
    tools: list[JsonValue] = Field(default_factory=list)  # what it was offered, in the Chat Completions form
    input: JsonValue = None  # a query or arguments; for a model call, its settings such as temperature
    output: JsonValue = None  # a model's text, a list of retrieved texts, or a result
    tool_calls: list[ToolCall] = Field(default_factory=list)
    truncated: bool = False  # the model ran out of tokens
    filtered: bool = Field(default=False, exclude=True)  # the provider withheld the reply for the request's content
    partial: bool = False  # the exporter left out some of a call's messages, or of a result
    is_check: bool = False  # made by a guardrail or an evaluator, so its reply is not the answer
    error: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # None is unknown, never free. A replay has today's price and its first seconds.
    seconds: float = 0
    replayed: bool = False


class Verdict(BaseModel):
    """A judge's answer to the operator's question about a trace that has no score."""

    passed: bool
    problem: str = ""  # a few words that traces with the same fault share
    reason: str = ""
    step: int | None = None  # the first wrong step, from 0


class Trace(BaseModel):
    """One piece of an agent's work: its input, steps and output, and the right outcome where that is known."""

    input: JsonValue = None
    output: JsonValue = None
    expected: JsonValue = None
    evidence: list[str] = Field(default_factory=list)
    expected_effects: list[ExpectedEffect] | None = None  # the right actions; an empty list expects none
    must_say: list[str] = Field(default_factory=list)  # values that some reply must hold
    score: float | None = None
    verdict: Verdict | None = None  # where the score is a judge's
    error: str | None = None
    timed_out: bool = False
    is_subagent: bool = False  # it is hidden and shown with its conversation, but is no turn of it
    seconds: float = 0
    wrong_effects: str | None = None  # how its effects differ from those that the case expects
    wrong_state: str | None = None  # how the world's final state differs from the expected one
    breaches: list[str] = Field(default_factory=list)
    steps: list[Step] = Field(default_factory=list)
