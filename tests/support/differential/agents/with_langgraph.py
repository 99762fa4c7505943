from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def weather(city: str) -> str:
    """Give a city's temperature."""
    return "4 degrees"


def answer(task):
    options = {"use_responses_api": task["api"] == "responses", "streaming": task.get("stream", False)}
    model = ChatOpenAI(model=task["model"], **options, **task["settings"]).bind_tools([weather])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    messages = graph.compile().invoke({"messages": "What is the weather in Oslo?"}, {"recursion_limit": 6})["messages"]
    return [[message.type, str(message.text)] for message in messages]
