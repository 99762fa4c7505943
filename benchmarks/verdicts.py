"""How often the promotion gate passes luck, and how often it finds a real gain.

    python benchmarks/verdicts.py [--terminal-bench responses_raw.jsonl] [--tau2 revisions.jsonl]

Scores are drawn from made-up or published success rates. The repeats, the gate and the budget are the product's own.
Published rates are taken as true, and revisions are drawn independently. It is seeded, and takes about a minute of CPU.

responses_raw.jsonl is in data/terminalbench/ of dariakryvosheieva/agent-psychometrics. Its 14 pairs of agents that have
one model and lie 7.5 to 12.5 points apart are used. revisions.jsonl holds the scores in examples/tau2_airline/ of
skillberry-ai/cap-evolve, as two rows with "run": "run_full": "id": "seed" with mean_by_task, and
"id": "cand_0007_rerun" with trials_by_task.
"""

import argparse
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from pathlib import Path
from random import Random
from statistics import fmean

from reharness_policies.promotion.budget import detectable_gain, next_level
from reharness_policies.promotion.gates import Pair, gain_gate
from reharness_policies.promotion.repeats import repeats_wanted

REQUESTS = 20
FIRST = next_level([])

Task = Callable[[Random], tuple[float, float]]  # draws one run's scores, of live and of the revision
Tasks = Sequence[Task]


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


def rates(live: float, revision: float) -> Task:
    return lambda random: (random.random() < live, random.random() < revision)


def request(random: Random, cases: Tasks, level: float, most: int | None = None) -> tuple[bool, int]:
    """Return whether the gate passes, and the runs that each case got on each side."""
    pairs: list[Pair] = []
    done = 0
    while done != most and (wanted := repeats_wanted(pairs, done, level)) > done:
        pairs += [pair(number, *task(random)) for _ in range(wanted - done) for number, task in enumerate(cases)]
        done = wanted
    return gain_gate(pairs, level).status == "passed", done


def first_requests(pools: Sequence[Tasks], cases: int, count: int, most: int | None = None) -> tuple[float, float]:
    """Return the share that pass and their mean runs. Each request draws its cases anew, from the next pool."""
    random = Random(0)
    outcomes = [request(random, random.choices(pools[n % len(pools)], k=cases), FIRST, most) for n in range(count)]
    return fmean(passed for passed, _ in outcomes), fmean(runs for _, runs in outcomes)


def campaign(random: Random, pool: Tasks, size: int, fresh: int = 0) -> bool:
    """Say whether any of 20 requests on one held-out set passes. `fresh` cases join the set after each."""
    cases, looks = random.choices(pool, k=size), [0] * size
    for _ in range(REQUESTS):
        if request(random, cases, next_level(looks))[0]:
            return True
        cases += random.choices(pool, k=fresh)
        looks = [count + 1 for count in looks] + [0] * fresh
    return False


def hidden_losses(rare: int) -> dict[str, Tasks]:
    """Make revisions whose small gains are just cancelled by a total loss, on one case or one run in `rare`."""
    gain = 0.8 / (rare - 1)
    return {
        "fractional, on rare cases": [lambda _: (0.8, 0.8 + gain)] * (rare - 1) + [lambda _: (0.8, 0)],
        "fractional, on rare runs": [lambda random: (0.8, 0.8 + gain if random.randrange(rare) else 0)],
        "full marks lost on rare cases": [lambda _: (0.5, 0.5 + 1 / (rare - 1))] * (rare - 1) + [lambda _: (1, 0)],
        "pass or fail, on rare cases": [rates(0.5, 0.5 + 1 / (rare - 1))] * (rare - 1) + [rates(1, 0)],
        "pass or fail, seldom varying": [rates(0, 1 / (rare - 1))] * (rare - 1) + [rates(1, 0)],
    }


def terminal_bench(path: Path) -> list[list[tuple[float, float]]]:
    """Read the pairs of agents that have one model and lie 7.5 to 12.5 points apart."""
    agents = {}
    for row in map(json.loads, path.read_text().splitlines()):
        agents[row["subject_id"]] = {task: r["successes"] / r["trials"] for task, r in row["responses"].items()}
    model = {name: re.sub(r"-\d{8}|droid_", "", name.partition("_")[2]) for name in agents}
    same = [(agents[a], agents[b]) for a, b in permutations(agents, 2) if model[a] == model[b]]
    pairs = [[(live[task], revision[task]) for task in live] for live, revision in same]
    return [tasks for tasks in pairs if 0.075 <= gain_in(tasks) <= 0.125]


def tau2(path: Path) -> list[list[tuple[float, float]]]:
    rows = {row["id"]: row for row in map(json.loads, path.read_text().splitlines()) if row["run"] == "run_full"}
    after = rows["cand_0007_rerun"]["trials_by_task"]
    return [[(before, fmean(after[task])) for task, before in rows["seed"]["mean_by_task"].items()]]


def gain_in(tasks: Sequence[tuple[float, float]]) -> float:
    return fmean(after - before for before, after in tasks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--terminal-bench", type=Path)
    parser.add_argument("--tau2", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="of requests; there are half as many campaigns")
    arguments = parser.parse_args()
    count = arguments.count
    readers = {"Terminal-Bench 2": (terminal_bench, arguments.terminal_bench), "tau2 airline": (tau2, arguments.tau2)}
    published = {name: read(path) for name, (read, path) in readers.items() if path}

    print("Real gains, first request: share that pass (runs a case and side), and with one run")
    for name, agents in published.items():
        pools = [[rates(*task) for task in tasks] for tasks in agents]
        for cases in (30, 50, 100):
            share, runs = first_requests(pools, cases, 2 * count)
            once, _ = first_requests(pools, cases, count, most=1)
            title = f"{name}, {len(agents)} pairs, {fmean(map(gain_in, agents)) * 100:+.1f} points, {cases} cases"
            print(f"  {title:56}{share:7.1%} ({runs:.1f}){once:8.1%}   detects {detectable_gain(cases, FIRST):.0%}")

    print(f"An agent against itself: share of {count // 2} campaigns of {REQUESTS} requests that ever pass it")
    itself = {"coin tosses": [rates(0.5, 0.5)], "a quarter flip": [rates(p, p) for p in (0, 0.5, 0.5, 1)]}
    itself |= {name: [rates(before, before) for before, _ in agents[0]] for name, agents in published.items()}
    settings = [(name, 50, 0) for name in itself] + [("a quarter flip", 100, 1)]
    for name, cases, fresh in settings:
        random = Random(0)
        share = fmean(campaign(random, itself[name], cases, fresh) for _ in range(count // 2))
        print(f"  {name + f', {cases} cases' + ', one more after each request' * fresh:56}{share:7.1%}")

    print(f"Small gains cancelled by a total loss: share of {count} first requests that pass, by cases and rarity")
    sizes = [(50, 10), (50, 14), (50, 50), (100, 28), (100, 50)]  # one in cases / 3.5 is the worst for the test
    print(f"  {'':36}" + "".join(f"{f'{cases}, 1 in {rare}':>14}" for cases, rare in sizes))
    for name in hidden_losses(10):
        shares = [first_requests([hidden_losses(rare)[name]], cases, count)[0] for cases, rare in sizes]
        print(f"  {name:36}" + "".join(f"{share:14.1%}" for share in shares))


if __name__ == "__main__":
    main()
