"""Unchanged framework agents with MCP tools, on HTTP and on stdio.

The adapters of pydantic-ai and LangChain may need another version of the MCP SDK. To test one, set its variable to an
interpreter with `pydantic-ai-slim[mcp,openai]`, or with `langchain langchain-mcp-adapters langchain-openai`.
"""

import os
import sys

import pytest

from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from tests.support import slow
from tests.support.conversations import traces_of

OPENAI_AGENTS = """\
import sys
from agents import Agent, OpenAIChatCompletionsModel, Runner
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from openai import AsyncOpenAI

async def answer(place):
    server = {
        "http": lambda: MCPServerStreamableHttp({"url": "https://orders.example/mcp"}),
        "command": lambda: MCPServerStdio({"command": "npx", "args": ["orders-server"]}),
        "script": lambda: MCPServerStdio({"command": sys.executable, "args": ["orders_server.py"]}),
    }[place]()
    server.client_session_timeout_seconds = 60
    async with server:
        agent = Agent(name="Desk", mcp_servers=[server], model=OpenAIChatCompletionsModel("m", AsyncOpenAI()))
        return await Runner.run(agent, "Refund A")
"""
PYDANTIC_AI = """\
import sys
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from fastmcp.client.transports import StdioTransport

async def answer(place):
    server = {
        "http": lambda: "https://orders.example/mcp",
        "command": lambda: StdioTransport("npx", ["orders-server"]),
        "script": lambda: StdioTransport(sys.executable, ["orders_server.py"]),
    }[place]()
    return await Agent("openai-chat:m", toolsets=[MCPToolset(server, init_timeout=60)]).run("Refund A")
"""
LANGGRAPH = """\
import sys
from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI

async def answer(place):
    server = {
        "http": {"transport": "streamable_http", "url": "https://orders.example/mcp"},
        "command": {"transport": "stdio", "command": "npx", "args": ["orders-server"]},
        "script": {"transport": "stdio", "command": sys.executable, "args": ["orders_server.py"]},
    }[place]
    tools = await MultiServerMCPClient({"orders": server}).get_tools()
    return await create_agent(ChatOpenAI(model="m"), tools).ainvoke({"messages": "Refund A"})
"""
SERVER = """\
try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server, orders = MCPServer("orders"), {"A": "open"}

def state():
    return orders

@server.tool()
def refund(order: str) -> str:
    orders[order] = "refunded"
    return "done"

if __name__ == "__main__":
    server.run()
"""
SETTINGS = """
[world]\nmodule = "world.py"
[services.web]\nmcp = "https://orders.example/mcp"
[services.local]\nmcp = ["npx", "orders-server"]
[[effects]]\ncall = "web:refund"
[[effects]]\ncall = "local:refund"
[[effects]]\ncall = "orders_server:refund"
"""


@slow
@pytest.mark.parametrize(
    ("agent", "variable"),
    [(OPENAI_AGENTS, None), (PYDANTIC_AI, "REHARNESS_TEST_PYDANTIC_AI"), (LANGGRAPH, "REHARNESS_TEST_LANGGRAPH")],
    ids=["openai-agents", "pydantic-ai", "langgraph"],
)
async def test_a_frameworks_mcp_tools_act_on_the_world(app, make_harness, model, agent, variable):
    if not (python := os.environ.get(variable) if variable else sys.executable):
        pytest.skip(f"needs an interpreter in {variable}")
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": '{"order": "A"}'}}
    model.reply = lambda p: (
        {"message": {"role": "assistant", "tool_calls": [call]}} if "Refund A" in str(p) else f"Said {p}"
    )
    checks = {"effects": [{"call": "refund"}], "final_state": {"A": "refunded"}, "split": "feedback"}
    rows = [{"input": place, **checks} for place in ("command", "http", "script")]
    own = f'[sandbox]\npython = "{python}"'
    make_harness({"agent.py": agent, "world.py": SERVER, "orders_server.py": SERVER}, rows, SETTINGS + own)
    run = await run_to_end(app, run_evaluation(app, "agent"))
    assert [(trace.error, trace.score) for trace in traces_of(app, run)] == [(None, 1)] * 3
