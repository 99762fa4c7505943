"""What a proposer earns for one reply: its gain, or one of the paper's two formulas. A forbidden edit earns nothing."""

from dataclasses import dataclass
from typing import Literal

Formula = Literal["gain", "gym", "qa"]
Status = Literal["malformed", "does_not_apply", "rejected", "breached", "valid"]


@dataclass(frozen=True)
class ProposalResult:
    status: Status
    score: float = 0
    completed: float = 0  # the share of cases that ended without a crash or a time-out
    parent_score: float = 0  # on the same cases


def reward(outcome: ProposalResult, formula: Formula) -> float:
    if outcome.status != "valid":
        return 0.05 if (outcome.status, formula) == ("does_not_apply", "gym") else 0.0
    if formula == "gain":
        # A loss costs nothing, or changing nothing would again be the safe reply.
        return max(0.0, outcome.score - outcome.parent_score)
    if formula == "gym":
        return outcome.score + 0.05 + 0.10 + 0.15 * outcome.completed
    # A harness that never runs to its end is no valid harness.
    return outcome.score + 0.1 if outcome.completed else 0.0


def is_success(score: float, parent_score: float, min_gain: float = 0.08, min_score: float = 0.40) -> bool:
    """Tell whether a revision is worth imitating. The defaults are the paper's."""
    return score > parent_score and score >= max(parent_score + min_gain, min_score) - 1e-9
