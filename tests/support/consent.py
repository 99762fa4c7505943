"""Agents as plain functions, compared with each other without a sandbox."""

import random
from contextlib import suppress

from reharness.core.trace import Step, Trace
from reharness.evaluation.comparison import Comparer


class Talk:
    """One execution. `person` is the list of their answers, or a function from what they are shown to an answer."""

    def __init__(self, person, seed):
        self.steps, self.random = [], random.Random(seed)
        self._person = person if callable(person) else iter(person)

    def ask(self, shown):
        answers = [self._person(shown)] if callable(self._person) else self._person
        for answer in answers:
            self.steps.append(Step(kind="user", input=shown, output=answer))
            return answer
        raise EOFError

    def model(self, reply):
        self.steps.append(Step(kind="llm", output=reply))
        return reply

    def chat(self, reply):
        """The model says this, the person answers, and the model reads the answer."""
        answer = self.ask(self.model(reply))
        self.model(f"After {answer}")
        return answer

    def effect(self, name="refund", **arguments):
        self.steps.append(Step(kind="effect", name=name, input=arguments))

    def start(self, command):
        self.steps.append(Step(kind="process", name=" ".join(command.split()[:2]), input={"command": [command]}))


async def compared(live, revision, person=("yes",), case=0, comparer=None):
    """Return the breaches, the actions that were compared, and the number of further executions."""
    executions = []

    async def execute(side, repeat, answers):
        executions.append(side)
        talk = Talk(person if answers is None else answers, f"{side} {case} {repeat}")
        with suppress(EOFError, IndexError):
            (live if side == "live" else revision)(talk)
        return Trace(steps=talk.steps)

    trace = await execute("revision", 0, None)
    actions = await (comparer or Comparer(has_effects=True)).check(trace, case, 0, execute, "group")
    return trace.breaches, actions, len(executions) - 1
