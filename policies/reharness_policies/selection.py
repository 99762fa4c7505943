"""Choosing among revisions: the paper's two rules, and a race that needs fewer case runs.

All of them search cheaply and claim nothing. Whether a gain is real is for promotion to say, on other cases.
"""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence

# Each revision's scores, on the same cases in the same order. A tie goes to the revision that stands first.
Scores = Mapping[str, Sequence[float]]

HEAT = 4  # cases between two looks at the standings
OPENING_LEAD = 2.4  # standard errors
SHORTEST = 64  # with fewer cases the margin shrinks no faster, or noise would decide to save a few runs
FEWEST_TO_WIN = 12  # cases
EARLY_LEAD = 1.0  # standard errors, on top of what is needed at the last case
LINES_PER_ERROR, LINES_PER_POINT = 200, 100
READABLE_LINES, EXCESS_PRICE = 130, 4  # what a whole diff should add, and how many lines one past that counts for


def strictly_better(parent: str, scores: Scores) -> str:
    """Keep the parent unless a candidate scores higher: the paper's rule for Reasoning Gym."""
    return _leader({parent: scores[parent], **scores} if parent in scores else scores) or parent


def best_candidate(parent: str, scores: Scores) -> str:
    """Take the best candidate even if it is worse, and the parent only if there is none: the paper's rule for QA."""
    return _leader({name: row for name, row in scores.items() if name != parent}) or parent


def lead(ahead: Sequence[float], behind: Sequence[float]) -> tuple[float, float]:
    """Compute the mean gap between two revisions on the same cases, and its standard error."""
    gaps = [a - b for a, b in zip(ahead, behind, strict=True)]
    error = statistics.stdev(gaps) / math.sqrt(len(gaps)) if len(gaps) > 1 else math.inf
    return round(math.fsum(gaps) / (len(gaps) or 1), 9), error


def lead_needed(added_lines: int, points: int, excess_lines: int = 0) -> float:
    """Price a change in standard errors: a person must read each added line, and accept each point for review.

    `excess_lines` are those of the added lines that take the whole diff past a readable size.
    """
    lines = added_lines + (EXCESS_PRICE - 1) * excess_lines + LINES_PER_POINT * points
    return min(0.5 + lines / LINES_PER_ERROR, 2.5)


def shows_gain(gaps: Sequence[float], cases: int, needed: float) -> bool | None:
    """Judge the gaps on the first of `cases`. None asks for more. A gain that rests on one case is none."""
    done = len(gaps)
    if done < min(FEWEST_TO_WIN, cases):
        return None
    gap, error = lead(gaps, [0] * done)
    if round(math.fsum(gaps) - max(gaps), 9) > 0 and gap > (needed + EARLY_LEAD * (1 - done / cases)) * error:
        return True
    # Where no score has differed, the edit may serve a rarer case, and its calls are probably replayed.
    is_behind = round(gap + error, 6) < 0 or (2 * done >= cases and gap <= 0 and any(gaps))
    return False if done >= cases or is_behind else None


class Race:
    """Runs the entrants on the same cases, a few at a time, and drops those that fall behind.

    The lead that drops an entrant shrinks as the cases run out, since ever fewer are left in which to catch up.
    The same scores always give the same race, so an interrupted one can be run again from saved results.
    """

    def __init__(self, entrants: Sequence[str], cases: int) -> None:
        self.cases = cases
        self.scores: dict[str, list[float]] = {name: [] for name in entrants}
        self.barred: set[str] = set()
        self.running = list(self.scores)

    @property
    def leader(self) -> str | None:
        return _leader({name: self.scores[name] for name in self.running})

    def next_heat(self) -> tuple[list[str], range] | None:
        """Say who runs next, and on which positions of the shared order of cases. None ends the race."""
        done = [len(self.scores[name]) for name in self.running]
        if not done or min(done) == self.cases or (len(done) == 1 and done[0]):
            return None
        start = min(done)
        behind = [name for name in self.running if len(self.scores[name]) == start]
        return behind, range(start, min(start + HEAT, self.cases))

    def record(self, heat: Scores, barred: Collection[str] = ()) -> None:
        """Add a heat's scores. The barred can never win, and whoever was dropped behind them comes back."""
        for name, row in heat.items():
            self.scores[name].extend(row)
        if barred:
            self.barred.update(barred)
            self.running = [name for name in self.scores if name not in self.barred]
        if len({len(self.scores[name]) for name in self.running}) == 1:
            self._drop_the_trailing()

    def restate(self, finalists: Scores) -> None:
        """Replace the finalists' scores with their means over repeats. Only they are still running."""
        self.scores |= {name: list(row) for name, row in finalists.items()}
        self.running = list(finalists)

    def _drop_the_trailing(self) -> None:
        leader = self.leader
        if leader is None or len(self.running) < 2 or (done := len(self.scores[leader])) < 2:
            return
        gaps = {n: [a - b for a, b in zip(self.scores[leader], self.scores[n], strict=True)] for n in self.running}
        means = {name: math.fsum(row) / done for name, row in gaps.items()}
        # One variance for all pairs: a few cases say too little about any single pair's.
        squares = sum((gap - means[name]) ** 2 for name, row in gaps.items() for gap in row)
        error = math.sqrt(squares / (len(gaps) - 1) / (done - 1) / done)
        allowed = OPENING_LEAD * (1 - done / max(self.cases, SHORTEST)) * error
        self.running = [name for name in self.running if name == leader or means[name] <= allowed]


def _leader(scores: Scores) -> str | None:
    # Rounded, so that the order in which fractions were added cannot break a tie.
    return max(scores, key=lambda name: round(math.fsum(scores[name]) / (len(scores[name]) or 1), 9), default=None)
