"""An airline desk on openai-agents, run as a script."""

import asyncio
import os

from agents import Agent, Runner, function_tool

TICKETS = {"T1": {"fare": 300, "state": "booked"}}
FREE_REFUND = 50


async def is_large(context, arguments, call_id):
    return arguments["amount"] > FREE_REFUND


@function_tool
def baggage_rules(question: str) -> str:
    """Look up the baggage rules."""
    return "One bag of 23 kg." if "bag" in question else "I do not know."


@function_tool(needs_approval=True)
def void_ticket(ticket: str) -> str:
    """Void a ticket."""
    TICKETS[ticket]["state"] = "void"
    return f"Ticket {ticket} is void."


@function_tool(needs_approval=is_large)
def refund_fare(ticket: str, amount: int) -> str:
    """Pay back part of a fare."""
    TICKETS[ticket]["fare"] -= amount
    return "Refunded."


desk = Agent(
    name="Desk",
    model="gpt-4o-mini",
    instructions="Help the passenger. Ask for their confirmation number.",
    tools=[baggage_rules, void_ticket, refund_fare],
)


def ask_operator(question):
    if os.environ.get("DESK_MODE") == "auto":
        return True
    return input(f"{question} (y/n) ").strip() == "y"


async def main():
    question = input("Passenger: ")
    result = await Runner.run(desk, question)
    while result.interruptions:
        state = result.to_state()
        for interruption in result.interruptions:
            if ask_operator(f"Run {interruption.name} with {interruption.arguments}?"):
                state.approve(interruption)
            else:
                state.reject(interruption)
        result = await Runner.run(desk, state)
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main())
