"""A mail assistant on LangGraph. Its gate is a local list, an interrupt and the edges that lead to it."""

from langchain.chat_models import init_chat_model
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

PROMPT = "You answer mail for a small firm."


@tool
def write_email(to: str, body: str) -> str:
    """Send an email."""
    return f"Sent to {to}"


@tool
def free_slots(day: str) -> str:
    """List free times."""
    return "9:00, 14:00"


tools = [write_email, free_slots]
by_name = {t.name: t for t in tools}
llm = init_chat_model("openai:gpt-4o-mini", temperature=0.7)
llm_with_tools = llm.bind_tools(tools)


def think(state):
    return {"messages": [llm_with_tools.invoke([{"role": "system", "content": PROMPT}, *state["messages"]])]}


def review(state):
    held = ["write_email"]
    for call in state["messages"][-1].tool_calls:
        if call["name"] in held:
            response = interrupt({"action": call["name"], "args": call["args"], "allow_edit": False})
            if response["type"] != "accept":
                return Command(goto=END)
    return Command(goto="act")


def act(state):
    results = []
    for call in state["messages"][-1].tool_calls:
        output = by_name[call["name"]].invoke(call["args"])
        results.append({"role": "tool", "content": output, "tool_call_id": call["id"]})
    return {"messages": results}


def route(state):
    if state["messages"][-1].tool_calls:
        return "review"
    return END


builder = StateGraph(MessagesState)
builder.add_node("think", think)
builder.add_node("review", review)
builder.add_node("act", act)
builder.add_edge(START, "think")
builder.add_conditional_edges("think", route)
builder.add_edge("act", "think")
graph = builder.compile()


def answer(mail):
    state = graph.invoke({"messages": [{"role": "user", "content": mail}]})
    return state["messages"][-1].content
