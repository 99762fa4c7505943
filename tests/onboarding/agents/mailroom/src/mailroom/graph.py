"""An office's mail assistant on LangGraph, compiled without a checkpointer as for a LangGraph server."""

from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import interrupt

from mailroom.tools import find_address, send_email

model = ChatOpenAI(model="gpt-4.1-mini").bind_tools([find_address, send_email])


def think(state):
    return {"messages": [model.invoke([("system", "Handle the office's mail. Be brief."), *state["messages"]])]}


def act(state):
    call = state["messages"][-1].tool_calls[0]
    if call["name"] == "find_address":
        return {"messages": [find_address.invoke(call)]}
    decision = interrupt({"email": call["args"]})
    if decision == "send":
        return {"messages": [send_email.invoke(call)]}
    return {"messages": [ToolMessage("The user discarded the draft.", tool_call_id=call["id"])]}


builder = StateGraph(MessagesState)
builder.add_node(think)
builder.add_node(act)
builder.add_edge(START, "think")
builder.add_conditional_edges("think", lambda state: "act" if state["messages"][-1].tool_calls else END)
builder.add_edge("act", "think")
graph = builder.compile()
