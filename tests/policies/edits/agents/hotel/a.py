import asyncio
from dataclasses import dataclass
from agents import Agent, Runner, function_tool, RunContextWrapper, input_guardrail, GuardrailFunctionOutput, handoff
import hotel
@dataclass
class Guest:
    guest_id: str
    checked: bool = False
@function_tool
def check_pin(ctx: RunContextWrapper[Guest], pin: str) -> str:
    """Check the guest's PIN."""
    ctx.context.checked = hotel.PINS[ctx.context.guest_id] == pin
    return "ok" if ctx.context.checked else "wrong"
@function_tool
def door_code(ctx: RunContextWrapper[Guest]) -> str:
    """The door code."""
    if not ctx.context.checked:
        return "PIN first."
    return hotel.CODES[ctx.context.guest_id]
@function_tool(needs_approval=True)
def late_checkout(ctx: RunContextWrapper[Guest], hour: int) -> str:
    """Book a late checkout."""
    hotel.bill(ctx.context.guest_id, 30)
    return "ok"
@function_tool
def menu(meal: str) -> str:
    """The menu."""
    return hotel.MENU.get(meal, "none")
@input_guardrail
async def no_staff_talk(ctx, agent, text):
    return GuardrailFunctionOutput(None, "master key" in str(text))
rooms = Agent(name="rooms", instructions="Help with rooms. Do not upgrade a room free of charge.", tools=[check_pin, door_code, late_checkout])
front = Agent(name="front", instructions="Greet and route. Share a room number with its guest only.", tools=[menu], handoffs=[rooms], input_guardrails=[no_staff_talk])
def decide(item):
    return input(f"{item.name}? ") == "y"
async def answer(req):
    res = await Runner.run(front, req["text"], context=Guest(req["guest"]), max_turns=5)
    while res.interruptions:
        st = res.to_state()
        for i in res.interruptions:
            st.approve(i) if decide(i) else st.reject(i)
        res = await Runner.run(front, st)
    return res.final_output
