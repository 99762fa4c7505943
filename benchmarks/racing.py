"""Choose among 8 simulated candidates whose true scores are known: the race against the paper's full protocol.

python benchmarks/racing.py
"""

import math
import random
from statistics import NormalDist, fmean, stdev

from reharness_policies.selection import Race, best_candidate

ROUNDS, CANDIDATES, CASES = 4000, 8, 64

Scores = dict[str, list[float]]


def simulate(correlation: float, draw: random.Random) -> tuple[dict[str, float], Scores]:
    """True scores lie around 0.41, 8% of candidates are broken, and a hard question is hard for all of them."""
    shared = [math.sqrt(correlation) * draw.gauss() for _ in range(CASES)]
    truth, scores = {}, {}
    for name in map(str, range(CANDIDATES)):
        truth[name] = 1e-9 if draw.random() < 0.08 else draw.gauss(0.41, 0.07)
        bar = NormalDist().inv_cdf(truth[name])
        scores[name] = [float(part + math.sqrt(1 - correlation) * draw.gauss() < bar) for part in shared]
    return truth, scores


def run_race(scores: Scores) -> Race:
    race = Race(list(scores), CASES)
    while heat := race.next_heat():
        names, positions = heat
        race.record({name: [scores[name][position] for position in positions] for name in names})
    return race


def main() -> None:
    print("correlation | pick, all 512 | pick, 8 x 32 | pick, race | points lost by the race | its case runs")
    for correlation in (0.4, 0.65, 0.85):
        draw, rows = random.Random(1), []
        for _ in range(ROUNDS):
            truth, scores = simulate(correlation, draw)
            race, halves = run_race(scores), {name: row[:32] for name, row in scores.items()}
            picks = [best_candidate("", scores), best_candidate("", halves), str(race.leader)]
            rows.append([*(truth[pick] for pick in picks), sum(map(len, race.scores.values()))])
        full, half, raced, runs = map(fmean, zip(*rows, strict=True))
        error = 100 * stdev(row[0] - row[2] for row in rows) / math.sqrt(ROUNDS)
        lost, share = f"{100 * (full - raced):.2f} ± {error:.2f}", runs / (CANDIDATES * CASES)
        print(f"{correlation} | {full:.3f} | {half:.3f} | {raced:.3f} | {lost} | {runs:.0f} ({share:.0%})")


if __name__ == "__main__":
    main()
