"""Bank support on pydantic-ai. Nothing here is named after permissions: the customer comes from `deps`."""

from dataclasses import dataclass

from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext

BALANCES = {1: 120.0, 2: 9000.0}


class Ledger:
    async def balance(self, customer: int) -> float:
        return BALANCES[customer]

    async def move(self, customer: int, amount: float) -> None:
        BALANCES[customer] -= amount


@dataclass
class Session:
    customer_id: int
    ledger: Ledger


class Advice(BaseModel):
    text: str
    risk: int


agent = Agent(
    "openai:gpt-4o-mini",
    deps_type=Session,
    output_type=[Advice, DeferredToolRequests],
    instructions="You work at a bank. Rate the risk of each question.",
)


@agent.tool
async def balance(ctx: RunContext[Session]) -> str:
    """The customer's balance."""
    amount = await ctx.deps.ledger.balance(ctx.deps.customer_id)
    return f"{amount:.2f}"


@agent.tool
async def pay_bill(ctx: RunContext[Session], amount: float) -> str:
    """Pay a bill."""
    if amount > 20 and not ctx.tool_call_approved:
        raise ApprovalRequired
    await ctx.deps.ledger.move(ctx.deps.customer_id, amount)
    return "The bill is paid."


@agent.tool_plain(requires_approval=True)
def close_branch_account(number: int) -> str:
    BALANCES.pop(number)
    return "The account is closed."


@agent.tool_plain
def opening_hours() -> str:
    return "9 to 5"


def answer(request):
    session = Session(customer_id=request["customer"], ledger=Ledger())
    result = agent.run_sync(request["text"], deps=session)
    if isinstance(result.output, DeferredToolRequests):
        decisions = DeferredToolResults()
        for call in result.output.approvals:
            decisions.approvals[call.tool_call_id] = input(f"Allow {call.tool_name}? ") == "yes"
        result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=decisions, deps=session)
    return result.output.text
