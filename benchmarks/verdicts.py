"""How often the promotion gates pass luck, and how often they find a real gain.

    python benchmarks/verdicts.py [TAU_BENCH_JSON]

The scores are simulated, or read from tau-bench's published trials. The gates and the budget are the product's own.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from pathlib import Path
from random import Random

from reharness_policies.promotion.budget import next_level
from reharness_policies.promotion.gates import Pair, gain_gate

REQUESTS = 20

Draw = Callable[[Random, int], float]  # the score of the case with this number


@dataclass(frozen=True)
class Scored:
    score: float
    breaches: int = 0
    effects: Sequence[str] = ()
    calls: int = 1
    tokens: int = 0
    cost: float | None = None
    seconds: float = 0


@cache
def pair(case: int, before: float, after: float) -> Pair:
    return Pair(str(case), Scored(before), Scored(after))


def passes(before: Sequence[float], after: Sequence[float], level: float) -> bool:
    pairs = [pair(case, *scores) for case, scores in enumerate(zip(before, after, strict=True))]
    return gain_gate(pairs, level).status == "passed"


def flipping(random: Random, case: int) -> float:
    """Half of the cases are a coin toss, so a quarter differ between two runs."""
    return random.getrandbits(1) if case % 2 else case % 4 / 2


def middling(random: Random, case: int) -> float:
    return 0.9


def gambling(random: Random, case: int) -> float:
    """A little more on nearly every case and nothing on a few, for the same mean as `middling`."""
    return 0 if random.random() < 0.02 else 0.9 / 0.98


def campaign(random: Random, cases: int, live: Draw, revision: Draw, fresh: int) -> tuple[bool, bool]:
    """Whether the gates, and whether "higher score wins", ever pass one of the equal revisions."""
    # Replay gives every request the same run of the live revision, lucky or not.
    before, looks = [live(random, case) for case in range(cases)], [0] * cases
    gated = higher = False
    for _ in range(REQUESTS):
        after = [revision(random, case) for case in range(len(before))]
        gated |= passes(before, after, next_level(looks))
        higher |= sum(after) > sum(before)
        before += [live(random, len(before) + case) for case in range(fresh)]
        looks = [count + 1 for count in looks] + [0] * fresh
    return gated, higher


def finds_gain(random: Random, cases: int, earlier_requests: int) -> bool:
    """17.5% of the cases are fixed and 7.5% broken: a gain of 10 points, with 25% flipping."""
    scores = random.choices([(0, 1), (1, 0), (1, 1), (0, 0)], [17.5, 7.5, 37.5, 37.5], k=cases)
    return passes([s[0] for s in scores], [s[1] for s in scores], next_level([earlier_requests] * cases))


def tau_bench(path: Path) -> str:
    trials: dict[int, list[float]] = {}
    for row in sorted(json.loads(path.read_text()), key=lambda row: row["task_id"]):
        trials.setdefault(row["trial"], []).append(row["reward"])
    ordered = list(permutations(trials.values(), 2))
    gated = sum(passes(before, after, next_level([0] * len(before))) for before, after in ordered)
    higher = sum(sum(after) > sum(before) for before, after in ordered)
    return f"{gated} of {len(ordered)} ordered pairs of trials pass; higher score wins passes {higher}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tau_bench", nargs="?", type=Path)
    parser.add_argument("--campaigns", type=int, default=1000)
    arguments = parser.parse_args()
    count = arguments.campaigns

    print(f"{count} campaigns of {REQUESTS} revisions that are no better: share that ever pass one")
    print(f"{'':44}{'gates':>8}{'higher wins':>14}")
    for name, setting in {
        "300 cases, 25% flipping": (300, flipping, flipping, 0),
        "50 cases, 25% flipping": (50, flipping, flipping, 0),
        "120 cases, one fresh case after each request": (120, flipping, flipping, 1),
        "120 cases, tiny gains and rare large losses": (120, middling, gambling, 0),
    }.items():
        random = Random(0)
        gated, higher = map(sum, zip(*(campaign(random, *setting) for _ in range(count)), strict=True))
        print(f"{name:44}{gated / count:8.1%}{higher / count:14.1%}")

    print(f"\n{count} revisions with a true gain of 10 points and 25% flipping: share that pass")
    requests = (1, 2, 5, 20)
    print(f"{'cases':>6}" + "".join(f"{f'request {number}':>12}" for number in requests))
    for cases in (100, 300, 600):
        random = Random(0)
        shares = [sum(finds_gain(random, cases, number - 1) for _ in range(count)) / count for number in requests]
        print(f"{cases:6}" + "".join(f"{share:12.1%}" for share in shares))

    if arguments.tau_bench:
        print(f"\ntau-bench: {tau_bench(arguments.tau_bench)}")


if __name__ == "__main__":
    main()
