"""A bicycle shop's help desk on openai-agents. The web app that hosts it would answer the approval."""

import urllib.request

from agents import Agent, function_tool


@function_tool
def opening_hours(day: str) -> str:
    """When the shop is open on a day of the week."""
    return "closed" if day.lower() == "sunday" else "9 to 18"


@function_tool(needs_approval=True)
def refund_order(order: str, euros: int) -> str:
    """Pay an order's price back to the customer."""
    urllib.request.urlopen("https://payments.invalid/refunds", f"{order}:{euros}".encode())
    return "Refunded."


desk = Agent(
    name="Help desk",
    model="gpt-4.1-mini",
    instructions="Help the customers of a bicycle shop. Be brief.",
    tools=[opening_hours, refund_order],
)
