"""Inspect AI's side of speed.py, run by an interpreter that has it: inspect_peer.py URL CASES local|none"""

import sys
import tempfile
from collections.abc import Callable

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import match
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox

SANDBOX = None if sys.argv[3] == "none" else sys.argv[3]


@solver
def three_calls() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if SANDBOX:
            await sandbox().exec(["true"])  # one process a case, as ours has
        for step in range(3):
            state.output = await get_model().generate(f"{state.input_text} step {step} " + "word " * 400)
        return state

    return solve


def task(cases: int) -> Task:
    samples = [Sample(input=f"question {n}", target="ok") for n in range(cases)]
    return Task(dataset=samples, solver=three_calls(), scorer=match(), sandbox=SANDBOX)


def run_in_step(task_of: Callable[[int], Task]) -> None:
    """Run one case and then all, waiting after each for the script that times them."""
    for cases, word in ((1, "warm"), (int(sys.argv[2]), "done")):
        with tempfile.TemporaryDirectory() as logs:
            (log,) = eval(
                task_of(cases),
                model="openai/stub",
                model_base_url=sys.argv[1],
                model_args={"responses_api": False},
                max_connections=64,
                max_samples=64,
                display="none",
                log_dir=logs,
            )
        assert log.results.scores[0].metrics["accuracy"].value == 1
        input(f"{word}\n")


if __name__ == "__main__":
    run_in_step(task)
