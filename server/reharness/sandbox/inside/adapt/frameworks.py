"""Drives an entry point that is a framework's agent or graph. A case's next turn answers each approval."""

from __future__ import annotations

import json
from types import SimpleNamespace
from typing import Any, Callable

from .. import channel
from ..values import jsonable

YES = ("y", "yes", "s", "si", "sí", "ok", "approve", "accept")


def driver_for(entry: Any) -> Callable[[Any], Any] | None:
    drivers = {
        ("agents", "Agent"): _openai_agents,
        ("pydantic_ai", "AbstractAgent"): _pydantic_ai,
        ("langgraph", "Pregel"): _langgraph,
    }
    return next((drivers[kind](entry) for kind in _kinds(entry) if kind in drivers), None)


def answer_of(result: Any) -> Any:
    """Take the answer out of a framework's result."""
    fields = {
        ("agents", "RunResultBase"): "final_output",
        ("pydantic_ai", "AgentRunResult"): "output",
        ("langchain_core", "BaseMessage"): "text",
    }
    if isinstance(result, dict) and isinstance(messages := result.get("messages"), list) and messages:
        result = messages[-1] if ("langchain_core", "BaseMessage") in _kinds(messages[-1]) else result
    return next((getattr(result, fields[kind]) for kind in _kinds(result) if kind in fields), result)


def _kinds(value: Any) -> list[tuple[str, str]]:
    return [(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__]


def _decision(question: Any) -> Any:
    turns = channel.ask("turn", said=jsonable(question))
    if not turns:
        raise EOFError("The agent asked for approval, but the case has no turn left. Add true or false to its `turns`.")
    return turns[0]


def _approves(tool: str, arguments: Any) -> bool:
    decision = _decision({"approve": tool, "arguments": arguments})
    return decision is True or str(decision).strip().lower() in YES


def _split(message: Any, key: str) -> tuple[Any, Any]:
    """Split `{"message": ..., key: ...}`, which carries what the hosting app would know, such as who is asking."""
    if isinstance(message, dict) and "message" in message:
        return message["message"], message.get(key)
    return message if isinstance(message, str) else json.dumps(message, ensure_ascii=False), None


def _openai_agents(agent: Any) -> Callable[[Any], Any]:
    from agents import Runner

    history: list[Any] = []
    context = SimpleNamespace()

    async def speak(message: Any) -> Any:
        nonlocal agent
        text, fields = _split(message, "context")
        vars(context).update(fields or {})
        result = await Runner.run(agent, [*history, {"role": "user", "content": text}], context=context)
        while result.interruptions:
            state = result.to_state()
            for call in result.interruptions:
                (state.approve if _approves(str(call.name), call.arguments) else state.reject)(call)
            result = await Runner.run(agent, state)
        history[:], agent = result.to_input_list(), result.last_agent
        return result

    return speak


def _pydantic_ai(agent: Any) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter
    from pydantic_ai import DeferredToolRequests, DeferredToolResults

    history: list[Any] = []
    deps = None

    async def speak(message: Any) -> Any:
        nonlocal deps
        text, fields = _split(message, "deps")
        if fields is not None:
            deps = TypeAdapter(agent.deps_type).validate_python(fields)
        result = await agent.run(text, message_history=history, deps=deps)
        while isinstance(result.output, DeferredToolRequests):
            approvals: Any = {c.tool_call_id: _approves(c.tool_name, c.args) for c in result.output.approvals}
            decisions = DeferredToolResults(approvals=approvals)
            result = await agent.run(message_history=result.all_messages(), deferred_tool_results=decisions, deps=deps)
        history[:] = result.all_messages()
        return result

    return speak


def _langgraph(graph: Any) -> Callable[[Any], Any]:
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    graph = graph if graph.checkpointer else graph.copy({"checkpointer": InMemorySaver()})
    config = {"configurable": {"thread_id": "case"}}

    async def speak(message: Any) -> Any:
        update = {"messages": [{"role": "user", "content": message}]} if isinstance(message, str) else message
        state = await graph.ainvoke(update, config)
        while isinstance(state, dict) and state.get("__interrupt__"):
            answers = {pause.id: _decision(pause.value) for pause in state["__interrupt__"]}
            state = await graph.ainvoke(Command(resume=answers), config)
        return state

    return speak
