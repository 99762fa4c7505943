"""Inspect AI's side of speed.py, run by an interpreter that has it: inspect_peer.py URL CASES local|none"""

import sys
import tempfile

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import match
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox

URL, CASES, SANDBOX = sys.argv[1], int(sys.argv[2]), None if sys.argv[3] == "none" else sys.argv[3]


@solver
def three_calls() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if SANDBOX:
            await sandbox().exec(["true"])  # one process a case, as ours has
        for step in range(3):
            state.output = await get_model().generate(f"{state.input_text} step {step} " + "word " * 400)
        return state

    return solve


def run(cases: int) -> None:
    samples = [Sample(input=f"question {n}", target="ok") for n in range(cases)]
    with tempfile.TemporaryDirectory() as logs:
        (log,) = eval(
            Task(dataset=samples, solver=three_calls(), scorer=match(), sandbox=SANDBOX),
            model="openai/stub",
            model_base_url=URL,
            model_args={"responses_api": False},
            max_connections=64,
            max_samples=64,
            display="none",
            log_dir=logs,
        )
    assert log.results.scores[0].metrics["accuracy"].value == 1


run(1)
input("warm\n")
run(CASES)
input("done\n")
