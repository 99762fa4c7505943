import sqlite3, os, subprocess
from typing import TypedDict
from langchain.chat_models import init_chat_model
from langgraph.graph import StateGraph, START, END
from langgraph.types import interrupt
llm = init_chat_model("openai:gpt-4o")
READ_ONLY = ("select", "with")
HIDDEN = {"salaries"}
class State(TypedDict):
    question: str
    team: str
    sql: str
    rows: list
    answer: str
def schema():
    return "orders(id, total)"
def write(state):
    reply = llm.invoke(f"Tables: {schema()}. Write SQL for: {state['question']}")
    return {"sql": reply.content}
def screen(state):
    if any(t in state["sql"].lower() for t in HIDDEN) and state["team"] != "people":
        return "refuse"
    return "run" if state["sql"].lower().startswith(READ_ONLY) else "review"
def review(state):
    if interrupt({"sql": state["sql"]}) != "go":
        return {"sql": "select 1"}
    return {}
def run(state):
    with sqlite3.connect("shop.db") as db:
        return {"rows": db.execute(state["sql"]).fetchall()}
def refuse(state):
    return {"answer": "Cannot show that."}
def explain(state):
    return {"answer": llm.invoke(f"Explain {state['rows'][:5]}").content}
g = StateGraph(State)
for node in (write, review, run, refuse, explain):
    g.add_node(node)
g.add_edge(START, "write")
g.add_conditional_edges("write", screen)
g.add_edge("review", "run")
g.add_edge("run", "explain")
g.add_edge("explain", END)
graph = g.compile()
