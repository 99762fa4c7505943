"""The one shape of a trace, whether the gateway recorded it or it was imported."""

from typing import Literal

from pydantic import BaseModel, Field, JsonValue

StepKind = Literal["llm", "embedding", "retrieval", "tool", "python", "guard", "effect", "user", "process"]


class ToolCall(BaseModel):
    id: str = ""
    name: str
    arguments: str = ""  # JSON text, as the model wrote it


class Message(BaseModel):
    role: str
    content: str = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    tool_call_id: str | None = None


class Step(BaseModel):
    kind: StepKind
    name: str = ""  # the model or the function
    messages: list[Message] = Field(default_factory=list)  # what a model was given
    tools: list[JsonValue] = Field(default_factory=list)  # what it was offered, in the Chat Completions form
    input: JsonValue = None  # a query or arguments; for a model call, its settings such as temperature
    output: JsonValue = None  # a model's text, a list of retrieved texts, or a result
    tool_calls: list[ToolCall] = Field(default_factory=list)
    truncated: bool = False  # the model ran out of tokens
    error: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # None is unknown, never free. A replay has today's price and its first seconds.
    seconds: float = 0
    replayed: bool = False


class Trace(BaseModel):
    input: JsonValue = None
    output: JsonValue = None
    expected: JsonValue = None
    evidence: list[str] = Field(default_factory=list)
    score: float | None = None
    error: str | None = None
    timed_out: bool = False
    seconds: float = 0
    wrong_effects: str | None = None  # how its effects differ from those that the case expects
    wrong_state: str | None = None  # how the world's final state differs from the expected one
    breaches: list[str] = Field(default_factory=list)
    steps: list[Step] = Field(default_factory=list)
