import json
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from reharness.core.hashing import digest
from reharness.core.jsonvalues import strings_in

Split = Literal["feedback", "selection", "heldout"]
SPLITS: tuple[Split, ...] = get_args(Split)  # from the most exposed to the least
SHAPING_FIELDS = {"id", "input", "guards", "turns", "tools", "goal", "initial_state"}


class ExpectedEffect(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    call: str
    arguments: dict[str, JsonValue] = {}  # others may have any value


class ToolAnswer(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    call: str
    arguments: dict[str, JsonValue] = {}  # answers any call that has at least these
    result: JsonValue = None


class Case(BaseModel):
    """An input or a user's goal, and what should come of it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: str
    input: JsonValue  # None with a goal lets the simulated user begin
    expected: JsonValue = None
    split: Split | None = None
    evidence: list[str] = []
    must_pass: bool = False
    guards: dict[str, JsonValue] = {}  # scripted answers; false denies in the guard's own way
    turns: list[JsonValue] = []  # what the customer says after `input`
    effects: list[ExpectedEffect] | None = None  # an empty list expects none
    tools: list[ToolAnswer] = []
    goal: str | None = Field(default=None, pattern=r"\S")  # what the simulated user is after, once `turns` have run out
    rubric: list[str] = []  # statements that the judge must find true of the conversation
    forbidden_effects: list[ExpectedEffect] = []
    required_calls: list[ExpectedEffect] = []  # of any tool, read-only ones too; others may be called as well
    initial_state: JsonValue = None  # for the world's setup()
    final_state: dict[str, JsonValue] | None = None  # the world's other keys may hold anything
    reference_calls: list[ExpectedEffect] | None = None  # the world must end as these would leave it

    def body(self) -> dict[str, Any]:
        return self.model_dump(exclude={"split"}, exclude_defaults=True)

    def key(self) -> str:
        """Hash everything that could change the case's score."""
        return digest(self.body())[:32]

    def replay_key(self) -> str:
        """Hash only what the agent meets, so that correcting what is expected keeps the replay."""
        return digest(self.model_dump(include=SHAPING_FIELDS, exclude_defaults=True))[:32]

    def checks_state(self) -> bool:
        return self.final_state is not None or self.reference_calls is not None

    def telling_texts(self) -> list[str]:
        """List the texts by which a copy of this case is known."""
        return list(strings_in([self.input, self.goal]))

    def identity(self) -> str:
        """Hash the question without its letter case and spacing, so that duplicates share the result."""
        return identity_of(self.input, self.turns if self.goal is None else [*self.turns, self.goal])


def identity_of_actions(calls: list[ExpectedEffect] | None) -> str:
    """Identify a case by its right actions, which a recorded trace may hold too. It is empty if they tell nothing."""
    telling: list[JsonValue] = [[call.call, call.arguments] for call in calls or () if call.arguments]
    return identity_of(telling, []) if telling else ""


def identity_of(input: JsonValue, turns: list[JsonValue]) -> str:
    asked = [part if isinstance(part, str) else json.dumps(part, sort_keys=True) for part in (input, *turns)]
    return digest([" ".join(part.casefold().split()) for part in asked])[:32]
