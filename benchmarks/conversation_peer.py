"""Inspect AI's side of conversation.py, run by an interpreter that has it: conversation_peer.py URL CASES TOOLS"""

import sys

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver, use_tools
from inspect_ai.tool import Tool, tool
from inspect_ai.util import sandbox, store
from inspect_peer import run_in_step

IN_SANDBOX = sys.argv[3] == "sandbox"
TURNS = 10


@tool
def add_item() -> Tool:
    async def execute(item: str) -> str:
        """Add an item to the basket.

        Args:
            item: The item's name.
        """
        if IN_SANDBOX:
            await sandbox().exec(["sh", "-c", 'echo "$0" >> basket', item])
        else:
            store().set("basket", [*store().get("basket", []), item])
        return "added"

    return execute


@solver
def converse() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        for turn in range(TURNS):
            if turn:
                state.messages.append(ChatMessageUser(content=f"Add item {turn}"))
            state = await generate(state)
        return state

    return solve


@scorer(metrics=[accuracy()])
def basket_is_full() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        items = (await sandbox().read_file("basket")).splitlines() if IN_SANDBOX else store().get("basket")
        return Score(value=len(items) == TURNS)

    return score


def task(cases: int) -> Task:
    samples = [Sample(input=f"Add item {n}") for n in range(cases)]
    return Task(dataset=samples, solver=[use_tools(add_item()), converse()], scorer=basket_is_full(), sandbox="local")


run_in_step(task)
