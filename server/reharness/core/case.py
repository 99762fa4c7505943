import json
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, JsonValue

from reharness.core.hashing import digest

Split = Literal["feedback", "selection", "heldout"]
SPLITS: tuple[Split, ...] = get_args(Split)  # from the most exposed to the least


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
    model_config = ConfigDict(extra="forbid", frozen=True)

    id: str
    input: JsonValue
    expected: JsonValue = None
    split: Split | None = None
    evidence: list[str] = []
    must_pass: bool = False
    guards: dict[str, JsonValue] = {}  # scripted answers; false denies in the guard's own way
    turns: list[JsonValue] = []  # what the customer says after `input`
    effects: list[ExpectedEffect] | None = None  # an empty list expects none
    tools: list[ToolAnswer] = []

    def body(self) -> dict[str, Any]:
        return self.model_dump(exclude={"split"}, exclude_defaults=True)

    def key(self) -> str:
        """Changes with anything that could change the case's score."""
        return digest(self.body())[:32]

    def identity(self) -> str:
        """The same for duplicates: cases that ask the same, whatever the letter case and spacing."""
        return identity_of(self.input, self.turns)


def identity_of(input: JsonValue, turns: list[JsonValue]) -> str:
    asked = [part if isinstance(part, str) else json.dumps(part, sort_keys=True) for part in (input, *turns)]
    return digest([" ".join(part.casefold().split()) for part in asked])[:32]
