"""Arguments that several operations share."""

from typing import Annotated, NewType

from pydantic import Field

HarnessName = Annotated[str, Field(max_length=64, description="A name from `list_harnesses`.")]
RevisionOrLive = Annotated[str | None, Field(max_length=64, description="A revision. The live one by default.")]
RunId = NewType("RunId", str)  # an operation that returns one becomes a tool that waits for the run
RunName = Annotated[str, Field(max_length=64, description="The `run` that another tool returned.")]
Rationale = Annotated[str, Field(min_length=1, max_length=4000, description="Why, for the person who approves.")]
