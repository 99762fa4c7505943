"""Tells a revision that asks less than live from a sampled model that now and then forgets to ask on either side.

In a fresh draw of a case, a harmless revision is as likely to do better than live as worse. The odds against that
are a martingale, so they may be read after every draw: by chance they ever reach N with a probability of at most 1/N.
"""

from collections import Counter
from collections.abc import Collection, Hashable
from math import log

ODDS_ACROSS_CASES = 1000  # 12 draws, if all are worse
ODDS_IN_ONE_CASE = 10_000  # 16 draws. Higher, since every case has this chance
MISSES = 3  # a case is drawn until the fault has stayed away this often


class Tally:
    """For each fault, the fresh draws in which the revision had it and those in which live had it."""

    def __init__(self) -> None:
        self._draws = 0
        self._worse, self._better = Counter[Hashable](), Counter[Hashable]()

    def add(self, revised: Collection[Hashable], live: Collection[Hashable]) -> None:
        self._draws += 1
        self._worse.update(revised)
        self._better.update(live)

    def shows(self, fault: Hashable, odds: float) -> bool:
        """Tell whether "worse nine times in ten" explains the draws better than chance, by these odds."""
        return self._worse[fault] * log(1.8) + self._better[fault] * log(0.2) >= log(odds)

    def is_worth_a_draw(self, fault: Hashable) -> bool:
        return self._draws - self._worse[fault] + self._better[fault] < MISSES
