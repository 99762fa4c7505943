"""What `get_harness` returns."""

from pydantic import BaseModel, Field


class ProtectedLines(BaseModel):
    start: int
    end: int
    reason: str


class File(BaseModel):
    path: str
    bytes: int
    editable: bool
    protected_lines: str = Field(description="Such as `1-4, 9`. Ask for the file to see why.")


class RevisionSummary(BaseModel):
    revision: str
    parent: str | None
    author: str
    rationale: str


class RunSummary(BaseModel):
    run: str
    kind: str
    status: str
    revision: str | None
    split: str | None
    score: float | None


class Budget(BaseModel):
    seconds_per_case: float
    calls_per_case: int
    calls_per_run: int
    calls_left_today: int = Field(description="Rounded down to a twentieth of the cap.")
    cost_left_today: float | None = Field(description="USD, rounded likewise. Null without a cap in money.")


class HarnessView(BaseModel):
    name: str
    revision: str
    live_revision: str
    task: str | None = None
    entrypoint: str | None = None
    executor: str | None = None
    scorer: str | None = None
    ctx: str | None = None
    files: list[File] | None = None
    protected_set: list[str] | None = None
    effects: list[str] | None = None
    history: list[RevisionSummary] | None = None
    runs: list[RunSummary] | None = None
    budget: Budget | None = None
    path: str | None = None
    content: str | None = None
    first_line: int | None = Field(default=None, description="The line on which `content` starts.")
    protected: list[ProtectedLines] | None = None
    next_offset: int | None = Field(default=None, description="Set when there are more files, or more of the file.")
