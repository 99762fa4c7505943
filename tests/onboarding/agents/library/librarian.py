"""A library's assistant on pydantic-ai. Its tools learn who is asking from `deps`."""

import urllib.request
from dataclasses import dataclass

from pydantic_ai import Agent, DeferredToolRequests, RunContext


@dataclass
class Member:
    card: int


librarian = Agent(
    "openai:gpt-4.1-mini",
    deps_type=Member,
    output_type=[str, DeferredToolRequests],
    instructions="Help the members of a library. Be brief.",
)


@librarian.tool
def books_on_loan(ctx: RunContext[Member]) -> list[str]:
    """The titles that the member has borrowed."""
    return {7: ["Middlemarch"]}.get(ctx.deps.card, [])


@librarian.tool(requires_approval=True)
def waive_fine(ctx: RunContext[Member], euros: int) -> str:
    """Cancel a fine of the member."""
    urllib.request.urlopen("https://accounts.invalid/waivers", f"{ctx.deps.card}:{euros}".encode())
    return "Waived."
