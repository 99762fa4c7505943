"""The kinds of run. Each is the type of its parameters, and names the job that executes it."""

from typing import ClassVar, Literal

from pydantic import BaseModel

from reharness.core.case import Case
from reharness.core.manifest import Model

SelectionRule = Literal["race", "strictly_better", "best_candidate"]
OpenSplit = Literal["feedback", "selection"]

SCORING_CASES = 64


class Parameters(BaseModel):
    """What a run was asked to do. It is stored, so a new field needs a default."""

    kind: ClassVar[str]
    job: ClassVar[str]  # by name, so that starting the server imports no job

    def hidden_looks(self, live: str) -> int:
        """Count the revisions of the caller's choice, other than `live`, that it runs on hidden cases."""
        return 0


class Evaluation(Parameters):
    kind, job = "evaluation", "reharness.evaluation.job:evaluate"
    revision: str
    split: OpenSplit
    repeats: int

    def hidden_looks(self, live: str) -> int:
        return int(self.split != "feedback" and self.revision != live)


class Comparison(Parameters):
    kind, job = "comparison", "reharness.improve.compare:compare"
    revisions: list[str]
    cases: int
    split: Literal["selection"] = "selection"
    alternatives: bool = False
    trials: int = 0  # of the winner without one of its parts, at most

    def hidden_looks(self, live: str) -> int:
        return len(set(self.revisions) - {live}) + self.trials


class BranchComparison(Parameters):
    kind, job = "branch", "reharness.promotion.branches.job:compare_branch"
    revision: str
    cases: list[Case]
    alternatives: bool
    replay_only: bool


class Improvement(Parameters):
    kind, job = "improvement", "reharness.improve.loop:improve"
    parent: str
    rule: SelectionRule
    rounds: int
    candidates: int
    max_calls: int | None
    max_cost: float | None
    estimate_only: bool
    trials: int = 0

    def hidden_looks(self, live: str) -> int:
        return 0 if self.parent == live or self.estimate_only else self.rounds + self.trials


class SingleStep(Parameters):
    kind, job = "single_step", "reharness.improve.single_step:single_step"
    proposer: Model
    proposals: int
    attempts: int


class Promotion(Parameters):
    kind, job = "promotion", "reharness.promotion.job:judge_request"
    request: str
    anyway: bool = False  # measure even where the cases are too few to pass

    def hidden_looks(self, live: str) -> int:
        return 1


class Training(Parameters):
    kind, job = "training", "reharness.training.measuring:job"
    revisions: list[str]
    split: OpenSplit
    count: int
    seed: int


KINDS = {kind.kind: kind for kind in Parameters.__subclasses__()}
