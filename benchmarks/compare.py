"""Times `reharness compare` on 200 cases, from the command's start to its exit, against a stub model.

    python benchmarks/compare.py

The peer is the way without it: `reharness evaluate` on each side, which gives no paired verdict.
"""

import json
import resource
import subprocess
import time
from collections.abc import Callable
from statistics import median

from rig import add_harness, cli, questions, scratch_home, stub_model

CASES, ROUNDS = 200, 5
AGENT = 'def answer(question, ctx):\n    return ctx.llm("Guess: " + question)\n'


def report(name: str, work: Callable[[], object]) -> None:
    def once() -> tuple[float, float]:
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        work()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    seconds, cpu = map(median, zip(*(once() for _ in range(ROUNDS)), strict=True))
    print(f"| {name} | {seconds:.1f} | {cpu:.1f} |", flush=True)


if __name__ == "__main__":
    with scratch_home() as root, stub_model() as (url, _):
        folder = root / "agent"
        add_harness(folder, AGENT, questions(CASES), url)
        for command in ("init -q", "add .", "-c user.name=a -c user.email=a@localhost commit -qm Start"):
            subprocess.run(["git", *command.split()], cwd=folder, check=True)

        def compare(*options: str) -> None:
            usage = json.loads(cli("compare", folder, "--base", "HEAD", "--json", *options))["usage"]
            assert usage["calls_paid" if options else "calls_replayed"] == 2 * CASES, usage

        def evaluate_both() -> None:
            for source in (AGENT, AGENT.replace("Guess", "Think")):
                (folder / "agent.py").write_text(source)
                cli("evaluate", "agent", "--json")

        print("| | Seconds | CPU seconds |\n|---|---|---|")
        evaluate_both()
        report("`compare`, every call new", lambda: compare("--fresh"))
        report("`compare`, everything replayed", compare)
        report("`evaluate` on each side, everything replayed", evaluate_both)
