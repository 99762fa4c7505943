"""A tool-calling agent under tau-bench's rules: one tool call at a time, and 30 steps for a conversation."""

import json
from pathlib import Path
from typing import Any

import backend
from openai import OpenAI

HERE = Path(__file__).parent
TOOLS = json.loads((HERE / "tools.json").read_text(encoding="utf-8"))
MAX_STEPS = 30

client = OpenAI()
messages: list[Any] = [{"role": "system", "content": (HERE / "policy.md").read_text(encoding="utf-8")}]


def run_tool(name: str, arguments: str) -> str:
    if name not in backend.TOOLS:
        return f"Unknown action {name}"
    return backend.TOOLS[name](**json.loads(arguments))


def answer(text: str) -> str:
    messages.append({"role": "user", "content": text})
    while sum(message["role"] == "assistant" for message in messages) < MAX_STEPS:
        completion = client.chat.completions.create(model="executor", messages=messages, tools=TOOLS, temperature=0)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            messages.append({"role": "assistant", "content": reply.content or ""})
            return reply.content or ""
        call = reply.tool_calls[0]
        result = run_tool(call.function.name, call.function.arguments)
        messages.append({"role": "assistant", "content": reply.content, "tool_calls": [call.model_dump()]})
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if call.function.name == "transfer_to_human_agents":
            return result
    raise RuntimeError(f"The conversation did not end within {MAX_STEPS} steps.")
