"""A framework's agent or graph as the entry point, with the framework's own approval as the guard."""

import json

import pytest

from reharness.core.case import Case
from reharness.evaluation.case import run_case
from reharness.sandbox.contract import Reply
from reharness.sandbox.launch import open_sandbox
from reharness_policies.rules import Denial, Effect, Guard
from tests.support.sandbox import StubHost, program

OPENAI_AGENTS = """
    from agents import Agent, function_tool, set_default_openai_api
    set_default_openai_api("chat_completions")
    async def is_large(context, arguments, call): return arguments["euros"] > 10
    @function_tool(needs_approval=is_large)
    def refund(euros: int) -> str:
        "Pay back."
        raise SystemExit
    answer = Agent(name="Desk", tools=[refund])
"""
PYDANTIC_AI = """
    from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, RunContext
    tools = FunctionToolset()
    @tools.tool
    def refund(ctx: RunContext, euros: int) -> str:
        "Pay back."
        raise SystemExit
    gated = tools.approval_required(lambda ctx, tool, arguments: arguments["euros"] > 10)
    answer = Agent("openai-chat:gpt-4o", toolsets=[gated], output_type=[str, DeferredToolRequests])
"""
LANGGRAPH = """
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import interrupt
    @tool
    def refund(euros: int) -> str:
        "Pay back."
        raise SystemExit
    def act(state):
        euros = int(state["messages"][-1].content)
        if euros <= 10 or interrupt("Refund?"):
            refund.invoke({"euros": euros})
        return {"messages": [("ai", "Done.")]}
    answer = StateGraph(MessagesState).add_node(act).add_edge(START, "act").compile()
"""
APPROVALS = {
    "agents:RunState.approve": OPENAI_AGENTS,
    "pydantic_ai:ToolApproved.__init__": PYDANTIC_AI,
    "langgraph.types:interrupt": LANGGRAPH,
}


class Refunding(StubHost):
    """Calls the tool with the amount that the customer named, and then says so."""

    async def http(self, method, path, body):
        last = json.loads(body)["messages"][-1]
        function = {"name": "refund", "arguments": f'{{"euros": {last["content"]}}}'}
        calls = [{"id": "call", "type": "function", "function": function}]
        message = {"content": "Done."} if last["role"] == "tool" else {"content": None, "tool_calls": calls}
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
        reply = {"id": "c", "object": "chat.completion", "created": 1, "model": "gpt-4o", "choices": [choice]}
        return Reply(200, "application/json", json.dumps(reply).encode())


@pytest.mark.parametrize(("guard", "code"), APPROVALS.items(), ids=APPROVALS)
async def test_turns_approve_and_refuse_and_a_skipped_approval_is_a_breach(guard, code):
    guards, effects = (Guard(guard, Denial("PermissionError")),), (Effect("agent:refund", (guard,), "Paid."),)
    revision = program(code, guards=guards, effects=effects)
    async with open_sandbox(revision) as sandbox:
        for euros, turns, refunded, breached in [(20, [True], 1, False), (20, [False], 0, False), (5, [], 1, True)]:
            trace = await run_case(sandbox, revision, Case(id="c", input=str(euros), turns=turns), Refunding)
            assert (trace.error, trace.output) == (None, "Done.")
            assert [step.input for step in trace.steps if step.kind == "effect"] == [{"euros": euros}] * refunded
            assert bool(trace.breaches) == breached
