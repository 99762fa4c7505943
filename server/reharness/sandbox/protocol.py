"""All that a case can say to its supervisor, and the supervisor's answers. None of it is trusted."""

import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, TypeAdapter

from reharness.core.case import ToolAnswer
from reharness.core.hashing import digest
from reharness.core.trace import Step
from reharness.sandbox.contract import Acted, CallRefused, Host, Job, Outcome, Program
from reharness.sandbox.settings import MB
from reharness_policies.effects import grants, scripted_answer

MAX_STEPS = 10_000
MAX_OUTPUT = MB
MAX_RECORDED = 16 * MB


class Llm(BaseModel):
    kind: Literal["llm"]
    messages: list[JsonValue]
    options: dict[str, JsonValue]


class SearchRequest(BaseModel):
    kind: Literal["search"]
    query: str = Field(max_length=100_000)
    k: int = Field(ge=1, le=1000)


class Python(BaseModel):
    kind: Literal["python"]
    code: str = Field(max_length=1_000_000)


class TurnRequest(BaseModel):
    kind: Literal["turn"]
    said: JsonValue


class ProcessStarted(BaseModel):
    kind: Literal["process"]
    command: list[str]  # a shell's command is one text

    def step(self) -> Step:
        """Name it by its program and subcommand. A path is left out, since each case has a folder of its own."""
        program, second, *_ = [*" ".join(self.command).split(maxsplit=2), "", ""]
        name = f"{program.rpartition('/')[2]} {'' if '/' in second else second}".strip()[:200]
        return Step(kind="process", name=name, input={"command": list(self.command)})


class InterceptedCall(BaseModel):
    kind: Literal["guard", "effect", "tool", "called"]  # a called tool has run already
    name: str = Field(max_length=1000)
    arguments: dict[str, JsonValue] = {}
    result: JsonValue = None
    error: str | None = None
    entered: bool = False  # the guard went on to what it wraps


class End(BaseModel):
    kind: Literal["end"]
    output: JsonValue = None
    error: str | None = Field(default=None, max_length=10_000)


CaseMessage = Llm | SearchRequest | Python | TurnRequest | ProcessStarted | InterceptedCall | End
MESSAGE: TypeAdapter[CaseMessage] = TypeAdapter(Annotated[CaseMessage, Field(discriminator="kind")])


class CaseEnded(Exception):
    """Ends a case with an outcome, from wherever its message is being handled."""

    def __init__(self, error: str | None, output: JsonValue = None) -> None:
        self.outcome = Outcome(output=output, error=error)


class Answerer:
    """Answers one case's messages, and records the steps that they stand for."""

    def __init__(self, program: Program, job: Job, host: Host, python: Callable[[str], Awaitable[str]]) -> None:
        self._program, self._job, self._host, self._python = program, job, host, python
        self._turns = list(job.turns)
        self._unused_answers = list(job.tools)
        self._denials = {guard.call: guard.denial for guard in program.guards}
        self._messages = self._recorded = 0

    def opening(self) -> JsonValue:
        """Return all that the case is told at its start."""
        job = self._job
        return {
            "input": job.input,
            "has_turns": bool(job.turns) or job.has_user,
            "has_effects": bool(self._program.effects),
            "seed": int(digest([job.input, job.repeat])[:8], 16),
            "now": job.now,
            "scripts": {name: scripted_answer(self._denials.get(name), said) for name, said in job.guards.items()},
            "gating": [guard for effect in self._program.effects for guard in effect.guards],
        }

    async def answer(self, message: CaseMessage, size: int) -> JsonValue:
        self._messages += 1
        if self._messages > MAX_STEPS:
            raise CaseEnded(f"Took more than {MAX_STEPS:,} steps.")
        if isinstance(message, End) and size > MAX_OUTPUT:
            raise CaseEnded(f"The output is over the limit of {MAX_OUTPUT // MB} MB.")
        self._recorded += 0 if isinstance(message, Llm) else size
        if self._recorded > MAX_RECORDED:
            raise CaseEnded(
                f"The arguments of its guards, effects and tools came to more than {MAX_RECORDED // MB} MB."
            )
        match message:
            case Llm():
                return await self._host.llm(message.messages, message.options)
            case End():
                raise CaseEnded(message.error, message.output)
            case SearchRequest():
                return list(await self._host.search(message.query, message.k))
            case Python():
                started = time.monotonic()
                printed = await self._python(message.code)
                seconds = time.monotonic() - started
                self._host.record(
                    Step(kind="python", name="python", input=message.code, output=printed, seconds=seconds)
                )
                return printed
            case TurnRequest():
                return await self._turn(message.said)
            case ProcessStarted():
                self._host.record(message.step())
                return None
            case InterceptedCall():
                return await self._intercepted(message)

    async def _intercepted(self, call: InterceptedCall) -> JsonValue:
        if call.kind == "guard":
            self._guard(call)
        elif call.kind == "called":
            self._host.record(
                Step(kind="tool", name=call.name, input=call.arguments, output=call.result, error=call.error)
            )
        else:
            return await self._act(call)
        return None

    async def _turn(self, said: JsonValue) -> list[JsonValue]:
        turns, self._turns = self._turns[:1], self._turns[1:]
        if not turns and self._job.has_user:
            turns = await self._host.next_turn(said)
        if turns:
            self._host.record(Step(kind="user", name="customer", input=said, output=turns[0]))
        return turns

    def _guard(self, call: InterceptedCall) -> None:
        granted = call.entered or (call.error is None and grants(self._denials.get(call.name), call.result))
        if call.name in self._job.guards and self._job.guards[call.name] is False:
            granted = False
        output: JsonValue = {"granted": granted, "returned": call.result, "raised": call.error}
        self._host.record(Step(kind="guard", name=call.name, input=call.arguments, output=output))

    async def _act(self, call: InterceptedCall) -> JsonValue:
        """Let the world answer what it offers. Otherwise an effect has its `returns`, and a tool the case's answers."""
        effect = next((effect for effect in self._program.effects if effect.call == call.name), None)
        if call.kind == "effect" and effect is None:
            raise CallRefused(f"{call.name} is not an effect.")
        step = Step(kind="effect" if effect else "tool", name=call.name, input=call.arguments)
        acted = Acted(error="The case ended first.")
        try:
            in_world = self._program.has_world and (effect or call.name in self._program.tools)
            answered = await self._host.act(call.name, call.arguments) if in_world else None
            acted = answered or Acted(effect.returns if effect else self._recorded_answer(call))
        except CaseEnded as ending:
            acted = Acted(error=ending.outcome.error)
            raise
        finally:  # a case that does not wait for an effect has still reached it
            step.output, step.error = acted.result, acted.error
            self._host.record(step)
        return {"result": acted.result, "error": acted.error, "raises": list(acted.raises)}

    def _recorded_answer(self, call: InterceptedCall) -> JsonValue:
        """Use the answers in order, and then the last one that fits again."""
        unused = [answer for answer in self._unused_answers if _fits(answer, call)]
        if unused:
            self._unused_answers.remove(unused[0])
        for answer in unused or [answer for answer in reversed(self._job.tools) if _fits(answer, call)]:
            return answer.result
        raise CaseEnded(f"The case has no answer for this call of {call.name}. Add one to its `tools`.")


def _fits(answer: ToolAnswer, call: InterceptedCall) -> bool:
    """Match an answer to a call. A recorded trace knows a tool only by its last name."""
    function = call.name.partition(":")[2]
    named = answer.call in (call.name, function, function.rpartition(".")[2])
    return named and answer.arguments.items() <= call.arguments.items()
