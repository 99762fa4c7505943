"""A bookshop's support agent: a loop of tool calls. The shop and its cases are fictional and model-written."""

import json
from pathlib import Path
from typing import Any

import shop
from openai import OpenAI

HERE = Path(__file__).parent
TOOLS = json.loads((HERE / "tools.json").read_text(encoding="utf-8"))
FUNCTIONS = {
    "get_order": shop.get_order,
    "cancel_order": shop.cancel_order,
    "change_delivery_day": shop.change_delivery_day,
    "start_return": shop.start_return,
}
MAX_STEPS = 4

client = OpenAI()
messages: list[Any] = [{"role": "system", "content": (HERE / "prompt.txt").read_text(encoding="utf-8")}]


def run_tool(name: str, arguments: str) -> str:
    try:
        return json.dumps(FUNCTIONS[name](**json.loads(arguments)))
    except (LookupError, TypeError, ValueError) as error:
        return f"Error: {error}"


def answer(text: str) -> str:
    messages.append({"role": "user", "content": text})
    for _ in range(MAX_STEPS):
        completion = client.chat.completions.create(
            model="executor", messages=messages, tools=TOOLS, temperature=0, max_tokens=100
        )
        reply = completion.choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            return reply.content or ""
        for call in reply.tool_calls:
            result = run_tool(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "Sorry, I could not finish that."
