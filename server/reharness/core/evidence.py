"""What a request's measurements showed. It holds held-out figures, so only an approver may see it."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal, Self

from pydantic import AliasChoices, BaseModel, Field

from reharness_policies.promotion.gates import Gain, Gate, Unit, mean_cost
from reharness_store.results import Result

Change = Literal["breached", "broken", "fixed"]


class ScoreRow(BaseModel):
    """One way to answer the held-out cases."""

    name: str
    score: float
    errors: int = 0
    cost: float = 0  # for one case, in the evidence's unit
    seconds: float = 0

    @classmethod
    def of(cls, name: str, results: Sequence[Result], unit: Unit) -> Self:
        return cls(
            name=name,
            score=fmean(result.score for result in results),
            errors=sum(result.error for result in results),
            cost=mean_cost(unit, results),
            seconds=fmean(result.seconds for result in results),
        )


class ChangedCase(BaseModel):
    """A case that the revision fixed, broke or breached, with its trace on each side."""

    id: str
    input: str = ""  # shortened; an id that was made from it is not in the case file
    split: str
    must_pass: bool
    kind: Change
    traces: tuple[str | None, str]  # the live revision's, where it ran the case, and the revision's


class Evidence(BaseModel):
    """The gates' findings and the figures behind them. It is stored, so a new field needs a default."""

    gates: list[Gate] = []
    gain: Gain | None = None
    unit: Unit = "calls"
    # The revision, the live one, then the baselines. Stores of schema 0007 have them under the second name.
    scores: list[ScoreRow] = Field(default=[], validation_alias=AliasChoices("scores", "contenders"))
    changed: list[ChangedCase] = []  # breaches first, then broken cases, then fixed ones
    notes: list[str] = []

    @property
    def revision(self) -> ScoreRow:
        return self.scores[0]

    @property
    def live(self) -> ScoreRow:
        return self.scores[1]

    def is_measured(self) -> bool:
        return any(gate.kind == "effects" for gate in self.gates)
