"""What a caller is told about a run."""

from typing import Literal

from pydantic import BaseModel, Field

RequestState = Literal[
    "awaiting_approval", "inconclusive", "refused", "awaiting_merge", "approved", "rejected", "stale"
]


class Candidate(BaseModel):
    revision: str
    score: float | None = None
    cases: int = 0
    errors: int = 0
    breaches: int = 0
    note: str | None = None
    versus: str | None = None


class RunUsage(BaseModel):
    calls_paid: int
    cost_paid: float | None = Field(description="USD. Null when a price is unknown.")
    calls_replayed: int
    calls_without_replay: int
    cost_without_replay: float | None
    seconds_per_case: float | None = Field(description="As it would be without replay.")
    by_role: list[str] | None = None

    def summary(self) -> str:
        cost = "cost unknown" if self.cost_paid is None else f"${self.cost_paid:.4f}"
        return f"{self.calls_paid} calls paid ({cost}), {self.calls_replayed} replayed."


class Changes(BaseModel):
    run: str
    fixed: int
    broken: int


class RunView(BaseModel):
    run: str
    harness: str
    kind: str
    status: Literal["running", "finished", "incomplete", "cancelled", "failed"]
    revision: str | None = None
    split: str | None = None
    cases: int | None = None
    done: int | None = Field(default=None, description="Case runs finished, repeats included.")
    total: int | None = Field(default=None, description="Case runs planned, where that is known.")
    errors: int | None = Field(default=None, description="Crashes and time-outs. Each scores 0.")
    breaches: int | None = Field(default=None, description="Any breach bars the revision from promotion.")
    score: float | None = None
    pass_k: float | None = Field(default=None, description="The share of cases that pass every repeat.")
    idle_score: float | None = Field(default=None, description="What doing nothing scores, if above 0.")
    against_live: Changes | None = Field(default=None, description="Cases that differ from live's last feedback run.")
    usage: RunUsage | None = None
    best: str | None = None
    candidates: list[Candidate] | None = None
    parts: list[str] | None = Field(default=None, description="What each part of `best` is worth.")
    stage: str | None = None
    rounds: int | None = None
    estimate: str | None = None
    recommendation: str | None = None
    verdict: RequestState | None = None
    reason: str | None = None
    message: str | None = None
